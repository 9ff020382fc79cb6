"""Recognises a Triton kernel that was renamed, so that its two sides are still compared as one kernel."""

from dataclasses import replace

from warpwatch.analysis.compare.measurement import Fields, Reading
from warpwatch.analysis.kernels.source import statements

# With fewer of its statements in common, it is another kernel.
_LEAST_SHARED = 0.5


def renames(base: Reading, head: Reading) -> dict[str, str]:
    """Returns the new name of each kernel that has the same binary or much the same source."""
    gone, added = _only_in(base, head), _only_in(head, base)
    if not gone or not added:
        return {}
    before, after = (
        {name: set(statements(side.source_of(kernel))) for name, kernel in kernels.items()}
        for side, kernels in ((base, gone), (head, added))
    )

    def likeness(old: str, new: str) -> tuple[float, bool]:
        shared = len(before[old] & after[new]) / max(len(before[old]), len(after[new]), 1)
        same_binary = gone[old]["binary_hash"] == added[new]["binary_hash"]
        return max(shared, same_binary), same_binary

    found: dict[str, str] = {}
    for (shared, _), old, new in sorted(((likeness(a, b), a, b) for a in gone for b in added), reverse=True):
        if shared >= _LEAST_SHARED and old not in found and new not in found.values():
            found[old] = new
    return found


def renamed(side: Reading, names: dict[str, str]) -> Reading:
    kernels = [{**each, "name": names.get(each["name"], each["name"])} for each in side.kernels]
    return replace(side, detail={**side.detail, "kernels": kernels})


def _only_in(side: Reading, other: Reading) -> dict[str, Fields]:
    known = {each["name"] for each in other.kernels}
    return {
        each["name"]: each for each in side.kernels if "binary_hash" in each and each["name"] not in known
    }
