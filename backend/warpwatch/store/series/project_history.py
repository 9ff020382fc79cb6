"""Reads a project's history for change detection, with its runs in order and its results as observations."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sa

from warpwatch.analysis.changepoints.observations import Observation
from warpwatch.analysis.changepoints.partition import CommitRuns, assign_lines
from warpwatch.analysis.series.points import aggregate, cost, in_order, median_of_known, repeat_key, scale_of
from warpwatch.schema.api import RunSummary, Track
from warpwatch.schema.levels import NO_LEVELS
from warpwatch.schema.run import FAILURES
from warpwatch.store.db.cache import cached
from warpwatch.store.runs.branches import Branch, load_branch, load_graph
from warpwatch.store.series.result_rows import LEVEL_FIELDS, ResultRow

# This takes half as long as calling the class, and a long history has millions of rows.
_observation = partial(tuple.__new__, Observation)


class RunPlace(NamedTuple):
    """A run's place in its track. A ``late`` run started after a later commit was first measured."""

    order: int
    point: CommitRuns
    late: bool


@dataclass(frozen=True)
class ProjectHistory:
    """The runs on a project's branch, by row id.

    ``places`` and each list in ``tracks`` are in commit order.
    """

    branch: Branch
    parents: Mapping[str, str]
    places: dict[int, RunPlace]
    tracks: dict[Track, list[int]]

    def summary(self, run: int) -> RunSummary:
        return self.branch.runs[run]

    def order_of(self, row: ResultRow) -> int:
        return self.places[row.run].order

    def in_order(self, rows: Iterable[ResultRow]) -> list[ResultRow]:
        """Sorts rows into commit order, and drops skipped results, which say nothing about a series."""
        return sorted([row for row in rows if row.status != "skipped"], key=self.order_of)


def load_history(connection: sa.Connection, project: str, branches: Mapping[str, str]) -> ProjectHistory:
    branch, parents = load_branch(connection, project, branches), load_graph(connection, project).parents
    return cached(connection, project, ProjectHistory, partial(_lay_out, branch, parents), also=branch.name)


def _lay_out(branch: Branch, parents: Mapping[str, str]) -> ProjectHistory:
    rows, by_track = {run.id: row for row, run in branch.runs.items()}, defaultdict(list)
    for run in branch.runs.values():
        by_track[run.track].append(run)
    history = ProjectHistory(branch, parents, {}, {})
    for track in sorted(by_track):
        ordered = in_order(by_track[track], branch.positions)
        history.tracks[track] = [rows[run.id] for run in ordered]
        history.places.update(zip(history.tracks[track], _places(ordered), strict=True))
    return history


def _places(ordered: Sequence[RunSummary]) -> list[RunPlace]:
    groups = [list(group) for _, group in groupby(ordered, repeat_key)]
    points = [CommitRuns(first.commit, first.software, first.started_at) for first, *_ in groups]
    assign_lines(points)
    backwards, left_at = [], None
    for point, group in zip(reversed(points), reversed(groups), strict=True):
        backwards += [(point, left_at is not None and run.started_at > left_at) for run in reversed(group)]
        left_at = min(left_at or point.started_at, point.started_at)
    return [RunPlace(order, point, late) for order, (point, late) in enumerate(reversed(backwards))]


def observations_of(ordered: Sequence[ResultRow], history: ProjectHistory) -> list[Observation]:
    """Turns a series' results into observations.

    Late reruns of a commit are pooled into one, because they may come from another machine and must not look
    like a segment of their own.
    """
    # Results in different units cannot be compared, so only those in the latest result's unit get a cost.
    scale = next((scale_of(row) for row in reversed(ordered) if row.status == "ok"), None)
    found: list[Observation] = []
    late_rows: list[ResultRow] = []
    for row in ordered:
        order, point, late = history.places[row.run]
        if not late and row.time_ns and scale is None:
            found.append(_observation((point, order, True, row.time_ns, (row[:2],), row[LEVEL_FIELDS])))
            continue
        if (
            late
            and late_rows
            and found[-1].point is point
            and found[-1].order == history.order_of(late_rows[-1])
        ):
            found.pop()
        else:
            late_rows = []
        pooled, works = [*late_rows, row], row.status not in FAILURES
        late_rows = pooled if late else []
        together = aggregate(pooled)
        figure = cost(together) if works and scale_of(together) == scale else None
        keys = [(each.run, each.position) for each in pooled if (each.status not in FAILURES) == works]
        columns: Iterable[Any] = zip(*(each[LEVEL_FIELDS] for each in pooled), strict=True)
        levels = tuple(map(median_of_known, columns)) if works else NO_LEVELS
        found.append(Observation(point, order, works, figure, keys, levels))
    return found
