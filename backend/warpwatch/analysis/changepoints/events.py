"""Finds every change in one series, and works out which of its regressions have recovered."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from warpwatch.analysis.changepoints.levels import LevelChanges
from warpwatch.analysis.changepoints.line import DetectionRules, Line
from warpwatch.analysis.changepoints.observations import DetectedChange, Observation
from warpwatch.analysis.changepoints.steps.jumps import SMALLEST_JUMP
from warpwatch.schema.levels import BY_KIND, LEVELS


class SeriesChanges:
    def __init__(self, observations: Sequence[Observation], rules: DetectionRules) -> None:
        self._observations, self.found = observations, list[DetectedChange]()
        by_line = defaultdict(list)
        for each in observations:
            by_line[each.point.line].append(each)
        self._lines = {number: Line(by_line[number], rules, number == 0) for number in sorted(by_line)}
        self._levels = {
            (number, level.name): LevelChanges(line, level)
            for number, line in by_line.items()
            for level in LEVELS
        }
        for number, line in self._lines.items():
            along = [*_failures(by_line[number]), *line.changes]
            along += [
                each
                for level in LEVELS
                for each in self._levels[number, level.name].found
                if each.after.results[-1][0] > rules.levels_after_run
            ]
            # The same commit's step shows under each set of software that measured it.
            self.found += [each for each in along if not any(_overlap(each, other) for other in self.found)]

    @property
    def ends_faster(self) -> bool:
        """Whether the newest run is clearly faster than those before it."""
        return 0 in self._lines and self._lines[0].ends_faster()

    def recheck(self, before: int, after: int, ratio: float, is_drift: bool) -> DetectedChange | None:
        """Returns a slowdown that was confirmed and is no longer detected, if its runs still show it.

        Later noise can hide a step from the detector, but that does not make the step untrue.
        """
        later = next((each for each in self._observations if each.order == after), None)
        change = later and self._lines[later.point.line].recheck(before, after, ratio, is_drift)
        if not change:
            return None
        ended = self.recovery("slower", before, after, change.ratio)
        return None if ended and ended.point is change.after.point else change

    def recovery(self, kind: str, before: int, after: int, ratio: float | None) -> Observation | None:
        """Returns the observation at which a regression ended, if it has. Only a slowdown has a ratio."""
        if level := BY_KIND.get(kind):
            rise = next(each for each in self.found if each.kind == kind and each.after.order == after)
            # A line of backfilled commits ends early, and the fix may lie on the live one.
            lines = [
                self._levels[each, level.name] for each in (rise.after.point.line, 0) if each in self._lines
            ]
            return next(filter(None, (each.recovery(rise) for each in lines)), None)
        later = [each for each in self._observations if each.order >= after]
        if ratio is None or not later:
            return next((each for each in later if each.works), None)
        line = self._lines[later[0].point.line]
        if (ended := line.recovery(before, after, math.log(ratio))) or line is self._lines.get(0):
            return ended
        # A line of backfilled commits ends early, and the fix may lie on another.
        left = ratio
        for each in sorted(self.found, key=lambda each: each.after.order):
            if each.ratio and not each.suspected and each.after.order > after:
                left *= each.ratio
                if left < min(ratio**0.25, math.exp(SMALLEST_JUMP)):
                    return each.after
        return None


def _overlap(one: DetectedChange, other: DetectedChange) -> bool:
    """Whether two changes are the same. One commit has a different rank under each set of software."""
    same_place = one.after.point.commit == other.after.point.commit
    crossing = max(one.before.point.rank, other.before.point.rank) + 1 < min(
        one.after.point.rank, other.after.point.rank
    )
    return one.kind == other.kind and not other.suspected and (same_place or crossing)


def _failures(line: Sequence[Observation]) -> Iterator[DetectedChange]:
    if all(each.works for each in line):
        return
    groups = [list(group) for _, group in groupby(line, lambda each: each.works)]
    for index, group in enumerate(groups):
        if group[0].works:
            continue
        before = groups[index - 1][-1] if index else None
        after = groups[index + 1][0] if index + 1 < len(groups) else None
        point = group[0].point
        # If the only commit that failed also worked in another run, its code did not break.
        if (
            after
            and group[-1].point is point
            and (after.point is point or (before and before.point is point))
        ):
            continue
        if before:
            yield DetectedChange(
                "broke", before, group[0], confirmed=len(group) > 1 or len(group[0].results) > 1
            )
        if after:
            yield DetectedChange("fixed", group[-1], after)
