"""The routes for projects, runs, series and points."""

from functools import partial
from typing import Annotated, Literal
from uuid import UUID

import orjson
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Response

from warpwatch.api.core.csv_export import csv_response, point_row
from warpwatch.api.core.dependencies import Admin, Authenticated, Credentials, Server, Uploader
from warpwatch.api.core.paging import Cursor, Limit, RowId, ShaPrefix, page_of, split_page
from warpwatch.api.core.request_body import parse_run, read_body
from warpwatch.background import retention
from warpwatch.jobs.leases import attach_run
from warpwatch.schema.api import PREFIX, Identity, Page, Point, ProjectSummary, Receipt, RunSummary, Series
from warpwatch.schema.run import Run
from warpwatch.schema.values import Name
from warpwatch.store.db.errors import NotFoundError
from warpwatch.store.runs import branches, documents, ingest, listing
from warpwatch.store.series import points as series
from warpwatch.store.tokens import issue_reading_key

router = APIRouter(prefix=PREFIX)

# Every page reads the whole series, so one page holds years of commits.
_MOST_POINTS = 10_000


@router.get("/token")
def describe_token(server: Authenticated, credentials: Credentials) -> Identity:
    """Describes the token that this request carries."""
    if server.token is None:
        raise NotFoundError("the local database is used with no token")
    identity = Identity.model_validate(server.token, from_attributes=True)
    if server.settings.private and credentials:
        with server.database.write() as connection:
            identity.reading_key = issue_reading_key(connection, credentials.credentials)
    return identity


@router.get("/projects")
def list_projects(server: Server, limit: Limit = 100, cursor: Cursor = 0) -> Page[ProjectSummary]:
    with server.database.read() as connection:
        found = listing.list_projects(
            connection, server.config.branches, cursor, limit + 1, server.only_project
        )
    return page_of(found, limit)


@router.post(
    "/runs",
    status_code=201,
    responses={200: {"model": Receipt, "description": "The same document was already stored"}},
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Run"}}},
        }
    },
)
def upload_run(
    server: Uploader,
    response: Response,
    body: Annotated[bytearray, Depends(read_body)],
    content_encoding: Annotated[str, Header(include_in_schema=False)] = "identity",
    attempt: Annotated[
        UUID | None, Query(description="The id of the job attempt that measured the run.")
    ] = None,
) -> Receipt:
    """Stores a run, and creates its project if that is new. The body may be gzipped."""
    run = parse_run(body, content_encoding)
    server.admit(run.project)
    is_import = run.source != "warpwatch" and "warpwatch" not in run.software
    if is_import and server.token and server.token.scope == "worker":
        raise HTTPException(
            403, "Authorization: a token with the scope worker cannot import; use the scope write"
        )
    created = ingest.store_run(server.database, run, partial(attach_run, attempt, run) if attempt else None)
    response.status_code = 201 if created else 200
    response.headers["Location"] = f"{PREFIX}/runs/{run.id}"
    return Receipt(id=run.id, created=created)


@router.get("/runs")
def list_runs(
    server: Server,
    project: Name | None = None,
    commit: ShaPrefix = None,
    limit: Limit = 100,
    cursor: Cursor = 0,
) -> Page[RunSummary]:
    """Lists runs, the most recently started first."""
    with server.database.read() as connection:
        found = listing.list_runs(connection, project or server.only_project, commit, cursor, limit + 1)
    return page_of(found, limit)


@router.get("/runs/{id}", response_model=Run)
def get_run(server: Server, id: UUID) -> Response:
    """Gives the whole run document, in the form that `POST /runs` accepts."""
    with server.database.read() as connection:
        run = documents.load_run(connection, id)
    server.admit(run.project)
    return Response(run.to_json(), media_type="application/json")


@router.delete("/runs/{id}")
def delete_run(server: Admin, id: UUID) -> RunSummary:
    """Deletes a run permanently. Uploading it again is refused with 410."""
    with server.database.write() as connection:
        documents.refuse_if_deleted(connection, id)
        summary = listing.load_summary(connection, id)
        server.admit(summary.project)
        retention.delete_run(connection, server.config, summary.project, id)
    return summary


@router.get("/series")
def list_series(
    server: Server,
    project: Name | None = None,
    benchmark: Name | None = None,
    provider: Name | None = None,
    device: Name | None = None,
    environment: Name | None = None,
    limit: Limit = 100,
    cursor: Cursor = 0,
) -> Page[Series]:
    filters = {
        "project": project or server.only_project,
        "benchmark": benchmark,
        "provider": provider,
        "device": device,
        "environment": environment,
    }
    with server.database.read() as connection:
        found = series.list_series(connection, filters, cursor, limit + 1)
    return page_of({each.id: each for each in found}, limit)


@router.get("/series/{id}/points", response_model=Page[Point], responses={200: {"content": {"text/csv": {}}}})
def list_points(
    server: Server,
    id: RowId,
    branch: Annotated[Name | None, Query(description="The default is the project's branch.")] = None,
    format: Annotated[Literal["json", "csv"], Query(description="CSV holds every point, unpaged.")] = "json",
    limit: Annotated[int, Query(ge=1, le=_MOST_POINTS)] = _MOST_POINTS,
    cursor: Cursor = 0,
) -> Response:
    """Lists the series' points in commit order, oldest first."""
    with server.database.read() as connection:
        found = series.load_series(connection, id)
        server.admit(found.project)
        order = branches.load_branch(connection, found.project, server.config.branches, branch)
        if format == "csv":
            rows = map(point_row, series.load_points(connection, id, order))
            return csv_response(f"series-{id}", rows, list(Point.model_fields))
        points = series.load_point_fields(connection, id, order, slice(cursor, cursor + limit + 1))
    items, following = split_page(dict(enumerate(points, cursor + 1)), limit)
    # orjson writes ids and dates three times as fast as pydantic, and a point has one of each.
    page = orjson.dumps({"items": items, "next": following}, option=orjson.OPT_UTC_Z)
    return Response(page, media_type="application/json")
