"""The page of one diagnosis, with every experiment's trials and the reproducers."""

from uuid import UUID

from fastapi import APIRouter, Response

from warpwatch.analysis.compare.report import phrases
from warpwatch.api.core.dependencies import Server
from warpwatch.store.diagnoses import load_diagnosis
from warpwatch.web.core.rendering import render

router = APIRouter()


@router.get("/diagnoses/{id}")
def show_diagnosis(server: Server, id: UUID) -> Response:
    with server.database.read() as connection:
        found = load_diagnosis(connection, id)
    server.admit(found.project)
    return render("diagnosed.html", found=found, phrases=phrases)
