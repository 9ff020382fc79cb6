"""The list of diagnoses, and the page of one, with every experiment's trials and the reproducers."""

from uuid import UUID

from fastapi import APIRouter, Response

from warpwatch.analysis.compare.report import phrases
from warpwatch.api.core.dependencies import Server
from warpwatch.api.core.paging import Cursor, split_page
from warpwatch.store.diagnoses import list_diagnoses, load_diagnosis
from warpwatch.web.core.query_types import MaybeName
from warpwatch.web.core.rendering import render

router = APIRouter()

_PAGE_SIZE = 20


@router.get("/diagnoses")
def show_diagnoses(server: Server, project: MaybeName = None, cursor: Cursor = 0) -> Response:
    with server.database.read() as connection:
        listed = list_diagnoses(connection, project or server.only_project, None, cursor, _PAGE_SIZE + 1)
    found, older = split_page(listed, _PAGE_SIZE)
    return render("diagnoses.html", project=project, found=found, older=older, phrases=phrases)


@router.get("/diagnoses/{id}")
def show_diagnosis(server: Server, id: UUID) -> Response:
    with server.database.read() as connection:
        found = load_diagnosis(connection, id)
    server.admit(found.project)
    return render("diagnosed.html", found=found, phrases=phrases)
