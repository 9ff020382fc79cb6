"""Draws a heat map of how one provider's time changed, with cases as rows and commits as columns."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from warpwatch.analysis.changepoints.blame import blame_between
from warpwatch.analysis.compare.report.phrases import release_words
from warpwatch.analysis.series.points import aggregate, cost, in_order, point_key
from warpwatch.schema.alerts import Blame, upgrades_between
from warpwatch.schema.api import RunSummary, Series
from warpwatch.schema.run import FAILURES
from warpwatch.schema.values import Scalar, params_key, params_label
from warpwatch.store.runs.branches import Branch
from warpwatch.store.series.result_rows import ResultRow
from warpwatch.units import formatting
from warpwatch.web.charts.base import COLOUR_BAR, FAILED, Figure, axis, escape, figure
from warpwatch.web.charts.history import commit_axis
from warpwatch.web.core.links import result_link
from warpwatch.web.models.timeline import CommitPosition

ComparedWith = Literal["first", "previous"]

_MAX_COLUMNS, _MAX_LABELLED = 100, 4
# The colour scale covers at least this ratio in each direction, so that noise stays pale.
_MIN_COLOUR_RATIO = 1.1


@dataclass(eq=False)
class HeatmapColumn:
    """One commit. In a long history it is several neighbouring commits, and is named after the last."""

    position: CommitPosition
    run_rows: list[int]
    commits: int = 1
    # The versions that are new since the column before it.
    upgrade: str = ""

    @property
    def title(self) -> str:
        pooled = f"with the {self.commits - 1} before it" * (self.commits > 1)
        return ", ".join(filter(None, [self.upgrade, self.position.title, pooled]))


class Tile(NamedTuple):
    """One case at one column. ``cost`` is a time, or the inverse of a rate, and is None for a failure."""

    cost: float | None
    last: ResultRow
    value: float | None = None
    runs: int = 1

    @property
    def words(self) -> str:
        if self.cost is None:
            return self.last.status.replace("_", " ")
        rate = f"{formatting.number(self.value)} {self.last.unit}"
        figure = formatting.duration(self.cost) if self.last.time_ns else rate
        return formatting.with_precision(figure, self.last.precision)


class TileStep(NamedTuple):
    before: Tile
    after: Tile
    ratio: float
    column: int


@dataclass
class HeatmapRow:
    """One case's tiles, by column index. ``method`` is set only if the case was timed by several methods."""

    params: dict[str, Scalar]
    method: str
    tiles: dict[int, Tile] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return (params_label(self.params) or "The only case") + self.method

    @property
    def costs(self) -> dict[int, float]:
        return {x: tile.cost for x, tile in self.tiles.items() if tile.cost}

    def ratios(self, against: ComparedWith) -> dict[int, float]:
        costs = list(self.costs.items())
        bases = [costs[0] if against == "first" else costs[max(i - 1, 0)] for i in range(len(costs))]
        return {x: own / base for (x, own), (_, base) in zip(costs, bases, strict=True)}

    def largest_step(self) -> TileStep | None:
        costs = pairwise(self.costs.items())
        steps = [TileStep(self.tiles[a], self.tiles[b], new / old, b) for (a, old), (b, new) in costs]
        return max(steps, key=lambda step: abs(math.log(step.ratio)), default=None)


def place_of(runs: Mapping[int, RunSummary], parents: Mapping[str, str], step: TileStep) -> Blame:
    """Says where a step lies, as an alert would: at a commit, in a range of commits, or with an upgrade."""
    before, after = runs[step.before.last.run], runs[step.after.last.run]
    return blame_between(before, after, parents).model_copy(update={"subject": after.subject})


def columns_of(runs: Mapping[int, RunSummary], branch: Branch, last: int) -> list[HeatmapColumn]:
    positions: dict[object, CommitPosition] = {}
    rows = defaultdict(list)
    for row, run in sorted(runs.items(), key=lambda each: each[1].started_at):
        key = point_key(run.commit, run.software)
        rows[positions.setdefault(key, CommitPosition(run.commit, run.started_at, run.subject))].append(row)
    ordered = in_order(positions.values(), branch.positions)[-last:]
    width = math.ceil(len(ordered) / _MAX_COLUMNS) or 1
    groups = [ordered[start : start + width] for start in range(0, len(ordered), width)]
    columns = [
        HeatmapColumn(group[-1], [row for position in group for row in rows[position]], len(group))
        for group in groups
    ]
    for before, after in pairwise(columns):
        old, new = (runs[each.run_rows[-1]].software for each in (before, after))
        after.upgrade = release_words(new, upgrades_between(old, new))
    return columns


