"""Arranges a snapshot of one benchmark as a table, with cases as rows and providers as columns."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple

import sqlalchemy as sa

from warpwatch.analysis.series.points import Measurement, point_fields
from warpwatch.schema.api import Point, RunSummary
from warpwatch.schema.run import FAILURES, BenchmarkInfo, Ceilings, Result
from warpwatch.schema.values import Scalar, params_key
from warpwatch.store.runs.documents import StoredResult, load_header, load_results
from warpwatch.web.core.filters import lead_of
from warpwatch.web.core.links import point_link
from warpwatch.web.models.measures.metrics import Metric, metrics_of, speedup
from warpwatch.web.models.share_menu import Record, case_record, point_record
from warpwatch.web.models.snapshots import Snapshot


class ProviderColumn(NamedTuple):
    """A provider's column. ``variant`` is set only if the provider timed one case by several methods."""

    provider: str
    variant: str = ""

    @property
    def label(self) -> str:
        return f"{self.provider} ({self.variant})" if self.variant else self.provider


TORCH = ProviderColumn("torch")


@dataclass(frozen=True)
class Cell:
    point: Point
    result: Result

    @property
    def link(self) -> str:
        return point_link(self.point)


@dataclass(frozen=True)
class CaseRow:
    params: dict[str, Scalar]
    cells: dict[ProviderColumn, Cell]

    def speedup(self, column: ProviderColumn, base: ProviderColumn) -> float | None:
        both = column in self.cells and base in self.cells
        return speedup(self.cells[column].point, self.cells[base].point) if both else None


class Speedups(NamedTuple):
    """Statistics of the speed-up over the cases that both providers finished."""

    mean: float
    lowest: float
    highest: float
    cases: int
    ahead: int
    level: int


@dataclass(frozen=True)
class ResultsTable:
    info: BenchmarkInfo
    ceilings: Ceilings
    columns: list[ProviderColumn]
    rows: list[CaseRow]

    def cells(self, column: ProviderColumn | None = None) -> Iterator[Cell]:
        return (cell for row in self.rows for key, cell in row.cells.items() if column in (None, key))

    @property
    def metrics(self) -> list[Metric]:
        return metrics_of(cell.point for cell in self.cells())

    def records(self, columns: Sequence[ProviderColumn], base: ProviderColumn) -> Iterator[Record]:
        for row in self.rows:
            for column in filter(row.cells.__contains__, columns):
                ratio = None if column == base else row.speedup(column, base)
                figures = point_record(row.cells[column].point)
                yield case_record(
                    row.params, provider=column.label, **figures, speedup=ratio, against=ratio and base.label
                )

    def speedups(self, column: ProviderColumn, base: ProviderColumn) -> Speedups | None:
        ratios = [ratio for row in self.rows if (ratio := row.speedup(column, base))]
        if not ratios:
            return None
        leads = Counter(map(lead_of, ratios))
        return Speedups(
            geometric_mean(ratios), min(ratios), max(ratios), len(ratios), leads["ahead"], leads["level"]
        )


def load_results_table(connection: sa.Connection, snapshot: Snapshot, benchmark: str) -> ResultsTable:
    runs = {run.id: run for run in snapshot.runs}
    grouped: defaultdict[tuple[str, str], dict[int, list[StoredResult]]] = defaultdict(dict)
    for stored in load_results(connection, runs, benchmark=benchmark):
        key = params_key(stored.result.params), stored.result.provider
        grouped[key].setdefault(stored.series_id, []).append(stored)
    rows: dict[str, CaseRow] = {}
    for (case, provider), series in grouped.items():
        cells = [pooled_cell([(runs[each.run_id], each) for each in group]) for group in series.values()]
        cells = _fold_failures(cells)
        row = rows.setdefault(case, CaseRow(cells[0].result.params, {}))
        for cell in cells:
            method = (cell.result.method, cell.result.cache, cell.result.target) if len(cells) > 1 else ()
            row.cells[ProviderColumn(provider, ", ".join(filter(None, method)))] = cell
    return ResultsTable(
        info=load_header(connection, snapshot.run.id).benchmarks.get(benchmark, BenchmarkInfo()),
        ceilings=next((run.ceilings for run in snapshot.runs if run.ceilings != Ceilings()), Ceilings()),
        columns=list(dict.fromkeys(column for row in rows.values() for column in row.cells)),
        rows=list(rows.values()),
    )


def pooled_cell(results: Sequence[tuple[RunSummary, StoredResult]]) -> Cell:
    measurements = []
    for run, stored in results:
        result = stored.result
        figures = result.time_ns, result.bytes, result.flops, result.value, result.unit
        accuracy = result.max_error, result.precision
        measurements.append(Measurement(run, stored.position, result.status, *figures, *accuracy))
    point = Point.model_validate(point_fields(measurements))
    return Cell(point, next(stored.result for run, stored in results if run.id == point.run_id))


def _fold_failures(cells: list[Cell]) -> list[Cell]:
    """Merges results that failed before they were timed into the provider's first column.

    They have no timing method, and so are stored as a separate series.
    """
    early = [cell for cell in cells if cell.result.method is None and cell.point.status in FAILURES]
    others = [cell for cell in cells if cell not in early]
    if not others:
        return early[-1:]
    others[0].point.failures += sum(cell.point.failures for cell in early)
    others[0].point.runs += sum(cell.point.runs for cell in early)
    return others
