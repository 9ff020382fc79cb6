"""Finds the benchmarks that were measured recently, and the runs that measured them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime

import sqlalchemy as sa

from warpwatch.schema.api import RunSummary
from warpwatch.store.db.engine import batches
from warpwatch.store.db.tables import projects, run_benchmarks, runs, series
from warpwatch.store.runs.listing import BenchmarkCoverage


def last_measured(
    connection: sa.Connection, project: str, excluded_sources: Collection[str], device: str | None = None
) -> dict[str, datetime]:
    """Maps each benchmark, in order of name, to the start of its latest run on a device, or on any.

    The kernels of a recorded program are left out. They are the series that were traced and have no cache.
    """
    is_a_case = sa.or_(series.c.method.is_distinct_from("trace"), series.c.cache.is_not(None))
    with_cases = (
        sa.select(series.c.benchmark).join_from(series, projects).where(projects.c.name == project, is_a_case)
    )
    kept = set(connection.scalars(with_cases.distinct()))
    query = (
        sa.select(run_benchmarks.c.benchmark, sa.func.max(runs.c.started_at))
        .join_from(run_benchmarks, runs)
        .join_from(runs, projects)
        .where(projects.c.name == project, runs.c.source.not_in(excluded_sources))
        .where(runs.c.device == device if device else sa.true())
        .group_by(run_benchmarks.c.benchmark)
    )
    return dict(sorted((name, latest) for name, latest in connection.execute(query) if name in kept))


def recent_coverage(
    connection: sa.Connection, summaries: Mapping[int, RunSummary], benchmarks: Collection[str]
) -> dict[str, list[BenchmarkCoverage]]:
    """Maps each benchmark to those of the given runs that measured it, in the runs' order."""
    query = sa.select(run_benchmarks).where(run_benchmarks.c.benchmark.in_(benchmarks))
    benchmarks_by_run, found = defaultdict(list), defaultdict(list)
    for batch in batches(list(summaries)):
        for run_row, *rest in connection.execute(query.where(run_benchmarks.c.run_id.in_(batch))).all():
            benchmarks_by_run[run_row].append(rest)
    for run_row, run in summaries.items():
        for name, results, compiled in benchmarks_by_run[run_row]:
            found[name].append(BenchmarkCoverage(run, results, compiled))
    return found
