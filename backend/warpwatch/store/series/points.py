"""Finds series and reads their points."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from warpwatch.analysis.series.points import Measurement, point_fields
from warpwatch.schema.api import Point, Series
from warpwatch.schema.run import Flag
from warpwatch.store.db.engine import plain_rows
from warpwatch.store.db.errors import NotFoundError
from warpwatch.store.db.tables import projects, results, runs, series, series_joins
from warpwatch.store.runs.branches import Branch
from warpwatch.store.series.renames import successors, with_predecessors

Flags = dict[tuple[UUID, int], list[Flag]]

_as_measurement = partial(tuple.__new__, Measurement)
_POINTS = (
    sa.select(*results.c["run_id", "position", "status", "time_ns", "bytes", "flops", "value", "unit"])
    .add_columns(*results.c["max_error", "precision"])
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
    """Lists series in order of id.

    ``filters`` maps field names to required values, and None matches any value.
    """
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


def load_points(connection: sa.Connection, series_id: int, branch: Branch) -> list[Point]:
    return list(map(Point.model_validate, load_point_fields(connection, series_id, branch, slice(None))))


def load_point_fields(
    connection: sa.Connection, series_id: int, branch: Branch, part: slice
) -> list[dict[str, Any]]:
    """Loads a series' points as dictionaries, oldest first, with those of the series that it continues.

    A commit at which the series was not measured has no point.
    """
    family, by_run = with_predecessors(successors(connection), series_id), defaultdict(list)
    for row in plain_rows(connection, _POINTS, family=family):
        if run := branch.runs.get(row[0]):
            by_run[row[0]].append(_as_measurement((run, *row[1:])))
    groups = [
        by_run.get(rows[0]) if len(rows) == 1 else [each for row in rows for each in by_run.get(row, ())]
        for rows in branch.points
    ]
    return list(map(point_fields, list(filter(None, groups))[part]))


def count_ok_results(connection: sa.Connection, run_ids: Collection[UUID]) -> dict[int, int]:
    """Maps each series' id to the number of these runs that measured it successfully."""
    query = (
        sa.select(results.c.series_id, sa.func.count())
        .join_from(runs, results)
        .where(runs.c.uuid.in_(run_ids), results.c.status == "ok")
        .group_by(results.c.series_id)
    )
    return {row[0]: row[1] for row in connection.execute(query)}


def list_providers(connection: sa.Connection) -> list[str]:
    """Lists every provider's name, in the order in which they first appeared."""
    query = sa.select(series.c.provider).group_by(series.c.provider).order_by(sa.func.min(series.c.id))
    return list(connection.scalars(query))
