"""The routes by which a worker claims a job, keeps its lease and reports the outcome."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends

from warpwatch.api.core.dependencies import WorkerCaller
from warpwatch.api.core.request_body import SmallBodyRoute
from warpwatch.jobs import leases
from warpwatch.schema.api import PREFIX
from warpwatch.schema.jobs import Assignment, Claim, Ending, Fetched, Heartbeat, Lease
from warpwatch.store.db.tables import Row

router = APIRouter(prefix=f"{PREFIX}/attempts", route_class=SmallBodyRoute)


def _attempt(server: WorkerCaller, id: UUID) -> Row:
    with server.database.read() as connection:
        attempt = leases.attempt_row(connection, id)
    server.admit(attempt.project)
    return attempt


Attempt = Annotated[Row, Depends(_attempt)]


@router.post("")
def claim_job(server: WorkerCaller, claim: Claim) -> Assignment:
    """Assigns the most urgent job that this worker can run, if there is one."""
    claim.projects = [name for name in claim.projects if server.only_project in (None, name)]
    return leases.claim_job(
        server.database, server.config, claim, server.settings.lease_seconds, server.token
    )


@router.post("/{id}/heartbeat")
def send_heartbeat(server: WorkerCaller, attempt: Attempt, beat: Heartbeat) -> Lease:
    return Lease(
        held=leases.handle_heartbeat(server.database, attempt.id, beat, server.settings.lease_seconds)
    )


@router.post("/{id}/fetched")
def report_repository(server: WorkerCaller, attempt: Attempt, fetched: Fetched) -> Lease:
    leases.handle_fetched(server.database, attempt, fetched)
    return Lease(held=attempt.outcome is None)


@router.post("/{id}/end")
def end_attempt(server: WorkerCaller, attempt: Attempt, ending: Ending) -> Lease:
    leases.end_attempt(server.database, attempt.id, ending, server.settings.lease_seconds)
    return Lease(held=False)
