"""The routes that ask for a diagnosis, store it and give it back."""

from uuid import UUID

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from warpwatch.alerts import diagnose
from warpwatch.analysis.compare.report.diagnosis import as_markdown
from warpwatch.api.core.dependencies import Server, Uploader, Writer
from warpwatch.api.core.paging import Cursor, IdFilter, Limit, RowId, page_of
from warpwatch.api.core.request_body import SmallBodyRoute
from warpwatch.jobs.leases import find_attempt
from warpwatch.jobs.queries import load_job
from warpwatch.schema.answers.diagnosis import Diagnosis, DiagnosisRequest
from warpwatch.schema.api import PREFIX, Page
from warpwatch.schema.jobs import Job
from warpwatch.schema.values import Name
from warpwatch.store import diagnoses
from warpwatch.store.alerts import load_alert
from warpwatch.store.db.engine import Lock
from warpwatch.store.runs.listing import load_summary

router = APIRouter(prefix=PREFIX, route_class=SmallBodyRoute)


@router.post("/alerts/{id}/diagnose")
def diagnose_alert(server: Writer, id: RowId) -> Job:
    """Queues a job that diagnoses the alert's worst slowdowns, unless one is already waiting or running."""
    with server.database.write(Lock.QUEUE) as connection:
        server.admit(load_alert(connection, id).project)
        job = load_job(connection, server.config, diagnose.diagnose_alert(connection, server.config, id))
    server.wake()
    return job


@router.post("/diagnose")
def diagnose_runs(server: Writer, request: DiagnosisRequest) -> Job:
    """Queues a job that diagnoses the worst slowdowns between two runs, such as those of two releases."""
    with server.database.read() as connection:
        base, head = (load_summary(connection, each) for each in (request.base, request.head))
        server.admit(base.project)
        server.admit(head.project)
        slower = diagnose.slower_pairs(connection, server.config, base.id, head.id)
    with server.database.write(Lock.QUEUE) as connection:
        job_id = diagnose.diagnose_runs(connection, server.config, base, head, slower)
        job = load_job(connection, server.config, job_id)
    server.wake()
    return job


@router.post(
    "/diagnoses",
    status_code=201,
    responses={200: {"model": Diagnosis, "description": "The same diagnosis was already stored"}},
)
def upload_diagnosis(
    server: Uploader, diagnosis: Diagnosis, response: Response, attempt: UUID | None = None
) -> Diagnosis:
    """Stores what `warpwatch diagnose` found. A worker names the attempt that it belongs to."""
    server.admit(diagnosis.project)
    with server.database.write(Lock.QUEUE) as connection:
        known = find_attempt(connection, attempt) if attempt else None
        created = diagnoses.store_diagnosis(connection, diagnosis, known.job_id if known else None)
    response.status_code = 201 if created else 200
    return diagnosis


@router.get("/diagnoses")
def list_diagnoses(
    server: Server,
    project: Name | None = None,
    alert: IdFilter = None,
    limit: Limit = 100,
    cursor: Cursor = 0,
) -> Page[Diagnosis]:
    """Lists diagnoses, newest first."""
    project, sides = project or server.only_project, None
    with server.database.read() as connection:
        if alert is not None:
            server.admit(project := load_alert(connection, alert).project)
            if not (changes := diagnose.slower_changes(connection, alert)):
                return Page(items=[], next=None)
            sides = diagnoses.sides_key(*diagnose.sides_of(connection, changes[0]))
        return page_of(diagnoses.list_diagnoses(connection, project, sides, cursor, limit + 1), limit)


@router.get("/diagnoses/{id}")
def get_diagnosis(server: Server, id: UUID) -> Diagnosis:
    with server.database.read() as connection:
        diagnosis = diagnoses.load_diagnosis(connection, id)
    server.admit(diagnosis.project)
    return diagnosis


@router.get("/diagnoses/{id}/report", response_class=PlainTextResponse)
def get_report(server: Server, id: UUID) -> Response:
    """Gives the diagnosis as Markdown, with its reproducers, ready for an upstream issue."""
    return PlainTextResponse(
        as_markdown(get_diagnosis(server, id)), headers={"X-Content-Type-Options": "nosniff"}
    )
