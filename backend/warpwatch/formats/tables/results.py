"""Gathers the figures of one run's rows into results. Only true repeats are pooled."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from statistics import median, stdev
from typing import Any

from warpwatch.formats.base.builder import errors_at, short_name
from warpwatch.formats.base.errors import quoted
from warpwatch.formats.base.table import Table, TableRow
from warpwatch.formats.tables.cells import is_round, numbers_in
from warpwatch.formats.tables.columns import Column, having, role_choice
from warpwatch.formats.tables.figures import TableFigure
from warpwatch.formats.values.uncertainty import rounding_in, uncertainty
from warpwatch.schema.run import Result
from warpwatch.schema.values import Scalar, params_key
from warpwatch.units import table as units


@dataclass
class _CaseFigures:
    benchmark: str
    params: dict[str, Scalar]
    provider: str
    figures: list[TableFigure] = field(default_factory=list)


class RunResults:
    """The times of repeated rows become a result's samples, and their rates become a median."""

    def __init__(self, table: Table, columns: list[Column]) -> None:
        self._table, self._columns = table, columns
        self._cases: dict[tuple[str, str, str], _CaseFigures] = {}

    def add(self, benchmark: str, params: dict[str, Scalar], provider: str, figure: TableFigure) -> None:
        case = self._cases.setdefault(
            (benchmark, params_key(params), provider), _CaseFigures(benchmark, params, provider)
        )
        case.figures.append(figure)

    def results(self) -> list[Result]:
        printed: defaultdict[object, list[Decimal]] = defaultdict(list)
        for case in self._cases.values():
            for figure in case.figures:
                printed[figure.column, figure.unit] += [figure.number] if figure.number else []
        roundings = {scale: rounding_in(numbers) for scale, numbers in printed.items()}
        return [
            self._result(case, lambda each: roundings[each.column, each.unit](each.number or Decimal(1)))
            for case in self._cases.values()
        ]

    def _result(self, case: _CaseFigures, rounding: Callable[[TableFigure], float]) -> Result:
        self._check_repeats([figure.row for figure in case.figures])
        measured = [figure for figure in case.figures if figure.number]
        fields: dict[str, Any] = {"status": case.figures[-1].status, "message": case.figures[-1].message}
        if measured:
            fields = self._measured_fields(case, measured, max(map(rounding, measured)))
            for figure in case.figures:
                if not figure.number:
                    self._table.leave_out(figure.row, f"{figure.message}, and other rows measured this case")
        for work in ("bytes", "flops"):
            if amounts := [each.work[work] for each in measured or case.figures if work in each.work]:
                fields[work] = round(median(amounts))
        with errors_at(self._table.source, case.figures[0].row.line):
            return Result(
                benchmark=short_name(case.benchmark),
                params=case.params,
                provider=short_name(case.provider),
                **fields,
            )

    def _measured_fields(
        self, case: _CaseFigures, figures: list[TableFigure], rounding: float
    ) -> dict[str, Any]:
        first = figures[0]
        values = [figure.value for figure in figures]
        spreads = [figure.spread for figure in figures if figure.spread]
        spread, samples = median(spreads) if spreads else None, sum(each.samples or 0 for each in figures)
        if all(units.nanoseconds(figure.unit) for figure in figures):
            return {
                "samples_ns": list(map(float, values)),
                "uncertainty": uncertainty(rounding, spread, samples),
            }
        if other := next((figure for figure in figures if figure.unit != first.unit), None):
            cause = f"is in {other.unit} here, and in {first.unit} on line {first.row.line}"
            raise self._table.error(other.row, f"{quoted(case.benchmark)} {cause}")
        if len(values) > 2:
            spread, samples = float(stdev(values) / median(values)), len(values)
        return {
            "value": float(median(values)),
            "unit": first.unit,
            "notes": [f"The median of {len(values)} rows."] if len(values) > 1 else [],
            "uncertainty": uncertainty(rounding, spread, samples),
        }

    def _check_repeats(self, rows: list[TableRow]) -> None:
        """Refuse to pool rows that differ in a column that may tell two cases apart."""
        for column in self._columns if len(rows) > 1 else ():
            other = next((row for row in rows if row.get(column.index) != rows[0].get(column.index)), None)
            if other and self._may_be_axis(column, rows):
                cells = " and ".join(quoted(row.get(column.index)) for row in (rows[0], other))
                cause = (
                    f"this row and line {rows[0].line} are the same case, but they differ in "
                    f"{quoted(column.text or column.name)}, which has {cells}"
                )
                roles = ["axis", column.role]
                if column.role == "ignore" and _holds_commits(column) and not having(self._columns, "commit"):
                    roles.insert(0, "commit")
                raise self._table.error(
                    other, cause, [role_choice(self._columns, column, role) for role in roles]
                )

    def _may_be_axis(self, column: Column, rows: list[TableRow]) -> bool:
        if not column.guessed or column.role == "ignore":
            return column.guessed
        numbers = numbers_in({row.get(column.index) for row in rows})
        # A harness changes its count a little from run to run, and a sweep takes large steps.
        is_sweep = len(numbers) > 1 and max(numbers) >= Decimal("1.5") * min(numbers)
        if column.role == "count":
            return is_sweep or not having(self._columns, "repeat", "date")
        return is_sweep and all(map(is_round, numbers_in(column.cells)))


def _holds_commits(column: Column) -> bool:
    return 2 * sum(len(cell) >= 7 and not cell[:7].strip("0123456789abcdef") for cell in column.cells) > len(
        column.cells
    )
