"""Searches runs by words, fields and dates."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time

import sqlalchemy as sa

from warpwatch.schema.api import RunSummary
from warpwatch.store.db.tables import commits, projects, runs
from warpwatch.store.runs.listing import SUMMARIES, listed_after, load_summaries

_SHORTEST_ID = 6
_FIELDS = {
    "project": projects.c.name,
    "branch": runs.c.branch,
    "device": runs.c.device,
    "environment": runs.c.environment,
}


def find_runs(
    connection: sa.Connection,
    filters: Mapping[str, str | None],
    words: Sequence[str],
    *,
    since: date | None = None,
    until: date | None = None,
    after: int = 0,
    limit: int,
) -> dict[int, RunSummary]:
    """Gives the matching runs by row id, newest first.

    Each word must be a prefix of the run's commit or id, or occur in its subject, project, branch, device,
    environment, source or software.
    """
    wanted = (_FIELDS[field] == value for field, value in filters.items() if value is not None)
    query = SUMMARIES.where(*wanted, *map(_matches, words)).limit(limit)
    if since:
        query = query.where(runs.c.started_at >= datetime.combine(since, time.min, UTC))
    if until:
        query = query.where(runs.c.started_at <= datetime.combine(until, time.max, UTC))
    if after:
        query = query.where(listed_after(after))
    return load_summaries(connection, query)


def _matches(word: str) -> sa.ColumnElement[bool]:
    texts = (commits.c.subject, *_FIELDS.values(), runs.c.source)
    # SQLite stores an id without its hyphens.
    run_id, digits = sa.func.replace(sa.cast(runs.c.uuid, sa.Text), "-", ""), word.lower().replace("-", "")
    # This reads as "triton=3.6.0,torch=2.11.0", so a version matches with or without its package.
    software: sa.ColumnElement[str] = sa.cast(runs.c.software, sa.Text)
    for mark, plain in (('"', ""), (" ", ""), (":", "=")):
        software = sa.func.replace(software, mark, plain, type_=sa.Text)
    return sa.or_(
        runs.c.sha.startswith(word.lower(), autoescape=True),
        run_id.startswith(digits, autoescape=True) if len(digits) >= _SHORTEST_ID else sa.false(),
        software.icontains(word.replace("==", "="), autoescape=True),
        *(each.icontains(word, autoescape=True) for each in texts),
    )


def latest_imports(connection: sa.Connection, project: str | None, limit: int) -> list[RunSummary]:
    """An imported run is dated when it was measured, so a list by date can hide one that has just arrived."""
    query = SUMMARIES.where(runs.c.source != "warpwatch").order_by(None).order_by(runs.c.id.desc())
    if project is not None:
        query = query.where(projects.c.name == project)
    return list(load_summaries(connection, query.limit(limit)).values())


def list_choices(connection: sa.Connection, project: str | None, field: str, limit: int = 200) -> list[str]:
    """Lists the values that runs have in a field, the most recently used first."""
    column = _FIELDS[field]
    query = sa.select(column).join_from(runs, projects).where(column.is_not(None)).group_by(column)
    if project is not None:
        query = query.where(projects.c.name == project)
    return list(connection.scalars(query.order_by(sa.func.max(runs.c.started_at).desc()).limit(limit)))
