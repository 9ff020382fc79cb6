"""Reads one figure from a row, with the spread, count, status and rates that describe it."""

import math
from dataclasses import dataclass, field
from decimal import Decimal

from warpwatch.formats.base.errors import quoted, unit_choices
from warpwatch.formats.base.table import Table, TableRow
from warpwatch.formats.tables.cells import NO_FIGURE, STATUSES, FigureText, is_figure, split_figure
from warpwatch.formats.tables.columns import Column, Layout, having
from warpwatch.formats.values.numbers import NumberParser, is_blank, possible_values
from warpwatch.formats.values.uncertainty import relative_spread
from warpwatch.schema.run import Status
from warpwatch.schema.values import LARGEST_INTEGER, storable_text
from warpwatch.units import table as units


@dataclass(slots=True)
class TableFigure:
    """One cell of a value column. ``number`` is as printed, and is None if the cell holds no measurement."""

    row: TableRow
    column: Column
    unit: str
    number: Decimal | None = None
    # The number in nanoseconds if it is a time, and for one launch if it is a total.
    value: Decimal = Decimal(0)
    status: Status = "ok"
    message: str | None = None
    spread: float | None = None
    samples: int | None = None
    work: dict[str, int] = field(default_factory=dict)


class FigureReader:
    def __init__(self, table: Table, columns: list[Column], layout: Layout, parser: NumberParser) -> None:
        self._table, self._layout, self._parser = table, layout, parser
        self._unit_columns = having(columns, "unit")
        describing = having(columns, "spread", "rate", "count", "status", "bytes", "flops")
        self._describing = {
            value: [each for each in describing if each.owner in (value, None)]
            for value in having(columns, "value", "rate")
        }

    def read(self, row: TableRow, column: Column) -> TableFigure:
        figure = self._figure(row, column)
        describing = self._describing[column]
        if is_blank(row.get(column.index)):
            # A row with no time can still have its rate.
            rates = (self._figure(row, each) for each in having(describing, "rate"))
            figure = next((rate for rate in rates if rate.number), figure)
        for each in having(describing, "status"):
            if (status := STATUSES.get(row.get(each.index).lower(), "ok")) != "ok" and not figure.message:
                figure.number, figure.status = None, status
                figure.message = f"the file's {quoted(each.text)} is {quoted(row.get(each.index))}"
        if figure.number and figure.column is column:
            self._describe(figure, describing)
        for each in having(describing, "bytes", "flops"):
            amount = self._parser.read(row.get(each.index), row.line, each.text)
            figure.work |= {each.role: int(amount)} if amount else {}
        return figure

    def _figure(self, row: TableRow, column: Column) -> TableFigure:
        cell = row.get(column.index)
        text = split_figure(cell)
        figure = TableFigure(row, column, self._unit(row, column, text) or "ns")
        if self._layout.messages_in_cells and not is_figure(cell):
            figure.status, figure.message = "error", storable_text(cell)
            return figure
        number = None if cell.lower() in NO_FIGURE else self._parser.read(text.number, row.line, "the figure")
        if number and number > 0:
            figure.number, figure.value = number, number * (units.nanoseconds(figure.unit) or 1)
        else:
            # Scripts write 0, -1 or inf for a case that did not run. None of them is a measurement.
            figure.status = NO_FIGURE.get(cell.lower(), "skipped")
            figure.message = f"the file has {quoted(cell) if cell else 'nothing'} in place of a figure"
        return figure

    def _unit(self, row: TableRow, column: Column, text: FigureText) -> str | None:
        """Take the unit from the cell, the heading or the unit column, and only then from --unit."""
        stated = text.unit
        if not stated and not column.heading.unit:
            stated = next((row.get(each.index) for each in self._unit_columns), "")
        if not is_blank(stated) and not units.known(stated):
            raise self._table.error(row, f"the unit {quoted(stated)} is not {units.EXAMPLES}")
        unit = units.known(stated) or column.unit
        if not unit and possible_values(text.number):
            raise self._table.error(
                row, f"{quoted(column.text)} has no unit; give one with --unit", unit_choices()
            )
        return unit

    def _describe(self, figure: TableFigure, describing: list[Column]) -> None:
        row, column = figure.row, figure.column
        for each in having(describing, "count"):
            count = self._optional(row, row.get(each.index))
            figure.samples = figure.samples or (int(count) if count and count >= 1 else None)
        statistics: dict[str, float] = {}
        value = float(figure.value)
        if column.heading.statistic == "total" and column.owner:
            figure.value /= self._optional(row, row.get(column.owner.index)) or 1
            value = float(figure.value)
        text = split_figure(row.get(column.index))
        cells: list[tuple[str, FigureText, str | None]] = [
            ("stddev", FigureText(text.spread), text.spread_unit)
        ]
        for each in having(describing, "spread"):
            stated = "%" if each.heading.percent else each.heading.unit
            cells.append((each.heading.statistic or "stddev", split_figure(row.get(each.index)), stated))
        for name, cell, stated in cells:
            if (number := self._optional(row, cell.number)) is not None:
                statistics |= _statistic(name, float(number), cell.unit or stated, figure)
        if 0 < value < math.inf:
            figure.spread = relative_spread(value, statistics, figure.samples)
        for each in having(describing, "rate") if units.nanoseconds(figure.unit) else ():
            figure.work |= _work(self._figure(row, each), figure.value)

    def _optional(self, row: TableRow, cell: str) -> Decimal | None:
        """A statistic that is missing or infinite takes nothing from its figure."""
        number = None if cell.lower() in NO_FIGURE else self._parser.read(cell, row.line, "a statistic")
        return number if number is not None and 0 <= number < 2**63 else None


def _statistic(name: str, number: float, unit: str | None, figure: TableFigure) -> dict[str, float]:
    """Convert a statistic to the unit of the figure's value."""
    if unit == "%" or (name == "cv" and not unit):
        return {"stddev": number * float(figure.value) / (100 if unit else 1)}
    scale = float(units.nanoseconds(unit or figure.unit) or 1)
    if name == "variance":
        return {"stddev": math.sqrt(number) * scale}
    # Half of a 95% confidence interval is about two standard errors.
    names = {"interval": ("stderr", 0.5), "cv": ("stddev", 1), "median": ("p50", 1)}
    name, factor = names.get(name, (name, 1))
    return {name: number * scale * factor}


def _work(rate: TableFigure, time_ns: Decimal) -> dict[str, int]:
    dimension = units.dimension_of(rate.unit)
    name = {"B/s": "bytes", "FLOP/s": "flops"}.get(dimension.name)
    amount = rate.value * Decimal(dimension.scale) * time_ns / 10**9
    return {name: round(amount)} if name and 1 <= amount <= LARGEST_INTEGER else {}
