"""Reads a profiler's statistics by kernel, which Nsight Systems and rocprof lay out alike.

A result's time is the median launch, or the mean if the table has no median. Its counters are ``calls`` and,
in nanoseconds, ``total_time``, ``mean_time``, ``min_time``, ``max_time`` and ``stddev_time``.
"""

import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from warpwatch.formats.base.builder import errors_at
from warpwatch.formats.base.errors import quoted, unit_choices
from warpwatch.formats.base.launches import Launch
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.table import Table, TableRow
from warpwatch.formats.base.truncation import check_shares
from warpwatch.formats.tables.totals import summary_word
from warpwatch.formats.values.uncertainty import relative_spread, rounding_in, uncertainty
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.profiles import CALLS, TOTAL_TIME
from warpwatch.schema.values import Scalar, storable_text
from warpwatch.units import table as units

MEDIAN, MEAN = "median_time", "mean_time"


class TimeColumn(NamedTuple):
    position: int
    unit: str


def read_statistics(
    table: Table, times: Mapping[str, TimeColumn], calls: int | None, share: int | None, options: Options
) -> list[Launch]:
    """``times`` has each counter's column. ``calls`` and ``share`` are the indexes of those columns."""
    shown = next((name for name in (MEDIAN, MEAN, TOTAL_TIME) if name in times), None)
    if shown is None:
        raise table.error(table.header, "the summary has no column of times")
    # Some releases give the unit only once, in the total's heading.
    shared_unit = next((each.unit for each in times.values() if each.unit), options.unit)
    factors = {name: nanoseconds_in(table, column, shared_unit) for name, column in times.items()}
    parser = table.number_parser(
        [calls, share, *(each.position for each in times.values())], options, grouped=True
    )
    shapes = [table.column(heading) for heading in ("GridXYZ", "BlockXYZ")]
    rows = [
        (
            row,
            name,
            {
                each: parser.read(row.get(at), row.line, table.header.cells[at])
                for each, (at, _) in times.items()
            },
        )
        for row, name in named_rows(table)
    ]
    rounding = rounding_in(number for _, _, printed in rows if (number := printed[shown]))
    launches = []
    for row, name, printed in rows:
        count = max(1.0, float(parser.read(row.get(calls), row.line, "the number of launches") or 1))
        counters = {CALLS: count} | {
            each: float(n * factors[each]) for each, n in printed.items() if n is not None
        }
        time_ns = counters.pop(MEDIAN, None) or counters.get(MEAN) or counters.get(TOTAL_TIME, 0) / count
        grid, block = ([int(size) for size in re.findall(r"\d{1,18}", row.get(at))] for at in shapes)
        launches.append(launch := build_launch(table, row, time_ns, name, grid, block, counters=counters))
        if time_ns > 0 and (number := printed[shown]) and number > 0:
            stated = {
                each: counters[f"{each}_time"]
                for each in ("stddev", "min", "max")
                if f"{each}_time" in counters
            }
            launch.uncertainty = uncertainty(
                rounding(number), relative_spread(time_ns, stated, int(min(count, 1e18))), count
            )
    check_shares(
        table, share, [each.kernel.counters.get(TOTAL_TIME, 0) for each in launches], parser, options
    )
    roles: dict[int | None, str] = {
        at: ("spread" if name.startswith(("std", "min", "max")) else "counter")
        for name, (at, _) in times.items()
    }
    table.report_columns(
        {
            **roles,
            times[shown].position: "value",
            table.column("Name", "Operation"): "benchmark",
            calls: "count",
            share: "share",
            **dict.fromkeys(shapes, "axis"),
        }
    )
    return launches


def nanoseconds_in(table: Table, column: TimeColumn, fallback: str | None) -> Decimal:
    if factor := units.nanoseconds(column.unit or fallback or ""):
        return factor
    cause = f"{quoted(table.header.cells[column.position])} names no unit of time; give one with --unit"
    raise table.error(table.header, cause, unit_choices(("ns", "us", "ms")))


def named_rows(table: Table) -> Iterator[tuple[TableRow, str]]:
    name = table.column("Name", "Operation")
    if name == len(table.header.cells) - 1:
        # Some releases leave the commas of a C++ name unquoted.
        table.rows = [
            TableRow(row.line, [*row.cells[:name], ", ".join(filter(None, row.cells[name:]))])
            if row.cells[name + 1 :]
            else row
            for row in table.rows
        ]
    last = table.rows[-1] if len(table.rows) > 1 else None
    if last and not last.get(name).islower() and "total" in (summary_word(last.get(name)) or ""):
        table.leave_out(table.rows.pop(), "it sums up other rows")
    for row in table.checked_rows():
        text = row.get(name)
        may_be_cut = row.line == len(table.source.lines) and name == len(table.keys) - 1
        is_shortened = text.endswith(("\N{HORIZONTAL ELLIPSIS}", "..."))
        if not text or (
            may_be_cut and not is_shortened and _is_cut(text, {other.get(name) for other in table.rows[:-1]})
        ):
            raise table.error(row, "the file is cut short, or the kernel has no name")
        yield row, storable_text(text)


def _is_cut(name: str, earlier: set[str]) -> bool:
    if any(name.count(opening) > name.count(closing) for opening, closing in ("()", "<>", "[]")):
        return True
    return name not in earlier and any(other.startswith(name) for other in earlier)


def build_launch(
    table: Table,
    row: TableRow,
    time_ns: float,
    name: str,
    grid: list[int],
    block: list[int],
    registers: int | None = None,
    counters: dict[str, float] | None = None,
) -> Launch:
    """Build a launch. A memory copy has no grid or block."""
    shapes = {axis: sizes for axis, sizes in (("grid", grid), ("block", block)) if any(sizes)}
    params: dict[str, Scalar] = {axis: "x".join(map(str, sizes)) for axis, sizes in shapes.items()}
    with errors_at(table.source, row.line):
        kernel = Kernel(
            name=name,
            launches=1,
            grid=shapes.get("grid"),
            warps=-(-math.prod(block) // 32) if "block" in shapes else None,
            registers=registers,
            counters=counters or {},
        )
    return Launch(row.line, kernel, time_ns, params)