def rows_of(
    series: Sequence[Series],
    continued_by: Mapping[int, int],
    results: Iterable[ResultRow],
    columns: Sequence[HeatmapColumn],
) -> list[HeatmapRow]:
    """Builds the rows in the order of ``series``.

    ``continued_by`` maps each series' id to the id of the series that continues its history, which may be
    itself.
    """
    place = {row: x for x, column in enumerate(columns) for row in column.run_rows}
    order = {row: index for index, row in enumerate(place)}

    def in_history(result: ResultRow) -> int:
        return order[result.run]

    found: defaultdict[int, defaultdict[int, list[ResultRow]]] = defaultdict(lambda: defaultdict(list))
    timed = set()
    for result in results:
        found[current := continued_by[result.series_id]][place[result.run]].append(result)
        if result.status == "ok":
            timed.add(current)
    cases = defaultdict(list)
    for each in series:
        cases[params_key(each.params)].append(each)
    heat_rows = []
    for variants in cases.values():
        # Each timing method gets its own row. A result that failed before it was timed has no method, and
        # goes in the first row.
        own = [each for each in variants if each.id in timed] or variants[:1]
        for each in own:
            pooled = found[each.id]
            for other in variants if each is own[0] else ():
                for x, early in found[other.id].items() if other not in own else ():
                    pooled[x] += early
            method = ", ".join(filter(None, (each.method, each.cache))) if len(own) > 1 else ""
            tiles = {x: tile for x in sorted(pooled) if (tile := _tile(sorted(pooled[x], key=in_history)))}
            heat_rows += [HeatmapRow(each.params, f" ({method})" if method else "", tiles)] if tiles else []
    return heat_rows


def _tile(results: Sequence[ResultRow]) -> Tile | None:
    """Pools a cell's results. If the latest one failed, the tile shows the failure."""
    if results[-1].status in FAILURES:
        return Tile(None, results[-1])
    pooled = aggregate(results)
    return Tile(cost(pooled), pooled.shown, pooled.value, len(results)) if pooled.passed else None


def colour_limit_of(heat_rows: Sequence[HeatmapRow], against: ComparedWith) -> float:
    """Gives the logarithm of the ratio that gets the strongest colour.

    All of a page's charts share it, and it is capped at a doubling.
    """
    ratios = (ratio for heat_row in heat_rows for ratio in heat_row.ratios(against).values())
    return min(max([math.log(_MIN_COLOUR_RATIO), *(abs(math.log(ratio)) for ratio in ratios)]), math.log(2))


def heat_figure(
    heat_rows: Sequence[HeatmapRow],
    row_names: Sequence[str],
    columns: Sequence[HeatmapColumn],
    runs: Mapping[int, RunSummary],
    against: ComparedWith,
    colour_limit: float,
    history_of: Callable[[Mapping[str, Scalar], HeatmapColumn], str],
) -> Figure:
    """``history_of`` gives the address that a tile of several commits opens."""
    ratios = [heat_row.ratios(against) for heat_row in heat_rows]
    labels = [escape(heat_row.label, 48) for heat_row in heat_rows]
    firsts = [min(each, default=None) for each in ratios]
    ids = {row: str(run.id) for row, run in runs.items()}
    tiles: defaultdict[str, list[object]] = defaultdict(list)
    crosses: defaultdict[str, list[object]] = defaultdict(list)
    # Go commit by commit, which puts repeated text close together, where gzip can compress it.
    for x, column in enumerate(columns):
        title = escape(column.title, 72)
        for y, heat_row in enumerate(heat_rows):
            tile, ratio = heat_row.tiles.get(x), ratios[y].get(x)
            change = "" if not ratio else "first" if x == firsts[y] else formatting.change(ratio)
            words = filter(None, [escape(tile.words, 48) if tile else "not run", change])
            entry = {
                "x": x,
                "y": y,
                "hovertext": f"<b>{labels[y]}</b><br>{title}<br>{' · '.join(words)}",
                "customdata": tile
                and (
                    history_of(heat_row.params, column)
                    if column.commits > 1
                    else result_link(ids[tile.last.run], tile.last.position, tile.runs)
                ),
            }
            for key, value in entry.items():
                tiles[key].append(value)
                if tile and not ratio:
                    crosses["text" if key == "hovertext" else key].append(value)
            tiles["z"].append(round(math.log(ratio), 4) if ratio else None)
            if len(columns) <= _MAX_LABELLED:
                tiles["text"].append(change)
    ticks = [-colour_limit, 0, colour_limit]
    heat = {
        **tiles,
        "name": "time",
        "type": "heatmap",
        "zmin": -colour_limit,
        "zmax": colour_limit,
        "colorscale": [[0, "var(--faster)"], [0.5, "var(--level)"], [1, "var(--slower)"]],
        "colorbar": {
            **COLOUR_BAR,
            "ypad": 4,
            "tickvals": ticks,
            "ticktext": [f"{math.expm1(tick):+.0%}" if tick else "0" for tick in ticks],
            "title": {"text": "\N{LEFTWARDS ARROW} faster · slower \N{RIGHTWARDS ARROW}", "side": "top"},
        },
        "xgap": 2 if len(columns) < 40 else 0,
        "ygap": 2,
        "hoverongaps": False,
        "hovertemplate": "%{hovertext}<extra></extra>",
        **({"texttemplate": "%{text}", "textfont": {"color": "var(--text)"}} if "text" in tiles else {}),
    }
    failed = [{**crosses, **FAILED}] if crosses else []
    y_axis = axis(
        tickvals=list(range(len(heat_rows))),
        ticktext=[escape(name, 44) for name in row_names],
        range=[-0.5, len(heat_rows) - 0.5],
        showgrid=False,
    )
    x_axis = commit_axis([each.position for each in columns])
    x_axis["ticktext"] = [
        "<br>".join(filter(None, [columns[x].position.label, escape(columns[x].upgrade, 20)]))
        for x in x_axis["tickvals"]
    ]
    chart = figure([heat, *failed], x_axis | {"showgrid": False}, y_axis)
    chart["layout"]["showlegend"] = False
    return chart
