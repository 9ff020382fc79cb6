"""Lists projects and runs from the runs' summaries, without reading any result."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from warpwatch.schema.api import ProjectSummary, RunSummary
from warpwatch.store.db.cache import cached
from warpwatch.store.db.errors import NotFoundError
from warpwatch.store.db.tables import commits, projects, run_benchmarks, runs

DEFAULT_BRANCH = "main"

SUMMARIES = (
    sa.select(
        runs.c.id.label("row"),
        runs.c.uuid.label("id"),
        runs.c.sha.label("commit"),
        projects.c.name.label("project"),
        *runs.c["started_at", "branch", "dirty", "device", "environment", "source", "software", "summary"],
        commits.c.subject,
    )
    .join_from(runs, projects)
    .outerjoin(commits, sa.and_(commits.c.project_id == runs.c.project_id, commits.c.sha == runs.c.sha))
    .order_by(runs.c.started_at.desc(), runs.c.id.desc())
)


@dataclass(frozen=True)
class BenchmarkCoverage:
    """How much of one benchmark a run holds."""

    run: RunSummary
    results: int
    compiled: int


def list_projects(
    connection: sa.Connection,
    branches: Mapping[str, str],
    after: int = 0,
    limit: int | None = None,
    only: str | None = None,
) -> dict[int, ProjectSummary]:
    """Gives projects by row id, in order of creation."""
    query = (
        sa.select(projects.c.id, projects.c.name, sa.func.count(), sa.func.max(runs.c.started_at))
        .join_from(projects, runs)
        .where(projects.c.id > after, projects.c.name == only if only else sa.true())
        .group_by(projects.c.id)
        .order_by(projects.c.id)
        .limit(limit)
    )
    return {
        row_id: ProjectSummary(
            name=name, branch=branches.get(name, DEFAULT_BRANCH), runs=count, latest_run_at=latest
        )
        for row_id, name, count, latest in connection.execute(query)
    }


def list_runs(
    connection: sa.Connection,
    project: str | None = None,
    commit: str | None = None,
    after: int = 0,
    limit: int | None = None,
) -> dict[int, RunSummary]:
    """Gives runs by row id, newest first.

    ``commit`` may be a prefix, and ``after`` is a cursor from this list.
    """
    query = SUMMARIES.limit(limit)
    if project is not None:
        query = query.where(projects.c.name == project)
    if commit is not None:
        query = query.where(runs.c.sha.startswith(commit.lower(), autoescape=True))
    if after:
        query = query.where(listed_after(after))
    return load_summaries(connection, query)


def listed_after(run_row: int) -> sa.ColumnElement[bool]:
    """Selects the runs that follow this one in a list that has the newest first."""
    last = runs.alias()
    start = sa.select(last.c.started_at).where(last.c.id == run_row).scalar_subquery()
    return sa.tuple_(runs.c.started_at, runs.c.id) < sa.tuple_(start, sa.literal(run_row))


def runs_of(connection: sa.Connection, project: str) -> dict[int, RunSummary]:
    """Gives all of a project's runs, as ``list_runs`` does. The result is cached and must not be modified."""
    return cached(connection, project, runs_of, lambda: list_runs(connection, project))


def summaries_where(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[RunSummary]:
    """Lists the runs that meet a condition, newest first."""
    return list(load_summaries(connection, SUMMARIES.where(condition)).values())


def load_summary(connection: sa.Connection, run_id: UUID) -> RunSummary:
    if not (found := summaries_where(connection, runs.c.uuid == run_id)):
        raise NotFoundError(f"no run has the id {run_id}")
    return found[0]


def coverage(
    connection: sa.Connection, project: str, summaries: Mapping[int, RunSummary], benchmark: str | None = None
) -> dict[str, list[BenchmarkCoverage]]:
    """Maps each benchmark to the runs that measured it, newest first.

    ``summaries`` must hold all of the project's runs.
    """
    query = (
        sa.select(run_benchmarks)
        .join_from(run_benchmarks, runs)
        .join_from(runs, projects)
        .where(projects.c.name == project)
        .order_by(runs.c.started_at.desc(), runs.c.id.desc())
    )
    if benchmark is not None:
        query = query.where(run_benchmarks.c.benchmark == benchmark)
    found = defaultdict(list)
    for run_id, name, results, compiled in connection.execute(query):
        found[name].append(BenchmarkCoverage(summaries[run_id], results, compiled))
    return dict(sorted(found.items()))


def load_summaries(connection: sa.Connection, query: sa.Select[Any]) -> dict[int, RunSummary]:
    """Runs a query that narrows ``SUMMARIES``, and gives its runs by row id."""
    return {
        row["row"]: RunSummary.model_validate({**row, **row["summary"]})
        for row in connection.execute(query).mappings().all()
    }
