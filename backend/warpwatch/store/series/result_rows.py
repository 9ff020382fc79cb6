"""Reads the figures of many results at once, without their samples and details."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple
from uuid import UUID

import numpy as np
import sqlalchemy as sa

from warpwatch.analysis.changepoints.steps.segment_stats import Floats
from warpwatch.analysis.series.points import cost, is_speed
from warpwatch.schema.run import Precision, Status
from warpwatch.store.db.cache import cached_for_run
from warpwatch.store.db.engine import batches, plain_rows
from warpwatch.store.db.tables import results, runs


class ResultRow(NamedTuple):
    """The columns of a result that the index by series covers. ``run`` is a row id."""

    run: int
    position: int
    series_id: int
    status: Status
    time_ns: float | None
    value: float | None
    unit: str | None
    max_error: float | None
    compile_ns: float | None
    peak_memory_bytes: float | None
    host_ns: float | None
    precision: Precision | None


# The part of a row that is its levels.
LEVEL_FIELDS = slice(ResultRow._fields.index("max_error"), ResultRow._fields.index("precision"))

_ROWS = sa.select(results.c.run_id, *results.c[ResultRow._fields[1:]])
_OK_IN_RUN = runs.c.uuid == sa.bindparam("run"), results.c.run_id == runs.c.id, results.c.status == "ok"
_TIMES = sa.select(*results.c["series_id", "time_ns"]).where(*_OK_IN_RUN)
# This takes half as long as calling the class, and a long history has millions of rows.
_as_row = partial(tuple.__new__, ResultRow)


def load_rows(
    connection: sa.Connection, series_ids: Sequence[int], run_rows: Collection[int]
) -> defaultdict[int, list[ResultRow]]:
    """Maps each series to its results in these runs.

    Pass ``run_rows`` as a set or a dictionary, for speed.
    """
    within = results.c.run_id.between(min(run_rows, default=0), max(run_rows, default=0))
    query, found = _ROWS.where(within).order_by(results.c.series_id), defaultdict[int, list[ResultRow]](list)
    for batch in batches(series_ids):
        rows = plain_rows(connection, query.where(results.c.series_id.in_(batch)))
        wanted = [_as_row(row) for row in rows if row[0] in run_rows]
        found.update((each, list(own)) for each, own in groupby(wanted, attrgetter("series_id")))
    return found


def series_of_runs(connection: sa.Connection, run_rows: Collection[int]) -> set[int]:
    query = sa.select(results.c.series_id).distinct()
    return {
        each
        for batch in batches(list(run_rows))
        for each in connection.scalars(query.where(results.c.run_id.in_(batch)))
    }


def load_costs(connection: sa.Connection, run_ids: Sequence[UUID]) -> tuple[list[int], Floats]:
    """Gives the ids of the series that these runs timed, and a matrix of their costs.

    The matrix has a row for each series and a column for each run, with NaN where there is no result.
    """
    # Consecutive comparisons use nearly the same runs, so each run's costs are cached.
    columns = [load_cost_column(connection, each) for each in run_ids]
    ids = np.unique(np.concatenate([[], *(each[:, 0] for each in columns)]))
    costs = np.full((len(ids), len(columns)), np.nan)
    for index, column in enumerate(columns):
        costs[np.searchsorted(ids, column[:, 0]), index] = column[:, 1]
    return ids.astype(int).tolist(), costs


def load_cost_column(connection: sa.Connection, run_id: UUID) -> Floats:
    """Returns a row for each ok result: its series' id, its cost, and 1 if it is a time or a rate."""
    return cached_for_run(connection, run_id, _costs, partial(_costs, connection, run_id))


def _costs(connection: sa.Connection, run_id: UUID) -> Floats:
    # A time is its own cost. Nearly every result has one, and two columns are read much faster than all.
    figures = list(chain.from_iterable(plain_rows(connection, _TIMES, run=run_id)))
    if all(figures):
        times = np.array(figures, dtype=np.float64).reshape(-1, 2)
        return np.column_stack([times, np.ones(len(times))])
    rows = map(_as_row, plain_rows(connection, _ROWS.where(*_OK_IN_RUN), run=run_id))
    return np.array([(row.series_id, cost(row), is_speed(row)) for row in rows], dtype=np.float64)
