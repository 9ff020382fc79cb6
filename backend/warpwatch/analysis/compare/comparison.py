"""Compares whole runs: pairs their results, judges each pair, and says what a reader must know."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, get_args

from warpwatch.analysis.compare.causes.find import CONTROL, failure
from warpwatch.analysis.compare.measurement import Reading, SeriesKey, readings_of
from warpwatch.analysis.compare.noise import RunNoise
from warpwatch.analysis.compare.spread import TimedPair, withdraw_unsupported
from warpwatch.analysis.compare.steps.accounting import (
    JudgedPair,
    excuse_negligible,
    profile_account,
    step_accounts,
)
from warpwatch.analysis.compare.steps.comparable import OTHER_STEPS, why_incomparable
from warpwatch.analysis.compare.steps.equal_clock import judge_at_equal_clock
from warpwatch.analysis.compare.verdicts import judge_readings, threshold_percent
from warpwatch.schema.answers.comparison import Cause, Comparison, Pair, Side, Verdict
from warpwatch.schema.config.file import Thresholds
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.profiles import KERNELS_ONLY, PROFILERS
from warpwatch.schema.run import EVERY_PROVIDER, FAILURES, Run, Selection
from warpwatch.schema.values import params_key

Key = tuple[str, str, str]
Sides = tuple[list[Reading], list[Reading]]
# The noise of each series, by its key and its timing method.
Noises = Mapping[tuple[Key, tuple[str | None, ...]], RunNoise | None]

_RANK = {verdict: rank for rank, verdict in enumerate(get_args(Verdict))}


def compare_runs(
    base: Sequence[Run], head: Sequence[Run], project: Thresholds | None = None, noises: Noises | None = None
) -> Comparison:
    """Compares two sides, each one or more runs of a commit, oldest first. ``project`` has the thresholds."""
    return compare_readings(base, head, readings_of(base), readings_of(head), project, noises or {})


def compare_readings(
    base: Sequence[Run],
    head: Sequence[Run],
    before: Sequence[Reading],
    after: Sequence[Reading],
    project: Thresholds | None,
    noises: Noises,
) -> Comparison:
    """Does the same as ``compare_runs``, for runs whose results are passed separately as readings."""
    paired, unselected = [], Counter[Literal["base", "head"]]()
    # A program runs as a whole, so each kernel of a step that both sides have was selected on both.
    traced = [each for each in after if each.series.method == "trace"]
    common_steps = _step_names(before) & _step_names(traced) if traced else set()
    for old, new in _paired(
        _without_resolved_failures(before, base), _without_resolved_failures(after, head)
    ):
        if common_steps and (old or new)[-1].step.get("name") in common_steps:
            paired.append((old, new))
        elif not new and old[-1].series.key[2].endswith(KERNELS_ONLY):
            # A provider has this second result only while it waits for the GPU. Its own pair judges it.
            continue
        elif not new and not any(_would_hold(run, old, base) for run in head):
            unselected["head"] += 1
        elif (
            not old
            and new[-1].status not in FAILURES
            and not any(_would_hold(run, new, head) for run in base)
        ):
            unselected["base"] += 1
        elif (new or old)[0].status != "skipped" or any(each.status != "skipped" for each in (*old, *new)):
            paired.append((old, new))
    _require_common(paired, before, after)
    # The control is judged first, since its ratio tells a change of the machine from a change of the code.
    paired.sort(key=lambda sides: (sides[0] or sides[1])[0].series.key[2] != CONTROL)
    control_ratios: dict[tuple[str, str], float | None] = {}
    compiled = {each.series.key[:2] for each in after if each.status == "compiled"}
    pairs, timed = [], []
    for old, new in paired:
        series = (old or new)[-1].series
        benchmark, params, provider = series.key
        noise, threshold = noises.get((series.key, series.timing)), threshold_percent(project, benchmark)
        is_step = old and new and old[-1].step and new[-1].step.get("part") in ("wall", "gpu")
        pair = judge_readings(
            old,
            new,
            noise,
            threshold,
            control_ratios.get((benchmark, params)),
            project.cost_thresholds if project else None,
            why_incomparable(old, new, before, after) if is_step else None,
        )
        # With no GPU, the CPU's time is only a placeholder. On a shared runner it varies eightfold.
        if (benchmark, params) in compiled and series.method == "wall":
            if pair.verdict in ("slower", "faster"):
                pair.verdict = "unsure"
        elif _may_be_much_slower(pair):
            # Nor does a suite that is judged by its compiled kernels fail because the runners' CPUs differ.
            pair.inconclusive = not (compiled and series.method == "wall" and pair.ratio is None)
        if provider == CONTROL:
            control_ratios[benchmark, params] = pair.ratio
        pairs.append(pair)
        if pair.ratio:
            latest = old[0] if len(old) == 1 else [each for each in old if each.status == "ok"][-1]
            timed.append(TimedPair(pair, latest, new[-1], noise))
    notes, steps = withdraw_unsupported(timed), []
    if (is_profile := head[-1].source in PROFILERS) or traced:
        judged = [JudgedPair(pair, *sides) for pair, sides in zip(pairs, paired, strict=True)]
        judge_at_equal_clock(judged, lambda series: noises.get((series.key, series.timing)))
        excuse_negligible(judged)
        steps = step_accounts(judged)
        if is_profile and (profile := profile_account(judged, project)):
            steps, pairs, notes = [profile.account], pairs + profile.pairs, notes + profile.notes
    pairs.sort(key=_severity)
    return Comparison(
        base=_side(base),
        head=_side(head),
        **_summary(pairs),
        unselected=unselected,
        notes=[*_notes(base, head, pairs, unselected), *notes],
        steps=steps,
        items=pairs,
    )


def _step_names(readings: Sequence[Reading]) -> set[str]:
    return {each.step["name"] for each in readings if each.series.method == "trace" and each.step}


def step_causes(step: SeriesKey, before: Sequence[Reading], after: Sequence[Reading]) -> list[Cause]:
    """Returns the largest parts of a step's change between two runs, or why its times are not comparable."""
    comparison = compare_readings([before[0].run], [after[0].run], before, after, None, {})
    own = (
        pair
        for pair in comparison.items
        if (pair.benchmark, params_key(pair.params), pair.provider) == step.key
    )
    return [each for pair in own for each in pair.causes if each.kind == "step" or each.name == OTHER_STEPS]


