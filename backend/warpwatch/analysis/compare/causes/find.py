"""Explains why two results of one case differ: by their kernels, their software or their machine."""

import math
from collections.abc import Iterator, Sequence

from warpwatch.analysis.compare.causes.host import host_causes
from warpwatch.analysis.compare.causes.kernel_diff import KernelChanges, all_alike, kernel_words
from warpwatch.analysis.compare.causes.ranking import fold, in_order
from warpwatch.analysis.compare.causes.renames import renamed, renames
from warpwatch.analysis.compare.causes.shares import with_shares
from warpwatch.analysis.compare.costs import cost_changes
from warpwatch.analysis.compare.measurement import Reading
from warpwatch.analysis.series.rates import COMPUTE_INTENSITY
from warpwatch.schema.alerts import upgrades_between
from warpwatch.schema.answers.comparison import Cause, CostChange
from warpwatch.schema.run import FAILURES, Run
from warpwatch.units import formatting
from warpwatch.units.formatting import ARROW

CONTROL = "torch"

# New tiles in the same precision barely move the error, and atomics can double that of unchanged kernels.
_ERROR_RISE_OF_NEW_KERNELS, _ERROR_RISE_OF_SAME_KERNELS = 1.25, 4


def causes_of(
    old: Reading, new: Reading, ratio: float | None, control_ratio: float | None = None
) -> list[Cause]:
    """Lists the causes of a change that is already known, such as a step in a history, most useful first."""
    found = find_causes(old, new, changed=True, ratio=ratio, control_ratio=control_ratio)
    return in_order(found + cost_causes(cost_changes(old, new, 0.01, {})))


def find_causes(
    base: Reading, head: Reading, *, changed: bool, ratio: float | None, control_ratio: float | None
) -> list[Cause]:
    """Lists the causes. If the result has not ``changed``, only its precision and its kernels count."""
    causes = _precision(base, head)
    if not changed and all_alike(base.kernels, head.kernels):
        return causes
    if names := renames(base, head):
        base = renamed(base, names)
    kernels = KernelChanges(base, head)
    # A torch matmul beside an unchanged Triton kernel can change its precision, and that is not the machine.
    may_be_machine = not causes
    causes += kernels.causes()
    if changed or head.status == "compiled":
        causes += kernels.instructions()
    if changed:
        causes += [*_status(base, head), *software_causes(base.run, head.run), *kernels.counters()]
        if (old := base.run.machine.device) != (new := head.run.machine.device):
            causes.append(Cause(kind="device", text=f"device {old} {ARROW} {new}", before=old, after=new))
        if ratio and ratio != 1:
            causes += _machine(base, head, kernels, ratio, control_ratio) if may_be_machine else ()
            causes += _clocks(base, head, ratio)
            if not all_alike(base.kernels, head.kernels) or any(each.kind == "counter" for each in causes):
                causes = with_shares(causes, base, head, kernels, ratio)
            disturbed = any(each.kind in ("machine", "clocks") for each in causes)
            causes += [each for each in host_causes(base, head) if each.location or not disturbed]
            fold(causes, slowed=ratio > 1)
    for cause in causes:
        cause.text += f" at {cause.location}" * bool(cause.location) + _share_words(cause.share)
    causes += kernels.binaries(causes)
    for before, after in names.items():
        text = f"{kernel_words(before)} is now named {kernel_words(after)}"
        causes.append(
            Cause(kind="kernels", text=text, name="name", before=before, after=after, explains=False)
        )
    return causes


def _share_words(share: float | None) -> str:
    """The estimate is rough, so it is rounded to a tenth."""
    if share is None:
        return ""
    return f" (about {'all' if share >= 0.95 else formatting.percent(round(share, 1))} of the change)"


def software_causes(base: Run, head: Run) -> list[Cause]:
    return [
        Cause(kind="software", text=f"{name} {old} {ARROW} {new}", name=name, before=old, after=new)
        for name, (old, new) in upgrades_between(base.software, head.software).items()
    ]


def cost_causes(costs: Sequence[CostChange]) -> list[Cause]:
    return [Cause(kind=each.cost, text=each.text, before=each.before, after=each.after) for each in costs]


