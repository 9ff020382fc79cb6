"""Draws charts over a benchmark's cases, of each provider's rate and of the ratio between two providers."""

import math
from collections.abc import Sequence
from typing import Any

from warpwatch.schema.run import Ceilings
from warpwatch.schema.values import params_label
from warpwatch.units import formatting
from warpwatch.web.charts.base import (
    DASHES,
    HOVER,
    Failure,
    Figure,
    PlotlyTrace,
    axis,
    describe,
    escape,
    figure,
    hover,
    rule,
)
from warpwatch.web.core import filters
from warpwatch.web.models.facets import Panel
from warpwatch.web.models.measures.metrics import Metric
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.results_table import CaseRow, ProviderColumn

# A measured peak that is more than this many times the best rate is not drawn, since it would flatten every
# line.
_FARTHEST_CEILING = 20


def rate_figure(
    panel: Panel, columns: Sequence[ProviderColumn], metric: Metric, ceilings: Ceilings, palette: Palette
) -> Figure | None:
    """Builds the chart, or gives None if no case in the panel has this metric."""
    values = {
        column: [metric.of(row.cells[column].point) if column in row.cells else None for row in panel.rows]
        for column in columns
    }
    known = [value for line in values.values() for value in line if value]
    if not known:
        return None
    scale, rules = 1.0, []
    if metric.name == "time":
        scale, unit = formatting.time_unit(min(known))
        spread = {"type": "log", "dtick": 1} if max(known) > 30 * min(known) else {"rangemode": "tozero"}
        y_axis = axis(f"Time ({unit})", **spread)
    else:
        top = max(known)
        points = [row.cells[each].point for row in panel.rows for each in columns if each in row.cells]
        precisions = dict.fromkeys(point.precision for point in points if metric.of(point))
        peaks = {metric.ceiling_name(each): metric.ceiling(ceilings, each) for each in precisions}
        for (name, ceiling), dash in zip(peaks.items(), DASHES, strict=False):
            if ceiling and ceiling < _FARTHEST_CEILING * max(known):
                label = f"{name} ceiling, {formatting.number(ceiling)} {metric.label}"
                rules.append(rule(ceiling, label, dash))
                top = max(top, ceiling)
        y_axis = axis(metric.label, range=[0, top * 1.06])
    traces = [
        _trace(
            panel,
            column,
            [value and value / scale for value in line],
            [_hover(row, column, metric) if column in row.cells else "" for row in panel.rows],
            palette,
        )
        for column, line in values.items()
        if any(line)
    ]
    failures = [
        Failure(x, _hover(row, column, metric), cell.link)
        for x, row in zip(panel.xs, panel.rows, strict=True)
        for column, cell in row.cells.items()
        if cell.point.failures and column in columns
    ]
    return figure(traces, _x_axis(panel), y_axis, rules, failures)


def ratio_figure(
    panel: Panel, column: ProviderColumn, base: ProviderColumn, palette: Palette
) -> Figure | None:
    ratios = [row.speedup(column, base) for row in panel.rows]
    if not (known := [ratio for ratio in ratios if ratio]):
        return None
    texts = [
        hover(
            f"{formatting.ratio(ratio)} {base.label}",
            params_label(row.params),
            *_precisions(row, column, base),
        )
        for row, ratio in zip(panel.rows, ratios, strict=True)
    ]
    low, high = min(*known, 0.95), max(*known, 1.05)
    margin = (high - low) / 10
    y_range = [max(0, low - margin) if panel.axis else 0, high + margin]
    y_axis = axis("Speed-up", range=y_range, ticksuffix=formatting.TIMES)
    trace = _trace(panel, column, ratios, texts, palette)
    return figure([trace], _x_axis(panel), y_axis, [rule(1, f"as fast as {base.label[:40]}")])


def _precisions(row: CaseRow, *columns: ProviderColumn) -> list[str]:
    return [
        f"{column.label} used {formatting.precision(cell.point.precision)}"
        for column in columns
        if (cell := row.cells.get(column)) and cell.point.precision
    ]


def _hover(row: CaseRow, column: ProviderColumn, metric: Metric) -> str:
    cell = row.cells[column]
    remarks = cell.result.message or ", ".join(filters.cautions_of(cell.result))
    return hover(column.label, params_label(row.params), describe(cell.point, metric), remarks)


def _trace(
    panel: Panel, column: ProviderColumn, ys: Sequence[float | None], texts: Sequence[str], palette: Palette
) -> PlotlyTrace:
    cells = [row.cells.get(column) for row in panel.rows]
    has_cautions = [bool(cell and filters.cautions_of(cell.result)) for cell in cells]
    colour, symbol = palette.colour(column.provider), palette.symbol(column.provider)
    trace = {
        "name": escape(column.label, 40),
        "x": panel.xs,
        "y": list(ys),
        "text": list(texts),
        "customdata": [cell and cell.link for cell in cells],
        **HOVER,
    }
    if panel.axis is None:
        marker = {"color": colour, "pattern": {"shape": ["/" if each else "" for each in has_cautions]}}
        return {**trace, "type": "bar", "textposition": "none", "marker": marker}
    return {
        **trace,
        "mode": "lines+markers",
        "line": {"color": colour, "width": 2, "dash": "dot" if "warm" in column.variant else "solid"},
        "marker": {"size": 8, "symbol": [f"{symbol}-open" if each else symbol for each in has_cautions]},
    }


def _x_axis(panel: Panel) -> dict[str, Any]:
    xs = panel.xs
    if panel.axis is None:
        labels = [escape(params_label(row.params), 36) for row in panel.rows]
        return axis(tickvals=xs, ticktext=labels, showgrid=False, range=[-0.6, len(xs) - 0.4])
    if xs[0] <= 0:
        return axis(panel.axis)
    if sum(math.log2(x).is_integer() for x in xs) * 2 < len(xs) or xs[0] < 1:
        return axis(panel.axis, type="log", **({"tickvals": xs} if len(xs) <= 8 else {}))
    first, last = math.ceil(math.log2(xs[0])), math.floor(math.log2(xs[-1]))
    powers = range(first, last + 1, 1 + (last - first) // 11)
    labels = [f"2<sup>{power}</sup>" if last > 20 else f"{2**power:,}" for power in powers]
    return axis(panel.axis, type="log", tickvals=[2.0**power for power in powers], ticktext=labels)
