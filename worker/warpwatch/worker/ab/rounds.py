"""Decides how many rounds the gate measures, and which cases it measures in each."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import get_args

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.analysis.compare.cycles import CYCLES, log_cycles
from warpwatch.analysis.compare.host_bound import is_by_kernels, log_kernel_times
from warpwatch.analysis.compare.measurement import Reading, readings_of
from warpwatch.analysis.compare.steps.accounting import JudgedPair, negligible_pairs
from warpwatch.schema.answers.comparison import Comparison, Pair, Verdict
from warpwatch.schema.config.file import Thresholds
from warpwatch.schema.run import Run
from warpwatch.schema.values import params_key
from warpwatch.worker.ab.interleave import Interleaver

# Every case is timed in the first two rounds, so that each side has gone first once. A case that may have
# changed is timed in four, and one that still has no answer in up to twelve.
FULL_ROUNDS, USUAL_ROUNDS, MAX_ROUNDS = 2, 4, 12
# The rank test's bar, in standard deviations. Chance clears it once in a thousand times, and it takes at
# least seven runs of each side.
RANK_TEST_Z = 3.1

Readings = dict[tuple[str, str, str], list[Reading]]


def measure_until_decided(
    interleaver: Interleaver, thresholds: Thresholds | None, rounds: int | None = None
) -> Comparison:
    """Measures until every pair has an answer, or the limit is reached. ``rounds`` replaces both limits."""
    interleaver.measure_round()
    while True:
        comparison = compare_rounds(interleaver.runs["base"], interleaver.runs["head"], thresholds)
        timed, done = _timed_pairs(comparison), interleaver.rounds
        if done < FULL_ROUNDS:
            again = timed
        elif done < (rounds or USUAL_ROUNDS):
            again = [pair for pair in timed if pair.verdict != "same" or _reads_slower(pair)]
        else:
            again = [pair for pair in timed if pair.inconclusive]
        if not again or done >= (rounds or MAX_ROUNDS):
            return comparison
        cases = {_case_key(pair): (pair.benchmark, pair.params) for pair in again}
        interleaver.measure_round(cases=list(cases.values()))


def compare_rounds(base: Sequence[Run], head: Sequence[Run], thresholds: Thresholds | None) -> Comparison:
    """Compares the sides, and withholds each verdict that the individual runs do not bear out.

    An interval takes its width from the middle runs of each side. On a busy machine those few runs often
    agree by chance, and the interval alone would then fail unchanged code or pass a slow kernel.
    """
    head = _once_wrong_always_wrong(head)
    comparison = compare_runs(base, head, thresholds)
    before, after = _ok_readings(base), _ok_readings(head)
    negligible = _negligible(comparison, before, after)
    for pair in _timed_pairs(comparison):
        key = (*_case_key(pair), pair.provider)
        if any(cause.name == CYCLES for cause in pair.causes):
            old, new = log_cycles(before[key]), log_cycles(after[key])
        elif is_by_kernels(pair.causes):
            old, new = log_kernel_times(before[key]), log_kernel_times(after[key])
        else:
            old, new = _log_costs(before[key], after[key][-1]), _log_costs(after[key], before[key][-1])
        if pair.verdict == "slower":
            borne_out = _is_clearly_above(new, old)
        else:
            borne_out = _is_clearly_above([cost + math.log(pair.large_ratio) for cost in old], new)
        if not borne_out:
            pair.verdict, pair.inconclusive = "unsure", key not in negligible
    comparison.items.sort(key=lambda pair: get_args(Verdict).index(pair.verdict))
    comparison.counts = dict(Counter(pair.verdict for pair in comparison.items))
    return comparison


def _negligible(comparison: Comparison, before: Readings, after: Readings) -> set[tuple[str, str, str]]:
    keyed = (((*_case_key(pair), pair.provider), pair) for pair in _timed_pairs(comparison))
    judged = [JudgedPair(pair, before[key], after[key]) for key, pair in keyed]
    return {each.base[-1].series.key for each in negligible_pairs(judged)}


def _once_wrong_always_wrong(runs: Sequence[Run]) -> list[Run]:
    """A kernel with a race can pass in a later round. All rounds ran one code, so that does not clear it."""
    wrong = {each.series_key[:3]: each for run in runs for each in run.results if each.status == "wrong"}
    return [
        run.model_copy(update={"results": [wrong.get(each.series_key[:3], each) for each in run.results]})
        for run in runs
    ]


def _reads_slower(pair: Pair) -> bool:
    return (pair.ratio or 1) >= 1 + pair.threshold_percent / 100


def _is_clearly_above(high: Sequence[float], low: Sequence[float]) -> bool:
    """True if the gap between two samples is wider than either, or a Mann-Whitney rank test parts them."""
    if min(high) - max(low) > max(max(high) - min(high), max(low) - min(low)):
        return True
    pairings = len(high) * len(low)
    wins = sum(one > other for one in high for other in low)
    return wins - pairings / 2 >= RANK_TEST_Z * math.sqrt(pairings * (len(high) + len(low) + 1) / 12)


def _timed_pairs(comparison: Comparison) -> list[Pair]:
    # With no GPU, a case is judged by its compiled kernels, and the CPU times beside them do not count.
    compiled = {_case_key(pair) for pair in comparison.items if pair.head and pair.head.status == "compiled"}
    return [pair for pair in comparison.items if pair.ratio and _case_key(pair) not in compiled]


def _case_key(pair: Pair) -> tuple[str, str]:
    return pair.benchmark, params_key(pair.params)


def _ok_readings(runs: Sequence[Run]) -> Readings:
    readings = defaultdict(list)
    for each in readings_of(runs):
        if each.status == "ok":
            readings[each.series.key].append(each)
    return readings


def _log_costs(side: Sequence[Reading], other: Reading) -> list[float]:
    """As in the verdict, only the runs that were timed by the same method as the latest one count."""
    return [each.cost(other)[0] for each in side if each.series.timing == side[-1].series.timing]
