"""The page of a point that pools several runs. It lists each run's own figure beside their median."""

from uuid import UUID

from fastapi import APIRouter, Response

from warpwatch.analysis.series.points import point_key
from warpwatch.api.core.dependencies import Server
from warpwatch.api.core.result_address import Position
from warpwatch.schema.run import FAILURES, Result
from warpwatch.schema.values import params_key
from warpwatch.store.runs.documents import load_result, load_results
from warpwatch.store.runs.listing import load_summary, runs_of
from warpwatch.web.core.rendering import render
from warpwatch.web.models.measures.metrics import metrics_of
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.results_table import pooled_cell

router = APIRouter()


@router.get("/runs/{id}/results/{position}/pooled")
def show_point(server: Server, id: UUID, position: Position) -> Response:
    with server.database.read() as connection:
        run = load_summary(connection, id)
        server.admit(run.project)
        own, key = load_result(connection, id, position, with_code=False), point_key(run.commit, run.software)
        runs = {
            each.id: each
            for each in runs_of(connection, run.project).values()
            if each.id == id or not (run.dirty or each.dirty)
            if each.track == run.track and point_key(each.commit, each.software) == key
        }
        results = [
            (runs[each.run_id], each)
            for each in load_results(connection, runs, benchmark=own.result.benchmark)
            if each.series_id == own.series_id or _failed_early(each.result, own.result)
        ]
        palette = Palette(connection)
    point = pooled_cell(results).point
    return render(
        "point.html",
        run=run,
        result=own.result,
        point=point,
        metrics=metrics_of([point]),
        rows=[(summary, pooled_cell([(summary, stored)])) for summary, stored in results],
        palette=palette,
    )


def _failed_early(other: Result, own: Result) -> bool:
    """A result that failed before it was timed has no method, and so is in a series of its own."""
    same_case = (other.provider, params_key(other.params)) == (own.provider, params_key(own.params))
    return same_case and other.method is None and other.status in FAILURES
