"""Draws where a wrong output is wrong, and lists the same regions for readers who cannot see the map."""

import math
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from warpwatch.schema.run import ErrorMap
from warpwatch.units.formatting import TIMES
from warpwatch.web.charts.base import COLOUR_BAR, Figure, axis, figure

# The worker stores this multiple of the bound for NaN, infinity and everything larger.
_CEILING = 1e6
# Errors below a hundredth of the bound all get the palest colour.
_LOWEST_POWER = -2
_MAX_TICKS = 8


class Region(NamedTuple):
    """A rectangle of neighbouring blocks that all reach the bound, and the largest multiple among them."""

    rows: str
    columns: str
    multiple: float

    @property
    def error(self) -> str:
        return _multiple_words(self.multiple)


class _Axis:
    """One side of the map, which divides some of the output's axes into nearly equal blocks."""

    def __init__(self, sizes: list[int], blocks: int) -> None:
        self._sizes, self._blocks, self._length = sizes, blocks, math.prod(sizes)
        # The worker puts the index i in the block i * blocks // length.
        self._starts = [-(-block * self._length // blocks) for block in range(blocks + 1)]
        self.names = [self.span(block, block) for block in range(blocks)]

    def span(self, first: int, last: int) -> str:
        start, end = self._starts[first], self._starts[last + 1] - 1
        return self._index(start) if start == end else f"{self._index(start)} to {self._index(end)}"

    def ticks(self) -> dict[str, Any]:
        """Puts ticks where blocks start, or in their middles if each holds one index, and one at the end."""
        offset = 0.5 if self._length > self._blocks else 0
        step = math.ceil(self._blocks / _MAX_TICKS)
        blocks = range(0, self._blocks - step // 2 - (not offset), step)
        ticks = {block - offset: self._starts[block] for block in blocks}
        ticks[self._blocks - 1 + offset] = self._length - 1
        labels = [self._index(place) for place in ticks.values()]
        return {"tickvals": list(ticks), "ticktext": labels, "ticks": "outside", "showgrid": False}

    def _index(self, place: int) -> str:
        if len(self._sizes) < 2:
            return f"{place:,}"
        return str([place // math.prod(self._sizes[n + 1 :]) % size for n, size in enumerate(self._sizes)])


class ErrorMapView:
    def __init__(self, stored: ErrorMap) -> None:
        self.output, self.shape, self._cells = stored.output, stored.shape, stored.cells
        self._rows = _Axis(stored.shape[:-1], len(stored.cells))
        self._columns = _Axis(stored.shape[-1:], len(stored.cells[0]))
        self.height, self.has_rows = len(stored.cells), len(stored.shape) > 1
        self.blocks = self.height * len(stored.cells[0])
        self.wrong_blocks = sum(cell >= 1 for row in stored.cells for cell in row)
        self._largest = min(max(map(max, stored.cells)), _CEILING)
        self.largest = _multiple_words(self._largest)

    def regions(self) -> list[Region]:
        """Lists the regions, worst first. Blocks are joined along a row, and equal spans down the rows."""
        boxes: list[tuple[int, int, int, int]] = []
        tops: dict[tuple[int, int], int] = {}
        for y, row in enumerate([*self._cells, []]):
            groups = [(wrong, len(list(cells))) for wrong, cells in groupby(row, lambda cell: cell >= 1)]
            edges = [sum(length for _, length in groups[:index]) for index in range(len(groups) + 1)]
            spans = [span for span, (wrong, _) in zip(pairwise(edges), groups, strict=True) if wrong]
            boxes += [(top, y, *span) for span, top in tops.items() if span not in spans]
            tops = {span: tops.get(span, y) for span in spans}
        found = [
            Region(
                self._rows.span(top, bottom - 1),
                self._columns.span(left, right - 1),
                max(max(row[left:right]) for row in self._cells[top:bottom]),
            )
            for top, bottom, left, right in sorted(boxes)
        ]
        return sorted(found, key=lambda region: -region.multiple)

    def figure(self) -> Figure:
        highest = max(1, math.ceil(math.log10(max(self._largest, 1))))
        powers = range(_LOWEST_POWER, highest + 1, 1 if highest < 4 else 2)
        bound = -_LOWEST_POWER / (highest - _LOWEST_POWER)
        heat = {
            "name": "error",
            "type": "heatmap",
            "z": [[_power(cell) for cell in row] for row in self._cells],
            "hovertext": [[self._hover(y, x) for x in range(len(row))] for y, row in enumerate(self._cells)],
            "hovertemplate": "%{hovertext}<extra></extra>",
            "zmin": _LOWEST_POWER,
            "zmax": highest,
            # The colour jumps at the bound, in hue and in lightness.
            "colorscale": [
                [0, "var(--grid)"],
                [bound - 1e-4, "var(--within-bound)"],
                [bound - 1e-4, "var(--at-bound)"],
                [1, "var(--beyond-bound)"],
            ],
            "colorbar": {
                **COLOUR_BAR,
                "ticks": "outside",
                "tickvals": list(powers),
                "ticktext": [f"{10**power:,}{TIMES}" if power else "<b>bound</b>" for power in powers],
                "title": {"text": "Error, as a multiple of the bound", "side": "top"},
            },
            "xgap": 1,
            "ygap": 1,
        }
        last = len(self.shape) - 1
        x_axis = axis(f"Index on axis {last}" if self.has_rows else "Index", **self._columns.ticks())
        y_title = "Index on axis 0" if last == 1 else f"Index on axes 0 to {last - 1}"
        y_axis = axis(y_title, **self._rows.ticks(), autorange="reversed", visible=self.has_rows)
        chart = figure([heat], x_axis, y_axis)
        chart["layout"]["showlegend"] = False
        return chart

    def _hover(self, y: int, x: int) -> str:
        row, column, cell = self._rows.names[y], self._columns.names[x], self._cells[y][x]
        place = f"rows {row}<br>columns {column}" if self.has_rows else f"elements {column}"
        return f"<b>{_multiple_words(cell)}</b><br>{place}"


def _power(multiple: float) -> float:
    return round(math.log10(max(multiple, 10**_LOWEST_POWER)), 3)


def _multiple_words(multiple: float) -> str:
    if multiple >= _CEILING:
        return f"NaN, infinite or over {_CEILING:,.0f}{TIMES} the bound"
    return f"{multiple:,g}{TIMES} the bound" if multiple else "no error"