def failure(reading: Reading) -> str:
    """Describes a failure by its status and the last line before the stack, which names the cause."""
    last = (reading.detail.get("message") or "").partition("\n  at ")[0].strip().rpartition("\n")[2]
    return f"{reading.status.replace('_', ' ')}: {last[:200]}" if last else reading.status


def clock_ratio(base: Reading, head: Reading) -> float:
    """Returns the time ratio that the SM clocks alone would cause, or 1 if they are unknown."""
    old, new = (each.detail.get("clocks", {}).get("sm_mhz") for each in (base, head))
    return float(old / new) if old and new else 1.0


def _precision(base: Reading, head: Reading) -> list[Cause]:
    old, new = base.detail.get("precision"), head.detail.get("precision")
    if old == new or not base.status == head.status == "ok":
        return []
    if not (old and new) and not _is_more_precise(*((head, base) if old else (base, head))):
        return []
    before, after = (formatting.precision(each) or "full" for each in (old, new))
    text = f"precision {before} {ARROW} {after}"
    return [Cause(kind="precision", text=text, before=old, after=new)]


def _is_more_precise(unlabelled: Reading, labelled: Reading) -> bool:
    """Whether a result that names no precision really computed in a higher one than a result that does.

    Older workers and imported files record none, so its kernels or its error must bear the difference out.
    """
    differ = bool(unlabelled.kernels and labelled.kernels) and not all_alike(
        unlabelled.kernels, labelled.kernels
    )
    low, high = unlabelled.detail.get("max_error"), labelled.detail.get("max_error")
    if low is None or high is None:
        return differ
    return bool(high > low * (_ERROR_RISE_OF_NEW_KERNELS if differ else _ERROR_RISE_OF_SAME_KERNELS))


def _status(base: Reading, head: Reading) -> Iterator[Cause]:
    if head.status in (*FAILURES, "skipped"):
        yield Cause(kind="status", text=failure(head), before=base.status, after=head.status)
    elif base.status in (*FAILURES, "skipped"):
        yield Cause(kind="status", text=f"was {failure(base)}", before=base.status, after=head.status)


def _machine(
    base: Reading, head: Reading, kernels: KernelChanges, ratio: float, control_ratio: float | None
) -> Iterator[Cause]:
    is_control = head.series.key[2] == CONTROL
    same_library = base.run.software.get(CONTROL) == head.run.software.get(CONTROL)
    # A library's kernels have no hash. They count as unchanged if its version and its launches are the same.
    if not (kernels.same_binary or (is_control and same_library and kernels.same_launches)):
        return
    controls = {"the torch provider": control_ratio if same_library and not is_control else None}
    if (old := base.run.ceilings) and (new := head.run.ceilings):
        computes = (head.flops or 0) > COMPUTE_INTENSITY * (head.size_bytes or 0)
        if not computes and old.copy_gbps and new.copy_gbps:
            controls["the measured copy peak"] = old.copy_gbps / new.copy_gbps
        if (computes or not head.size_bytes) and old.matmul_tflops and new.matmul_tflops:
            controls["the measured matmul peak"] = old.matmul_tflops / new.matmul_tflops
    if moved := [
        f"{name} ({formatting.change(each)})"
        for name, each in controls.items()
        if each and _moved_along(each, ratio)
    ]:
        text = f"the machine changed, not the code: the same kernels, and {' and '.join(moved)} moved too"
        yield Cause(kind="machine", text=text)


def _clocks(base: Reading, head: Reading, ratio: float) -> Iterator[Cause]:
    if _moved_along(by_clocks := clock_ratio(base, head), ratio):
        old, new = (each.detail["clocks"]["sm_mhz"] for each in (base, head))
        # Only a kernel that was seen to follow the clock is known to lose time with it.
        follows = any(each.detail["clocks"].get("clock_bound") for each in (base, head))
        share = round(min(math.log(by_clocks) / math.log(ratio), 1), 2) if follows else None
        text = f"SM clock {old:,} {ARROW} {new:,} MHz"
        yield Cause(kind="clocks", text=text, before=old, after=new, share=share)
    for side, reading in (("base", base), ("head", head)):
        if "contended" in reading.flags:
            yield Cause(kind="clocks", text=f"another process used the GPU during the {side}")


def _moved_along(control_ratio: float, ratio: float) -> bool:
    """Whether a control moved in the same direction as the result, and at least half as far."""
    return ratio != 1 and math.log(control_ratio) / math.log(ratio) >= 0.5
