"""Works out how much of a project's daily GPU budget for confirming, bisecting and diagnosing is left."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from warpwatch.schema.config.file import Config
from warpwatch.schema.jobs import BUDGETED
from warpwatch.store.db.tables import attempts, jobs

# With less than this share of the daily budget, a job could not measure both sides.
_LEAST_BUDGET = 0.1


def seconds_left(connection: sa.Connection, config: Config, project: str) -> float:
    """Subtracts the last 24 hours' use from the budget. Lost attempts count, since they used the GPU too."""
    now = datetime.now(UTC)
    since = now - timedelta(days=1)
    spans = connection.execute(
        sa.select(attempts.c.started_at, attempts.c.ended_at)
        .join_from(jobs, attempts)
        .where(jobs.c.project == project, jobs.c.kind.in_(BUDGETED), attempts.c.expires_at > since)
    )
    used = sum(max(0.0, ((end or now) - max(start, since)).total_seconds()) for start, end in spans)
    allowed = 60 * config.projects[project].confirm_minutes if project in config.projects else 0
    return max(0.0, allowed - used)


def has_time(connection: sa.Connection, config: Config, project: str) -> bool:
    allowed_s = 60 * config.projects[project].confirm_minutes
    return seconds_left(connection, config, project) > _LEAST_BUDGET * allowed_s
