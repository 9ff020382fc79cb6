"""Judges one case between two sides: a verdict, a ratio with its interval, and the causes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from warpwatch.analysis.compare.causes.find import clock_ratio, cost_causes, failure, find_causes
from warpwatch.analysis.compare.causes.kernel_diff import KernelChanges
from warpwatch.analysis.compare.causes.ranking import in_order
from warpwatch.analysis.compare.costs import cost_changes
from warpwatch.analysis.compare.cycles import cycle_change, cycles_cause
from warpwatch.analysis.compare.host_bound import is_by_kernels, kernel_change, kernels_cause
from warpwatch.analysis.compare.measurement import Reading
from warpwatch.analysis.compare.noise import RunNoise, rounding_error, standard_error
from warpwatch.analysis.series.points import aggregate
from warpwatch.schema.answers.comparison import (
    Cause,
    CostChange,
    MemoryVerdict,
    NoiseSource,
    Outcome,
    Pair,
    Verdict,
)
from warpwatch.schema.answers.unchecked import unchecked
from warpwatch.schema.config.file import Thresholds
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.levels import Cost
from warpwatch.schema.run import FAILURES, Result, Run
from warpwatch.units.formatting import ARROW

THRESHOLD_PERCENT = 1.0
# An interval spans this many standard errors on each side, because a suite has hundreds of pairs.
WIDTH = 3.5
# `same` claims that a change of this size would have shown.
RESOLUTION = 0.05

_WORKING = ("ok", "compiled", "profiled")
_QUIET: tuple[Verdict, ...] = ("same", "unsure")


@dataclass(slots=True)
class _Judgement:
    verdict: Verdict
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    noise: NoiseSource | None = None
    causes: Sequence[Cause] = ()
    moved: bool = False


def threshold_percent(project: Thresholds | None, benchmark: str) -> float | None:
    """Returns the smallest change that matters to the project, or None if it sets no threshold."""
    return project.thresholds.get(benchmark, project.threshold_percent) if project else None


def judge(
    base: Sequence[tuple[Run, Result]],
    head: Sequence[tuple[Run, Result]],
    *,
    noise: RunNoise | None = None,
    threshold_percent: float | None = None,
    control_ratio: float | None = None,
) -> Pair:
    """Judges one series. Each side holds its results with their runs, oldest first, and one may be empty.

    ``noise`` comes from ``noise_from``. ``control_ratio`` is the torch provider's ratio on the same case.
    """
    if not base and not head:
        raise WarpwatchError("there is nothing to judge: both sides are empty")
    before, after = ([Reading.of(run, result) for run, result in side] for side in (base, head))
    return judge_readings(before, after, noise, threshold_percent, control_ratio)


def judge_readings(
    base: Sequence[Reading],
    head: Sequence[Reading],
    noise: RunNoise | None = None,
    threshold_percent: float | None = None,
    control_ratio: float | None = None,
    cost_thresholds: Mapping[Cost, float] | None = None,
    incomparable: Cause | None = None,
) -> Pair:
    """``incomparable`` is a reason, from beyond these readings, why a change of time would mean nothing."""
    percent = THRESHOLD_PERCENT if threshold_percent is None else threshold_percent
    base, head = _counted(base, head)
    judgement = _judge_sides(base, head, noise, percent / 100)
    if incomparable and judgement.verdict in ("slower", "faster"):
        judgement = _Judgement("unsure", causes=[incomparable])
    causes, costs, verdict = [*judgement.causes], [], judgement.verdict
    if base and head:
        changed = judgement.moved or judgement.verdict not in _QUIET
        causes += find_causes(
            base[-1], head[-1], changed=changed, ratio=judgement.ratio, control_ratio=control_ratio
        )
        if is_by_kernels(judgement.causes):
            # The ratio is the kernels', so the time outside them explains none of it.
            causes = [each for each in causes if each.kind != "host"]
        if costs := cost_changes(base[-1], head[-1], percent / 100, cost_thresholds or {}):
            causes += cost_causes(costs)
            if verdict in (*_QUIET, "faster") and any(each.over_threshold for each in costs):
                verdict = "worse_resources"
    series = (head or base)[-1].series
    memory_verdict, memory_ratio = _memory(base[-1], head[-1], costs) if base and head else (None, None)
    return unchecked(
        Pair,
        {
            "benchmark": series.key[0],
            "params": dict(series.params),
            "provider": series.key[2],
            "verdict": verdict,
            "ratio": judgement.ratio,
            "interval": judgement.interval,
            "noise": judgement.noise,
            "threshold_percent": float(percent),
            "inconclusive": False,
            "memory_verdict": memory_verdict,
            "memory_ratio": memory_ratio,
            "costs": costs,
            "step_change_ns": None,
            "causes": in_order(causes),
            "base": _outcome(base),
            "head": _outcome(head),
        },
    )


def verdict_of(
    base: Sequence[Reading], head: Sequence[Reading], noise: RunNoise | None, threshold_percent: float | None
) -> Verdict:
    """Returns the verdict of ``judge_readings``, without the work of finding its causes."""
    percent = THRESHOLD_PERCENT if threshold_percent is None else threshold_percent
    return _judge_sides(*_counted(base, head), noise, percent / 100).verdict


def _counted(base: Sequence[Reading], head: Sequence[Reading]) -> tuple[Sequence[Reading], Sequence[Reading]]:
    """The head's newest result replaces the earlier ones. The base counts as working if any run of it did."""
    return _pooled(base), _pooled(head) if head and head[-1].status == "ok" else head[-1:]


