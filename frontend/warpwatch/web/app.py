"""Adds the pages, their static files and their headers to the API's app."""

from functools import wraps
from typing import cast

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute

from warpwatch.api.core.dependencies import RequestContext
from warpwatch.api.core.errors import as_json, install_error_handlers
from warpwatch.schema.api import Problem
from warpwatch.web.core.assets import Assets, serve_plotly
from warpwatch.web.core.rendering import STATIC, render
from warpwatch.web.models.share_menu import CHARTS
from warpwatch.web.pages import (
    alerts,
    branches,
    code,
    compare,
    diagnosis,
    feeds,
    heatmap,
    history,
    imports,
    jobs,
    overview,
    point,
    releases,
    result,
    roofline,
    run,
    search,
    sweep,
    versus,
)
from warpwatch.web.selection.choices import BenchmarkQuery


def add_pages(app: FastAPI) -> None:
    benchmark_pages = sweep, history, heatmap, versus, roofline
    project_pages = overview, alerts, releases, branches, compare, search, feeds
    for page in (*benchmark_pages, *project_pages, run, result, point, code, diagnosis, imports, jobs):
        app.include_router(page.router, include_in_schema=False)
    for route in (route for page in benchmark_pages for route in page.router.routes):
        _add_chart_route(app, cast(APIRoute, route))
    app.add_api_route("/static/plotly.min.js", serve_plotly, include_in_schema=False)
    app.mount("/static", Assets(directory=STATIC))
    install_error_handlers(app, _show_problem)


def _add_chart_route(app: FastAPI, page: APIRoute) -> None:
    """Adds the API's route for a page's figures, which takes the same parameters as the page."""

    @wraps(page.endpoint)
    def get_figures(server: RequestContext, query: BenchmarkQuery) -> object:
        return page.endpoint(server, query.model_copy(update={"format": query.format or "json"}))

    description = f"Gives the figures that the page `{page.path}` draws, for the same parameters."
    app.add_api_route(CHARTS + page.path, get_figures, name=f"get_{page.path[1:]}", description=description)


def _show_problem(request: Request, problem: Problem) -> Response:
    if request.url.path.startswith("/api/") or "text/html" not in request.headers.get("accept", ""):
        return as_json(request, problem)
    return render("error.html", problem.status, problem=problem)
