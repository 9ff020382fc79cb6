"""The pages for the job queue, for one job and its log, and for the workers."""

import sqlalchemy as sa
from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from warpwatch.alerts.machines import slower_workers
from warpwatch.api.core.dependencies import Server
from warpwatch.api.core.paging import Cursor, RowId, split_page
from warpwatch.jobs.queries import list_jobs, load_job, read_log
from warpwatch.jobs.states import job_row
from warpwatch.schema.jobs import ENDED
from warpwatch.schema.values import Name
from warpwatch.store.diagnoses import diagnosis_of_job
from warpwatch.store.runs.listing import load_summary
from warpwatch.web.core.rendering import render
from warpwatch.web.models.fleet import load_fleet

router = APIRouter()

_PAGE_SIZE = 50
_SHOWN_LOG = 200_000


@router.get("/jobs")
def show_jobs(server: Server, project: Name | None = None, cursor: Cursor = 0) -> Response:
    config, shown = server.config, project or server.only_project
    with server.database.read() as connection:
        running = list_jobs(connection, config, project=shown, states=["running"], limit=1000)
        queued = list_jobs(
            connection, config, project=shown, states=["queued"], limit=_PAGE_SIZE, queue_order=True
        )
        ended = list_jobs(
            connection, config, project=shown, states=ENDED, before=cursor, limit=_PAGE_SIZE + 1
        )
        fleet = load_fleet(connection, shown)
    shown_ended, older = split_page(ended, _PAGE_SIZE)
    return render(
        "jobs.html",
        project=project,
        fleet=fleet,
        configured=[name for name in config.projects if server.only_project in (None, name)],
        active=[] if cursor else [*running.values(), *queued.values()],
        unlisted=0 if cursor else fleet.queued - len(queued),
        ended=shown_ended,
        older=older,
    )


@router.get("/jobs/{id}")
def show_job(server: Server, id: RowId) -> Response:
    with server.database.read() as connection:
        job = load_job(connection, server.config, id)
        server.admit(job.project)
        runs = [load_summary(connection, run_id) for run_id in job.run_ids]
        log, diagnosis_id = _whole_log(connection, id), job.diagnosis and diagnosis_of_job(connection, id)
    return render(
        "job.html",
        job=job,
        diagnosis_id=diagnosis_id,
        runs=runs,
        log=log[-_SHOWN_LOG:],
        cut=len(log) > _SHOWN_LOG,
    )


@router.get("/jobs/{id}/log.txt")
def show_log(server: Server, id: RowId) -> Response:
    with server.database.read() as connection:
        server.admit(job_row(connection, id).project)
        return PlainTextResponse(_whole_log(connection, id), headers={"X-Content-Type-Options": "nosniff"})


@router.get("/workers")
def show_workers(server: Server, project: Name | None = None) -> Response:
    with server.database.read() as connection:
        fleet = load_fleet(connection, project or server.only_project)
        projects = {name for worker in fleet.workers for name in worker.projects}
        return render(
            "workers.html",
            project=project,
            fleet=fleet,
            slower=slower_workers(connection, server.config, projects),
        )


def _whole_log(connection: sa.Connection, job_id: int) -> str:
    """Joins the log in order of attempt, since a worker that lost its lease may send its last lines late."""
    pieces = sorted(read_log(connection, job_id, 0, None).values(), key=lambda piece: piece.attempt)
    return "".join(piece.text for piece in pieces)
