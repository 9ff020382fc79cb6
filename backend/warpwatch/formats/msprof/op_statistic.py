"""Reads msprof's ``op_statistic``, which sums the time of each operator type. A result is the mean launch."""

from warpwatch.formats.base.builder import RunBuilder, errors_at
from warpwatch.formats.base.errors import quoted
from warpwatch.formats.base.launches import Launch, numbered
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.table import Table, find_tables
from warpwatch.formats.base.text import Source
from warpwatch.formats.base.truncation import check_shares
from warpwatch.formats.msprof import op_summary
from warpwatch.formats.values.uncertainty import relative_spread, rounding_in, uncertainty
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.profiles import CALLS, TOTAL_TIME
from warpwatch.schema.values import Scalar
from warpwatch.units import table as units


def read(source: Source, options: Options) -> list[RunBuilder]:
    tables = find_tables(source, r"op[ _-]?type", lambda keys: {"optype", "coretype", "count"} <= keys)
    launches = [launch for table in tables for launch in _types(table, options)]
    return [RunBuilder(op_summary.TOOL, numbered(source, launches), op_summary.DEVICE)] if launches else []


def _types(table: Table, options: Options) -> list[Launch]:
    name, core, count = table.named(["OP Type", "Core Type", "Count"])
    total = next((index for index, key in enumerate(table.keys) if key.startswith("totaltime")), None)
    unit = units.split_label(table.header.get(total))[1] or options.unit or ""
    if total is None or not (factor := units.nanoseconds(unit)):
        raise table.error(table.header, "no column is a Total Time with a unit")
    parser = table.number_parser(range(count, len(table.keys)), options)
    extremes = {each: table.column(f"{each} Time({unit})") for each in ("min", "max")}
    launches = []
    for row in table.checked_rows():
        calls = max(1.0, float(parser.read(row.get(count), row.line, "Count") or 1))
        if (time := parser.read(row.get(total), row.line, "Total Time")) is None:
            raise table.error(row, f"{quoted(row.get(name))} has no Total Time")
        total_ns = float(time * factor)
        params: dict[str, Scalar] = {"core": row.get(core)}
        with errors_at(table.source, row.line):
            kernel = Kernel(name=row.get(name), launches=1, counters={CALLS: calls, TOTAL_TIME: total_ns})
        launches.append(launch := Launch(row.line, kernel, total_ns / calls, params))
        if time > 0:
            stated = {
                each: float(n) for each, at in extremes.items() if (n := parser.parse(row.get(at), row.line))
            }
            spread = relative_spread(float(time) / calls, stated, int(min(calls, 1e18)))
            launch.uncertainty = uncertainty(rounding_in([time])(time), spread, calls)
    totals = [each.kernel.counters[TOTAL_TIME] for each in launches]
    share = table.column("Ratio(%)", "Total Time Ratio(%)")
    check_shares(table, share, totals, parser, options)
    roles = {name: "benchmark", core: "axis", count: "count", total: "value", share: "share"}
    table.report_columns(roles | dict.fromkeys(extremes.values(), "spread"))
    return launches
