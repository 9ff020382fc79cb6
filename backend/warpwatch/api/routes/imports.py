"""The routes that import other tools' files, and that preview such an import."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic import Field

from warpwatch.api.core.dependencies import RequestContext, Writer
from warpwatch.api.core.request_body import check_memory, read_body
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.report import TableReport
from warpwatch.formats.detect import read_bytes
from warpwatch.formats.option_parsing import ImportOptions
from warpwatch.formats.preview import ImportPreview, preview
from warpwatch.formats.summary import Imported, describe
from warpwatch.schema.api import PREFIX, Page
from warpwatch.schema.errors import naming
from warpwatch.schema.values import Name
from warpwatch.store.runs.ingest import store_run

router = APIRouter(prefix=PREFIX)

_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_FILE_BODY = {"requestBody": {"required": True, "content": _FILE}}


class ImportQuery(ImportOptions):
    filename: Annotated[Name, Field(description="For messages. It also names a table's benchmark.")] = (
        "upload"
    )


Body = Annotated[bytearray, Depends(read_body)]


@router.post(
    "/imports",
    status_code=201,
    responses={200: {"model": Page[Imported], "description": "Nothing in it was new, or it was a dry run"}},
    openapi_extra=_FILE_BODY,
)
def import_file(
    server: Writer, response: Response, body: Body, query: Annotated[ImportQuery, Query()]
) -> Page[Imported]:
    """Store the runs in a file of any known format. It may be gzipped; a folder is sent as a zip archive."""
    options, report = _options(server, query), TableReport()
    with naming("body"):
        runs = read_bytes(query.filename, bytes(body), options, report)
    for run in runs:
        server.admit(run.project)
    items = [
        describe(
            run, not query.dry_run and store_run(server.database, run), report if run is runs[0] else None
        )
        for run in runs
    ]
    response.status_code = 201 if any(item.created for item in items) else 200
    return Page(items=items, next=None)


@router.post("/imports/preview", openapi_extra=_FILE_BODY)
def preview_file(server: Writer, body: Body, query: Annotated[ImportQuery, Query()]) -> ImportPreview:
    """Say how a file would be read, and store nothing. A file that would be refused has a `problem`."""
    answer = preview(query.filename, bytes(body), _options(server, query))
    for run in answer.items:
        server.admit(run.project)
    return answer


def _options(server: RequestContext, query: ImportQuery) -> Options:
    return replace(query.options(server.config, server.only_project), check_memory=check_memory)
