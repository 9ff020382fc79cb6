"""Loads the runs of one track as columns, for the analysis that looks across series."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any
from uuid import UUID

import numpy as np
import sqlalchemy as sa

from warpwatch.analysis.changepoints.steps.segment_stats import Floats
from warpwatch.analysis.machine.controls import binary_key
from warpwatch.analysis.machine.track import SeriesLabel, TrackRuns, TrackView
from warpwatch.schema.api import RunSummary
from warpwatch.store.db.cache import cached_for_run
from warpwatch.store.db.codecs import unpack_fields
from warpwatch.store.db.engine import plain_rows
from warpwatch.store.db.tables import results, runs, series
from warpwatch.store.runs.documents import load_header
from warpwatch.store.series.result_rows import load_cost_column

_GRAPH_RESULTS = (
    sa.select(*results.c["series_id", "detail"])
    .join_from(runs, results)
    .join_from(results, series)
    .where(runs.c.uuid == sa.bindparam("run"), series.c.method == "graph")
)


def load_track(
    connection: sa.Connection, series_rows: Sequence[sa.Row[Any]], summaries: Sequence[RunSummary]
) -> TrackView:
    """``series_rows`` are the track's series in order of id, and ``summaries`` its runs in order."""
    ids = np.array([row.id for row in series_rows])

    def aligned(load: Callable[[UUID], Floats], order: int) -> Floats:
        pairs, column = load(summaries[order].id), np.full(len(ids), np.nan)
        column[np.searchsorted(ids, pairs[:, 0])] = pairs[:, 1]
        return column

    def speeds(run_id: UUID) -> Floats:
        column = load_cost_column(connection, run_id)
        return column[column[:, 2] > 0]

    def binaries(run_id: UUID) -> Floats:
        return cached_for_run(connection, run_id, _binaries, partial(_binaries, connection, run_id))

    track_runs = TrackRuns(
        summaries=summaries,
        host=lru_cache(None)(lambda order: load_header(connection, summaries[order].id).machine.name),
        costs=lambda order: np.log(aligned(speeds, order)),
        binaries=partial(aligned, binaries),
    )
    return TrackView(
        [SeriesLabel(row.benchmark, row.provider, row.method) for row in series_rows], track_runs
    )


def _binaries(connection: sa.Connection, run_id: UUID) -> Floats:
    rows = plain_rows(connection, _GRAPH_RESULTS, run=run_id)
    keys = [(each, binary_key("graph", unpack_fields(detail).get("kernels", ()))) for each, detail in rows]
    return np.array([pair for pair in keys if pair[1]], dtype=np.float64).reshape(-1, 2)
