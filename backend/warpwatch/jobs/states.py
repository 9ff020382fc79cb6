"""Changes a job's state. Callers hold ``Lock.QUEUE``, so two changes cannot race."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from warpwatch.schema.jobs import ENDED, State
from warpwatch.schema.run import EVERY_PROVIDER, FAILURES
from warpwatch.schema.values import storable_text
from warpwatch.store.db.errors import NotFoundError
from warpwatch.store.db.tables import Row, attempts, job_runs, jobs, results, series

_MAX_FAILED_ATTEMPTS = 4


def job_row(connection: sa.Connection, job_id: int) -> Row:
    if (row := connection.execute(sa.select(jobs).where(jobs.c.id == job_id)).first()) is None:
        raise NotFoundError(f"no job has the id {job_id}")
    return row


def unmeasured(connection: sa.Connection, job: Row) -> list[str]:
    """Lists the job's environments that have no complete run yet."""
    measured = set(connection.scalars(sa.select(job_runs.c.environment).where(job_runs.c.job_id == job.id)))
    return [name for name in job.work["environments"] if name not in measured]


def set_state(
    connection: sa.Connection, job_id: int, state: State, message: str | None = None, **columns: object
) -> None:
    ended_at = datetime.now(UTC) if state in ENDED else None
    values = {"state": state, "message": message and storable_text(message), "ended_at": ended_at, **columns}
    connection.execute(jobs.update().where(jobs.c.id == job_id).values(values))


def unloaded_files(connection: sa.Connection, job_id: int) -> list[str]:
    """Lists the files and benchmarks that failed, in the job's runs, before they had any case."""
    query = (
        sa.select(series.c.benchmark, series.c.params)
        .join_from(job_runs, results, results.c.run_id == job_runs.c.run_id)
        .join(series, series.c.id == results.c.series_id)
        .where(
            job_runs.c.job_id == job_id, results.c.status.in_(FAILURES), series.c.provider == EVERY_PROVIDER
        )
    )
    return sorted({row.benchmark for row in connection.execute(query) if not row.params})


def finish(connection: sa.Connection, job_id: int) -> None:
    """Ends a job that has all of its runs. It has failed if a part of its suite could not even be loaded."""
    if names := unloaded_files(connection, job_id):
        cause = f"{', '.join(names[:10])} could not be loaded. The log has the traceback."
        set_state(connection, job_id, "failed", cause)
    else:
        set_state(connection, job_id, "done")


def close_attempt(connection: sa.Connection, job_id: int, outcome: str) -> None:
    """Ends the job's running attempt. Its worker learns this at the next heartbeat and stops."""
    connection.execute(
        attempts.update()
        .where(attempts.c.job_id == job_id, attempts.c.outcome.is_(None))
        .values(outcome=outcome, ended_at=datetime.now(UTC))
    )


def requeue(connection: sa.Connection, job: Row, cause: str, pause: timedelta = timedelta()) -> None:
    """Queues the job again, or fails it after too many attempts. The pause doubles with each attempt."""
    if (setbacks := job.setbacks + 1) >= _MAX_FAILED_ATTEMPTS:
        set_state(
            connection, job.id, "failed", f"Gave up after {setbacks} attempts. {cause}", setbacks=setbacks
        )
    else:
        due_at = datetime.now(UTC) + pause * 2**job.setbacks
        set_state(connection, job.id, "queued", cause, setbacks=setbacks, due_at=due_at)
