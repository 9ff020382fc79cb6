"""Judges a step's kernels as if a throttled GPU had run both sides at the same clock.

At its power cap, a GPU's clock wanders from step to step, and moves many kernels together. Each run's steps
show how strongly each kernel follows it. Those kernels then show how far the clocks of two runs differed.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from warpwatch.analysis.changepoints.steps.segment_stats import Floats
from warpwatch.analysis.compare.measurement import Reading, SeriesKey
from warpwatch.analysis.compare.noise import RunNoise
from warpwatch.analysis.compare.steps.accounting import JudgedPair
from warpwatch.analysis.compare.verdicts import WIDTH, judge_readings
from warpwatch.schema.answers.comparison import Cause, Pair
from warpwatch.schema.run import usual_mean

# A kernel follows the clock if that explains at least this share of its variance between steps.
_LEAST_EXPLAINED = 0.5
# With fewer kernels that follow it, a real change of two of them could pass for a change of the clock.
_FEWEST_KERNELS, _FEWEST_STEPS = 5, 10

NoiseOf = Callable[[SeriesKey], RunNoise | None]


def judge_at_equal_clock(judged: Sequence[JudgedPair], noise_of: NoiseOf) -> None:
    """Gives a verdict to kernels whose change the clock's wandering hid."""
    kernels, wholes = defaultdict(list), {}
    for each in judged:
        if each.pair.ratio and (step := each.head[-1].step):
            if step["part"] == "kernel":
                kernels[step["name"]].append(each)
            elif step["part"] == "gpu":
                wholes[step["name"]] = each
    for name, whole in wholes.items():
        runs = [*whole.base, *whole.head]
        is_throttled = any("throttled" in each.flags for each in runs)
        if is_throttled and min(len(each.samples_ns) for each in runs) >= _FEWEST_STEPS:
            _judge_step(whole, [each for each in kernels[name] if _shape(each) == _shape(whole)], noise_of)


def _shape(judged: JudgedPair) -> list[object]:
    """A kernel with the shape of its step has a sample for each of the step's own."""
    return [(each.run.id, len(each.samples_ns)) for each in (*judged.base, *judged.head)]


def _judge_step(whole: JudgedPair, kernels: Sequence[JudgedPair], noise_of: NoiseOf) -> None:
    if len(kernels) < _FEWEST_KERNELS:
        return
    # The step's GPU time stands for the clock, which the driver reports too seldom.
    clock, _ = _within_runs(whole)
    moves, levels = map(np.array, zip(*map(_within_runs, kernels), strict=True))
    products, squares = moves @ clock, float(clock @ clock)
    follows = (products > 0) & (products**2 > _LEAST_EXPLAINED * squares * (moves**2).sum(axis=1))
    if follows.sum() < _FEWEST_KERNELS:
        return
    slopes = products[follows] / squares
    # Each kernel gives an estimate of each run's clock. The median ignores those that really changed.
    estimates = (levels[follows] - levels[follows, :1]) / slopes[:, None]
    offsets = np.median(estimates, axis=0)
    if np.ptp(offsets) > np.ptp(clock):
        # No run saw the clock move that far, so the kernels may all have changed.
        return
    # The standard error of a median, from the median absolute deviation.
    error = 1.86 * float(np.median(np.abs(estimates - offsets), axis=0).max()) / math.sqrt(len(slopes))
    counts = [len(each.samples_ns) for each in (*whole.base, *whole.head)]
    clocks = np.split(clock + np.repeat(offsets, counts), np.cumsum(counts)[:-1])
    for index, slope in zip(np.flatnonzero(follows).tolist(), slopes.tolist(), strict=True):
        pair, base, head = kernels[index]
        if pair.verdict in ("same", "unsure"):
            level = [_without(slope * own, each) for own, each in zip(clocks, (*base, *head), strict=True)]
            sides, noise = (level[: len(base)], level[len(base) :]), noise_of(head[-1].series)
            _adopt(pair, judge_readings(*sides, noise, pair.threshold_percent), WIDTH * slope * error)


def _within_runs(judged: JudgedPair) -> tuple[Floats, Floats]:
    """Returns how far each step's log time is from the mean of its run, and each run's mean."""
    logs = [np.log(each.samples_ns) for each in (*judged.base, *judged.head)]
    return np.concatenate([each - each.mean() for each in logs]), np.array([each.mean() for each in logs])


def _without(effect: Floats, reading: Reading) -> Reading:
    samples_ns = (np.array(reading.samples_ns) * np.exp(-effect)).tolist()
    detail = {**reading.detail, "flags": [each for each in reading.flags if each != "throttled"]}
    return replace(reading, samples_ns=samples_ns, time_ns=usual_mean(samples_ns), detail=detail)


def _adopt(pair: Pair, levelled: Pair, doubt: float) -> None:
    """The measured time must have moved the same way, since a change that cost nothing is no regression."""
    if levelled.verdict not in ("slower", "faster") or not (
        pair.ratio and levelled.ratio and levelled.interval
    ):
        return
    low, high = levelled.interval[0] * math.exp(-doubt), levelled.interval[1] * math.exp(doubt)
    moved = math.log(pair.ratio) * math.copysign(1, levelled.ratio - 1)
    if not low <= 1 <= high and moved >= math.log1p(pair.threshold_percent / 100):
        text = f"judged at an equal clock, since the GPU throttled: as measured, it is {pair.ratio - 1:+.1%}"
        pair.causes.append(Cause(kind="clocks", text=text))
        pair.verdict, pair.ratio, pair.interval = levelled.verdict, levelled.ratio, (low, high)
        pair.inconclusive = False
