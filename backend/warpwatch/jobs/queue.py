"""Adds, cancels and retries jobs."""

from datetime import UTC, datetime

import sqlalchemy as sa

from warpwatch.jobs.states import close_attempt, job_row, set_state, unloaded_files, unmeasured
from warpwatch.schema.config.file import Config
from warpwatch.schema.errors import naming
from warpwatch.schema.jobs import BUDGETED, ENDED, PRIORITIES, Work
from warpwatch.store.db.codecs import content_digest
from warpwatch.store.db.errors import ConflictError
from warpwatch.store.db.tables import jobs


def enqueue(connection: sa.Connection, config: Config, work: Work) -> tuple[int, bool]:
    """Queues a job, and gives its id and whether it is new.

    If the same work is already queued, that job is reused and gets the higher of the two priorities.
    """
    with naming("project"):
        project = config.project(work.project)
    environments = list(dict.fromkeys(work.environments or project.environments))
    with naming("environments"):
        for name in environments:
            config.environment(name)
    rest = work.model_dump(mode="json", exclude={"project", "commit", "kind", "device"})
    # These are left out if there are none, so that a job from an earlier release has the same digest.
    rest = {name: value for name, value in rest.items() if value or name not in ("revision", "diagnosis")}
    rest.update(environments=environments, select=work.select and sorted(set(work.select)))
    unordered = {**rest, "environments": sorted(environments)}
    digest = content_digest([work.project, work.commit, work.device and work.device.lower(), unordered])
    priority = {
        "kind": work.kind,
        "priority": PRIORITIES.index("confirm" if work.kind in BUDGETED else work.kind),
    }

    waiting = connection.scalar(sa.select(jobs.c.id).where(jobs.c.state == "queued", jobs.c.digest == digest))
    if waiting is not None:
        less_urgent = jobs.c.priority > priority["priority"]
        connection.execute(jobs.update().where(jobs.c.id == waiting, less_urgent).values(priority))
        return waiting, False
    now = datetime.now(UTC)
    row = {"project": work.project, "sha": work.commit, "device": work.device, "work": rest, "digest": digest}
    insert = jobs.insert().values(**row, **priority, state="queued", setbacks=0, created_at=now, due_at=now)
    return connection.execute(insert.returning(jobs.c.id)).scalar_one(), True


def cancel(connection: sa.Connection, job_id: int) -> None:
    state = job_row(connection, job_id).state
    if state not in ENDED:
        close_attempt(connection, job_id, "cancelled")
        set_state(connection, job_id, "cancelled")
    elif state != "cancelled":
        raise ConflictError(f"job {job_id} has already ended as {state}")


def retry(connection: sa.Connection, job_id: int) -> int:
    """Queues a failed or cancelled job again, and returns the id of the job that will do its work."""
    job = job_row(connection, job_id)
    if job.kind == "confirm":
        raise ConflictError(
            f"ask for it again by its alert: warpwatch alerts confirm {job.work['inquiry']['alert_id']}"
        )
    if job.kind == "diagnose":
        raise ConflictError("ask for it again with the button Diagnose, on its alert or on the Releases page")
    if job.state == "done":
        raise ConflictError(f"job {job_id} is done; to measure again, ask for a new job")
    if job.state not in ENDED:
        return job_id
    if not unmeasured(connection, job) and unloaded_files(connection, job_id):
        raise ConflictError(f"job {job_id} has all of its runs; to measure again, ask for a new job")
    alike = sa.select(jobs.c.id).where(jobs.c.digest == job.digest, jobs.c.state.not_in(ENDED))
    if twin := connection.scalar(alike.where(jobs.c.sha.is_not_distinct_from(job.sha))):
        return int(twin)
    set_state(connection, job_id, "queued", setbacks=0, due_at=datetime.now(UTC))
    return job_id
