"""Estimates how far a result varies between runs of unchanged code.

Deviations are standard deviations of logarithms, so 0.01 is 1%.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from warpwatch.analysis.changepoints.steps.segment_stats import Floats
from warpwatch.analysis.compare.measurement import Reading
from warpwatch.schema.answers.comparison import NoiseSource

Figure = TypeVar("Figure", float, Floats)

NOISE_RUNS, FEWEST_RUNS, FEWEST_SAMPLES = 12, 5, 3
# The noise that is assumed for each timing method: a share of any time, a fixed number of nanoseconds, and
# the largest share that those may be. On H100 and H200 GPUs, long kernels in a graph repeat to 0.1%, kernels
# of 2 us repeat to 1.5%, and two GPUs differ by 0.25%.
# Within a program the median kernel repeats to 0.4%, and a memset of 1 us can vary by a quarter.
_ASSUMED = {"events": (0.005, 500, 0.05), "wall": (0.05, 2000, 0.1), "trace": (0.0075, 80, 0.15)}
# The time that a GPU waits for the host differed by 22% between two traces of one program.
_IDLE, _MOST_FOR_A_STEP = 0.15, 0.07
# Even with the host far ahead, a timed call takes this long beyond its kernels, once and for each launch.
_AROUND_NS, _BETWEEN_NS = 4000, 1500
_IN_A_GRAPH = (0.0025, 35, 0.015)
_UNSAMPLED = 0.0175
_CONTENDED = 0.03
# A matmul at the power cap moved by up to 6% between runs, with samples that spread by 0.7% within one.
_THROTTLED, _MOST_THROTTLED = 0.015, 0.025
# A program's steps are long enough for the clock to wander, so their spread already shows it. At the power
# cap, a kernel varied between runs by a third to a half of that spread.
_THROTTLED_STEPS = 0.4
_LEAST = 0.0005


class RunNoise(NamedTuple):
    """The standard deviation of one run, and the degrees of freedom of that estimate."""

    deviation: float
    dof: int


def noise_from(times: Sequence[float]) -> RunNoise | None:
    """Estimates the noise from one series' times or rates, in order. Returns None if they are too few."""
    return noises_from(np.array([times], dtype=np.float64))[0]


