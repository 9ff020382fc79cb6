"""The page that plots a benchmark on its device's roofline, by both modelled and counted memory traffic."""

import math
from collections.abc import Sequence
from typing import Annotated
from uuid import UUID

import sqlalchemy as sa
from fastapi import APIRouter, Query, Response

from warpwatch.analysis.kernels.roofline import ceilings_for, ridge_of, roof_tflops, roofline
from warpwatch.api.core.dependencies import Server
from warpwatch.schema.answers.findings import Roofline, RooflinePoint
from warpwatch.schema.run import Ceilings, Precision
from warpwatch.schema.values import params_label
from warpwatch.store.runs.documents import load_header, load_results
from warpwatch.units import formatting
from warpwatch.web.charts.base import DASHES, HOVER, Figure, PlotlyTrace, axis, escape, figure, hover
from warpwatch.web.core.links import result_link
from warpwatch.web.core.rendering import render
from warpwatch.web.models.measures.metrics import TFLOPS
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.results_table import load_results_table
from warpwatch.web.models.share_menu import case_record
from warpwatch.web.models.snapshots import Snapshot
from warpwatch.web.selection.benchmark import choose, load_benchmark, snapshot_share_menu
from warpwatch.web.selection.choices import BenchmarkQuery

router = APIRouter()

_MAX_RUNS_TRIED = 8


@router.get("/roofline")
def show_roofline(server: Server, query: Annotated[BenchmarkQuery, Query()]) -> Response:
    server.admit(query.project)
    with server.database.read() as connection:
        benchmark = load_benchmark(connection, server.config, query)
        choice = choose(benchmark, query)
        snapshots = [choice.snapshot]
        if query.commit is None and query.branch is None:
            # Counters are often taken in only one environment, so look for them in the commit's other
            # snapshots too.
            snapshots += [
                each for each in benchmark.snapshots if _can_substitute(each, choice.snapshot, query)
            ]
        run_id, roof = _counted_first(connection, snapshots, benchmark.name)
        if all(run.id != run_id for run in choice.snapshot.runs):
            choice = choose(benchmark, query.model_copy(update={"commit": str(run_id)}))
        table = load_results_table(connection, choice.snapshot, benchmark.name)
        palette = Palette(connection)
        share_menu = snapshot_share_menu(connection, "/roofline", query, benchmark, choice)
    if query.format:
        return share_menu.export(
            query.format, (case_record(p.params, **p.model_dump(exclude={"params"})) for p in roof.points)
        )
    return render(
        "roofline.html",
        benchmark=benchmark,
        share_menu=share_menu,
        query=query,
        choice=choice,
        table=table,
        palette=palette,
        run_id=run_id,
        roof=roof,
        figure=_figure(roof, run_id, palette) if roof.points else None,
    )


def _can_substitute(other: Snapshot, chosen: Snapshot, query: BenchmarkQuery) -> bool:
    same = (other.run.device, other.run.commit) == (chosen.run.device, chosen.run.commit)
    return same and not other.run.dirty and other is not chosen and query.environment is None


def _counted_first(
    connection: sa.Connection, snapshots: Sequence[Snapshot], name: str
) -> tuple[UUID, Roofline]:
    """Gives the roofline of the first run that has counted traffic, or else that of the first run."""
    tried = []
    for run in [run for snapshot in snapshots for run in snapshot.runs][:_MAX_RUNS_TRIED]:
        stored = load_results(connection, [run.id], benchmark=name)
        roof = roofline(load_header(connection, run.id), ((each.position, each.result) for each in stored))
        if any(point.counted_intensity for point in roof.points):
            return run.id, roof
        tried.append((run.id, roof))
    return tried[0]


