"""Stores each notification as a row before sending it, and retries it until it is accepted or a day old."""

import logging
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

import sqlalchemy as sa

from warpwatch.alerts.bisect.requests import RECENT, has_open_bisect_job
from warpwatch.alerts.status import load_status
from warpwatch.jobs.queries import load_job
from warpwatch.notify import github, pull_request, webhooks
from warpwatch.notify.http import UndeliveredError
from warpwatch.schema.alerts import RETRACTED
from warpwatch.schema.config.file import Config, Project
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.jobs import PRIORITIES
from warpwatch.schema.values import storable_text
from warpwatch.store.alerts import list_changes, load_alert
from warpwatch.store.db.alert_tables import alerts, changes, notifications
from warpwatch.store.db.engine import Database, Lock
from warpwatch.store.db.errors import NotFoundError
from warpwatch.store.db.tables import Row, jobs, projects, runs

# An alert is more useful once bisection has named its commit, so it waits this long for that.
WAIT_FOR_BISECTION = timedelta(hours=1)
_GIVE_UP_AFTER = timedelta(days=1)
# A server that starts to send a notification keeps other servers from sending it for this long.
_SEND_LEASE = timedelta(minutes=5)
_MAX_CHANGES = 100
_POSTERS = {"webhook": webhooks.post_webhook, "slack": webhooks.post_slack, "github": github.post_alert}

_log = logging.getLogger(__name__)


def announce(database: Database, config: Config) -> None:
    """Queues a notification on each channel when an alert opens, and one when a pull request's job ends."""
    with database.read() as connection:
        if not _alerts_to_announce(connection) and not _finished_gate_jobs(connection, config):
            return
    now = datetime.now(UTC)
    with database.write(Lock.ALERTS) as connection:
        rows: list[dict[str, object]] = []
        for alert in _alerts_to_announce(connection):
            connection.execute(alerts.update().where(alerts.c.id == alert.id).values(announced=True))
            channels = config.projects.get(alert.name, Project()).notify.channels
            # An alert that was announced before has reopened, so it is sent however old its run is.
            if now - alert.started_at < RECENT or alert.was_notified:
                rows += [{"project": alert.name, "channel": each, "alert_id": alert.id} for each in channels]
        rows += [
            {"project": job.project, "channel": "github", "job_id": job.id}
            for job in _finished_gate_jobs(connection, config)
        ]
        for row in rows:
            connection.execute(
                notifications.insert().values(**row, uuid=uuid.uuid4(), created_at=now, due_at=now, tries=0)
            )


def _alerts_to_announce(connection: sa.Connection) -> list[Row]:
    query = (
        sa.select(*alerts.c["id", "found_at", "verification"], projects.c.name, runs.c.started_at)
        .add_columns(sa.exists().where(notifications.c.alert_id == alerts.c.id).label("was_notified"))
        .join_from(alerts, projects)
        .join(changes, changes.c.id == alerts.c.lead_id)
        .join(runs, runs.c.id == changes.c.after_run)
        .where(alerts.c.urgent, ~alerts.c.announced)
        .where(
            alerts.c.verification.is_distinct_from("not_reproduced")
            | (changes.c.verification == "confirmed")
            | changes.c.job_id.is_(None)
        )
    )
    overdue = datetime.now(UTC) - WAIT_FOR_BISECTION
    return [
        row
        for row in connection.execute(query).all()
        if row.verification or row.found_at < overdue or not has_open_bisect_job(connection, row.name)
    ]


def _finished_gate_jobs(connection: sa.Connection, config: Config) -> list[Row]:
    if not (names := [name for name, project in config.projects.items() if project.notify.github]):
        return []
    notified = sa.exists().where(
        notifications.c.job_id == jobs.c.id, notifications.c.created_at >= jobs.c.ended_at
    )
    query = sa.select(jobs.c.id, jobs.c.project).where(
        jobs.c.state.in_(["done", "failed"]),
        jobs.c.priority == PRIORITIES.index("pull_request"),
        jobs.c.project.in_(names),
        jobs.c.ended_at.between(datetime.now(UTC) - _GIVE_UP_AFTER, datetime.now(UTC)),
        ~notified,
    )
    return list(connection.execute(query.order_by(jobs.c.id)))


def deliver(database: Database, config: Config, site: str | None) -> None:
    due = sa.select(notifications).where(notifications.c.due_at <= datetime.now(UTC))
    with database.read() as connection:
        rows = connection.execute(due.order_by(notifications.c.id)).all()
    for row in rows:
        update = notifications.update().where(notifications.c.id == row.id)
        with database.write() as connection:
            unclaimed = update.where(notifications.c.tries == row.tries, notifications.c.due_at == row.due_at)
            if not connection.execute(
                unclaimed.values(tries=row.tries + 1, due_at=datetime.now(UTC) + _SEND_LEASE)
            ).rowcount:
                continue
        outcome = _try(database, config, row, site)
        with database.write() as connection:
            connection.execute(update.values(outcome))


def _try(database: Database, config: Config, row: Row, site: str | None) -> dict[str, object]:
    try:
        with database.read() as connection:
            post = _prepare(connection, config, row, site)
        post()
    except Exception as error:
        _log.warning(
            "%s of %s was not notified: %s",
            row.channel,
            row.project,
            error,
            exc_info=not isinstance(error, WarpwatchError),
        )
        final, retry_after_s = (
            (error.final, error.wait_s) if isinstance(error, UndeliveredError) else (False, 0)
        )
        now = datetime.now(UTC)
        pause = timedelta(seconds=min(max(10 * 3 ** min(row.tries, 6), retry_after_s), 3600))
        if retry_after_s > 0:
            _hold_channel(database, row, now + pause)
        give_up = final or isinstance(error, NotFoundError) or now - row.created_at > _GIVE_UP_AFTER
        return {"error": storable_text(str(error), 500), "due_at": None if give_up else now + pause}
    return {"error": None, "due_at": None, "sent_at": datetime.now(UTC)}


def _hold_channel(database: Database, row: Row, until: datetime) -> None:
    """A service that asks for a pause asks it of all that is waiting to be sent there."""
    waiting = notifications.update().filter_by(project=row.project, channel=row.channel)
    with database.write() as connection:
        connection.execute(waiting.where(notifications.c.due_at < until).values(due_at=until))


def _prepare(connection: sa.Connection, config: Config, row: Row, site: str | None) -> Callable[[], None]:
    """Loads all that a notification needs, and gives the function that sends it.

    Sending outside the transaction keeps the database from waiting on another service.
    """
    notify = config.project(row.project).notify
    if row.job_id is not None:
        job = load_job(connection, config, row.job_id)
        if job.ended_at is None:
            raise UndeliveredError(
                "the job was queued again, and its result will be posted when it ends", final=True
            )
        return partial(
            pull_request.post_report, notify, pull_request.report_on(connection, config, job, site)
        )
    alert = load_alert(connection, row.alert_id)
    if alert.state in RETRACTED:
        raise UndeliveredError(f"the alert was {alert.state} before it could be sent", final=True)
    listed = list_changes(connection, alert_id=alert.id, limit=_MAX_CHANGES, worst_first=True)
    status = load_status(connection, config, row.project)
    message = webhooks.AlertMessage(
        row.uuid, alert, list(listed.values()), status, site and f"{site}/alerts/{alert.id}"
    )
    return partial(_POSTERS[row.channel], notify, message)
