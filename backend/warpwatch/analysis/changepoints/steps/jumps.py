"""Finds the steps that are too new or too brief for the change-point detector, which needs three runs.

One run is little evidence, and a project has thousands of series, so a jump must be far outside the noise.
Values are the logarithms of costs, a run each and oldest first.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from warpwatch.analysis.changepoints.steps.drifts import Shift
from warpwatch.analysis.changepoints.steps.segment_stats import Floats, fast_median
from warpwatch.analysis.compare.noise import RunNoise, noises_from

# An unchanged matmul on an H200 had a lone run 2.2% slow, which is 27 times its usual noise.
SMALLEST_JUMP = math.log1p(0.03)
SPIKE_RUNS, CLEAR_RUNS = 40, 5
# In standard deviations. Normal noise passes this once in 50,000 runs.
_Z_SCORE, _MOST_DEVIATIONS = 4.1, 10
# Noisy timings have long tails too, so each percent of noise adds 0.3 deviations.
_TAIL = 30
_NOISE_RUNS, _BASELINE_RUNS, _RECENT_STEPS = 30, 10, 6
_FEWEST_SPIKES, _SPIKE_MARGIN = 5, 1.5

# Takes a jump's index, its size and the series' noise. Says whether the runs' other data support the jump.
Verifier = Callable[[int, float, RunNoise | None], bool]


def with_jumps(values: Floats, shifts: Sequence[Shift], least: float, is_real: Verifier) -> list[Shift]:
    """Adds the jumps to the detector's shifts, oldest first. ``least`` is the smallest jump that matters.

    A jump is kept while it is the newest run, or once the next run agrees with it. Otherwise it was an
    outlier, unless it was a revert. A speed-up always waits for a second run.
    """
    stops = [*(shift.following for shift in shifts[1:]), len(values)]
    shifts = [_aligned(values[:stop], shift, least) for shift, stop in zip(shifts, stops, strict=False)]
    cleaned, starts, jumps = values.copy(), [0, *(shift.following for shift in shifts)], []
    for index in _candidates(values, least):
        start = starts[bisect_left(starts, index) - 1]
        start = index - 1 if any(shift.previous < index < shift.following for shift in shifts) else start
        baseline = fast_median(cleaned[max(start, index - _BASELINE_RUNS) : index])
        size = float(values[index]) - baseline
        if abs(size) <= least or any(shift.following == index == shift.previous + 1 for shift in shifts):
            continue
        around = _without(values, index)
        noise = _noise(around)
        limit, sign = (
            max(least, noise.deviation * significant_deviations(noise) if noise else 0),
            math.copysign(1, size),
        )
        if abs(size) <= limit or sign * (values[index] - cleaned[index - 1]) < limit / 2:
            continue
        onward = sign * (values[index + 1] - baseline) if index + 1 < len(values) else size
        is_lone = onward <= min(limit, abs(size) / 2)
        if is_lone and not (index + 1 < len(values) and _is_a_revert(cleaned, starts, index, size)):
            cleaned[index] = baseline
        elif abs(size) > _spike_height(around, limit) and is_real(index, size, noise):
            if not is_lone and onward < abs(size) / 2:
                # This is an outlier on top of a real step.
                cleaned[index] = values[index + 1]
            jumps.append(Shift(index - 1, index, size))
            insort(starts, index)
    return _resized(cleaned, shifts, jumps, least) if jumps else list(shifts)


def clear_steps(values: Floats, least: float) -> list[Shift]:
    """Finds the steps that are obvious from five runs on either side, however noisy the rest of history is.

    The gap between the two sides must be twice the range of either, which normal noise all but never does.
    """
    # A clear step leaves a gap of half its size or more, and far from either end.
    if len(values) < 2 * CLEAR_RUNS or np.ptp(values[CLEAR_RUNS - 1 : 1 - CLEAR_RUNS]) < least / 2:
        return []
    windows = np.sort(
        values[np.arange(len(values) - CLEAR_RUNS + 1)[:, None] + np.arange(CLEAR_RUNS)], axis=1
    )
    before, after = windows[:-CLEAR_RUNS], windows[CLEAR_RUNS:]
    gaps = np.maximum(after[:, 0] - before[:, -1], before[:, 0] - after[:, -1])
    ranges = np.maximum(before[:, -1] - before[:, 0], after[:, -1] - after[:, 0])
    sizes = (after - before)[:, CLEAR_RUNS // 2]
    starts = np.flatnonzero((gaps >= 2 * ranges) & (np.abs(sizes) >= least)).tolist()
    return [Shift(start + CLEAR_RUNS - 1, start + CLEAR_RUNS, float(sizes[start])) for start in starts]


def noise_before(values: Floats, index: int) -> RunNoise | None:
    """Estimates one run's noise from the runs before the index, or returns None if they are too few."""
    return _noise(values[max(index - _NOISE_RUNS, 0) : index])


