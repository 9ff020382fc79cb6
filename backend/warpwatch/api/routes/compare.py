"""The routes that compare runs."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field
from pydantic_core import to_json

from warpwatch.analysis.compare.comparison import narrowed
from warpwatch.analysis.compare.report.markdown import as_markdown
from warpwatch.api.core.dependencies import Server
from warpwatch.api.core.request_body import SmallBodyRoute, parse_document
from warpwatch.schema.answers.comparison import Comparison, ComparisonOptions, Question
from warpwatch.schema.api import PREFIX
from warpwatch.schema.values import Name


class _RunsBodyRoute(SmallBodyRoute):
    """Any reader may send this body, so its size limit is lower than that of an upload."""

    max_bytes = 32 * 2**20

    def check_large_body(self, body: bytes) -> None:
        parse_document(Question, body, copies=1.6)


router = APIRouter(prefix=PREFIX, route_class=_RunsBodyRoute)


class CompareQuery(ComparisonOptions):
    head: Annotated[
        Name, Field(description="A run's id, a commit or its prefix, an environment or a version.")
    ]
    base: Annotated[
        Name | None, Field(description="Given like `head`. The default is the head's fork point.")
    ] = None
    benchmark: Annotated[
        Name | None, Field(description="Only this benchmark's pairs are listed and counted.")
    ] = None
    provider: Annotated[
        Name | None, Field(description="Only this provider's pairs are listed and counted.")
    ] = None
    format: Literal["json", "markdown"] = "json"


@router.get("/compare", response_model=Comparison, responses={200: {"content": {"text/markdown": {}}}})
def compare(server: Server, query: Annotated[CompareQuery, Query()]) -> Response:
    """Gives a verdict for every pair of results, worst first. The answer is not paged."""
    comparison = server.compare(Question.model_validate(query, from_attributes=True))
    comparison = narrowed(comparison, query.benchmark, query.provider)
    if query.format == "markdown":
        return Response(as_markdown(comparison), media_type="text/markdown")
    return Response(to_json(comparison), media_type="application/json")


@router.post("/compare", response_model=Comparison)
def compare_documents(server: Server, question: Question) -> Response:
    """Compares as `GET /compare` does. The base or head may be run documents, which are not stored."""
    return Response(to_json(server.compare(question)), media_type="application/json")
