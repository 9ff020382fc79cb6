"""Finds where a resource or a counter changed in a history, and sums up which of them moved."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from warpwatch.analysis.changepoints.blame import blame_between, place_words
from warpwatch.schema.api import Point
from warpwatch.web.models.measures.kernel_metrics import KernelMetric
from warpwatch.web.models.timeline import ChartLine, CommitPosition, Timeline


class CounterStep(NamedTuple):
    line: ChartLine
    position: CommitPosition
    before: Point
    after: Point
    place: str


class MovedCounter(NamedTuple):
    """A provider's latest step in one metric, and how many it has in all."""

    metric: KernelMetric
    provider: str
    step: CounterStep
    steps: int


def steps_of(
    positions: Sequence[CommitPosition],
    lines: Sequence[ChartLine],
    metric: KernelMetric,
    parents: Mapping[str, str],
) -> Iterator[CounterStep]:
    """Points are compared within an environment, so an upgrade can be a step too."""
    latest: dict[str, Point] = {}
    along = [(line, line.along(positions, metric)) for line in reversed(lines)]
    for index, position in enumerate(positions):
        for line, points in along:
            if point := points[index]:
                before = latest.get(line.environment, point)
                if metric.is_step(metric.of(before) or 0, metric.of(point) or 0):
                    place = place_words(blame_between(before, point, parents))
                    yield CounterStep(line, position, before, point, place)
                latest[line.environment] = point


def moved_counters(
    timeline: Timeline, metrics: Iterable[KernelMetric], parents: Mapping[str, str]
) -> list[MovedCounter]:
    """The latest step comes first. Metrics that moved at the same point keep their order."""
    order = {position: index for index, position in enumerate(timeline.positions)}
    moved = [
        MovedCounter(metric, provider, steps[-1], len(steps))
        for metric in metrics
        for provider, lines in timeline.lines.items()
        if (steps := list(steps_of(timeline.positions, lines, metric, parents)))
    ]
    return sorted(moved, key=lambda each: -order[each.step.position])
