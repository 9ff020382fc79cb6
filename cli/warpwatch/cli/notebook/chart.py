"""Draws the dashboard's chart of a benchmark for a run that is in memory, as Plotly figures."""

from collections.abc import Iterable
from typing import Any

from plotly import colors, graph_objects

from warpwatch.schema.api import RunSummary
from warpwatch.schema.run import Run
from warpwatch.schema.values import params_key
from warpwatch.store.runs.documents import StoredResult
from warpwatch.web.charts.base import escape
from warpwatch.web.charts.sweep import rate_figure
from warpwatch.web.models.facets import panels_of
from warpwatch.web.models.measures.metrics import metrics_of
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.results_table import CaseRow, ProviderColumn, pooled_cell

HEIGHT_PX, ONE_CASE_WIDTH_PX = 320, 460
# A figure cannot know whether the notebook is light or dark, so it is transparent, and drawn in grey.
_AXIS = dict.fromkeys(("gridcolor", "linecolor", "zerolinecolor"), "rgba(128, 128, 128, 0.25)")
_BACKGROUND = dict.fromkeys(("paper_bgcolor", "plot_bgcolor"), "rgba(0, 0, 0, 0)")
_ON_ANY_THEME = {"font_color": "#808080", "xaxis": _AXIS, "yaxis": _AXIS, **_BACKGROUND}


class _PlotlyPalette(Palette):
    """The dashboard's colours are in its stylesheet, which a notebook does not have."""

    def __init__(self, providers: Iterable[str]) -> None:
        self._index = {name: index for index, name in enumerate(providers)}

    def colour(self, provider: str) -> str:
        return str(colors.qualitative.D3[self._index[provider] % len(colors.qualitative.D3)])


def figures_of(run: Run) -> list[graph_objects.Figure]:
    """Returns a figure for each panel of the sweep that has a timed result."""
    summary, rows = RunSummary.of(run), dict[str, CaseRow]()
    for position, result in enumerate(run.results):
        row = rows.setdefault(params_key(result.params), CaseRow(result.params, {}))
        stored = StoredResult(run.id, position, 0, result)
        row.cells[ProviderColumn(result.provider)] = pooled_cell([(summary, stored)])
    columns = list(dict.fromkeys(column for row in rows.values() for column in row.cells))
    metric = metrics_of(cell.point for row in rows.values() for cell in row.cells.values())[0]
    palette = _PlotlyPalette(column.provider for column in columns)
    sweep = next((info.sweep for info in run.benchmarks.values()), None)
    figures = []
    for panel in panels_of(list(rows.values()), sweep):
        if drawn := rate_figure(panel, columns, metric, summary.ceilings, palette):
            figure = graph_objects.Figure(_without_stylesheet(drawn))
            width = ONE_CASE_WIDTH_PX if len(panel.rows) == 1 else None
            figure.update_layout(_ON_ANY_THEME, height=HEIGHT_PX, width=width, template="plotly_white")
            # Without a name, a cross would seem to belong to the bar above it.
            failed = (each.provider for each in columns if _has_failed(each, panel.rows))
            name = escape(f"failed: {', '.join(failed)}", 60)
            figure.update_traces({"name": name, "showlegend": True}, selector={"name": "failed"})
            if panel.title:
                figure.update_layout(title={"text": escape(panel.title), "x": 1, "font_size": 13})
            figures.append(figure)
    return figures


def _has_failed(column: ProviderColumn, rows: Iterable[CaseRow]) -> bool:
    return any(row.cells[column].point.failures for row in rows if column in row.cells)


def _without_stylesheet(value: Any) -> Any:
    """Leaves out the colours that are CSS variables, so that Plotly's template supplies them."""
    if isinstance(value, list):
        return list(map(_without_stylesheet, value))
    if not isinstance(value, dict):
        return value
    return {
        key: _without_stylesheet(each)
        for key, each in value.items()
        if not (key.endswith("color") and str(each).startswith("var("))
    }