def _pooled(side: Sequence[Reading]) -> Sequence[Reading]:
    """Returns the ok readings that share the latest one's timing method, or else the last reading."""
    if len(side) < 2:
        return side
    shown = aggregate(side).shown
    return aggregate([each for each in side if each.series.timing == shown.series.timing]).passed or [shown]


def _judge_sides(
    base: Sequence[Reading], head: Sequence[Reading], noise: RunNoise | None, threshold: float
) -> _Judgement:
    before, after = base[-1].status if base else "skipped", head[-1].status if head else "skipped"
    if before == after == "ok":
        timed = _timed(base, head, noise, threshold)
        return _by_kernels(base, head, timed, threshold) or timed
    if after in FAILURES:
        # With a base, find_causes reports the failure. Without one, it is reported here.
        causes = [] if base else [Cause(kind="status", text=failure(head[-1]), after=after)]
        return _Judgement("failing" if before in FAILURES else "broke", causes=causes)
    if before == after == "skipped":
        return _Judgement("same")
    if after not in _WORKING:
        return _Judgement("missing")
    if before not in _WORKING:
        return _Judgement("fixed" if before in FAILURES else "new")
    old, new = base[-1], head[-1]
    if old.arch and new.arch and old.arch != new.arch:
        return _incomparable("compiled for", old.arch, new.arch)
    worse = KernelChanges(old, new).worse_resources
    return _Judgement("unsure" if worse is None else "worse_resources" if worse else "same")


def _timed(
    base: Sequence[Reading], head: Sequence[Reading], noise: RunNoise | None, threshold: float
) -> _Judgement:
    old, new = base[-1], head[-1]
    if old.series.timing != new.series.timing and _methods_differ(old, new):
        return _incomparable(
            "measured by", *(" ".join(filter(None, each.series.timing)) for each in (old, new))
        )
    if new.series.method == "wall" and old.run.machine.device != new.run.machine.device:
        return _incomparable("timed by the host's clock on", old.run.machine.device, new.run.machine.device)
    (before, dimension), (after, other_dimension) = old.cost(new), new.cost(old)
    if dimension != other_dimension:
        return _incomparable("given in", *("ns" if each.time_ns else each.unit or "" for each in (old, new)))
    costs, shift = ([before], [after]), after - before
    if len(base) + len(head) > 2:
        costs = [each.cost(new)[0] for each in base], [each.cost(old)[0] for each in head]
        shift = median(costs[1]) - median(costs[0])
    error, source, is_guess = standard_error([(old, costs[0]), (new, costs[1])], noise)
    half = WIDTH * error
    if "throttled" in old.flags or "throttled" in new.flags:
        # A GPU that is held at a lower clock gives steady times that are slower by the ratio of the clocks.
        half = max(half, math.log(clock_ratio(old, new)) * math.copysign(1, shift) + error)
    # Rounding is a bound and not a random error, so it is added whole: 0.149 and 0.151 print as 0.1 and 0.2.
    rounding = rounding_error(old, new)
    half, doubt = half + rounding, 2 * error + rounding
    causes = []
    # A time that has clearly changed counts even with equal cycles: the kernel may draw more power, or less.
    if abs(shift) <= half and (by_cycles := cycle_change(base, head)):
        in_cycles, error, by_clock = by_cycles
        if (narrower := WIDTH * error + by_clock) < half:
            shift, half, doubt = in_cycles, narrower, 2 * error + by_clock
            causes = [cycles_cause(base, head)]
    return _judgement(shift, half, doubt, threshold, source, causes, is_guess=is_guess)


