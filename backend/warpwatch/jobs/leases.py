"""Manages a worker's lease on a job, from the claim through heartbeats and uploads to its end or expiry.

A worker may repeat any call that got no answer, so every call is idempotent.
"""

from datetime import UTC, datetime, timedelta
from uuid import UUID

import sqlalchemy as sa

from warpwatch.jobs.budget import seconds_left
from warpwatch.jobs.queries import load_job
from warpwatch.jobs.states import close_attempt, finish, job_row, requeue, set_state, unmeasured
from warpwatch.jobs.workers import is_up_to_date, next_job, record_heartbeat, record_worker
from warpwatch.schema.config.file import Config
from warpwatch.schema.errors import FieldError
from warpwatch.schema.jobs import BUDGETED, ENDED, Assignment, Claim, Ending, Fetched, Heartbeat
from warpwatch.schema.run import Run
from warpwatch.store.db.alert_tables import bisect_jobs
from warpwatch.store.db.engine import Database, Lock, insert_new, take_lock
from warpwatch.store.db.errors import ConflictError, NotFoundError
from warpwatch.store.db.tables import Row, attempts, job_logs, job_runs, jobs
from warpwatch.store.diagnoses import diagnosis_of_job
from warpwatch.store.runs.commits import learn_branch
from warpwatch.store.tokens import Token


def find_attempt(connection: sa.Connection, attempt_id: UUID) -> Row | None:
    query = sa.select(attempts, jobs.c.project).join_from(attempts, jobs).where(attempts.c.id == attempt_id)
    return connection.execute(query).first()


def attempt_row(connection: sa.Connection, attempt_id: UUID) -> Row:
    if (attempt := find_attempt(connection, attempt_id)) is None:
        raise NotFoundError(f"no attempt has the id {attempt_id}")
    return attempt


def claim_job(
    database: Database, config: Config, claim: Claim, lease_s: float, token: Token | None = None
) -> Assignment:
    no_job = Assignment(job=None, lease_s=lease_s)
    with database.read() as connection:
        repeated = find_attempt(connection, claim.attempt) is not None
        if not repeated and is_up_to_date(connection, claim) and not next_job(connection, config, claim):
            return no_job
    with database.write(Lock.QUEUE) as connection:
        record_worker(connection, claim, token)
        if attempt := find_attempt(connection, claim.attempt):
            if attempt.outcome or attempt.project not in claim.projects:
                return no_job
            job_id = attempt.job_id
            if claim.leaving:
                _end(connection, attempt, Ending(outcome="released"), lease_s)
                return no_job
            _extend(connection, attempt, lease_s)
        elif not claim.leaving and (job_id := next_job(connection, config, claim)):
            _start(connection, job_id, claim, lease_s)
        else:
            return no_job
        job = load_job(connection, config, job_id)
        return Assignment(
            job=job,
            environments=unmeasured(connection, job_row(connection, job_id)),
            lease_s=lease_s,
            budget_s=seconds_left(connection, config, job.project) if job.kind in BUDGETED else None,
        )


def _start(connection: sa.Connection, job_id: int, claim: Claim, lease_s: float) -> None:
    earlier = connection.scalar(sa.select(sa.func.count()).where(attempts.c.job_id == job_id)) or 0
    now = datetime.now(UTC)
    row = {"id": claim.attempt, "job_id": job_id, "number": earlier + 1, "worker": claim.worker}
    times = {"started_at": now, "expires_at": now + timedelta(seconds=lease_s)}
    connection.execute(attempts.insert(), row | times)
    set_state(connection, job_id, "running")


def _extend(connection: sa.Connection, attempt: Row, lease_s: float) -> None:
    expires_at = datetime.now(UTC) + timedelta(seconds=lease_s)
    connection.execute(attempts.update().where(attempts.c.id == attempt.id).values(expires_at=expires_at))


def handle_heartbeat(database: Database, attempt_id: UUID, beat: Heartbeat, lease_s: float) -> bool:
    """Renews the lease and says whether the worker still holds it. The log is stored in either case."""
    with database.write(Lock.QUEUE) as connection:
        attempt = attempt_row(connection, attempt_id)
        record_heartbeat(connection, attempt.worker)
        if beat.log:
            log_row = {"job_id": attempt.job_id, "attempt": attempt.number, "sequence": beat.sequence}
            connection.execute(insert_new(connection, job_logs), {**log_row, "text": beat.log})
        if attempt.outcome is None:
            _extend(connection, attempt, lease_s)
            set_state(connection, attempt.job_id, "running", beat.doing)
        return attempt.outcome is None


