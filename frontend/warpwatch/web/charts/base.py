"""Builds the parts that every Plotly figure shares. A figure is plain JSON, which static/pages.js draws.

Colours are CSS variables, which the browser resolves for its theme. Plotly interprets HTML in every string,
so all of a user's text must go through ``escape``. A point's ``customdata`` is the address that a click on it
opens.
"""

import html
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from warpwatch.schema.api import Point
from warpwatch.units import formatting
from warpwatch.web.models.measures.metrics import Metric

Figure = dict[str, Any]
PlotlyTrace = dict[str, Any]

HOVER = {"hovertemplate": "%{text}<extra></extra>"}
FAILED = {
    "name": "failed",
    "mode": "markers",
    "marker": {"symbol": "x", "size": 10, "color": "var(--bad)"},
    **HOVER,
}
COLOUR_BAR = {"orientation": "h", "thickness": 10, "outlinewidth": 0, "len": 0.9, "tickangle": 0}
# A chart has a peak for each precision, and tells them apart by these.
DASHES = ("dash", "dot", "dashdot")


class Failure(NamedTuple):
    x: float
    text: str
    link: str


def escape(text: str, width: int | None = None) -> str:
    text = formatting.shortened(text, width) if width else text
    return html.escape(text, quote=False)


def hover(title: str, *lines: str) -> str:
    wrapped = [part for line in lines if line for part in _wrapped(line)]
    return "<br>".join([f"<b>{escape(title, 48)}</b>", *map(escape, wrapped)])


def _wrapped(line: str) -> list[str]:
    # textwrap is slow and a long history has thousands of lines, so short ones skip it.
    return [line] if len(line) <= 48 else textwrap.wrap(line, 48, max_lines=3, placeholder="…")


def describe(point: Point, metric: Metric) -> str:
    """Describes a point for a tooltip, with its value, its precision, its time and its number of runs."""
    parts = [point.status.replace("_", " ") if metric.of(point) is None else metric.with_unit(point)]
    parts[0] = formatting.with_precision(parts[0], point.precision)
    if metric.name != "time" and point.time_ns:
        parts.append(formatting.duration(point.time_ns))
    if point.runs > 1:
        parts.append(f"{point.runs} runs" + (f", {point.failures} failed" if point.failures else ""))
    return " · ".join(parts)


def axis(title: str = "", **options: object) -> dict[str, Any]:
    return {
        "title": {"text": escape(title, 60), "standoff": 10},
        "gridcolor": "var(--grid)",
        "linecolor": "var(--line)",
        "zeroline": False,
        "automargin": True,
        "exponentformat": "none",
        "separatethousands": True,
        **options,
    }


def rule(y: float, label: str, dash: str = "dash") -> dict[str, Any]:
    """Builds a dashed horizontal line across the chart."""
    return {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": y,
        "y1": y,
        "layer": "above",
        "line": {"color": "var(--muted)", "width": 1.25, "dash": dash},
        "name": escape(label),
        "showlegend": True,
    }


def figure(
    traces: Sequence[PlotlyTrace],
    x_axis: dict[str, Any],
    y_axis: dict[str, Any],
    rules: Sequence[dict[str, Any]] = (),
    failures: Sequence[Failure] = (),
) -> Figure:
    if all("line" in trace for trace in traces):
        # Lines often overlap and the first matters most, so it is drawn last, on top of the others.
        traces = [{**trace, "legendrank": rank} for rank, trace in enumerate(traces)][::-1]
    layout = {
        "xaxis": x_axis,
        "yaxis": y_axis,
        "shapes": list(rules),
        "font": {"color": "var(--text)", "family": "system-ui, sans-serif", "size": 12},
        "paper_bgcolor": "var(--card)",
        "plot_bgcolor": "var(--card)",
        "margin": {"l": 8, "r": 16, "t": 30, "b": 8},
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "hovermode": "closest",
        "hoverlabel": {
            "align": "left",
            "bgcolor": "var(--card)",
            "bordercolor": "var(--muted)",
            "font": {"color": "var(--text)"},
        },
        "modebar": {"orientation": "v", "bgcolor": "var(--card)", "color": "var(--muted)"},
    }
    if not failures:
        return {"data": list(traces), "layout": layout}
    # Failures get their own area under the chart, because drawing them at zero would suggest a low rate.
    rows = _stacked([each.x for each in failures])
    failure_height = min(0.06 * max(rows), 0.3) + 0.02
    layout["xaxis"] = {**x_axis, "anchor": "y2"}
    layout["yaxis"] = {**y_axis, "domain": [failure_height + 0.03, 1]}
    layout["yaxis2"] = axis(
        domain=[0, failure_height],
        range=[0.4, max(rows) + 0.6],
        tickvals=[(max(rows) + 1) / 2],
        ticktext=["failed"],
        showgrid=False,
        fixedrange=True,
    )
    crosses = {
        **FAILED,
        "yaxis": "y2",
        "x": [each.x for each in failures],
        "y": rows,
        "showlegend": False,
        "text": [each.text for each in failures],
        "customdata": [each.link for each in failures],
    }
    return {"data": [*traces, crosses], "layout": layout}


def thumbnail(full: Figure) -> Figure:
    """Shrinks a figure for the overview, where the table under it serves as the legend."""
    data = [
        {**trace, "marker": {**trace["marker"], "size": 5}} if "line" in trace else trace
        for trace in full["data"]
    ]
    layout = {
        **full["layout"],
        "font": {**full["layout"]["font"], "size": 10},
        "margin": {"l": 2, "r": 8, "t": 6, "b": 2},
        "showlegend": False,
        "dragmode": False,
    }
    return {"data": data, "layout": layout}


def _stacked(xs: Sequence[float]) -> list[int]:
    heights = defaultdict[float, Iterator[int]](lambda: count(1))
    return [next(heights[x]) for x in xs]