def narrowed(comparison: Comparison, benchmark: str | None, provider: str | None) -> Comparison:
    """Keeps the pairs of one benchmark or provider, and counts only those."""
    if benchmark is None and provider is None:
        return comparison
    pairs = [
        pair
        for pair in comparison.items
        if benchmark in (None, pair.benchmark) and provider in (None, pair.provider)
    ]
    steps = [each for each in comparison.steps if benchmark in (None, each.step)]
    return comparison.model_copy(update={"items": pairs, "steps": steps, **_summary(pairs)})


def _summary(pairs: Sequence[Pair]) -> dict[str, Any]:
    logs = [math.log(ratio) for pair in pairs if (ratio := pair.ratio)]
    mean = math.exp(math.fsum(logs) / len(logs)) if logs else None
    return {
        "counts": dict(Counter(pair.verdict for pair in pairs)),
        "geometric_mean": mean,
        "common": len(logs),
    }


def with_threshold(project: Thresholds | None, percent: float | None) -> Thresholds | None:
    """A threshold that is asked for takes the place of all that are configured for time."""
    if percent is None:
        return project
    return Thresholds(threshold_percent=percent, cost_thresholds=project.cost_thresholds if project else {})


def _without_resolved_failures(readings: Sequence[Reading], runs: Sequence[Run]) -> Sequence[Reading]:
    """Drops the failure of a whole file or case if a later run got past it, since no result replaces it."""
    if len(runs) == 1:
        return readings
    whole = {(each.run.id, each.series.key) for each in readings if _is_suite_failure(each)}

    def is_past(failure: Reading) -> bool:
        own = failure.run.selection or Selection()
        return any(
            run.started_at > failure.run.started_at
            and (run.id, failure.series.key) not in whole
            and not run.interrupted
            and (run.selection or Selection()).covers(own)
            for run in runs
        )

    return [each for each in readings if not (_is_suite_failure(each) and is_past(each))]


def _is_suite_failure(reading: Reading) -> bool:
    return reading.series.key[2] == EVERY_PROVIDER and reading.status in FAILURES


def _paired(before: Sequence[Reading], after: Sequence[Reading]) -> Iterator[Sides]:
    """Pairs results by case and provider. A failure may name no timing method, so the method is ignored.

    It counts only where one run timed a case by several methods.
    """
    cases: defaultdict[Key, Sides] = defaultdict(lambda: ([], []))
    for index, readings in ((1, after), (0, before)):
        for each in readings:
            cases[each.series.key][index].append(each)
    for old, new in cases.values():
        if _holds_twice(old) or _holds_twice(new):
            for timing in dict.fromkeys(each.series.timing for each in (*new, *old)):
                yield (
                    [each for each in old if each.series.timing == timing],
                    [each for each in new if each.series.timing == timing],
                )
        else:
            yield old, new


