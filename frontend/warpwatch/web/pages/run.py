"""The list of a project's runs, and the page of one run with all of its results."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query, Response

from warpwatch.alerts.machines import list_slow_runs
from warpwatch.analysis.findings.explain import explain
from warpwatch.api.core.dependencies import Server
from warpwatch.api.core.paging import Cursor, split_page
from warpwatch.formats.base.builder import is_undated
from warpwatch.formats.summary import kernel_shares, step_times
from warpwatch.schema.api import PREFIX
from warpwatch.schema.profiles import PROFILERS
from warpwatch.schema.run import FAILURES, Result
from warpwatch.schema.values import params_label
from warpwatch.store.db.tables import LARGEST_ID
from warpwatch.store.runs.documents import load_header, load_results
from warpwatch.store.runs.listing import load_summary
from warpwatch.store.runs.search import find_runs, list_choices
from warpwatch.web.core.query_types import Dates, Format, MaybeName
from warpwatch.web.core.rendering import render
from warpwatch.web.core.search_terms import words_of
from warpwatch.web.models.commands import measuring_command
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.results_table import Cell, pooled_cell
from warpwatch.web.models.share_menu import Record, ShareMenu, about, point_record, release_and_commit
from warpwatch.web.selection.project import choose_project

router = APIRouter()

_RUNS_PER_PAGE = 100
_RESULTS_PER_PAGE = 1000


class RunsQuery(Dates):
    q: MaybeName = None
    project: MaybeName = None
    branch: MaybeName = None
    device: MaybeName = None
    environment: MaybeName = None
    cursor: Cursor = 0


@router.get("/runs")
def show_runs(server: Server, query: Annotated[RunsQuery, Query()]) -> Response:
    project = query.project or server.only_project
    place = query.model_dump(include={"branch", "device", "environment"})
    with server.database.read() as connection:
        _, projects = choose_project(connection, server, query.project)
        found = find_runs(
            connection,
            place | {"project": project},
            words_of(query.q),
            since=query.since,
            until=query.until,
            after=query.cursor,
            limit=_RUNS_PER_PAGE + 1,
        )
        menus = {"project": projects} | {field: list_choices(connection, project, field) for field in place}
    runs, older = split_page(found, _RUNS_PER_PAGE)
    return render("runs.html", query=query, menus=menus, runs=runs, older=older)


@router.get("/runs/{id}")
def show_run(server: Server, id: UUID, start: Cursor = 0, format: Format = None) -> Response:
    positions = range(start, min(start + _RESULTS_PER_PAGE, LARGEST_ID))
    with server.database.read() as connection:
        run, summary = load_header(connection, id), load_summary(connection, id)
        server.admit(run.project)
        is_profile = run.source in PROFILERS
        # A kernel's share is of the whole profile, so a profile is loaded whole even when one page is shown.
        loaded = load_results(connection, [id], positions=None if is_profile or format else positions)
        if len(loaded) < sum(summary.counts.values()) and any(each.result.is_traced for each in loaded):
            loaded = load_results(connection, [id])
        failures = load_results(connection, [id], statuses=FAILURES) if summary.failures else []
        palette, slow = Palette(connection), list_slow_runs(connection, [run.project]).get(id)
    title = about(run.project, summary, release_and_commit(summary))
    share_menu = ShareMenu(title, f"/runs/{id}", [f"{PREFIX}/runs/{id}"], measuring_command(run))
    if format:
        return share_menu.as_csv(_record(pooled_cell([(summary, stored)])) for stored in loaded)
    shown = [stored for stored in loaded if stored.position in positions]
    cells = [pooled_cell([(summary, stored)]) for stored in shown]

    def is_launch(result: Result) -> bool:
        return is_profile or result.is_traced

    explained = explain(run, [(each.position, each.result) for each in shown if is_launch(each.result)])
    faults = {
        each.result: [finding.code for finding in each.findings if finding.severity == "high"]
        for each in explained
    }
    benchmarks: dict[str, list[Cell]] = {}
    for cell in (each for each in cells if not is_launch(each.result)):
        benchmarks.setdefault(cell.result.benchmark, []).append(cell)
    return render(
        "run.html",
        share_menu=share_menu,
        run=run,
        summary=summary,
        slow=slow,
        undated=is_undated(run.started_at),
        benchmarks=benchmarks,
        launches=[
            (cell, faults.get(cell.point.result, []))
            for cell in cells
            if is_launch(cell.result) and not _is_step(cell)
        ],
        steps=step_times([stored.result for stored in loaded]),
        shares=kernel_shares((stored.result for stored in loaded), only_traced=not is_profile),
        failures=[(summary, stored) for stored in failures],
        palette=palette,
        more=positions.stop if positions.stop < sum(summary.counts.values()) else None,
    )


def _is_step(cell: Cell) -> bool:
    return cell.result.step is not None and cell.result.step.part != "kernel"


def _record(cell: Cell) -> Record:
    names = cell.result.model_dump(include={"benchmark", "provider"})
    return names | {"case": params_label(cell.result.params)} | point_record(cell.point)