def _figure(roof: Roofline, run_id: UUID, palette: Palette) -> Figure:
    xs = [x for point in roof.points for x in (point.modelled_intensity, point.counted_intensity) if x]
    low, high = min(xs) / 3, max(xs) * 3
    peaks = {point.precision: ceilings_for(roof.ceilings, point.precision) for point in roof.points}
    for ridge in filter(None, map(ridge_of, peaks.values())):
        low, high = min(low, ridge / 3), max(high, ridge * 3)
    traces = [
        trace
        for (precision, ceilings), dash in zip(peaks.items(), DASHES, strict=False)
        for trace in _roof(ceilings, precision, low, high, dash)
    ]
    for provider in dict.fromkeys(point.provider for point in roof.points):
        traces += _provider_traces(
            [point for point in roof.points if point.provider == provider], run_id, palette
        )
    ticks = {"type": "log", "dtick": "D2", "minorloglabels": "complete", "tickformat": ",~g"}
    x_axis = axis("Intensity (FLOPs per byte)", range=[math.log10(low), math.log10(high)], **ticks)
    return figure(traces, x_axis, axis("TFLOPS", **ticks))


def _roof(
    ceilings: Ceilings, precision: Precision | None, low: float, high: float, dash: str
) -> list[PlotlyTrace]:
    copy, matmul, ridge = ceilings.copy_gbps, ceilings.matmul_tflops, ridge_of(ceilings)
    if copy is None:
        return []
    xs = [low, *([ridge] if ridge else []), high]
    name = f"copy, {formatting.number(copy)} GB/s" + (
        f"; {TFLOPS.ceiling_name(precision)}, {formatting.number(matmul)} TFLOPS" if matmul else ""
    )
    line = {"color": "var(--muted)", "width": 1.5, "dash": dash}
    ys = [roof_tflops(ceilings, x) for x in xs]
    return [{"name": name, "mode": "lines", "x": xs, "y": ys, "line": line, "hoverinfo": "skip"}]


def _provider_traces(points: Sequence[RooflinePoint], run_id: UUID, palette: Palette) -> list[PlotlyTrace]:
    """Draws one provider's results.

    A line from the modelled intensity to the counted one shows wasted traffic.
    """
    provider = points[0].provider
    colour, symbol = palette.colour(provider), palette.symbol(provider)
    counted = [point for point in points if point.counted_intensity]

    def markers(kind: str, chosen: Sequence[RooflinePoint], shape: str, size: int) -> PlotlyTrace:
        return {
            "name": f"{escape(provider, 40)}, {kind}",
            "legendgroup": provider,
            "mode": "markers",
            "x": [getattr(point, f"{kind}_intensity") for point in chosen],
            "y": [point.tflops for point in chosen],
            "marker": {
                "color": colour,
                "symbol": shape,
                "size": size,
                "line": {"width": 1.5, "color": colour},
            },
            "text": [_describe(point) for point in chosen],
            "customdata": [result_link(run_id, point.result) for point in chosen],
            **HOVER,
        }

    modelled = markers("modelled", points, f"{symbol}-open", 12)
    if not counted:
        return [modelled]
    connectors = {
        "name": f"{escape(provider, 40)}, between",
        "legendgroup": provider,
        "showlegend": False,
        "mode": "lines",
        "x": [x for point in counted for x in (point.modelled_intensity, point.counted_intensity, None)],
        "y": [y for point in counted for y in (point.tflops, point.tflops, None)],
        "line": {"color": colour, "width": 1, "dash": "dot"},
        "hoverinfo": "skip",
    }
    return [connectors, modelled, markers("counted", counted, symbol, 6)]


def _describe(point: RooflinePoint) -> str:
    traffic = {
        "modelled": (point.modelled_bytes, point.modelled_intensity),
        "counted": (point.counted_bytes, point.counted_intensity),
    }
    lines = [
        f"{kind}: {formatting.size(size)}, {formatting.number(intensity)} FLOPs per byte"
        for kind, (size, intensity) in traffic.items()
        if intensity
    ]
    rate = formatting.with_precision(f"{formatting.number(point.tflops)} TFLOPS", point.precision)
    return hover(point.provider, params_label(point.params), rate, *lines)
