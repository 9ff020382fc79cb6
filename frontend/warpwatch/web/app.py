"""Adds the pages, their static files and their headers to the API's app."""

from fastapi import FastAPI, Request, Response

from warpwatch.api.core.errors import as_json, install_error_handlers
from warpwatch.schema.api import Problem
from warpwatch.web.core.assets import Assets, serve_plotly
from warpwatch.web.core.rendering import STATIC, render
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


def add_pages(app: FastAPI) -> None:
    benchmark_pages = sweep, history, heatmap, versus, roofline
    project_pages = overview, alerts, releases, branches, compare, search, feeds
    for page in (*benchmark_pages, *project_pages, run, result, point, code, diagnosis, imports, jobs):
        app.include_router(page.router, include_in_schema=False)
    for page in benchmark_pages:
        app.include_router(page.chart_routes)
    app.add_api_route("/static/plotly.min.js", serve_plotly, include_in_schema=False)
    app.mount("/static", Assets(directory=STATIC))
    install_error_handlers(app, _show_problem)


def _show_problem(request: Request, problem: Problem) -> Response:
    if request.url.path.startswith("/api/") or "text/html" not in request.headers.get("accept", ""):
        return as_json(request, problem)
    return render("error.html", problem.status, problem=problem)
