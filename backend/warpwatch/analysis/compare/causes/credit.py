"""Gives one kernel's part of a change to what differs in it: its identity, launches, settings or work."""

from collections.abc import Iterable

from warpwatch.analysis.compare.causes.instructions import PIPELINED
from warpwatch.analysis.compare.causes.ranking import is_setting, share_of
from warpwatch.analysis.compare.causes.work import ProfiledSide, work_causes
from warpwatch.analysis.kernels.source import executed, statements
from warpwatch.schema.answers.comparison import Cause
from warpwatch.schema.profiles import EXECUTED


def credit_kernel(
    causes: list[Cause],
    base: ProfiledSide,
    head: ProfiledSide,
    named: str,
    weight: float,
    *,
    same_triton: bool,
) -> None:
    """Changes ``causes`` in place. ``weight`` is the kernel's share of the call's change."""
    old, new = base.kernel, head.kernel
    own = [each for each in causes if each.kernel == new["name"]]
    if old["name"] != new["name"] and ("binary_hash" in old) != ("binary_hash" in new):
        # A library's kernel and one of Triton's changed places, and nothing in them corresponds.
        for each in own:
            each.share = weight if each.kind == "kernels" else each.share
        return
    for each in own:
        if (each.kind, each.name) == ("launch", "launches"):
            added_ns = min(base.time_ns / old["launches"], head.time_ns / new["launches"]) * (
                new["launches"] - old["launches"]
            )
            each.share = share_of(weight * added_ns, head.time_ns - base.time_ns)
    if not any(each.name == "launches" and (each.share or 0) > weight / 2 for each in own):
        _add_work(causes, work_causes(base, head), new["name"], named, weight)
    if executed(base.source) and executed(head.source):
        for each in own:
            # What ran was counted, so a mere count of the binary's instructions explains nothing more.
            is_count = (each.kind == "instructions" and each.name != "atomics") or each.name == EXECUTED
            each.explains &= not is_count or each.share is not None
    settings = [each for each in own if is_setting(each) and not each.share]
    same_code = same_triton and bool(base.source) and statements(base.source) == statements(head.source)
    # If only its settings changed, they caused all of its change, whatever they acted through.
    if settings and (same_code or settings[0].name == PIPELINED):
        first, *rest = settings
        first.share, first.text = (
            weight,
            ", ".join(each.text.removesuffix(named) for each in settings) + named,
        )
        causes[:] = [each for each in causes if not any(each is other for other in rest)]


def _add_work(causes: list[Cause], found: Iterable[Cause], kernel: str, named: str, weight: float) -> None:
    """What ran takes the place of what stands in the binary, unless a fault has priced that already."""
    for each in found:
        key = each.kind, each.name, kernel
        listed = next((old for old in causes if (old.kind, old.name, old.kernel) == key), None)
        each.share = share_of(min(each.share or 0, 1) * weight, 1)
        each.kernel, each.text = kernel, each.text + named
        if listed and listed.share:
            listed.share = max(listed.share, each.share or 0)
        elif each.share:
            causes[:] = [*(old for old in causes if old is not listed), each]
