"""Finds series and reads their points."""

from collections.abc import Collection, Hashable, Mapping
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
    return list(map(Point.model_validate, load_point_fields(connection, series_id, branch, part)))


def load_point_fields(
    connection: sa.Connection, series_id: int, branch: Branch, part: slice
) -> list[dict[str, Any]]:
    family = with_predecessors(successors(connection), series_id)
    groups: dict[Hashable, list[Any]] = {}
    firsts: dict[Hashable, Placing] = {}
    held = branch.runs
    for row in plain_rows(connection, _POINTS, family=family):
        if (run := held.get(row[0])) is None:
            continue
        if (point := run.point) not in groups:
            groups[point], firsts[point] = [row], run
        else:
            groups[point].append(row)
            firsts[point] = min(firsts[point], run, key=_START)
    return [
        fields_of(first, *rows[0][1:])
        if len(rows := groups[first.point]) == 1
        else pooled_fields(
            Measurement(held[row[0]].run_id, row[1], *held[row[0]][1:4], *row[2:]) for row in rows
        )
        for first in in_order(firsts.values(), branch.positions)[part]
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