def _holds_twice(readings: Sequence[Reading]) -> bool:
    return len(readings) > 1 and len({each.run.id for each in readings}) < len(readings)


def _would_hold(run: Run, held: Sequence[Reading], other_side: Sequence[Run]) -> bool:
    """Whether a run is sure to have selected a case that it has no result for."""
    if run.interrupted:
        return False
    absent = held[-1]
    own, other = run.selection or Selection(), absent.run.selection or Selection()
    # If a run on the other side had the same selection, its results show what that selection holds.
    if own != other and (
        alike := {
            each.id for each in other_side if (each.selection or Selection()) == own and not each.interrupted
        }
    ):
        return any(each.run.id in alike for each in held)
    benchmark, _, provider = absent.series.key
    return own.covers(other, benchmark, provider)


def _require_common(paired: Sequence[Sides], before: Sequence[Reading], after: Sequence[Reading]) -> None:
    if any(old and new for old, new in paired):
        return

    def holds(readings: Sequence[Reading]) -> str:
        names = list(dict.fromkeys(each.series.key[0] for each in readings if each.status != "skipped"))
        return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "") or "nothing"

    reason = (
        f"the two sides have no case in common: the base ran {holds(before)}; the head ran {holds(after)}"
    )
    if failed := next((each for each in after if each.status in FAILURES), None):
        reason += f" ({failed.series.key[0]}: {failure(failed)})"
    raise WarpwatchError(reason)


def _may_be_much_slower(pair: Pair) -> bool:
    """Times that cannot be compared have no interval, and so rule nothing out."""
    if pair.verdict != "unsure" or not all(side and side.status == "ok" for side in (pair.base, pair.head)):
        return False
    return not pair.interval or pair.interval[1] >= pair.large_ratio


def _severity(pair: Pair) -> tuple[int, bool, float, float, int]:
    rank, position = _RANK[pair.verdict], (pair.head and pair.head.position) or 0
    if pair.verdict == "same":
        return rank, not (pair.costs and pair.grown_costs), 0, 0, position
    return rank, False, -abs(pair.step_change_ns or 0), -abs(math.log(pair.ratio or 1)), position


def _side(runs: Sequence[Run]) -> Side:
    run = runs[-1]
    return Side(
        run_ids=[each.id for each in runs],
        project=run.project,
        commit=run.commit.sha if run.commit else None,
        subject=run.commit.subject if run.commit else None,
        dirty=bool(run.commit and run.commit.dirty),
        environment=run.environment,
        device=run.machine.device,
        software=run.software,
        labels=run.labels,
        interrupted=all(each.interrupted for each in runs),
        narrowed=all(each.selection and each.selection.is_narrowed for each in runs),
    )


def _notes(
    base: Sequence[Run],
    head: Sequence[Run],
    pairs: Sequence[Pair],
    unselected: Counter[Literal["base", "head"]],
) -> Iterator[str]:
    old, new = base[-1], head[-1]
    if {run.id for run in base} & {run.id for run in head}:
        yield "The same run is on both sides."
    triton = old.software.get("triton")
    if old.environment != new.environment and triton and triton == new.software.get("triton"):
        yield f"The environments {old.environment} and {new.environment} load the same Triton, {triton}."
    moved = [name for name, version in old.software.items() if new.software.get(name, version) != version]
    if moved and old.commit and new.commit and old.commit.sha != new.commit.sha:
        yield f"Both the commit and the software ({', '.join(moved)}) differ, so either may be the cause."
    if old.machine.device != new.machine.device:
        yield f"The devices differ: {old.machine.device} and {new.machine.device}."
    if old.source != new.source:
        yield f"Different tools measured the two sides: {old.source} and {new.source}."
    for name, runs in (("base", base), ("head", head)):
        if all(run.interrupted for run in runs):
            yield f"The {name} was interrupted, so it may lack cases."
    for name, count in unselected.items():
        yield f"Results that the {name} did not select are left out: {count:,}."
    if compiled := sum(1 for pair in pairs if pair.head and pair.head.status == "compiled"):
        yield (
            f"With no GPU, compiled results ({compiled:,}) are judged by spills and occupancy. "
            "The CPU's times beside them decide nothing."
        )
