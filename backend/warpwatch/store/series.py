"""Finds series and reads their points."""

from collections.abc import Collection, Hashable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from warpwatch.analysis.points import Measurement, Placing, fields_of, in_order, pooled_fields
from warpwatch.schema.api import Point, Series
from warpwatch.schema.run import Flag
from warpwatch.store.database import plain_rows
from warpwatch.store.errors import NotFoundError
from warpwatch.store.history import Branch
from warpwatch.store.joins import successors, with_predecessors
from warpwatch.store.memory import remembered
from warpwatch.store.tables import projects, results, runs, series, series_joins

Flags = dict[tuple[UUID, int], list[Flag]]

_START = attrgetter("started_at")
_POINTS = (
    sa.select(*results.c["run_id", "position", "status", "time_ns", "bytes", "flops", "value", "unit"])
    .where(results.c.series_id.in_(sa.bindparam("family", expanding=True)))
    .order_by(results.c.series_id, results.c.run_id)
)
_SERIES = (
    sa.select(series, projects.c.name.label("project"), series_joins.c.new_id.label("successor"))
    .join_from(series, projects)
    .outerjoin(series_joins, series_joins.c.old_id == series.c.id)
)


def list_series(
    connection: sa.Connection, filters: Mapping[str, str | None], after: int = 0, limit: int | None = None
) -> list[Series]:
    """In order of id. ``filters`` names fields of a series and their values; None matches any."""
    query = _SERIES.where(series.c.id > after).order_by(series.c.id).limit(limit)
    for field, value in filters.items():
        if value is not None:
            query = query.where((projects.c.name if field == "project" else series.c[field]) == value)
    return [Series.model_validate(row, from_attributes=True) for row in connection.execute(query)]


def load_series(connection: sa.Connection, series_id: int) -> Series:
    row = connection.execute(_SERIES.where(series.c.id == series_id)).first()
    if row is None:
        raise NotFoundError(f"no series has the id {series_id}")
    return Series.model_validate(row, from_attributes=True)


def load_points(
    connection: sa.Connection, series_id: int, branch: Branch, part: slice = slice(None)
) -> list[Point]:
    """Oldest first, joined series included. A commit at which it was not measured has no point."""
    ordered = _grouped(connection, with_predecessors(successors(connection), series_id), branch)
    return list(map(Point.model_validate, _fields(ordered[part], branch)))


def load_page_of_points(
    connection: sa.Connection, of: Series, branch: Branch, part: slice
) -> list[dict[str, Any]]:
    """The same as plain fields. A project's last series is remembered, for its next page."""
    family = with_predecessors(successors(connection), of.id)
    read = partial(_grouped, connection, family, branch)
    ordered = remembered(
        connection, of.project, _grouped, read, also=(family, branch.name, branch.is_default)
    )
    return _fields(ordered[part], branch)


def _grouped(connection: sa.Connection, family: list[int], branch: Branch) -> list[list[Any]]:
    """For each point, in order, its results' rows."""
    groups: dict[Hashable, list[Any]] = {}
    firsts: dict[Hashable, Placing] = {}
    for row in plain_rows(connection, _POINTS, family=family):
        if (run := branch.runs.get(row[0])) is None:
            continue
        if (point := run.point) not in groups:
            groups[point], firsts[point] = [row], run
        else:
            groups[point].append(row)
            firsts[point] = min(firsts[point], run, key=_START)
    return [groups[first.point] for first in in_order(firsts.values(), branch.positions)]


def _fields(points: list[list[Any]], branch: Branch) -> list[dict[str, Any]]:
    held = branch.runs
    return [
        fields_of(held[rows[0][0]], *rows[0][1:])
        if len(rows) == 1
        else pooled_fields(
            Measurement(held[row[0]].run_id, row[1], *held[row[0]][1:4], *row[2:]) for row in rows
        )
        for rows in points
    ]


def count_ok_results(connection: sa.Connection, run_ids: Collection[UUID]) -> dict[int, int]:
    """How many of these runs measured each series, by its id."""
    query = (
        sa.select(results.c.series_id, sa.func.count())
        .join_from(runs, results)
        .where(runs.c.uuid.in_(run_ids), results.c.status == "ok")
        .group_by(results.c.series_id)
    )
    return {row[0]: row[1] for row in connection.execute(query)}


def list_providers(connection: sa.Connection) -> list[str]:
    """Every provider's name, in the order in which they first appeared."""
    query = sa.select(series.c.provider).group_by(series.c.provider).order_by(sa.func.min(series.c.id))
    return list(connection.scalars(query))
