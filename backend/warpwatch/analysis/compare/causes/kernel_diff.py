"""Finds what differs between two results' kernels: resources, configuration, binary and counters."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from warpwatch.analysis.compare.causes.instructions import (
    instruction_changes,
    pipelining_change,
    where_changed,
)
from warpwatch.analysis.compare.measurement import Fields, Reading
from warpwatch.analysis.kernels.occupancy import occupancy
from warpwatch.schema.answers.comparison import Cause, CauseKind, Plain
from warpwatch.schema.kernel import Kernel
from warpwatch.units.formatting import ARROW, compact, kernel_name, listed, percent

Match = tuple[Fields, Fields]

MOST_COUNTERS, MOST_NAMED = 4, 3

_FIELDS: dict[str, tuple[CauseKind, str, str]] = {
    "spill_bytes": ("spills", "spills", " bytes a thread"),
    "registers": ("registers", "registers", ""),
    "shared_bytes": ("shared_memory", "shared memory", " bytes"),
    "warps": ("launch", "warps", ""),
    "stages": ("launch", "stages", ""),
    "ctas": ("launch", "blocks a cluster", ""),
    "launches": ("launch", "launches", ""),
    "grid": ("launch", "grid", ""),
}
# These say what a kernel did, and not how its code changed.
_OBSERVED: tuple[CauseKind, ...] = ("counter", "kernel_time", "stalls")
_ON_GPU = ("graph", "events")
_COMPARED = (*_FIELDS, "name", "autotune", "occupancy", "binary_hash")
# Durations are the effect and not a cause. Resources and stalls are reported separately.
_NO_CAUSE = ("time", "duration", "cycles_elapsed", "launch__", "pcsamp")
_COUNTER_WORDS = {
    "dram__bytes_read": "DRAM bytes read",
    "dram__bytes_write": "DRAM bytes written",
    "dram_throughput": "DRAM throughput",
    "lts__t_bytes": "L2 bytes",
    "lts__throughput": "L2 throughput",
    "l1tex__throughput": "L1 throughput",
    "lts__t_sectors_srcunit_tex_op_read": "L2 sectors read",
    "lts__t_sectors_srcunit_tex_op_write": "L2 sectors written",
    "lts__d_atomic_input_cycles_active": "L2 atomic activity",
    "data_bytes_per_sector_mem_global_op_ld": "bytes used of a loaded sector",
    "theoretical_sectors_global_ideal": "sectors needed",
    "theoretical_sectors_global": "sectors touched",
    "lts__t_sector_hit_rate": "L2 hit rate",
    "l1tex__t_sector_hit_rate": "L1 hit rate",
    "requests_pipe_lsu_mem_global_op_ld": "load requests",
    "sectors_pipe_lsu_mem_global_op_ld": "sectors loaded",
    "requests_pipe_lsu_mem_global_op_st": "store requests",
    "sectors_pipe_lsu_mem_global_op_st": "sectors stored",
    "sectors_pipe_lsu_mem_local_op_ld": "local sectors loaded",
    "sectors_pipe_lsu_mem_local_op_st": "local sectors stored",
    "bank_conflicts_pipe_lsu_mem_shared.": "bank conflicts",
    "wavefronts_shared_ideal": "shared-memory wavefronts needed",
    "memory_l1_wavefronts_shared": "shared-memory wavefronts",
    "smsp__inst_executed.sum": "instructions executed",
    "sm__warps_active.avg.pct": "achieved occupancy",
    "sm__throughput": "SM throughput",
    "pipe_tensor_cycles_active.avg.pct": "tensor pipe activity",
}


class KernelChanges:
    """Pairs kernels by name. If both sides have equally many left over, those are paired in order."""

    def __init__(self, base: Reading, head: Reading) -> None:
        self._base, self._head = base, head
        before, after = base.kernels, head.kernels
        if any(map(_profiled, before)) != any(map(_profiled, after)):
            # Only a profiler sees a library's kernels, so their absence from the other side says nothing.
            shared = {each["name"] for each in before} & {each["name"] for each in after}
            before, after = (
                [
                    each
                    for each in kernels
                    if "binary_hash" in each or each["name"] in shared or not _profiled(each)
                ]
                for kernels in (before, after)
            )
        self.matches, self.gone, self.added = _match(before, after)

    @property
    def same_binary(self) -> bool:
        """Whether both sides are known to be the same code, launched in the same way."""
        return (
            any("binary_hash" in old for old, _ in self.matches)
            and not (self.gone or self.added)
            and all(_alike(old, new) for old, new in self.matches)
        )

    @property
    def same_launches(self) -> bool:
        """Whether kernels were seen, and nothing that is known of them differs. They need have no hash."""
        return bool(self.matches) and not self.causes() and not self._recompiled()

    @property
    def worse_resources(self) -> bool | None:
        """Whether a kernel spills more, or fewer of its warps fit an SM. None where neither is known."""
        worse = []
        for old, new in self.matches:
            if "spill_bytes" in old and "spill_bytes" in new:
                worse.append(new["spill_bytes"] > old["spill_bytes"])
            if None not in (shares := self._occupancies(old, new)):
                worse.append((shares[1] or 0) < (shares[0] or 0))
        if any("spill_bytes" in each for each in self._base.kernels):
            spilled = max((each.get("spill_bytes", 0) for each in self.gone), default=0)
            worse += [each.get("spill_bytes", 0) > spilled for each in self.added]
        return any(worse) if worse else None

    def causes(self) -> list[Cause]:
        found = [cause for old, new in self.matches if not _alike(old, new) for cause in self._of(old, new)]
        sides = self._base, self._head
        # A result may describe no kernels. Warpwatch's own always have those of Triton, if they ran.
        if not all(
            side.kernels
            or (side.run.source == "warpwatch" and side.series.method in _ON_GPU and side.status == "ok")
            for side in sides
        ):
            return found
        if not self.added and not self.gone:
            return found
        text = _came_and_went(self.added, self.gone)
        return [*found, Cause(kind="kernels", kernel=(self.added or self.gone)[0]["name"], text=text)]

    def instructions(self) -> Iterator[Cause]:
        for old, new in self._recompiled():
            same_launch = all(
                old.get(name) == new.get(name) for name in ("grid", "warps", "stages", "autotune")
            )
            sources = self._base.source_of(old), self._head.source_of(new)
            # Where the settings differ, they are named instead.
            pipelining = pipelining_change(*sources) if same_launch else None
            changes = instruction_changes(*sources, same_launch=same_launch and not pipelining)
            for cause in filter(None, (pipelining, *changes)):
                cause.kernel, cause.text = new["name"], cause.text + self.named(new)
                yield cause

    def binaries(self, causes: Sequence[Cause]) -> list[Cause]:
        """Lists the kernels whose machine code differs, unless one of the causes already says how."""
        telling = (
            each
            for each in causes
            if each.kind not in _OBSERVED or (each.kind == "counter" and each.location)
        )
        explained = {each.kernel for each in telling if each.explains}
        return [
            self._cause(
                "binary", new, "the compiled code changed", None, old["binary_hash"], new["binary_hash"]
            )
            for old, new in self._recompiled()
            if new["name"] not in explained
        ]

    def _recompiled(self) -> list[Match]:
        return [
            (old, new)
            for old, new in self.matches
            if "binary_hash" in old and new.get("binary_hash", old["binary_hash"]) != old["binary_hash"]
        ]

    def counters(self) -> list[Cause]:
        """Lists the counters that moved the most, among those that moved by more than their usual noise."""
        moved = [
            (abs(math.log((abs(after) + 1) / (abs(before) + 1))), name, before, after, new)
            for old, new in self.matches
            for name, before in old.get("counters", {}).items()
            if (after := new.get("counters", {}).get(name)) is not None
            and is_beyond_noise(name, before, after)
            if not any(word in name for word in _NO_CAUSE)
            if "dram" not in name or old.get("traffic_as_timed") == new.get("traffic_as_timed")
        ]
        moved.sort(key=lambda each: -each[0])
        causes = []
        for _, name, before, after, kernel in moved[:MOST_COUNTERS]:
            words = next((words for part, words in _COUNTER_WORDS.items() if part in name), name)
            figures = f" {ARROW} ".join(_counted(name, each) for each in (before, after))
            causes.append(self._cause("counter", kernel, f"{words} {figures}", name, before, after))
        return causes

    def _of(self, old: Fields, new: Fields) -> Iterator[Cause]:
        for kind, text, name, before, after in self._differences(old, new):
            cause = self._cause(kind, new, text, name, before, after)
            if kind == "spills":
                sources = self._base.source_of(old), self._head.source_of(new)
                cause.location = where_changed(*sources, "local_accesses")
            yield cause

    def _differences(self, old: Fields, new: Fields) -> Iterator[tuple[CauseKind, str, str, Plain, Plain]]:
        if old["name"] != new["name"]:
            text = f"launches {kernel_words(new['name'])} in place of {kernel_words(old['name'])}"
            yield "kernels", text, "name", old["name"], new["name"]
        chosen, choice = old.get("autotune") or {}, new.get("autotune") or {}
        if names := [name for name in {**chosen, **choice} if chosen.get(name) != choice.get(name)]:
            now = ", ".join(f"{name}={choice.get(name)}" for name in names)
            text = f"the autotuner chose {now}, was {', '.join(str(chosen.get(name)) for name in names)}"
            yield "autotune", text, names[0], chosen.get(names[0]), choice.get(names[0])
        for name, before, after in _constants(old, new):
            if name not in chosen and name not in choice:
                yield "launch", f"{name} {before} {ARROW} {after}", name, before, after
        for name, (kind, words, unit) in _FIELDS.items():
            already_named = f"num_{name}" in choice
            if name in old and name in new and old[name] != new[name] and not already_named:
                before, after = (_grid(each[name]) if name == "grid" else each[name] for each in (old, new))
                figures = f"{before} {ARROW} {after}" if name == "grid" else f"{before:,} {ARROW} {after:,}"
                yield kind, f"{words} {figures}{unit}", name, before, after
        before, after = self._occupancies(old, new)
        if before is not None and after is not None and before != after:
            limit = new.get("occupancy", {}).get("limit", "").replace("_", " ")
            why = f", limited by {limit}" if limit and after < before else ""
            yield "occupancy", f"occupancy {before:.3g}% {ARROW} {after:.3g}%{why}", "percent", before, after

    def _occupancies(self, old: Fields, new: Fields) -> tuple[float | None, float | None]:
        return _occupancy(self._base.arch, old), _occupancy(self._head.arch, new)

    def _cause(
        self, kind: CauseKind, kernel: Fields, text: str, name: str | None, before: Plain, after: Plain
    ) -> Cause:
        text += "" if kind == "kernels" else self.named(kernel)
        return Cause(kind=kind, text=text, name=name, kernel=kernel["name"], before=before, after=after)

    def named(self, kernel: Fields) -> str:
        """Returns the words that name a kernel in a cause, where the call has several."""
        return f" in {kernel_words(kernel['name'])}" if len(self._head.kernels) > 1 else ""


def _match(
    before: Sequence[Fields], after: Sequence[Fields]
) -> tuple[list[Match], list[Fields], list[Fields]]:
    if len(before) == len(after) == 1:
        return [(before[0], after[0])], [], []
    waiting = defaultdict(list)
    for kernel in reversed(before):
        waiting[kernel["name"]].append(kernel)
    matches, added = [], []
    for kernel in after:
        if waiting[kernel["name"]]:
            matches.append((waiting[kernel["name"]].pop(), kernel))
        else:
            added.append(kernel)
    taken = {id(old) for old, _ in matches}
    gone = [kernel for kernel in before if id(kernel) not in taken]
    if len(gone) == len(added):
        return [*matches, *zip(gone, added, strict=True)], [], []
    return matches, gone, added


def all_alike(before: Sequence[Fields], after: Sequence[Fields]) -> bool:
    """Whether no kernel differs. This is a fast path, which most pairs of a comparison take."""
    return before == after or (len(before) == len(after) and all(map(_alike, before, after)))


def _alike(old: Fields, new: Fields) -> bool:
    return old == new or list(map(old.get, _COMPARED)) == list(map(new.get, _COMPARED))


def _constants(old: Fields, new: Fields) -> Iterator[tuple[str, Plain, Plain]]:
    """Yields the constants that both sides have, with different values. Earlier workers recorded none."""
    if old["name"] == new["name"] and "constants" in old and "constants" in new:
        before, after = ({"maxnreg": "none", **each["constants"]} for each in (old, new))
        yield from (
            (name, before[name], after[name])
            for name in after
            if before.get(name, after[name]) != after[name]
        )


def _profiled(kernel: Fields) -> bool:
    return "counters" in kernel


def _occupancy(arch: str | None, kernel: Fields) -> float | None:
    if "occupancy" in kernel:
        return float(kernel["occupancy"]["percent"])
    resources = {name: kernel.get(name) for name in ("name", "warps", "registers", "shared_bytes")}
    derived = occupancy(arch, Kernel.model_validate(resources)) if "warps" in kernel else None
    return derived.percent if derived else None


def is_beyond_noise(name: str, before: float, after: float) -> bool:
    """Whether a counter moved by more than nine profiles of unchanged kernels on an H100 differed."""
    gap, least = abs(after - before), min(abs(before), abs(after))
    if not gap or "pcsamp" in name:
        return False
    if "pct" in name:
        return gap >= 5
    if "conflict" in name:
        return gap >= max(1000, least / 2)
    return gap >= max(2**20 if "bytes" in name else 0, least / 10)


def _counted(name: str, value: float) -> str:
    return percent(value / 100) if "pct" in name else compact(value)


def _grid(grid: Sequence[int]) -> str:
    return " x ".join(map(str, grid)).removesuffix(" x 1").removesuffix(" x 1")


def kernel_words(name: str) -> str:
    return kernel_name(name, 48)


def _came_and_went(added: Sequence[Fields], gone: Sequence[Fields]) -> str:
    if not added:
        return f"no longer launches {_group_words(gone)}"
    words, spilling = _group_words(added), max(added, key=lambda each: each.get("spill_bytes", 0))
    if spilled := spilling.get("spill_bytes"):
        which = "which" if len(added) == 1 else f"of which {kernel_words(spilling['name'])}"
        words += f", {which} spills {spilled:,} bytes a thread{',' if gone else ''}"
    return f"launches {words} in place of {_group_words(gone)}" if gone else f"now launches {words}"


def _group_words(kernels: Sequence[Fields]) -> str:
    if len(kernels) == 1:
        return kernel_words(kernels[0]["name"])
    from_pytorch = all("at::" in each["name"] for each in kernels)
    if not from_pytorch and len(kernels) <= MOST_NAMED:
        return listed([kernel_words(each["name"]) for each in kernels])
    return f"{len(kernels)} {'eager PyTorch ' * from_pytorch}kernels"
