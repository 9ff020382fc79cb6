"""The page of one result, with its findings, its samples, and its kernels' resources, counters and code."""

import math
from statistics import quantiles
from typing import NamedTuple
from uuid import UUID

from fastapi import APIRouter, Response

from warpwatch.analysis.findings.reason import reason_for
from warpwatch.analysis.kernels.ir_summary import code_rows, summarise
from warpwatch.analysis.kernels.occupancy import step_in_words
from warpwatch.analysis.kernels.roofline import dram_bytes
from warpwatch.api.core.dependencies import Server
from warpwatch.api.core.result_address import Position
from warpwatch.schema.answers.findings import Explanation, Finding
from warpwatch.schema.api import PREFIX
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.run import Result
from warpwatch.schema.values import params_key, params_label
from warpwatch.store.findings import explain_stored
from warpwatch.store.runs.documents import load_header, load_result, load_results
from warpwatch.store.runs.listing import load_summary
from warpwatch.units import formatting
from warpwatch.web.charts.base import Figure, axis, figure, rule
from warpwatch.web.charts.error_map import ErrorMapView
from warpwatch.web.core.links import result_link
from warpwatch.web.core.query_types import Format
from warpwatch.web.core.rendering import render
from warpwatch.web.models.commands import measuring_command
from warpwatch.web.models.diff_candidates import diff_candidates_of
from warpwatch.web.models.measures.counters import CounterValue, readings, time_shares, unit_label
from warpwatch.web.models.measures.metrics import GBPS, TFLOPS, metrics_of, speedup
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.results_table import pooled_cell
from warpwatch.web.models.share_menu import ShareMenu, about, release_and_commit

router = APIRouter()

_MAX_SAMPLES_DRAWN = 2000
_MAX_COUNTERS_UNFOLDED = 50


@router.get("/runs/{id}/results/{position}")
def show_result(server: Server, id: UUID, position: Position, format: Format = None) -> Response:
    with server.database.read() as connection:
        run = load_summary(connection, id)
        server.admit(run.project)
        stored = load_result(connection, id, position)
        result, point = stored.result, pooled_cell([(run, stored)]).point
        header = load_header(connection, id)
        explanations = explain_stored(connection, header, range(position, position + 1))
        diff_candidates = diff_candidates_of(connection, server.config.branches, run, stored)
        other_providers = [
            pooled_cell([(run, each)])
            for each in load_results(connection, [id], benchmark=result.benchmark)
            if each.position != position and params_key(each.result.params) == params_key(result.params)
        ]
        palette = Palette(connection)
    share_menu = ShareMenu(
        about(
            f"{result.benchmark} {params_label(result.params)} {result.provider}",
            run,
            release_and_commit(run),
        ),
        result_link(id, position),
        [PREFIX + result_link(id, position)],
        measuring_command(header, result.benchmark, result.params, [result.provider]),
        has_csv=bool(result.samples_ns),
    )
    if format:
        return share_menu.as_csv(
            {"sample": n, "time_ns": each} for n, each in enumerate(result.samples_ns, 1)
        )
    return render(
        "result.html",
        share_menu=share_menu,
        run=run,
        reason=reason_for(result, header.ceilings, explanations),
        result=result,
        point=point,
        rates=[metric for metric in metrics_of([point]) if metric in (GBPS, TFLOPS)],
        palette=palette,
        other_providers=[(other, speedup(other.point, point)) for other in other_providers],
        spread=_spread(result),
        samples=_samples_figure(result, palette),
        error_map=result.error_map and ErrorMapView(result.error_map),
        dram_bytes=dram_bytes(result),
        kernels=_cards(result, explanations),
        findings=_with_their_kernels(explanations),
        counted=any(each.busy for each in explanations),
        diff_candidates=diff_candidates,
    )


class KernelCard(NamedTuple):
    kernel: Kernel
    explanation: Explanation
    share: float | None
    is_open: bool
    busy: dict[str, float]
    next_step: str | None
    summary: dict[str, list[str]]
    readings: list[CounterValue]


def _cards(result: Result, explanations: list[Explanation]) -> list[KernelCard]:
    shares = time_shares(result) if len(result.kernels) > 1 else None
    cards = []
    for index, (kernel, explanation) in enumerate(zip(result.kernels, explanations, strict=True)):
        step = explanation.occupancy and explanation.occupancy.next_step
        foremost = shares[index] == max(shares) if shares else len(result.kernels) == 1
        cards.append(
            KernelCard(
                kernel,
                explanation,
                shares[index] if shares else None,
                foremost and len(kernel.counters) <= _MAX_COUNTERS_UNFOLDED,
                {unit_label(unit): percent for unit, percent in explanation.busy.items()},
                step_in_words(kernel, step) if step else None,
                code_rows(summarise(kernel)),
                readings(kernel.counters),
            )
        )
    return cards


def _with_their_kernels(explanations: list[Explanation]) -> list[tuple[Finding, dict[int, str]]]:
    """Lists the findings with their kernels, costliest first.

    A finding that several kernels share is listed once.
    """
    found: dict[tuple[str, str], tuple[Finding, dict[int, str]]] = {}
    for index, explanation in enumerate(explanations):
        for finding in explanation.findings:
            found.setdefault((finding.code, finding.evidence), (finding, {}))[1][index] = explanation.kernel
    return sorted(found.values(), key=lambda each: -(each[0].cost or 0))


def _spread(result: Result) -> float | None:
    """Gives the interquartile range as a share of the median."""
    if not result.time_ns or len(result.samples_ns) < 2:
        return None
    lower, _, upper = quantiles(result.samples_ns, method="inclusive")
    return (upper - lower) / result.time_ns


def _samples_figure(result: Result, palette: Palette) -> Figure | None:
    if not (time_ns := result.time_ns) or len(result.samples_ns) < 2:
        return None
    scale, unit = formatting.time_unit(time_ns)
    step = math.ceil(len(result.samples_ns) / _MAX_SAMPLES_DRAWN)
    drawn = [sample / scale for sample in result.samples_ns[::step]]
    trace = {
        "name": "samples" if step == 1 else f"one sample in {step}",
        "mode": "markers",
        "x": list(range(1, len(result.samples_ns) + 1, step)),
        "y": drawn,
        "marker": {"color": palette.colour(result.provider), "size": 7},
        "hovertemplate": f"%{{y:,.5~g}} {unit}<extra></extra>",
    }
    margin = max(max(drawn) - min(drawn), time_ns / scale / 20) / 5
    y_axis = axis(f"Time ({unit})", range=[max(0, min(drawn) - margin), max(drawn) + margin])
    x_axis = axis("Sample, in the order taken", **({"dtick": 1} if len(drawn) < 10 else {}))
    label = f"{result.average}, {formatting.duration(time_ns)}"
    return figure([trace], x_axis, y_axis, [rule(time_ns / scale, label)])
