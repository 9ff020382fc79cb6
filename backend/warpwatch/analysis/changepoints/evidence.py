"""Weighs the evidence for one step: whether it is the code's, the machine's, or too weak to say.

Only the runs before the step and the first ones after it count. Noise that comes later therefore cannot undo
a step that was once confirmed. Values are the logarithms of costs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, Protocol

import numpy as np

from warpwatch.analysis.changepoints.steps.jumps import (
    CLEAR_RUNS,
    SMALLEST_JUMP,
    SPIKE_RUNS,
    noise_before,
    significant_deviations,
)
from warpwatch.analysis.changepoints.steps.segment_stats import Floats, fast_median

Weight = Literal["machine", "noise", "unconfirmed", "confirmed"]

# A step is tested on this many runs after it, until one test confirms it.
_RUNS_AFTER = (2, 3, 5, 10, 20)
_RUNS_BEFORE, _FEWEST_RUNS = 10, 4
# In standard errors. The newest two runs are shown on less evidence than confirms them.
_WORTH_SHOWING = 2.5
# A series that is too young to have a noise of its own needs a slowdown of this size instead.
_WORTH_SHOWING_YOUNG = math.log1p(0.05)
# To be confirmed, a rise must be this many times the passing rises of similar series.
_RISE_MARGIN = 1.5
# Series that often rise by this much have long tails, and need that margin even to be shown.
_WILD_RISE = math.log1p(0.1)
_FEWEST_EXCURSIONS, _COINCIDENCE = 3, 1e-3


class OtherSeries(Protocol):
    """What the rest of a track says about one series, whose earlier values are ``past``.

    Runs are given by their orders on the track.
    """

    def machine_allowance(
        self, past: Floats, before: tuple[int, ...], after: tuple[int, ...], sign: float
    ) -> float:
        """Returns how far the machine may have moved the series in this direction between these runs."""

    def usual_excursion(self, usual: Floats, runs: tuple[int, ...], sign: float, length: int) -> float:
        """Returns how far series like one of these ``usual`` values often move for ``length`` runs.

        Only moves that passed count, and none in ``runs``, which are being judged, or after them.
        """


@dataclass(frozen=True)
class Evidence:
    """``differs`` compares the values at two ranges of indices as runs are compared, in a given direction."""

    values: Floats
    orders: Sequence[int]
    others: OtherSeries
    differs: Callable[[range, range, float], bool]

    def size(self, before: range, after: range) -> float:
        before, after = before[-_RUNS_BEFORE:], after[:_RUNS_BEFORE]
        return fast_median(self.values[after]) - fast_median(self.values[before])

    def is_machine(self, before: range, after: range, sign: float) -> bool:
        size = fast_median(self.values[after]) - fast_median(self.values[before[-_RUNS_BEFORE:]])
        allowance = self.allowance(before, after, sign)
        return allowance > 0 and sign * size <= allowance

    def allowance(self, before: range, after: range, sign: float) -> float:
        sides = self._orders(before[-_RUNS_BEFORE:]), self._orders(after)
        return self.others.machine_allowance(self.values[: before.stop], *sides, sign)

    def weigh(self, before: range, after: range, sign: float) -> Weight:
        """``before`` and ``after`` are the indices of the segments on the two sides of the step."""
        weight: Weight = "machine"
        for count in sorted({min(count, len(after)) for count in _RUNS_AFTER}):
            if (weight := self._test(before, after[:count], sign)) == "confirmed":
                break
        return weight

    def is_a_mode(self, before: range, after: range, sign: float) -> bool:
        """Whether the series has often visited the speed that it has after this step, and come back."""
        before, after = before[-_RUNS_BEFORE:], after[:CLEAR_RUNS]
        baseline = fast_median(self.values[before])
        size = sign * (fast_median(self.values[after]) - baseline)
        past = self.values[: before.stop][-SPIKE_RUNS:]
        return _has_come_and_gone((sign * (past - baseline) > size / 2).tolist(), len(after))

    def lasting_rise(self, before: range, after: range, least: float) -> float | None:
        """Returns the code's slowdown over the most runs that show at least this much, if any do."""
        for count in range(min(len(after), _RUNS_BEFORE), 1, -1):
            size = self.size(before, after[:count])
            if size >= least and not self.is_machine(before, after[:count], 1):
                return size
        return None

    def _test(self, before: range, after: range, sign: float) -> Weight:
        if self.is_machine(before := before[-_RUNS_BEFORE:], after, sign):
            return "machine"
        past, count = self.values[: before.stop], len(after)
        baseline = fast_median(self.values[before])
        rises = sign * (self.values[after] - baseline)
        size = fast_median(rises)
        held = size if count >= CLEAR_RUNS else float(rises.min())
        usual = self._usual_excursion(before, after[:CLEAR_RUNS], sign)
        stands_out = held > _RISE_MARGIN * usual
        if held <= size / 3 or not (
            stands_out or (count > 1 and max(usual, SMALLEST_JUMP) < size and usual < _WILD_RISE)
        ):
            return "noise"
        if count == 1:
            return "unconfirmed"
        if (noise := noise_before(self.values, before.stop)) is None:
            if stands_out and self.differs(before, after, sign):
                return "confirmed"
            return "unconfirmed" if stands_out and usual and held > _WORTH_SHOWING_YOUNG else "noise"
        if _has_come_and_gone((sign * (past[-SPIKE_RUNS:] - baseline) > size / 2).tolist(), count):
            return "noise"
        # Successive differences miss a slow random walk, which the spread around the median shows.
        spread = 1.48 * fast_median(np.abs(self.values[before] - baseline))
        error = max(noise.deviation, spread) * math.sqrt(1 / count + 1 / len(before))
        if stands_out and size > error * significant_deviations(noise) and held > size / 2:
            return "confirmed"
        return "unconfirmed" if size > error * _WORTH_SHOWING else "noise"

    def _usual_excursion(self, before: range, after: range, sign: float) -> float:
        past, runs = self.values[: before.stop], self._orders(after)
        if before.stop >= len(after) + _FEWEST_RUNS:
            return self.others.usual_excursion(past, runs, sign, len(runs))
        # So short a history has only single runs to learn from, and may itself have been the excursion.
        level = np.array([fast_median(self.values[after])])
        return max(
            self.others.usual_excursion(past, runs, sign, 1),
            self.others.usual_excursion(level, runs, -sign, 1),
        )

    def _orders(self, indices: range) -> tuple[int, ...]:
        return tuple(self.orders[indices.start : indices.stop])


def _has_come_and_gone(is_high: Sequence[bool], count: int) -> bool:
    """Whether the series visits this speed so often that ``count`` runs in a row may be chance."""
    visits = [len(list(group)) for high, group in groupby(is_high) if high]
    if len(visits) < _FEWEST_EXCURSIONS:
        return False
    # The chance that a visit goes on for one more run, by Laplace's rule of succession.
    staying = (sum(visits) - len(visits) + 1) / (sum(visits) + 2)
    return len(visits) / len(is_high) * staying ** (count - 1) > _COINCIDENCE
