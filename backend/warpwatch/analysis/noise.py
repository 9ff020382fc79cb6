"""How far a result moves between runs when nothing has changed. Deviations are of logarithms: 0.01 is 1%."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warpwatch.analysis.levels import Floats
from warpwatch.analysis.readings import Reading
from warpwatch.schema.verdicts import NoiseSource

NOISE_RUNS, FEWEST_RUNS, FEWEST_SAMPLES = 12, 5, 3
# By method: a share of any time, and nanoseconds that weigh on a short one, up to a limit. On H100 and H200
# cards, long kernels in a graph repeat to 0.1% and two cards differ by 0.25%; those of 2 us repeat to 1.5%.
_ASSUMED = {"events": (0.005, 500, 0.05), "wall": (0.05, 2000, 0.1)}
_IN_A_GRAPH = (0.0025, 35, 0.015)
_UNSAMPLED = 0.0175
_CONTENDED = 0.03
# A matmul at the power cap moved by up to 6% between runs, with samples that spread by 0.7% within one.
_THROTTLED, _MOST_THROTTLED = 0.015, 0.025
_LEAST = 0.0005


class Noise(NamedTuple):
    """The deviation of one run, and from how many differences between runs it was learned."""

    deviation: float
    freedom: int


class Doubt(NamedTuple):
    """The standard error of a log ratio. It is ``blind`` where nothing that was measured speaks for it."""

    error: float
    source: NoiseSource
    blind: bool


def noise_from(times: Sequence[float]) -> Noise | None:
    """From one series' times or rates, a run each and in order. None where they are too few."""
    return noises_from(np.array([times], dtype=np.float64))[0]


def noises_from(times: Floats) -> list[Noise | None]:
    """The same for each row. NaN stands where a run has no figure."""
    if times.shape[1] < FEWEST_RUNS:
        return [None] * len(times)
    closed_up = np.take_along_axis(times, np.argsort(np.isnan(times), axis=1, kind="stable"), axis=1)
    halves = np.sort(np.diff(np.log(closed_up), axis=1) ** 2 / 2, axis=1)
    counts = np.isfinite(halves).sum(axis=1)
    sums = np.cumsum(np.nan_to_num(halves), axis=1)
    # Real steps are no noise: of the largest quarter, those far beyond the rest are left out.
    usual = np.maximum(counts - counts // 4, 1)
    rows = np.arange(len(times))
    limits = 50 * np.maximum(sums[rows, usual - 1] / usual, _LEAST**2)
    kept = np.maximum((halves <= limits[:, None]).sum(axis=1), usual)
    deviations = np.sqrt(sums[rows, kept - 1] / kept)
    return [
        Noise(deviation, freedom) if count >= FEWEST_RUNS - 1 else None
        for deviation, freedom, count in zip(deviations.tolist(), kept.tolist(), counts.tolist(), strict=True)
    ]


def doubt_of(sides: Sequence[tuple[Reading, Sequence[float]]], history: Noise | None) -> Doubt:
    """Each side is its latest reading, and the log costs of all its runs."""
    learned = history
    if freedom := len(sides[0][1]) + len(sides[1][1]) - 2:
        squares = sum(_spread(sorted(costs)) ** 2 * (len(costs) - 1) for _, costs in sides)
        if history:
            squares, freedom = squares + history.deviation**2 * history.freedom, freedom + history.freedom
        learned = Noise(math.sqrt(squares / freedom), freedom)
    variance, unsampled = 0.0, False
    for reading, costs in sides:
        unsampled |= len(reading.samples_ns) < FEWEST_SAMPLES
        # The median of many is a quarter less sure than their mean.
        variance += _deviation(reading, learned) ** 2 / len(costs) * (1.5 if len(costs) > 2 else 1)
    if learned is None:
        return Doubt(math.sqrt(variance), "assumed", unsampled)
    return Doubt(math.sqrt(variance), "history" if history else "runs", False)


def _deviation(reading: Reading, learned: Noise | None) -> float:
    share, fixed_ns, most = _ASSUMED.get(reading.subject.way[0] or "", _IN_A_GRAPH)
    count, time_ns = len(reading.samples_ns), reading.time_ns or math.inf
    short = most if fixed_ns > most * time_ns else fixed_ns / time_ns
    if count < FEWEST_SAMPLES:
        usual, spread = max(math.hypot(share, short), _UNSAMPLED), 0.0
    else:
        spread = _spread(sorted(reading.samples_ns)) / time_ns
        # What disturbs samples also moves whole runs, and more samples do not average that away.
        usual = math.hypot(share, short, spread / 4)
    if learned:
        # Widened as Student's t is. A few quiet runs only lower the assumption part of the way.
        deviation, freedom = learned
        seen = (deviation if deviation > _LEAST else _LEAST) * (1 + 3 / (freedom + 1))
        usual = seen if seen >= usual else usual * (seen / usual) ** (freedom / (freedom + 3))
    if flags := reading.flags:
        if "contended" in flags:
            usual = max(usual, _CONTENDED)
        if "throttled" in flags:
            # A cap that was only brushed leaves the samples steady, and the time with them.
            floor = _THROTTLED if "unsettled" in flags or count < FEWEST_SAMPLES else 0
            usual = max(usual, floor, min(2.5 * spread, _MOST_THROTTLED))
    return math.hypot(usual, 1.25 * spread / math.sqrt(count or 1))


def _spread(ordered: Sequence[float]) -> float:
    """A deviation from the quartiles, which for under four values are the extremes."""
    quarter = len(ordered) // 4
    return (ordered[-1 - quarter] - ordered[quarter]) / 1.349