def _by_kernels(
    base: Sequence[Reading], head: Sequence[Reading], timed: _Judgement, threshold: float
) -> _Judgement | None:
    """Judges a call that the host holds up, if its own times show no change."""
    if timed.verdict not in _QUIET or not timed.ratio or timed.causes:
        return None
    if not (change := kernel_change(base, head)):
        return None
    shift, error = change
    traced = _judgement(shift, WIDTH * error, 2 * error, threshold, "assumed", [kernels_cause(base, head)])
    if traced.verdict not in _QUIET:
        return traced
    if timed.verdict == "same":
        return None
    # Steady kernels rule out a slowdown on the GPU, but not one on the host.
    return replace(traced, verdict="unsure") if abs(math.log(timed.ratio)) > RESOLUTION else traced


def _judgement(
    shift: float,
    half: float,
    doubt: float,
    threshold: float,
    source: NoiseSource,
    causes: Sequence[Cause],
    *,
    is_guess: bool = False,
) -> _Judgement:
    """``shift`` is a log ratio. Its interval reaches ``half`` to each side, and ``doubt`` is two errors."""
    # The allowance keeps a change of exactly the threshold on one side of it, whatever the rounding.
    least = math.log1p(threshold) - 1e-12
    moved = abs(shift) >= max(least, min(half, doubt))
    verdict: Verdict
    if abs(shift) > half and moved:
        verdict = "slower" if shift > 0 else "faster"
    elif abs(shift) + half < least:
        verdict = "same"
    else:
        verdict = "unsure" if is_guess or moved or doubt > max(RESOLUTION, least) else "same"
    # Samples can spread over many orders of magnitude, and an interval must stay a number.
    interval = math.exp(shift - min(half, 50)), math.exp(shift + min(half, 50))
    return _Judgement(verdict, math.exp(shift), interval, source, causes, moved)


def _methods_differ(old: Reading, new: Reading) -> bool:
    """Whether two timing methods are known to differ. A part that a file leaves out matches anything."""
    if ("host_wait" in old.detail) != ("host_wait" in new.detail) and old.series.timing[
        1:
    ] == new.series.timing[1:]:
        # No graph can hold a call that waits for the GPU, so the method is a part of the change.
        return False
    return any(
        one and other and one != other
        for one, other in zip(old.series.timing, new.series.timing, strict=True)
    )


def _incomparable(words: str, before: str, after: str) -> _Judgement:
    text = f"not comparable: {words} {before} {ARROW} {after}"
    return _Judgement("unsure", causes=[Cause(kind="method", text=text, before=before, after=after)])


def _memory(
    base: Reading, head: Reading, costs: Sequence[CostChange]
) -> tuple[MemoryVerdict | None, float | None]:
    old, new = base.detail.get("peak_memory_bytes"), head.detail.get("peak_memory_bytes")
    if old is None or new is None:
        return None, None
    verdict: MemoryVerdict = next((each.verdict for each in costs if each.cost == "peak_memory"), "same")
    return verdict, new / old if old else None


def _outcome(side: Sequence[Reading]) -> Outcome | None:
    if not side:
        return None
    latest, time_ns, value = side[0], side[0].time_ns, side[0].value
    if len(side) > 1 or latest.status != "ok":
        _, latest, time_ns, value = aggregate(side)
    fields = {
        "run_id": latest.run.id,
        "position": latest.position,
        "runs": len(side),
        "status": latest.status,
        "time_ns": time_ns,
        "value": value,
        "unit": latest.unit if value else None,
        "peak_memory_bytes": latest.detail.get("peak_memory_bytes"),
        "kernels": len(latest.kernels),
        "flags": list(latest.flags),
        "precision": latest.detail.get("precision"),
    }
    return unchecked(Outcome, fields)