def handle_fetched(database: Database, attempt: Row, fetched: Fetched) -> None:
    """Records what a worker fetched from the repository.

    A job for a branch's tip is pinned to the commit that its first worker found, so that all of its
    environments measure the same commit.
    """
    with database.write() as connection:
        if fetched.line:
            learn_branch(connection, attempt.project, fetched.branch, fetched.line)
        take_lock(connection, Lock.QUEUE)
        job = job_row(connection, attempt.job_id)
        if job.sha is None and job.work.get("revision") != fetched.revision:
            raise ConflictError(
                f"this worker is too old to resolve {job.work['revision']}; upgrade it, or give a full SHA"
            )
        if attempt_row(connection, attempt.id).outcome is None:
            unpinned = sa.and_(jobs.c.id == attempt.job_id, jobs.c.sha.is_(None))
            connection.execute(jobs.update().where(unpinned).values(sha=fetched.commit))


def attach_run(attempt_id: UUID, run: Run, connection: sa.Connection, run_id: int) -> bool:
    """Links a run to its job while the run is being stored, and says whether the attempt is known.

    A database that was restored from a backup may not know the attempt. The run is stored anyway.
    """
    take_lock(connection, Lock.QUEUE)
    attempt = find_attempt(connection, attempt_id)
    if attempt and not run.interrupted:
        _attach(connection, attempt, run, run_id)
    return attempt is not None and attempt.project == run.project


def _attach(connection: sa.Connection, attempt: Row, run: Run, run_id: int) -> None:
    """Keeps the first complete run for each environment, whichever attempt it comes from."""
    job = job_row(connection, attempt.job_id)
    if run.project != job.project or run.environment not in job.work["environments"]:
        raise FieldError("attempt", f"job {job.id} is for another project or environment")
    if job.kind in BUDGETED:
        connection.execute(job_runs.insert(), {"job_id": job.id, "run_id": run_id, "environment": None})
        return
    if job.sha != (run.commit and run.commit.sha):
        raise FieldError("attempt", f"job {job.id} is for another commit")
    missing = unmeasured(connection, job)
    if run.environment not in missing:
        raise ConflictError(f"attempt: job {job.id} already has a run in {run.environment}")
    row = {"job_id": job.id, "run_id": run_id, "environment": run.environment}
    connection.execute(job_runs.insert(), row)
    # An attempt that still holds the lease ends the job itself, after it has sent the rest of its log.
    if attempt.outcome and missing == [run.environment] and job.state not in ENDED:
        close_attempt(connection, job.id, "cancelled")
        finish(connection, job.id)


def end_attempt(database: Database, attempt_id: UUID, ending: Ending, lease_s: float) -> None:
    with database.write(Lock.QUEUE) as connection:
        if (attempt := attempt_row(connection, attempt_id)).outcome is None:
            _end(connection, attempt, ending, lease_s)


def _end(connection: sa.Connection, attempt: Row, ending: Ending, lease_s: float) -> None:
    job = job_row(connection, attempt.job_id)
    close_attempt(connection, job.id, ending.outcome)
    if job.kind == "confirm" and ending.conclusion:
        conclusion = ending.conclusion.model_dump(mode="json")
        connection.execute(
            bisect_jobs.update().where(bisect_jobs.c.job_id == job.id).values(conclusion=conclusion)
        )
        set_state(connection, job.id, "done")
    elif job.kind == "diagnose" and ending.outcome != "released" and diagnosis_of_job(connection, job.id):
        set_state(connection, job.id, "done", ending.message)
    elif not (missing := unmeasured(connection, job)):
        finish(connection, job.id)
    elif ending.outcome == "released":
        set_state(connection, job.id, "queued", f"Worker {attempt.worker} was stopped.")
    elif ending.outcome == "retry":
        requeue(
            connection,
            job,
            ending.message or "The attempt failed with a transient error.",
            timedelta(seconds=lease_s),
        )
    else:
        lacking = f"No run was uploaded for {', '.join(missing)}."
        if job.kind == "diagnose":
            lacking = "No diagnosis was uploaded. The worker may be too old to make one."
        set_state(connection, job.id, "failed", ending.message or lacking)


def expire_leases(database: Database) -> None:
    overdue = (
        sa.select(attempts)
        .join_from(jobs, attempts)
        .where(jobs.c.state == "running", attempts.c.outcome.is_(None))
        .where(attempts.c.expires_at < datetime.now(UTC))
    )
    with database.read() as connection:
        if connection.execute(overdue).first() is None:
            return
    with database.write(Lock.QUEUE) as connection:
        for attempt in connection.execute(overdue).all():
            job = job_row(connection, attempt.job_id)
            close_attempt(connection, job.id, "lost")
            if unmeasured(connection, job):
                last = f" Its last status was: {job.message}" if job.message else ""
                requeue(connection, job, f"Worker {attempt.worker} stopped reporting.{last}")
            else:
                finish(connection, job.id)
