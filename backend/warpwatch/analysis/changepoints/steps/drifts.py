"""Tells a gradual drift from several steps, by fitting a ramp where segments keep rising or falling."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from warpwatch.analysis.changepoints.steps.segment_stats import (
    LEAST_SPREAD,
    Floats,
    ResidualNoise,
    Segment,
    fast_median,
    local_deviation,
    residuals_of,
)

# A change over fewer points than this is a step.
SHORTEST_RAMP = 6
# The penalty for one change point, as a squared t score. A ramp costs as much as two and a half.
PENALTY = 12.0
GRID = 24


class Shift(NamedTuple):
    """The mean changes by ``size`` between the indices ``previous`` and ``following``."""

    previous: int
    following: int
    size: float


def find_shifts(values: Floats, segments: Sequence[Segment], noise: ResidualNoise) -> list[Shift]:
    """Returns a shift for each change point, but a single one for those that a ramp explains better."""
    if len(segments) == 1:
        # A history that slopes throughout has one segment, and looks like autocorrelated noise.
        ramp = _ramp(values, segments, noise) if noise.correlation > 0.25 else None
        return [ramp] if ramp else []
    return [
        shift
        for staircase in _staircases(values, segments, noise)
        for shift in _explain(values, staircase, noise)
    ]


def jump_within(values: Floats, drift: Shift) -> Shift | None:
    """Finds a step inside a long slope: three points that all lie far from the three before them."""
    part = values[drift.previous : drift.following + 1]
    slope = fast_median(np.diff(part))
    threes = np.sort(np.lib.stride_tricks.sliding_window_view(part - slope * np.arange(len(part)), 3), axis=1)
    before, after = threes[:-3], threes[3:]
    clearances = np.maximum(after[:, 0] - before[:, 2], before[:, 0] - after[:, 2])
    best = int(clearances.argmax())
    if clearances[best] <= 5 * local_deviation(part) + 3 * abs(slope) + LEAST_SPREAD:
        return None
    return Shift(
        drift.previous + best + 2, drift.previous + best + 3, float(after[best, 1] - before[best, 1])
    )


def _staircases(values: Floats, segments: Sequence[Segment], noise: ResidualNoise) -> Iterator[list[Segment]]:
    """Groups consecutive segments that move in one direction. A sharp step forms a group of its own."""
    staircase, direction = [segments[0]], 0.0
    for left, right in pairwise(segments):
        turn = 0.0 if _is_sharp(values, left, right, noise) else math.copysign(1, right.mean - left.mean)
        if len(staircase) > 1 and (turn != direction or not turn):
            yield staircase
            staircase = [left]
        staircase.append(right)
        direction = turn
    yield staircase


def _is_sharp(values: Floats, left: Segment, right: Segment, noise: ResidualNoise) -> bool:
    gap = right.mean - left.mean
    return abs(gap) > 2 * noise.outlier_limit and (values[right.start] - values[right.start - 1]) / gap > 0.7


def _explain(values: Floats, staircase: Sequence[Segment], noise: ResidualNoise) -> list[Shift]:
    steps = [Shift(left.stop - 1, left.stop, right.mean - left.mean) for left, right in pairwise(staircase)]
    if not steps or _is_sharp(values, staircase[0], staircase[1], noise):
        return steps
    if ramp := _ramp(values, staircase, noise):
        return [ramp]
    cut = max(range(len(steps)), key=lambda index: abs(steps[index].size))
    before, after = (_explain(values, part, noise) for part in (staircase[: cut + 1], staircase[cut + 1 :]))
    return [*before, steps[cut], *after]


def _ramp(values: Floats, staircase: Sequence[Segment], noise: ResidualNoise) -> Shift | None:
    """Fits a flat part, a slope and another flat part. Returns the fit if it is better than the segments."""
    start, stop = staircase[0].start, staircase[-1].stop
    if stop - start <= SHORTEST_RAMP:
        return None
    part = values[start:stop]
    stairs = residuals_of(part, staircase)
    outlier_limit = max(noise.outlier_limit, 3.3 * math.sqrt(max(segment.variance for segment in staircase)))
    clipped = part - stairs + np.clip(stairs, -outlier_limit, outlier_limit)
    begin, end = _ramp_ends(clipped)
    shape = np.clip((np.arange(len(part)) - begin) / (end - begin), 0, 1)
    shape -= shape.mean()
    size = float(shape @ clipped / (shape @ shape))
    sloped = part - clipped.mean() - size * shape
    own = ResidualNoise.of(sloped, 3)
    gain = float((np.minimum(stairs**2, outlier_limit**2) - np.minimum(sloped**2, outlier_limit**2)).sum())
    penalty = PENALTY * (3.5 - len(staircase))
    score = gain / (own.variance * own.variance_inflation(len(part)))
    if (own.as_z_score(score) if score > 0 else score) <= penalty:
        return None
    return Shift(start + begin, start + end, size)


def _ramp_ends(values: Floats) -> tuple[int, int]:
    """Finds where the least-squares ramp starts and ends, with a grid search that is refined step by step."""
    count = len(values)
    centred = values - values.mean()
    sums, moments = np.cumsum(centred), np.cumsum(centred * np.arange(count))
    begin = end = count // 2
    radius = count
    while True:
        stride = max(math.ceil(min(2 * radius, count) / GRID), 1)
        offsets = np.arange(-radius, radius + stride, stride)
        begins = np.unique(np.clip(begin + offsets, 0, count - 1 - SHORTEST_RAMP))[:, None]
        ends = np.maximum(np.unique(np.clip(end + offsets, 0, count - 1)), begins + SHORTEST_RAMP)
        length, beyond = ends - begins, count - 1 - ends
        product = (moments[ends] - moments[begins] - begins * (sums[ends] - sums[begins])) / length - sums[
            ends
        ]
        total = (length + 1) / 2 + beyond
        squares = (length + 1) * (2 * length + 1) / (6 * length) + beyond
        row, column = divmod(int((product**2 / (squares - total**2 / count)).argmax()), ends.shape[1])
        begin, end = int(begins[row, 0]), int(ends[row, column])
        if stride == 1:
            return begin, end
        radius = 2 * stride