def pack_left(figures: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Moves each row's NaNs to its end. Also returns the column that each figure came from."""
    columns = np.isnan(figures).argsort(axis=1, kind="stable")
    return figures[np.arange(len(figures))[:, None], columns], columns


def noises_from(times: Floats, steps: int = 0) -> list[RunNoise | None]:
    """Estimates the noise of each row. NaN stands where a run has no figure.

    A quarter of the differences between runs may be real steps, or in a short history as many as ``steps``.
    """
    if times.shape[1] < FEWEST_RUNS:
        return [None] * len(times)
    halves = np.sort(np.diff(np.log(pack_left(times)[0]), axis=1) ** 2 / 2, axis=1)
    counts = np.isfinite(halves).sum(axis=1)
    sums = np.fmax(halves, 0).cumsum(axis=1)
    # Real steps are not noise, so the largest differences are left out if they lie far beyond the rest.
    most = np.maximum(counts - counts // 4, 1)
    usual = np.minimum(most, np.maximum(counts - steps, counts // 3 + 1))
    rows = np.arange(len(times))
    # The mean of only the smallest differences understates the noise, so the limit grows to make up for it.
    limits = 50 * np.maximum(sums[rows, usual - 1] / usual * (most / usual) ** 2, _LEAST**2)
    kept = np.maximum((halves <= limits[:, None]).sum(axis=1), usual)
    deviations = np.sqrt(sums[rows, kept - 1] / kept)
    return [
        RunNoise(deviation, dof) if count >= FEWEST_RUNS - 1 else None
        for deviation, dof, count in zip(deviations.tolist(), kept.tolist(), counts.tolist(), strict=True)
    ]


def resolution(time_ns: float | None) -> float:
    """Returns the smallest meaningful change of a short kernel's time, however quiet its last runs were."""
    _, fixed_ns, most = _IN_A_GRAPH
    return 3 * min(fixed_ns / time_ns, most) if time_ns else 0.0


def standard_error(
    sides: Sequence[tuple[Reading, Sequence[float]]], history: RunNoise | None
) -> tuple[float, NoiseSource, bool]:
    """Returns the error of two sides' log ratio, what it rests on, and whether it is only a guess.

    A side is its latest reading and its runs' log costs. Neither samples nor other runs support a guess.
    """
    learned = history
    if dof := len(sides[0][1]) + len(sides[1][1]) - 2:
        squares = sum(_spread(sorted(costs)) ** 2 * (len(costs) - 1) for _, costs in sides)
        if history:
            squares, dof = squares + history.deviation**2 * history.dof, dof + history.dof
        learned = RunNoise(math.sqrt(squares / dof), dof)
    variance, unsampled = 0.0, False
    for reading, costs in sides:
        unsampled |= len(reading.samples_ns) < FEWEST_SAMPLES and "spread" not in reading.uncertainty
        # The standard error of a median is about a quarter larger than that of a mean.
        variance += _deviation(reading, learned) ** 2 / len(costs) * (1.5 if len(costs) > 2 else 1)
    if learned is None:
        return math.sqrt(variance), "assumed", unsampled
    return math.sqrt(variance), "history" if history else "runs", False


def pooled_error(sides: Sequence[tuple[Sequence[float], float]]) -> float:
    """Returns the error of a log ratio. A side is its runs' logarithms, and one run's least deviation."""
    return math.sqrt(sum(max(least, (max(logs) - min(logs)) / 2) ** 2 / len(logs) for logs, least in sides))


def host_deviation(reading: Reading) -> float:
    """Returns the noise that a call's time has from the host. It is 0 if the host keeps ahead of the GPU."""
    if reading.series.method not in ("events", "wall"):
        return 0.0
    time_ns, inside_ns, host_ns = reading.time_ns, reading.traced_ns, reading.detail.get("host_ns")
    if not time_ns or not inside_ns:
        return 0.0
    idle = max(1 - (inside_ns + _AROUND_NS + _BETWEEN_NS * reading.launches) / time_ns, 0)
    if host_ns is None or "host_wait" in reading.detail:
        # A call that waits for the GPU adds the host's time to its kernels'.
        return _IDLE * idle
    # Otherwise the slower of the two sets the whole time. With a quick host, the rest of the time is copies.
    return min(_IDLE, idle / 2) if host_ns >= time_ns / 3 else 0.0


def kernels_deviation(reading: Reading) -> float:
    """Returns the noise of a call's traced time. A trace has few calls, and a clock of its own."""
    share, fixed_ns, most = _ASSUMED["trace"]
    short = min(fixed_ns * math.sqrt(reading.launches) / (reading.traced_ns or math.inf), most)
    floors = {"contended": _CONTENDED, "throttled": _MOST_THROTTLED}
    return max([math.hypot(share, short), *(floors.get(flag, 0) for flag in reading.flags)])


def _deviation(reading: Reading, learned: RunNoise | None) -> float:
    share, fixed_ns, most = _ASSUMED.get(reading.series.method or "", _IN_A_GRAPH)
    count, time_ns = len(reading.samples_ns), reading.time_ns or math.inf
    if reading.step and (idle_ns := reading.step.get("idle_ns")) is not None:
        share = min(math.hypot(_ASSUMED["trace"][0], _IDLE * idle_ns / time_ns), _MOST_FOR_A_STEP)
    short = most if fixed_ns > most * time_ns else fixed_ns / time_ns
    if count >= FEWEST_SAMPLES:
        spread_ns = _spread(sorted(reading.samples_ns)) if reading.spread_ns is None else reading.spread_ns
        spread = spread_ns / time_ns
    elif (spread := reading.uncertainty.get("spread", 0.0)) > 0:
        count = reading.uncertainty.get("samples", count)
    # What disturbs samples also moves whole runs, and more samples do not average that away.
    usual = math.hypot(share, short, spread / 4, host_deviation(reading))
    if count < FEWEST_SAMPLES:
        usual = max(usual, _UNSAMPLED)
    if learned:
        # The estimate is widened as Student's t is. A few quiet runs lower the assumed noise only partly.
        deviation, dof = learned
        seen = (deviation if deviation > _LEAST else _LEAST) * (1 + 3 / (dof + 1))
        usual = seen if seen >= usual else usual * (seen / usual) ** (dof / (dof + 3))
    if flags := reading.flags:
        if "contended" in flags:
            usual = max(usual, _CONTENDED)
        if "throttled" in flags and reading.step:
            usual = max(usual, _THROTTLED_STEPS * spread)
        elif "throttled" in flags:
            # If the power cap was only touched briefly, the samples stay steady, and so does the time.
            floor = _THROTTLED if "unsettled" in flags or count < FEWEST_SAMPLES else 0
            usual = max(usual, floor, min(2.5 * spread, _MOST_THROTTLED))
    return math.hypot(usual, 1.25 * spread / math.sqrt(max(count, FEWEST_SAMPLES)))


def rounding_error(old: Reading, new: Reading) -> float:
    """Returns how far the rounding of printed figures can have moved the logarithm of their ratio."""
    if not old.uncertainty and not new.uncertainty:
        return 0.0
    return sum(-math.log1p(-each.uncertainty.get("rounding", 0.0)) for each in (old, new))


def sample_spreads(samples: Floats) -> list[float]:
    """Estimates the standard deviation of each row."""
    spreads: list[float] = _spread(cast(Sequence[Floats], np.sort(samples).T)).tolist()
    return spreads


def _spread(ordered: Sequence[Figure]) -> Figure:
    """Estimates a standard deviation from the quartiles, or from the extremes of fewer than four values."""
    quarter = len(ordered) // 4
    return (ordered[-1 - quarter] - ordered[quarter]) / 1.349
