"""Records the workers that have reported, and decides which jobs each can run."""

from collections.abc import Collection
from datetime import UTC, datetime

import sqlalchemy as sa

from warpwatch.schema.config.file import Config
from warpwatch.schema.jobs import ALIVE, POLL, Claim, Worker, names_device
from warpwatch.store.db.engine import insert_new
from warpwatch.store.db.errors import ConflictError
from warpwatch.store.db.tables import attempts, job_runs, jobs, runs, workers
from warpwatch.store.tokens import Token


def can_serve(config: Config, worker: Worker | Claim, project: str, device: str | None) -> bool:
    """Says whether a worker can run a job.

    A job that names no device may run on any of its project's devices.
    """
    wanted = [device] if device else config.projects[project].devices if project in config.projects else []
    fits = not wanted or any(names_device(each, worker.device) for each in wanted)
    return fits and project in worker.projects


def device_of(
    connection: sa.Connection, config: Config, project: str, device: str, is_the_run: sa.ColumnElement[bool]
) -> str | None:
    """Names a run's device as the worker that measured it does. It is None if no worker has that device."""
    theirs = (
        sa.select(workers.c.device)
        .join_from(runs, job_runs)
        .join(attempts, attempts.c.job_id == job_runs.c.job_id)
        .join(workers, workers.c.name == attempts.c.worker)
        .where(is_the_run)
        .order_by(attempts.c.number.desc())
    )
    device = connection.scalar(theirs) or device
    known = list_workers(connection).values()
    return device if any(can_serve(config, worker, project, device) for worker in known) else None


def next_job(connection: sa.Connection, config: Config, worker: Worker | Claim) -> int | None:
    """Finds the most urgent job that this worker can run. Among equally urgent jobs, the oldest wins."""
    due = sa.and_(jobs.c.state == "queued", jobs.c.due_at <= datetime.now(UTC))
    heads = connection.execute(
        sa.select(jobs.c.priority, sa.func.min(jobs.c.id), jobs.c.project, jobs.c.device)
        .where(due)
        .group_by(jobs.c.project, jobs.c.device, jobs.c.priority)
    )
    served = [(row[0], row[1]) for row in heads if can_serve(config, worker, row.project, row.device)]
    return int(min(served)[1]) if served else None


def _columns(claim: Claim) -> dict[str, object]:
    return {**claim.model_dump(include={"device", "projects", "version"}), "stopped": claim.leaving}


def is_up_to_date(connection: sa.Connection, claim: Claim) -> bool:
    """Says whether the worker's row is recent and unchanged, so that an idle worker's poll needs no write."""
    row = connection.execute(sa.select(workers).where(workers.c.name == claim.worker)).mappings().first()
    if row is None or datetime.now(UTC) - row["last_seen_at"] > POLL * 0.8:
        return False
    return all(row[name] == value for name, value in _columns(claim).items())


def record_worker(connection: sa.Connection, claim: Claim, token: Token | None) -> None:
    """A token that is limited to a project may take over only the name of that project's former worker."""
    row = connection.execute(sa.select(workers).where(workers.c.name == claim.worker)).first()
    if row and token and token.project and row.token != token.name:
        is_alive = row.token and not row.stopped and datetime.now(UTC) - row.last_seen_at <= ALIVE
        if is_alive or not set(row.projects) <= {token.project}:
            raise ConflictError(f"worker: another worker is named {claim.worker}; choose a name with --name")
    values = {**_columns(claim), "last_seen_at": datetime.now(UTC), "token": token and token.name}
    if not connection.execute(workers.update().where(workers.c.name == claim.worker).values(values)).rowcount:
        connection.execute(insert_new(connection, workers), {"name": claim.worker, **values})


def record_heartbeat(connection: sa.Connection, name: str) -> None:
    connection.execute(workers.update().where(workers.c.name == name).values(last_seen_at=datetime.now(UTC)))


def list_workers(
    connection: sa.Connection, project: str | None = None, states: Collection[str] | None = None
) -> dict[int, Worker]:
    """Gives workers by row id, in the order of their first report.

    With a project, other projects' workers, names and jobs are left out.
    """
    running = (
        sa.select(attempts.c.worker, jobs.c.id, jobs.c.project)
        .join_from(jobs, attempts)
        .where(jobs.c.state == "running", attempts.c.outcome.is_(None))
        .order_by(attempts.c.started_at)
    )
    busy = {row.worker: row for row in connection.execute(running)}
    found, now = {}, datetime.now(UTC)
    for row in connection.execute(sa.select(workers).order_by(workers.c.id)).mappings():
        job = busy.get(row["name"])
        silent = now - row["last_seen_at"] > ALIVE
        state = "stopped" if row["stopped"] else "silent" if silent else "busy" if job else "idle"
        if project in (None, *row["projects"]) and (states is None or state in states):
            shown = {
                "projects": [project] if project else row["projects"],
                "job": job.id if job and project in (None, job.project) else None,
            }
            found[row["id"]] = Worker.model_validate({**row, **shown, "state": state})
    return found
