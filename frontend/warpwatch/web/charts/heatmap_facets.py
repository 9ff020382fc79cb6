"""Splits a heat map into several charts, so that each chart's rows differ only in the swept axis."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from warpwatch.schema.values import params_key, params_label
from warpwatch.web.charts.heatmap import HeatmapRow
from warpwatch.web.models.facets import shared_label, splitting_axes, sweep_axis

_MAX_CHARTS = 8


class HeatmapPanel(NamedTuple):
    """The rows of one chart, with the tick label of each."""

    title: str
    heat_rows: list[HeatmapRow]
    ticks: list[str]

    @property
    def subject(self) -> str:
        return shared_label([each.params for each in self.heat_rows])


def groups_of(heat_rows: Sequence[HeatmapRow], declared: str | None) -> list[HeatmapPanel]:
    """Groups the rows into charts. Cases from before an axis was added or removed get their own charts."""
    by_axes = defaultdict(list)
    for heat_row in heat_rows:
        by_axes[frozenset(heat_row.params)].append(heat_row)
    every = {axis for axes in by_axes for axis in axes}
    groups = []
    for axes, alike in by_axes.items():
        lacking = f"without {', '.join(sorted(every - axes))}" if every - axes else ""
        for group in _split(alike, declared):
            groups.append(group._replace(title=" ".join(filter(None, (group.title, lacking)))))
    return groups if len(groups) <= _MAX_CHARTS else [_single_group(heat_rows)]


def _split(heat_rows: Sequence[HeatmapRow], declared: str | None) -> list[HeatmapPanel]:
    cases = list({params_key(heat_row.params): heat_row.params for heat_row in heat_rows}.values())
    if (swept := sweep_axis(cases, declared)) is None:
        return [_single_group(heat_rows)]
    splits, groups = splitting_axes(cases, swept), dict[str, HeatmapPanel]()
    for heat_row in heat_rows:
        shared = {axis: heat_row.params[axis] for axis in splits}
        group = groups.setdefault(params_key(shared), HeatmapPanel(params_label(shared), [], []))
        group.heat_rows.append(heat_row)
        group.ticks.append(params_label({swept: heat_row.params[swept]}) + heat_row.method)
    return list(groups.values()) if 2 * len(groups) <= len(cases) else [_single_group(heat_rows)]


def _single_group(heat_rows: Sequence[HeatmapRow]) -> HeatmapPanel:
    return HeatmapPanel("", list(heat_rows), [heat_row.label for heat_row in heat_rows])
