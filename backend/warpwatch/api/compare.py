"""The route that compares runs."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from warpwatch.analysis.markdown import as_markdown
from warpwatch.api.context import Context, Server
from warpwatch.schema.api import PREFIX
from warpwatch.schema.values import Name
from warpwatch.schema.verdicts import Comparison
from warpwatch.store.comparisons import Question, compare_stored, uncollected

router = APIRouter(prefix=PREFIX)


class SidesQuery(BaseModel):
    base: Annotated[Name | None, Field(description="Like `head`. Left out: the head's fork point.")] = None
    project: Annotated[Name | None, Field(description="Narrows a commit or an environment.")] = None
    environment: Annotated[Name | None, Field(description="Narrows a commit.")] = None
    device: Name | None = None
    source: Name | None = None
    threshold: Annotated[
        float | None, Field(ge=0, le=1000, description="The smallest change that matters, in percent.")
    ] = None


class CompareQuery(SidesQuery):
    head: Annotated[Name, Field(description="A run's id, a commit or its prefix, or an environment.")]
    format: Literal["json", "markdown"] = "json"


@router.get("/compare", response_model=Comparison, responses={200: {"content": {"text/markdown": {}}}})
def compare(server: Server, query: Annotated[CompareQuery, Query()]) -> Response:
    """A verdict for every pair of results, worst first, all at once."""
    with uncollected():
        if query.format == "markdown":
            return Response(as_markdown(answer(server, query.head, query)), media_type="text/markdown")
        return Response(to_json(answer(server, query.head, query)), media_type="application/json")


def answer(server: Context, head: str, query: SidesQuery) -> Comparison:
    if query.project:
        server.admit(query.project)
    project = query.project or server.only_project
    question = Question(
        head, query.base, project, query.environment, query.device, query.source, query.threshold
    )
    with server.database.read() as connection:
        return compare_stored(connection, server.config, question, server.admit)
