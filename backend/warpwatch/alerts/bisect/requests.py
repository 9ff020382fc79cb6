"""Asks for the job that confirms and bisects an alert, within the GPU time that a project allows a day."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from warpwatch.alerts.suite_failures import IS_SUITE_FAILURE
from warpwatch.alerts.summary import least_change
from warpwatch.jobs.budget import has_time
from warpwatch.jobs.queue import enqueue
from warpwatch.jobs.workers import device_of
from warpwatch.schema.alerts import UNDECIDED
from warpwatch.schema.config.file import Config
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.jobs import MOST_SUSPECTS, BisectRequest, CandidateRegression, Work
from warpwatch.store.alerts import CHANGES, STATE, WORST_FIRST, after, before
from warpwatch.store.db.alert_tables import alerts, bisect_jobs, changes
from warpwatch.store.db.engine import Database, Lock, take_lock
from warpwatch.store.db.errors import ConflictError
from warpwatch.store.db.tables import Row, jobs, projects, runs

# An older change came with a history that was imported, and nobody waits for its answer.
RECENT = timedelta(days=7)

# A worker bisects by time and by failure, and not by the error or by another cost.
_IS_BISECTABLE_KIND = changes.c.kind.in_(["broke", "slower"])
_BISECTABLE = CHANGES.where(
    changes.c.evidence.in_(["found", "suspected"]),
    _IS_BISECTABLE_KIND,
    # A suite-level failure has no result where it works, so a bisect job would wrongly refute it.
    ~IS_SUITE_FAILURE,
    before.c.sha.is_not(None),
    after.c.sha.is_not(None),
).order_by(changes.c.evidence, *WORST_FIRST)


def has_open_bisect_job(connection: sa.Connection, project: str) -> bool:
    query = sa.select(bisect_jobs.c.job_id).join_from(bisect_jobs, jobs).where(~bisect_jobs.c.settled)
    return connection.scalar(query.where(jobs.c.project == project).limit(1)) is not None


def request_bisect_jobs(database: Database, config: Config) -> None:
    """Queues one bisect job at a time for each project, for the worst regression first."""
    for name in (name for name, project in config.projects.items() if project.confirms):
        with database.read() as connection:
            if not _next(connection, config, name):
                continue
        with database.write(Lock.ALERTS) as connection:
            if chosen := _next(connection, config, name):
                _enqueue(connection, config, *chosen)


def ask_again(connection: sa.Connection, config: Config, alert_id: int, project: str) -> None:
    """Queues a bisect job at a person's request, whatever an earlier one found, unless one is still open."""
    if connection.scalar(
        sa.select(bisect_jobs.c.job_id).where(bisect_jobs.c.alert_id == alert_id, ~bisect_jobs.c.settled)
    ):
        return
    if project not in config.projects or not config.projects[project].confirms:
        raise ConflictError(f"confirming needs a repository and confirm_minutes under [projects.{project}]")
    theirs = connection.execute(_BISECTABLE.where(changes.c.alert_id == alert_id))
    rows = [row for row in theirs if config.projects[project].can_measure(row.source)]
    if not rows:
        raise ConflictError(
            "only a provider's slowdown or failure that Warpwatch measured at a commit can be confirmed"
        )
    if not has_time(connection, config, project):
        raise ConflictError(f"{project} has used up its confirm_minutes in the last 24 hours")
    # Changes that are already confirmed at a single commit come last.
    rows = sorted(rows, key=lambda row: row.verification == "confirmed" and row.commits == 1)
    if (device := _device(connection, config, rows[0])) is None:
        raise ConflictError(f"no worker has reported that measures {rows[0].environment} on {rows[0].device}")
    _enqueue(connection, config, rows, device)


def _next(connection: sa.Connection, config: Config, project: str) -> tuple[list[Row], str] | None:
    if has_open_bisect_job(connection, project):
        return None
    unconfirmed = sa.select(alerts.c.id).where(alerts.c.verification.is_distinct_from("confirmed"))
    query = _BISECTABLE.where(
        projects.c.name == project,
        changes.c.job_id.is_(None),
        changes.c.alert_id.in_(unconfirmed),
        STATE.in_(UNDECIDED),
        after.c.started_at > datetime.now(UTC) - RECENT,
    )
    waiting = defaultdict(list)
    for row in connection.execute(query):
        matters = row.ratio is None or row.ratio >= 1 + least_change(config, project, row.benchmark)
        if matters and config.projects[project].can_measure(row.source):
            waiting[row.alert_id].append(row)
    if not waiting or not has_time(connection, config, project):
        return None
    devices = ((rows, _device(connection, config, rows[0])) for rows in waiting.values())
    return next(((rows, device) for rows, device in devices if device), None)


def _device(connection: sa.Connection, config: Config, change: Row) -> str | None:
    """Returns None if no worker can take the job."""
    try:
        config.environment(change.environment)
    except WarpwatchError:
        return None
    return device_of(connection, config, change.project, change.device, runs.c.id == change.after_run)


def _enqueue(connection: sa.Connection, config: Config, rows: Sequence[Row], device: str) -> None:
    """Queues the job. The worst change sets the range, and a few others in that range are measured too."""
    lead, fields = rows[0], ("device", "environment", "previous_commit", "commit")
    alike = [row for row in rows if all(getattr(row, each) == getattr(lead, each) for each in fields)]
    suspects = [
        CandidateRegression(
            change_id=row.id,
            benchmark=row.benchmark,
            params=row.params,
            provider=row.provider,
            threshold_percent=100
            * min(least_change(config, row.project, row.benchmark), ((row.ratio or 2) - 1) / 2),
        )
        for row in alike[:MOST_SUSPECTS]
    ]
    work = Work(
        project=lead.project,
        commit=lead.commit,
        kind="confirm",
        environments=[lead.environment],
        device=device,
        inquiry=BisectRequest(alert_id=lead.alert_id, base=lead.previous_commit, suspects=suspects),
    )
    take_lock(connection, Lock.QUEUE)
    job_id, created = enqueue(connection, config, work)
    if created:
        connection.execute(
            bisect_jobs.insert(), {"job_id": job_id, "alert_id": lead.alert_id, "settled": False}
        )
    connection.execute(alerts.update().where(alerts.c.id == lead.alert_id).values(job_id=job_id))
    theirs = (changes.c.alert_id == lead.alert_id) & _IS_BISECTABLE_KIND
    connection.execute(changes.update().where(theirs).values(job_id=job_id))
