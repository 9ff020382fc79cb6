"""Reads Nsight Systems' kernel summaries and GPU trace, as CSV or as the text that ``nsys stats`` prints."""

import re
from collections.abc import Iterator

from warpwatch.formats.base.builder import RunBuilder
from warpwatch.formats.base.launches import Launch, numbered, pooled
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.table import Table, TableRow, find_tables, key
from warpwatch.formats.base.text import Source
from warpwatch.formats.kernel_stats import (
    MEAN,
    MEDIAN,
    TimeColumn,
    build_launch,
    named_rows,
    nanoseconds_in,
    read_statistics,
)
from warpwatch.schema.profiles import TOTAL_TIME
from warpwatch.units import table as units

TOOL = "nsys"

_TIMES = {
    TOTAL_TIME: ("totaltime", "time"),
    MEDIAN: ("med", "median"),
    MEAN: ("avg", "average"),
    "min_time": ("min", "minimum"),
    "max_time": ("max", "maximum"),
    "stddev_time": ("stddev",),
}
_COUNTS = {"instances", "numcalls", "calls", "count", "operations"}


def read(source: Source, options: Options) -> list[RunBuilder]:
    # Reports that list no kernels are found too, because each header marks the end of the table above.
    tables = [
        *find_tables(source, r"total|instances|calls|corr[ _-]?id", _is_report),
        *_aligned_tables(source),
    ]
    traces = [table for table in tables if "grdx" in table.keys]
    summaries = [
        table for table in tables if "instances" in table.keys and {"name", "operation"} & set(table.keys)
    ]
    if tables and not traces and not summaries and _is_other_report(set(tables[0].keys)):
        cause = "this report lists no kernels; export one with `nsys stats -r cuda_gpu_kern_sum -f csv`"
        raise tables[0].error(tables[0].header, cause)
    if traces:
        return _trace(traces, options)
    # `nsys stats` may print the same kernels in several reports.
    return [_summary(table, options) for table in summaries if table.keys == summaries[0].keys]


def _is_report(keys: set[str]) -> bool:
    summary = bool(keys & _COUNTS) and any(each.startswith(("total", "time(%)")) for each in keys)
    return (summary and "metricname" not in keys and "benchmark" not in keys) or "corrid" in keys


def _is_other_report(keys: set[str]) -> bool:
    """Whether the table lists API calls, ranges or copies. A home-made table can have a share too."""
    has_total = any(each.startswith("total") for each in keys)
    return "time(%)" in keys and has_total and bool(keys & {"numcalls", "range", "operation", "operations"})


def _aligned_tables(source: Source) -> Iterator[Table]:
    """Find the printed tables, in which the dashes under the header mark the columns."""
    for index, line in enumerate(source.lines):
        if index == 0 or not line.lstrip().startswith("--") or not re.fullmatch(r" *-+( {2,}-+)+ *", line):
            continue
        starts = [match.start() for match in re.finditer("-+", line)]
        rows = []
        for number in (index - 1, *range(index + 1, len(source.lines))):
            text = source.lines[number]
            if number > index and not re.match(r"\s*\d", text):
                break
            cells = [
                text[start:end].strip()
                for start, end in zip([0, *starts[1:]], [*starts[1:], None], strict=True)
            ]
            rows.append(TableRow(number + 1, cells))
        if _is_report({key(cell) for cell in rows[0].cells}):
            # This layout writes 1,234 for 1234, as the comma-separated one does.
            yield Table(source, ",", rows[0], rows[1:])


def _time_column(table: Table, names: tuple[str, ...]) -> TimeColumn | None:
    for index, (label, unit) in enumerate(map(units.split_label, table.header.cells)):
        if key(label) in names and unit != "%":
            return TimeColumn(index, unit)
    return None


def _summary(table: Table, options: Options) -> RunBuilder:
    times = {name: found for name, labels in _TIMES.items() if (found := _time_column(table, labels))}
    launches = read_statistics(table, times, table.column("Instances"), table.column("Time (%)"), options)
    return RunBuilder(TOOL, numbered(table.source, launches))


def _trace(tables: list[Table], options: Options) -> list[RunBuilder]:
    devices: dict[str, list[Launch]] = {}
    for table in tables:
        duration = _time_column(table, ("duration",))
        if duration is None:
            raise table.error(table.header, "the trace has no Duration column")
        factor = nanoseconds_in(table, duration, options.unit)
        sizes = [table.column(name) for name in ("GrdX", "GrdY", "GrdZ", "BlkX", "BlkY", "BlkZ", "Reg/Trd")]
        parser = table.number_parser(range(len(table.keys)), options, grouped=True)
        device = table.column("Device")
        for row, name in named_rows(table):
            time = parser.read(row.get(duration.position), row.line, "Duration") or 0
            *shape, registers = (int(parser.read(row.get(at), row.line, "a size") or 0) for at in sizes)
            launch = build_launch(
                table, row, float(time * factor), name, shape[:3], shape[3:], registers or None
            )
            # The GPU's index follows its name, as in NVIDIA H200 (0).
            devices.setdefault(re.sub(r" ?\(\d+\)$|^\d+$", "", row.get(device)), []).append(launch)
        roles = dict.fromkeys(sizes, "axis") | {sizes[-1]: "counter", device: "device"}
        table.report_columns(roles | {duration.position: "value", table.column("Name"): "benchmark"})
    gather = pooled if options.pool else numbered
    return [RunBuilder(TOOL, gather(tables[0].source, each), name or None) for name, each in devices.items()]
