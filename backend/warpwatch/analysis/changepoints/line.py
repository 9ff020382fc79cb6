"""Finds the slowdowns and speed-ups along one line of a series, and judges whose they are."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from warpwatch.analysis.changepoints.detect import find_steps
from warpwatch.analysis.changepoints.evidence import Evidence, OtherSeries, Weight
from warpwatch.analysis.changepoints.observations import DetectedChange, Observation
from warpwatch.analysis.changepoints.steps.drifts import Shift
from warpwatch.analysis.changepoints.steps.jumps import (
    CLEAR_RUNS,
    SMALLEST_JUMP,
    clear_steps,
    noise_before,
    with_jumps,
)
from warpwatch.analysis.changepoints.steps.segment_stats import fast_median
from warpwatch.analysis.compare.noise import NOISE_RUNS, RunNoise, noise_from
from warpwatch.analysis.compare.verdicts import WIDTH
from warpwatch.schema.alerts import ChangeKind

_BASELINE_RUNS, _JUDGED_RUNS, _NEAR_RUNS = 30, 3, 2
# Timers are coarse, so five runs can agree exactly. A clear step must therefore also be this large.
_SMALLEST_CLEAR_STEP = 0.015
# A step that undoes an earlier one within this many runs has the same cause.
_EXCURSION_RUNS = 10


@dataclass(frozen=True)
class DetectionRules:
    """What detection needs to know about a series, beyond its observations.

    ``smallest`` is the project's threshold as a share, if it sets one. A slowdown below ``negligible`` is
    stored as noise. ``suspects`` says that a worker can measure doubtful slowdowns again. ``verdict``
    compares earlier observations with later ones, as runs are compared. A change of a level is reported
    only in a run whose row id is above ``levels_after_run``.
    """

    smallest: float | None
    negligible: float
    suspects: bool
    verdict: Callable[[Sequence[Observation], Sequence[Observation], RunNoise | None], str]
    others: OtherSeries
    levels_after_run: int = 0


class Line:
    """Timed observations that can be compared with their neighbours. A ``live`` line is not a backfill."""

    def __init__(self, observations: Sequence[Observation], rules: DetectionRules, live: bool) -> None:
        self._timed, self._rules, self._live = [each for each in observations if each.cost], rules, live
        costs = [each.cost or 0 for each in self._timed]
        self._values, self._least = np.log(costs), max(SMALLEST_JUMP, math.log1p(rules.negligible))
        steps = find_steps(costs, rules.smallest)
        shifts = [Shift(step.previous, step.index, math.log(step.ratio)) for step in steps]
        shifts = [shift for shift in shifts if not self._is_a_false_start(shift)]
        shifts = with_jumps(self._values, shifts, self._least, self._is_real) if live else shifts
        clear = clear_steps(self._values, math.log1p(max(_SMALLEST_CLEAR_STEP, rules.smallest or 0)))
        shifts = [_sized_by_clear_steps(shift, clear) for shift in shifts]
        self._shifts = sorted(
            [*shifts, *(step for step in clear if not any(_covers(each, step) for each in shifts))]
        )
        self._clear = {shift for shift in self._shifts if any(_covers(shift, step) for step in clear)}
        self._orders = [each.order for each in self._timed]

    @property
    def _evidence(self) -> Evidence:
        """Keeping it would form a cycle, and leave every history that was read to the garbage collector."""
        return Evidence(self._values, self._orders, self._rules.others, self._differs)

    @cached_property
    def changes(self) -> list[DetectedChange]:
        shifts = [*self._at_commits(self._without_reruns_that_disagree()), *self._newest_pair()]
        shown = {}
        for shift, weight, is_drift in self._weighed(shifts):
            change = self._change(shift)._replace(drift=is_drift)
            if weight == "confirmed":
                shown[shift.following] = change
            elif weight == "unconfirmed" and shift.following >= len(self._timed) - _JUDGED_RUNS:
                shown[shift.following] = change._replace(confirmed=len(change.after.results) > 1)
            elif shift in self._clear:
                is_mode = self._evidence.is_a_mode(*self._sides(shift), math.copysign(1, shift.size))
                shown[shift.following] = change._replace(
                    explanation="machine" if weight == "machine" else "mode" if is_mode else None
                )
        return [*shown.values(), *(self._suspects(set(shown)) if self._live and self._rules.suspects else ())]

    def recheck(self, before: int, after: int, ratio: float, is_drift: bool) -> DetectedChange | None:
        """Returns the slowdown between these two orders, if the runs around it still show half of it."""
        stop, first = bisect_left(self._orders, before + 1), bisect_left(self._orders, after)
        if not stop or first >= len(self._orders) or self._orders[first] != after:
            return None
        # If only reruns of one commit differ, its code made no difference.
        if self._timed[stop - 1].point is self._timed[-1].point:
            return None
        shift = Shift(stop - 1, first, 0)
        least = max(math.log(ratio) / 2, math.log1p(max(self._rules.negligible, self._rules.smallest or 0)))
        later = range(first - _NEAR_RUNS * is_drift, len(self._orders))
        size = self._evidence.lasting_rise(self._sides(shift)[0], later, least)
        if size is None:
            return None
        # With other segments around it, the rise could include an earlier slowdown as well.
        return self._change(shift._replace(size=min(size, math.log(ratio))))._replace(drift=is_drift)

    def recovery(self, before: int, after: int, size: float) -> Observation | None:
        """A slowdown is over once three quarters of it are undone, and what is left is lost in the noise."""
        count = len(self._orders)
        start, first = bisect_left(self._orders, before + 1), bisect_left(self._orders, after)
        if not start or first >= count - 1:
            return None
        noise = noise_before(self._values, count)
        limit = self._median_until(start) + min(
            size / 4, max(self._least, 3 * noise.deviation if noise else 0)
        )
        stops = [
            each.previous + 1
            for each in self._shifts
            if each.size > 0 and each.previous > first and self._ends_a_recovery(each, start, first, size)
        ]
        # A clear fall is a recovery, even if the detector joins it with noisier runs that follow.
        stops += [
            each.following + CLEAR_RUNS for each in self._clear if each.size < 0 < each.following - first
        ]
        medians = [(stop, self._median_until(stop, first)) for stop in sorted(stops) if stop <= count]
        if not any(abs(each.following - first) <= _NEAR_RUNS for each in self._shifts):
            # The detector takes the slowdown for noise by now, and so will not find its end either.
            ends = range(first + _JUDGED_RUNS, count + 1)
            medians = [
                (end, self._values[end - _JUDGED_RUNS : end].max() - size / 4) for end in ends
            ] + medians
        now = float(self._values[-1]) if self.ends_faster() else self._median_until(count, first)
        for stop, median in [*medians, (count, now)]:
            if median <= limit:
                while stop - 1 > first and self._values[stop - 1] < limit + size / 4:
                    stop -= 1
                return self._timed[min(stop, count - 1)]
        return None

    def ends_faster(self) -> bool:
        if (count := len(self._values)) < 2:
            return False
        noise = noise_before(self._values, count - 1)
        gap = self._median_until(count) - float(self._values[-1])
        return gap > (self._least if noise is None else WIDTH * noise.deviation)

    def _change(self, shift: Shift) -> DetectedChange:
        kind: ChangeKind = "slower" if shift.size > 0 else "faster"
        return DetectedChange(
            kind, self._timed[shift.previous], self._timed[shift.following], math.exp(shift.size)
        )

    def _sides(self, shift: Shift, most_after: int | None = None) -> tuple[range, range]:
        """Returns the indices of the segments before and after a shift."""
        start = max(
            (each.following for each in self._shifts if each.following < shift.previous + 1), default=0
        )
        stop = min(
            (each.previous + 1 for each in self._shifts if each.previous >= shift.following),
            default=len(self._timed),
        )
        return range(start, shift.previous + 1), range(shift.following, stop)[:most_after]

    def _ends_a_recovery(self, rise: Shift, start: int, first: int, size: float) -> bool:
        """Whether the runs before a later rise can show that the slowdown at ``first`` was fixed."""
        if any(each.after is self._timed[rise.following] and not each.explanation for each in self.changes):
            return True
        earlier, low = self._sides(Shift(start - 1, start, 0))[0], self._sides(rise)[0][-_EXCURSION_RUNS:]
        low = range(max(low.start, first + 1), low.stop)
        return len(low) >= _JUDGED_RUNS and self._evidence.allowance(earlier, low, -1) < size

    def _weighed(self, shifts: Sequence[Shift]) -> Iterator[tuple[Shift, Weight, bool]]:
        """Yields each shift with the weight of its evidence, and whether it is a drift."""
        # The shift that began the latest excursion, and its weight.
        departure: tuple[Shift, Weight] | None = None
        for shift in shifts:
            (before, after), sign = self._sides(shift), math.copysign(1, shift.size)
            weight: Weight
            if is_drift := shift.following > shift.previous + 1:
                end = range(shift.following - _NEAR_RUNS, after.stop)[:_EXCURSION_RUNS]
                weight = "machine" if self._evidence.is_machine(before, end, sign) else "confirmed"
            else:
                weight = self._evidence.weigh(before, after, sign)
            if departure:
                (first, cause), home = departure, self._sides(departure[0])[0]
                net = Shift(first.previous, shift.following, self._evidence.size(home, after))
                is_return = abs(net.size) < abs(shift.size) / 4
                is_brief = net.following - net.previous <= _EXCURSION_RUNS
                if is_return and (is_brief if cause != "confirmed" else sign < 0 and weight != "machine"):
                    departure = None
                    yield shift, cause, is_drift
                    continue
                # A commit may have slowed the series while a slow machine hid that.
                is_hidden = weight == cause == "machine" and net.size > self._least
                if is_hidden and self._evidence.weigh(home, after, 1) == "confirmed":
                    shift, weight, is_drift = net, "confirmed", False
            if not (departure and departure[1] == weight == "machine"):
                departure = shift, "noise" if weight == "unconfirmed" else weight
            yield shift, weight, is_drift

    def _newest_pair(self) -> Iterator[Shift]:
        """Proposes a slowdown that neither of the newest two runs would show alone."""
        index = len(self._timed) - 2
        if self._live and index >= _JUDGED_RUNS and all(each.following < index for each in self._shifts):
            before, after = self._sides(Shift(index - 1, index, 0))
            if (size := self._evidence.size(before, after)) > self._least:
                yield Shift(index - 1, index, size)

    def _differs(self, before: range, after: range, sign: float) -> bool:
        base, head = ([self._timed[index] for index in side] for side in (before[-_JUDGED_RUNS:], after[:5]))
        return self._rules.verdict(base, head, None) == ("slower" if sign > 0 else "faster")

    def _median_until(self, stop: int, earliest: int = 0) -> float:
        start = max((shift.following for shift in self._shifts if shift.following < stop), default=0)
        return fast_median(self._values[max(start, earliest, stop - _BASELINE_RUNS) : stop])

    def _is_real(self, index: int, size: float, noise: RunNoise | None) -> bool:
        # The base is those recent runs that lie near the mean before the jump.
        gaps = np.abs(self._values[max(index - _JUDGED_RUNS, 0) : index] - self._values[index] + size)
        earlier = self._timed[index - len(gaps) : index]
        base = [each for each, gap in zip(earlier, gaps, strict=True) if gap < abs(size) / 2] or earlier
        return self._rules.verdict(base, [self._timed[index]], noise) == ("slower" if size > 0 else "faster")

    def _is_a_false_start(self, shift: Shift) -> bool:
        """Whether a step just after the first runs fails a comparison. A few runs can agree by chance."""
        if shift.size < 0 or shift.following > _JUDGED_RUNS:
            return False
        noise = noise_from(np.exp(self._values[shift.following :][:NOISE_RUNS]).tolist())
        return (
            self._rules.verdict(self._timed[: shift.following], [self._timed[shift.following]], noise)
            != "slower"
        )

    def _is_within_a_commit(self, shift: Shift) -> bool:
        return self._timed[shift.previous].point is self._timed[shift.following].point

    def _without_reruns_that_disagree(self) -> list[Shift]:
        """Drops a step and its reversal if one commit ran at both speeds."""
        kept: list[Shift] = []
        for shift in self._shifts:
            if (
                kept
                and self._timed[kept[-1].following].point is self._timed[shift.previous].point
                and abs(kept[-1].size + shift.size) < abs(shift.size) / 4
                and (
                    self._is_within_a_commit(kept[-1]) or (self._is_within_a_commit(shift) and shift.size < 0)
                )
            ):
                kept.pop()
            else:
                kept.append(shift)
        return kept

    def _at_commits(self, shifts: Sequence[Shift]) -> Iterator[Shift]:
        """Moves a small step between reruns to a nearby commit, or drops it if there is none."""
        taken = {shift.following for shift in shifts}
        for shift in shifts:
            if not self._is_within_a_commit(shift) or abs(shift.size) > self._least:
                yield shift
                continue
            near = range(
                max(shift.following - _NEAR_RUNS, 1), min(shift.following + _NEAR_RUNS + 1, len(self._timed))
            )
            for index in sorted(near, key=lambda index: abs(index - shift.following)):
                if index not in taken and self._timed[index - 1].point is not self._timed[index].point:
                    yield Shift(index - 1, index, shift.size)
                    break

    def _suspects(self, shown: set[int]) -> Iterator[DetectedChange]:
        """Finds runs at either end of the line that a comparison calls slower, but that are not jumps."""
        count, values = len(self._timed), self._values
        for index in sorted({1, count - 2, count - 1} - shown):
            if not 0 < index < count or self._timed[index - 1].point is self._timed[index].point:
                continue
            before, after = self._timed[index - 1 : index + 1]
            ratio = math.exp(
                values[index : index + 3].min() - max(self._median_until(index), values[index - 1])
            )
            if ratio > 1 + self._rules.negligible:
                noise = noise_from(np.exp(values[:index][-NOISE_RUNS:]).tolist())
                is_machine = self._evidence.is_machine(range(index), range(index, min(index + 2, count)), 1)
                if not is_machine and self._rules.verdict([before], [after], noise) == "slower":
                    yield DetectedChange("slower", before, after, ratio, confirmed=False, suspected=True)


def _sized_by_clear_steps(shift: Shift, clear: Sequence[Shift]) -> Shift:
    """The detector's segment may run on into a noisy part of the history, which would distort the size."""
    step = next((each for each in clear if each[:2] == shift[:2]), shift)
    return step if abs(step.size - shift.size) > abs(step.size) / 8 else shift


def _covers(shift: Shift, step: Shift) -> bool:
    """Whether a shift is this step, placed a little differently or absorbed in a drift."""
    is_near = shift.previous - _NEAR_RUNS < step.following <= shift.following + _NEAR_RUNS
    return is_near and shift.size * step.size > 0
