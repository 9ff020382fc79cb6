"""The page that shows a benchmark's rate against size, with a line for each provider."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from warpwatch.api.core.dependencies import Server
from warpwatch.web.charts.sweep import rate_figure
from warpwatch.web.core.rendering import render
from warpwatch.web.models.facets import panels_of
from warpwatch.web.models.measures.metrics import choose_metric
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.results_table import TORCH, load_results_table
from warpwatch.web.selection.benchmark import choose, load_benchmark, snapshot_share_menu
from warpwatch.web.selection.choices import BenchmarkQuery

router = APIRouter()


@router.get("/sweep")
def show_sweep(server: Server, query: Annotated[BenchmarkQuery, Query()]) -> Response:
    with server.database.read() as connection:
        benchmark = load_benchmark(connection, server.config, query)
        choice = choose(benchmark, query)
        table = load_results_table(connection, choice.snapshot, benchmark.name)
        palette = Palette(connection)
        share_menu = snapshot_share_menu(connection, "/sweep", query, benchmark, choice)
    if query.format:
        return share_menu.export(query.format, table.records(table.columns, TORCH))
    metric = choose_metric(table.metrics, query.metric)
    panels = panels_of(table.rows, table.info.sweep)
    return render(
        "sweep.html",
        benchmark=benchmark,
        share_menu=share_menu,
        query=query,
        choice=choice,
        table=table,
        metric=metric,
        palette=palette,
        torch=TORCH,
        compared=[column for column in table.columns if column != TORCH and table.speedups(column, TORCH)],
        panels=[(each, rate_figure(each, table.columns, metric, table.ceilings, palette)) for each in panels],
    )