def significant_deviations(noise: RunNoise) -> float:
    """Returns how many standard errors are significant, by Student's t. Overlapping differences count 2/3."""
    dof = 2 * noise.dof / 3
    return min(math.sqrt(dof * math.expm1(_Z_SCORE**2 / dof)) + _TAIL * noise.deviation, _MOST_DEVIATIONS)


def _spike_height(values: Floats, limit: float) -> float:
    """Returns the height of the single-run spikes that this series often has, or 0 if it has few."""
    heights = values[1:-1] - np.maximum(values[:-2], values[2:])
    heights = heights[heights > limit]
    # The median is used so that a real slowdown that lasted one run does not set the limit.
    return _SPIKE_MARGIN * fast_median(heights) if len(heights) >= _FEWEST_SPIKES else 0.0


def _aligned(values: Floats, shift: Shift, least: float) -> Shift:
    """Moves a step that the detector placed at the end of a brief excursion to where the values rise."""
    rises = np.diff(values[shift.previous :][: _BASELINE_RUNS + 1]) / shift.size
    if shift.following > shift.previous + 1 or rises[0] > -0.5 or abs(shift.size) <= least:
        return shift
    offset = int(np.argmax(rises > 0.5))
    return Shift(shift.previous + offset, shift.following + offset, shift.size)


def _is_a_revert(values: Floats, starts: Sequence[int], index: int, size: float) -> bool:
    """Whether a single fast run returns to a speed that the series had before, and so is not an outlier."""
    earlier = (
        values[start:stop][-_BASELINE_RUNS:] for start, stop in pairwise(starts) if start < stop < index
    )
    return any(abs(values[index] - fast_median(baseline)) < -size / 4 for baseline in earlier)


def _candidates(values: Floats, least: float) -> list[int]:
    """Quickly selects the runs that differ from the one before by far more than the series usually does."""
    gaps = np.abs(np.diff(values))
    if not len(gaps) or gaps.max() <= least / 2:
        return []
    quiet = min(np.sort(part)[len(part) // 3] for part in (gaps, gaps[-_NOISE_RUNS:]))
    chosen = gaps > max(least / 2, 5 * quiet if len(gaps) > _BASELINE_RUNS else 0)
    chosen[-2:] = True
    return [int(index) + 1 for index in np.flatnonzero(chosen)]


def _without(values: Floats, index: int) -> Floats:
    """Returns the runs around a jump, joined as if it had not happened."""
    before, after = values[max(index - SPIKE_RUNS, 0) : index], values[index + 1 : index + _NOISE_RUNS]
    return np.concatenate([before, after[1:] - after[:1] + before[-1]])


def _noise(values: Floats) -> RunNoise | None:
    return noises_from(np.exp(values[None]), _RECENT_STEPS)[0]


def _resized(values: Floats, shifts: Sequence[Shift], jumps: Sequence[Shift], least: float) -> list[Shift]:
    """Measures each jump and its neighbouring steps again, and drops a step that a jump fully explains."""
    merged, kept = sorted([*shifts, *jumps], key=lambda shift: shift[1::-1]), []
    bounds = pairwise(pairwise([None, *merged, None]))
    for (earlier, shift), (_, later) in bounds:
        assert shift is not None
        if shift.following > shift.previous + 1 or not {earlier, shift, later}.intersection(jumps):
            kept.append(shift)
            continue
        index = shift.following
        start = min(earlier.following if earlier else 0, index - 1)
        stop = max(later.previous + 1 if later else len(values), index + 1)
        size = fast_median(values[index:stop][:_BASELINE_RUNS]) - fast_median(
            values[start:index][-_BASELINE_RUNS:]
        )
        if size * math.copysign(1, shift.size) > min(abs(shift.size) / 2, least):
            kept.append(shift._replace(size=size))
    return kept
