"""What changed in one series: steps and drifts, failures and their ends, and what is too new to tell."""

import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from warpwatch.analysis.changes import find_steps
from warpwatch.analysis.lines import Slot
from warpwatch.schema.changes import ChangeKind

# A run's row id, and the result's position in it.
Key = tuple[int, int]

# The detector needs two points before a step and three after it.
_BEFORE, _AFTER = 2, 3
_LEVEL_POINTS = 5
_COST = operator.attrgetter("cost")


class Mark(NamedTuple):
    """A series' point. ``cost`` grows as it slows; ``results`` are those that stand for it, oldest first."""

    slot: Slot
    works: bool
    cost: float | None
    results: list[Key]


class Found(NamedTuple):
    kind: ChangeKind
    before: Mark
    after: Mark
    ratio: float | None = None
    drift: bool = False
    suspected: bool = False


def changes_in(marks: Sequence[Mark], smallest: float | None, suspect_from: float | None) -> list[Found]:
    """``marks`` are in order of rank. A slowdown of ``suspect_from`` at either end of a line is suspected."""
    lines = defaultdict(list)
    for mark in marks:
        lines[mark.slot.line].append(mark)
    found: list[Found] = []
    for number in sorted(lines):
        along = list(_along(lines[number], smallest, None if number else suspect_from))
        # The same commit's step shows under each set of software that measured it.
        found += [each for each in along if not any(_overlap(each, other) for other in found)]
    return found


def _overlap(one: Found, other: Found) -> bool:
    """One commit's slots under two sets of software have different ranks, and are the same place."""
    same_place = one.after.slot.commit == other.after.slot.commit
    crossing = max(one.before.slot.rank, other.before.slot.rank) + 1 < min(
        one.after.slot.rank, other.after.slot.rank
    )
    return one.kind == other.kind and not other.suspected and (same_place or crossing)


def _along(line: Sequence[Mark], smallest: float | None, suspect_from: float | None) -> Iterator[Found]:
    costs = [cost for cost in map(_COST, line) if cost]
    timed = line
    # What has a cost works, so most lines need no search for failures.
    if len(costs) < len(line):
        timed = [mark for mark in line if mark.cost]
        for before, after in pairwise(line):
            if before.works != after.works:
                yield Found("fixed" if after.works else "broke", before, after)
    steps = find_steps(costs, smallest)
    for step in steps:
        kind: ChangeKind = "slower" if step.ratio > 1 else "faster"
        yield Found(kind, timed[step.previous], timed[step.index], step.ratio, step.kind == "drift")
    if suspect_from is not None:
        edges = [0, *(step.index for step in steps)]
        for index in sorted({*range(1, _BEFORE), *range(len(costs) - _AFTER + 1, len(costs))} - {*edges}):
            if 0 < index < len(costs):
                start = max(edge for edge in edges if edge < index)
                level = max(median(costs[max(start, index - _LEVEL_POINTS) : index]), costs[index - 1])
                if (ratio := min(costs[index : index + _AFTER]) / level) > 1 + suspect_from:
                    yield Found("slower", timed[index - 1], timed[index], ratio, suspected=True)


def has_recovered(ratio: float, later: Sequence[float]) -> bool:
    """Whether the ratios of a series' later changes, at any time, undid three quarters of this one."""
    return any(undone < ratio**-0.75 for undone in accumulate(later, operator.mul))
