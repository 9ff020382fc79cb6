"""Finds the lasting changes in one series' history, with nothing to tune."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from warpwatch.analysis.changepoints.steps.drifts import Shift, find_shifts, jump_within
from warpwatch.analysis.changepoints.steps.segment_stats import Floats, local_deviation
from warpwatch.analysis.changepoints.steps.segmentation import SHORTEST, SHORTEST_FIRST, find_segments
from warpwatch.schema.errors import WarpwatchError

# Two GPUs of one model differ by about this much. It is under ten times the quietest kernel's noise.
SMALLEST = 0.0025
LONG_SEGMENT = 20


@dataclass(frozen=True)
class ChangePoint:
    """``index`` is the first point after a change and ``previous`` the last before it, or before a drift."""

    index: int
    previous: int
    ratio: float
    kind: Literal["step", "drift"]


def find_steps(times: Sequence[float], smallest: float | None = None) -> list[ChangePoint]:
    """Finds the changes in positive times or rates, oldest first. A ratio is the mean after over before.

    ``smallest`` is the least relative change that matters: 0.02 for 2%.
    """
    smallest = SMALLEST if smallest is None else smallest
    if not 0 <= smallest < math.inf:
        raise WarpwatchError(f"the smallest change that matters must be 0 or more, not {smallest}")
    values = np.asarray(times, dtype=np.float64)
    if len(bad := np.flatnonzero(~(np.isfinite(values) & (values > 0)))):
        raise WarpwatchError(f"times[{bad[0]}] is {times[bad[0]]}; a time must be positive and finite")
    values = np.log(values)
    return [
        ChangePoint(index, previous, math.exp(size), "step" if index == previous + 1 else "drift")
        for previous, index, size in _large_enough(_shifts(values), math.log1p(smallest))
    ]


def _shifts(values: Floats) -> list[Shift]:
    if len(values) < SHORTEST_FIRST + SHORTEST:
        return []
    segments, noise = find_segments(values)
    shifts = find_shifts(values, segments, noise)
    for shift in shifts:
        if shift.following > shift.previous + 1 and (jump := jump_within(values, shift)):
            return [
                *_shifts(values[: jump.following]),
                jump,
                *_shifts_in(values, jump.following, len(values)),
            ]
    # A long segment that slopes, or is far quieter than the rest, may hide changes, so it is searched again.
    for start, stop, _, _, variance in segments if len(segments) > 1 else []:
        in_a_drift = any(max(shift.previous, start) < min(shift.following, stop - 1) for shift in shifts)
        quiet = max(noise.variance / 16, variance / 6)
        if (
            stop - start >= LONG_SEGMENT
            and not in_a_drift
            and local_deviation(values[start:stop]) ** 2 < quiet
        ):
            shifts += _shifts_in(values, start, stop)
    return sorted(shifts)


def _shifts_in(values: Floats, start: int, stop: int) -> list[Shift]:
    return [
        Shift(start + previous, start + index, size) for previous, index, size in _shifts(values[start:stop])
    ]


def _large_enough(shifts: Iterable[Shift], least: float) -> Iterator[Shift]:
    """Drops shifts that are too small to matter, but reports them as one drift once their sum matters."""
    accumulated: Shift | None = None
    for shift in shifts:
        total = shift.size + (accumulated.size if accumulated else 0)
        # If several small shifts are later undone, the recovery is not reported either.
        if accumulated and min(abs(shift.size), abs(total)) < least:
            # If a shift undoes all the small ones before it, the sum starts again.
            shift = (
                Shift(accumulated.previous, shift.following, total)
                if total * accumulated.size > 0
                else shift._replace(size=total)
            )
        accumulated = shift if abs(shift.size) < least else None
        if accumulated is None:
            yield shift
