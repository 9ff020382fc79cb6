"""Reads the rows of a table whose columns have roles, and returns a run for each commit, release or date."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePath
from typing import NamedTuple

from warpwatch.formats.base.builder import RunBuilder, errors_at, short_name
from warpwatch.formats.base.errors import option_choices, quoted
from warpwatch.formats.base.memory import RESULT_COST
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.table import Table, TableRow
from warpwatch.formats.tables.cells import axis_value, params_in, split_figure
from warpwatch.formats.tables.columns import Column, Layout, describe_column, having
from warpwatch.formats.tables.figures import FigureReader, TableFigure
from warpwatch.formats.tables.headings import kind_of
from warpwatch.formats.tables.measurements import check_values
from warpwatch.formats.tables.results import RunResults
from warpwatch.formats.tables.roles import assign_roles, check_roles
from warpwatch.formats.tables.totals import summary_rows
from warpwatch.formats.values.dates import day_comes_first, parse_date
from warpwatch.formats.values.numbers import NumberParser, is_blank, possible_values
from warpwatch.schema.run import BenchmarkInfo
from warpwatch.schema.values import Scalar
from warpwatch.units import table as units

_DATE_ORDERS = {"dmy": "the day comes first", "mdy": "the month comes first"}


class _RunKey(NamedTuple):
    """What tells one run's rows from another's."""

    commit: str
    branch: str
    software: tuple[tuple[str, str], ...]
    device: str
    environment: str


@dataclass
class _RunRows:
    line: int
    results: RunResults
    sweeps: dict[str, BenchmarkInfo] = field(default_factory=dict)
    started_at: datetime | None = None


def read_table(table: Table, layout: Layout, options: Options) -> list[RunBuilder]:
    columns = assign_roles(table, layout, options)
    if summaries := summary_rows(table, columns):
        for at, reason in summaries.items():
            table.leave_out(table.rows[at], reason)
        table.rows = [row for at, row in enumerate(table.rows) if at not in summaries]
        # A word such as "Total" hid that its column holds numbers.
        columns = assign_roles(table, layout, options)
    report = table.source.report
    report.columns, report.editable = list(map(describe_column, columns)), True
    table.rows = table.checked_rows()
    check_roles(table, columns)
    check_values(table, columns)
    options.check_memory(len(table.rows) * len(having(columns, "value")) * RESULT_COST)
    builders = _TableReader(table, columns, layout, options).builders()
    table.report_left_out()
    return builders


class _TableReader:
    def __init__(self, table: Table, columns: list[Column], layout: Layout, options: Options) -> None:
        self._table, self._columns, self._layout, self._options = table, columns, layout, options
        self._index = {column.role: column.index for column in columns}
        self._values, self._versions = having(columns, "value"), having(columns, "version")
        # A column of bytes or FLOPs has a label if it is also an axis.
        self._axes = [each for each in having(columns, "axis", "bytes", "flops") if each.label]
        numeric = having(columns, "value", "rate", "spread", "axis", "axis_value", "bytes", "flops", "count")
        self._parser = NumberParser(
            table.source,
            lambda: (split_figure(cell).number for column in numeric for cell in column.cells),
            options.decimal,
            table.separator == ",",
        )
        self._figures = FigureReader(table, columns, layout, self._parser)
        self._day_first = day_comes_first(self._cell(row, "date") for row in table.rows)
        if options.date_order:
            self._day_first = options.date_order == "dmy"
        self._text_axes = {
            each.index for each in having(columns, "axis", "axis_value") if _holds_versions(each)
        }

    def builders(self) -> list[RunBuilder]:
        rows = [(row, [self._figures.read(row, each) for each in self._values]) for row in self._table.rows]
        main_units = self._main_units(rows)
        runs: dict[_RunKey, _RunRows] = {}
        for row, figures in rows:
            date = self._date(row)
            if not (run := runs.get(run_key := self._run_key(row, date))):
                run = runs[run_key] = _RunRows(row.line, RunResults(self._table, self._columns))
            run.started_at = min(filter(None, (run.started_at, date)), default=None)
            params = self._params(row)
            for column, figure in zip(self._values, figures, strict=True):
                self._add(run, params, column, figure, main_units)
        return [self._builder(run_key, run) for run_key, run in runs.items()]

    def _builder(self, run_key: _RunKey, run: _RunRows) -> RunBuilder:
        builder = RunBuilder(
            self._layout.tool, run.results.results(), run_key.device or None, benchmarks=run.sweeps
        )
        builder.started_at, builder.environment = run.started_at, run_key.environment or None
        builder.software = dict(run_key.software)
        if run_key.commit:
            with errors_at(self._table.source, run.line):
                builder.commit = self._options.resolve(run_key.commit, run_key.branch or None)
            if builder.commit is None:
                builder.software["revision"] = run_key.commit
                builder.notes = [
                    "The commit is no full SHA, so it is kept as the version of `revision`. "
                    "Importing from inside the repository finds the commits."
                ]
        return builder

    def _cell(self, row: TableRow, role: str) -> str:
        cell = row.get(self._index.get(role))
        return "" if role != "benchmark" and cell.lower() in ("n/a", "-") else cell

    def _benchmark(self, row: TableRow) -> str:
        if name := self._options.benchmark or self._cell(row, "benchmark"):
            return name
        if "benchmark" in self._index:
            raise self._table.error(row, "the row names no benchmark")
        after_file = self._options.default_benchmark or PurePath(self._table.source.name).stem
        return self._layout.benchmark or after_file or self._layout.tool

    def _date(self, row: TableRow) -> datetime | None:
        if is_blank(cell := self._cell(row, "date")):
            return None
        if date := parse_date(cell, self._day_first):
            return date
        if parse_date(cell, True):
            cause = f"{quoted(cell)} may have its day or its month first"
            raise self._table.error(row, cause, option_choices("date_order", _DATE_ORDERS))
        raise self._table.error(row, f"{quoted(cell)} is not a date; write dates as 2026-03-01")

    def _run_key(self, row: TableRow, date: datetime | None) -> _RunKey:
        software = {each.label: cell for each in self._versions if not is_blank(cell := row.get(each.index))}
        commit = self._cell(row, "commit")
        if not commit and not software and date:
            # A history's points differ in commit or software, so a day that has neither becomes a version.
            software["date"] = f"{date:%Y-%m-%d}"
        elif not commit and not software and "commit" in self._index:
            raise self._table.error(row, "the row names no commit")
        commit = commit.lower() if re.fullmatch(r"[0-9A-F]{7,}", commit) else commit
        branch, device, environment = (self._cell(row, role) for role in ("branch", "device", "environment"))
        return _RunKey(commit, branch, tuple(software.items()), device, environment)

    def _params(self, row: TableRow) -> dict[str, Scalar]:
        swept = self._cell(row, "axis_name")
        taken = {swept, *(each.label for each in self._axes)}
        params: dict[str, Scalar] = {}
        for axis in self._axes:
            if not (cell := row.get(axis.index)):
                continue
            if (several := params_in(cell, axis.text, row.line, self._parser)) is None:
                params[axis.label] = self._axis_value(row, axis.index)
            for name, value in (several or {}).items():
                # A key inside a cell never replaces a column, or a key of another cell.
                is_taken = name in params or (name in taken and name != axis.label)
                params[f"{axis.label}.{name}" if is_taken else name] = value
        if swept or self._cell(row, "axis_value"):
            name = swept or "x"
            params[f"x.{name}" if name in params else name] = self._axis_value(row, self._index["axis_value"])
        return params

    def _axis_value(self, row: TableRow, index: int) -> Scalar:
        cell = row.get(index)
        return cell if index in self._text_axes else axis_value(cell, row.line, self._parser)

    def _main_units(self, rows: list[tuple[TableRow, list[TableFigure]]]) -> dict[str, str]:
        """Return the unit of each benchmark's own chart: a time if it has one, or else its first rate."""
        found: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for row, figures in rows:
            for figure in figures:
                if figure.number or not found[self._benchmark(row)]:
                    unit = "ns" if units.nanoseconds(figure.unit) else figure.unit
                    found[self._benchmark(row)][unit] = None
        return {
            benchmark: min(names, key=lambda unit: (unit != "ns", kind_of(unit) == "size", "OPS" not in unit))
            for benchmark, names in found.items()
        }

    def _add(
        self,
        run: _RunRows,
        params: dict[str, Scalar],
        column: Column,
        figure: TableFigure,
        main_units: dict[str, str],
    ) -> None:
        row = figure.row
        benchmark = self._benchmark(row)
        # A benchmark's chart has one scale, so a figure on another scale goes to a benchmark of its own.
        if self._layout.tool != "perf_report" and not units.nanoseconds(figure.unit):
            if units.size_bytes(figure.unit):
                benchmark += " (memory)"
            elif units.dimension_of(figure.unit).name != units.dimension_of(main_units[benchmark]).name:
                benchmark += f" ({figure.unit})"
        if pass_name := column.heading.pass_name:
            params = {**params, "column.pass" if "pass" in params else "pass": pass_name}
        provider = f"{self._cell(row, 'provider')} {column.label}".strip() or "default"
        run.results.add(benchmark, params, provider, figure)
        sweep = self._cell(row, "axis_name")
        if self._layout.provider_columns and self._axes and self._axes[0].label in params:
            sweep = self._axes[0].label
        if sweep and short_name(benchmark) not in run.sweeps:
            run.sweeps[short_name(benchmark)] = BenchmarkInfo(sweep=short_name(sweep))


def _holds_versions(column: Column) -> bool:
    """Whether two cells are different text but the same fraction, as 3.1 and 3.10 are."""
    fractions = [
        each
        for cell in column.cells
        if (each := tuple(possible_values(cell).values())) and each[0] != each[0].to_integral_value()
    ]
    return len(set(fractions)) < len(fractions)
