"""Reads jobs as the API shows them, with their attempts, runs, places in the queue and logs."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from warpwatch.jobs.states import job_row
from warpwatch.jobs.workers import can_serve, list_workers
from warpwatch.schema.config.file import Config
from warpwatch.schema.jobs import Attempt, Job, LogPiece, State, Worker
from warpwatch.store.db.tables import Row, attempts, commits, job_logs, job_runs, jobs, projects, runs


def load_job(connection: sa.Connection, config: Config, job_id: int) -> Job:
    return _to_jobs(connection, config, [job_row(connection, job_id)])[job_id]


def list_jobs(
    connection: sa.Connection,
    config: Config,
    *,
    project: str | None = None,
    commit: str | None = None,
    states: Collection[State] = (),
    before: int = 0,
    limit: int,
    queue_order: bool = False,
) -> dict[int, Job]:
    """Gives jobs by id, newest first.

    With ``queue_order`` they come in the order in which workers take them.
    """
    query = sa.select(jobs).order_by(*([jobs.c.priority, jobs.c.id] if queue_order else [jobs.c.id.desc()]))
    if project is not None:
        query = query.where(jobs.c.project == project)
    if commit is not None:
        query = query.where(jobs.c.sha.startswith(commit.lower(), autoescape=True))
    if states:
        query = query.where(jobs.c.state.in_(states))
    if before:
        query = query.where(jobs.c.id < before)
    return _to_jobs(connection, config, connection.execute(query.limit(limit)).all())


def count_jobs(connection: sa.Connection, state: State, project: str | None = None) -> int:
    query = sa.select(sa.func.count()).where(jobs.c.state == state)
    return connection.scalar(query.where(jobs.c.project == project) if project else query) or 0


def read_log(connection: sa.Connection, job_id: int, after: int, limit: int | None) -> dict[int, LogPiece]:
    query = sa.select(job_logs).where(job_logs.c.job_id == job_id, job_logs.c.id > after)
    rows = connection.execute(query.order_by(job_logs.c.id).limit(limit))
    return {row.id: LogPiece.model_validate(row, from_attributes=True) for row in rows}


def _to_jobs(connection: sa.Connection, config: Config, rows: Sequence[Row]) -> dict[int, Job]:
    ids = [row.id for row in rows]
    attempts_by_job, run_ids = defaultdict(list), defaultdict(list)
    for row in connection.execute(
        sa.select(attempts).where(attempts.c.job_id.in_(ids)).order_by(attempts.c.number)
    ):
        attempts_by_job[row.job_id].append(Attempt.model_validate(row, from_attributes=True))
    for job_id, run_id in connection.execute(
        sa.select(job_runs.c.job_id, runs.c.uuid)
        .join_from(job_runs, runs)
        .where(job_runs.c.job_id.in_(ids))
        .order_by(runs.c.id)
    ):
        run_ids[job_id].append(run_id)
    with_subjects = (
        sa.select(jobs.c.id, commits.c.subject)
        .join_from(jobs, projects, projects.c.name == jobs.c.project)
        .join(commits, sa.and_(commits.c.project_id == projects.c.id, commits.c.sha == jobs.c.sha))
        .where(jobs.c.id.in_(ids))
    )
    subjects = {row.id: row.subject for row in connection.execute(with_subjects)}
    described = {
        row.id: Job.model_validate(
            {
                **row._mapping,
                **row.work,
                "commit": row.sha,
                "subject": subjects.get(row.id),
                "position": None,
                "attempts": attempts_by_job[row.id],
                "run_ids": run_ids[row.id],
            }
        )
        for row in rows
    }
    if waiting := [job for job in described.values() if job.state == "queued"]:
        _explain_waiting(connection, config, waiting)
    return described


def _explain_waiting(connection: sa.Connection, config: Config, waiting: list[Job]) -> None:
    queued = sa.select(jobs.c.id).where(jobs.c.state == "queued").order_by(jobs.c.priority, jobs.c.id)
    positions = {job_id: place for place, job_id in enumerate(connection.scalars(queued), 1)}
    alive = list_workers(connection, states=("idle", "busy")).values()
    for job in waiting:
        job.position = positions[job.id]
        if not any(can_serve(config, worker, job.project, job.device) for worker in alive):
            job.message = " ".join(filter(None, [job.message, _why_unserved(config, job, alive)]))


def _why_unserved(config: Config, job: Job, alive: Collection[Worker]) -> str:
    if devices := sorted({worker.device for worker in alive if job.project in worker.projects}):
        wanted = job.device or " or ".join(config.projects[job.project].devices)
        return f"No worker has the GPU {wanted}. Those that serve {job.project} have: {', '.join(devices)}."
    return f"No worker is running that serves {job.project}{f' on {job.device}' if job.device else ''}."
