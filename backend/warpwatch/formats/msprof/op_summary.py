"""Reads the tables of Ascend's ``msprof``: ``op_summary``, ``kernel_details`` and attribute tables.

Releases and chips spell their columns differently. A kernel's counters have one spelling, without the unit:

| Counter | Unit |
|---|---|
| ``task_duration``, ``task_wait_time`` | ns |
| ``block_dim``, ``mix_block_dim`` (``block_dim`` is also the kernel's grid) | blocks |
| ``aic_time``, ``aiv_time``: on the cube cores, and on the vector cores | ns |
| ``aic_total_cycles``, ``aiv_total_cycles`` | cycles |
| ``aic_PIPE_ratio``, ``aiv_PIPE_ratio`` | a fraction, 0 to 1, as msprof gives it |
| ``aic_PIPE_time``, ``aiv_PIPE_time`` | ns |
| ``cube_utilization`` | percent |
| any other numeric column, in lower case | ns, bytes, bytes a second, or as written |

PIPE is ``vec``, ``mac``, ``scalar``, ``mte1``, ``mte2``, ``mte3`` or ``fixpipe``. An idle kind of core
has zeros. Chips with one kind write no prefix: a task gets ``aic_`` if its ``mac`` pipe ran, else ``aiv_``.

A result's params are ``core`` (``AI_VECTOR_CORE``, ``MIX_AIC``...), ``input_shapes`` (``163840,1024;128``)
and ``input_types`` (``INT32;FLOAT``), each where the file has it.
"""

import re
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial

from warpwatch.formats.base.builder import RunBuilder, errors_at, short_name
from warpwatch.formats.base.errors import quoted, unit_choices
from warpwatch.formats.base.launches import Launch, numbered, pooled
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.table import Table, TableRow, find_tables, key
from warpwatch.formats.base.text import Source
from warpwatch.formats.values.numbers import NumberParser, is_blank, possible_values
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.values import Scalar, storable_text
from warpwatch.units import table as units

TOOL = "msprof"
DEVICE = "unknown Ascend"
DURATION = "task_duration"

_SPELLINGS = {
    "duration": DURATION,
    "task_time": DURATION,
    "wait_time": "task_wait_time",
    "block_num": "block_dim",
    "mix_block_num": "mix_block_dim",
    "aicore_time": "aic_time",
}
_COUNTER = re.compile(
    r"ai[cv]_|task_(duration|wait)|(mix_)?block_dim|(current|rated)_freq|cube_util|memory_bound|total_cycles"
    r"|.*_(ratio|rate|bw|fops|datas)$|(vec|mac|scalar|mte\d|fixpipe)_"
)
_TIMES = ("_time", "_duration")
_ONE_CORE = re.compile(r"(vec|mac|scalar|mte\d|fixpipe|icache)_|total_cycles")
_PARAMS = {
    "core": ("Accelerator Core", "Task Type", "Kernel Type"),
    "input_shapes": ("Input Shapes",),
    "input_types": ("Input Data Types",),
}
_SIGNATURE_COLUMNS = {
    key(name)
    for name in (
        "Accelerator Core",
        "Task Type",
        "Kernel Type",
        "OP Type",
        "Block Dim",
        "Block Num",
        "Input Shapes",
    )
}

Counters = dict[str, float]


def read(source: Source, options: Options) -> list[RunBuilder]:
    notes: list[str] = []
    tables = task_tables(source)
    launches = [launch for table in tables for launch in read_tasks(table, options, notes)]
    return [
        replace(each, started_at=_start(tables[0])) for each in build_runs(source, launches, options, notes)
    ]


def _start(table: Table) -> datetime | None:
    """Newer releases count a task's start from 1970, and older ones from the host's boot."""
    cell = table.rows[0].get(table.column("Start Time(us)", "Task Start Time(us)", "task_start(us)"))
    seconds = min(possible_values(cell).values(), default=0) / Decimal(10**6)
    return datetime.fromtimestamp(int(seconds), UTC) if 1.5e9 < seconds < 4e9 else None


def build_runs(
    source: Source, launches: list[Launch], options: Options, notes: list[str]
) -> list[RunBuilder]:
    results = (pooled if options.pool else numbered)(source, launches)
    return [RunBuilder(TOOL, results, DEVICE, notes=notes)] if results else []


def task_tables(source: Source) -> list[Table]:
    if tables := find_tables(source, "duration|task_time", _is_header):
        return tables
    attributes = find_tables(source, "attribute|field|属性", lambda keys: len(keys - {""}) == 2)
    return [table for table in map(_one_record, attributes) if _is_header(set(table.keys))]


def _is_header(keys: set[str]) -> bool:
    timed = any(re.match(r"((task)?duration|tasktime)(\(|$)", each) for each in keys)
    marked = bool(keys & _SIGNATURE_COLUMNS) or any(
        each.startswith(("aiv", "aic", "taskduration")) for each in keys
    )
    return timed and marked and bool(keys & {"name", "opname", "kernelname"})


def _one_record(table: Table) -> Table:
    """Transpose an attribute table into a table with one row."""
    first = next(index for index, name in enumerate(table.keys) if name)
    rows = [row for row in table.rows if len(row.cells) > first + 1]
    # Shapes hold commas and semicolons, and a table that was typed does not quote them.
    values = [table.separator.join(row.cells[first + 1 :]).rstrip(table.separator).strip("`") for row in rows]
    names = [row.cells[first].strip("`*").replace("\\_", "_") for row in rows]
    line = table.header.line
    return Table(table.source, table.separator, TableRow(line, names), [TableRow(line, values)])


def counter_columns(table: Table, every: bool = False) -> dict[int, tuple[str, str]]:
    """Return the name and unit of each counter column. With ``every``, all columns but ids count."""
    columns = {}
    for index, label in enumerate(table.header.cells):
        name, unit = units.split_label(label)
        name = re.sub(r"[\s-]+", "_", name.lower()).replace("_exe_", "_").removesuffix("_extra")
        name = re.sub(r"^aic_cube_(time|ratio)$", r"aic_mac_\1", _SPELLINGS.get(name, name))
        if _COUNTER.match(name) or (every and name and not name.endswith("_id")):
            columns[index] = name, unit
    return columns


def read_counters(
    table: Table, row: TableRow, columns: dict[int, tuple[str, str]], parser: NumberParser
) -> Counters:
    counters: Counters = {}
    for index, (name, unit) in columns.items():
        cell, label = row.cells[index], table.header.cells[index]
        # This shortcut matters: the zeros of idle cores fill half of a timeline's cells.
        if cell in ("0", "0.0") and (unit or not name.endswith(_TIMES)):
            counters[name] = 0.0
            continue
        number = parser.read(cell.removesuffix("%").rstrip(), row.line, label)
        if number is None:
            continue
        factor = units.base_factor(unit)
        if name.endswith("_ratio") and "%" in unit + cell:
            factor = Decimal("0.01")
        elif name.endswith(_TIMES) and units.nanoseconds(unit) is None:
            if name != DURATION:
                continue
            raise table.error(
                table.header,
                f"{quoted(label)} names no unit of time; give one with --unit",
                unit_choices(("us", "ns", "ms")),
            )
        counters[name] = float(number * factor)
    return _with_prefix(counters)


def _with_prefix(counters: Counters) -> Counters:
    if not counters.keys() & {"vec_ratio", "mac_ratio", "scalar_ratio", "mte2_ratio", "vec_fp32_ratio"}:
        return counters
    core = "aic" if counters.get("mac_ratio") else "aiv"
    if "aic_time" in counters:
        counters[f"{core}_time"] = counters.pop("aic_time")
    return {f"{core}_{name}" if _ONE_CORE.match(name) else name: value for name, value in counters.items()}


def read_tasks(table: Table, options: Options, notes: list[str] | None) -> list[Launch]:
    columns = counter_columns(table)
    for index, (name, unit) in columns.items():
        if name == DURATION and not unit:
            columns[index] = name, options.unit or ""
    parser = table.number_parser(columns, options)
    name_column = table.column("Op Name", "Name", "Kernel Name")
    axes = {param: table.column(*names) for param, names in _PARAMS.items()}
    timed = {index: column for index, column in columns.items() if column[0] == DURATION}

    def kernel(row: TableRow) -> Kernel:
        counters = read_counters(table, row, columns, parser)
        blocks = counters.get("block_dim", 0)
        grid = [round(blocks)] if 0 < blocks < 2**63 else None
        return Kernel(name=storable_text(row.get(name_column)), launches=1, grid=grid, counters=counters)

    # A timeline has few kernels and many launches, and pooling keeps the counters of one launch in a group.
    named: dict[str, Kernel] = {}
    launches = []
    for row in table.checked_rows(notes=notes):
        if not (name := row.get(name_column)):
            raise table.error(row, "the task has no name")
        if name not in named:
            with errors_at(table.source, row.line):
                named[name] = Kernel(name=storable_text(name))
        cells = {param: row.get(column).strip('"') for param, column in axes.items()}
        params: dict[str, Scalar] = {
            param: short_name(cell) for param, cell in cells.items() if not is_blank(cell)
        }
        time_ns = read_counters(table, row, timed, parser).get(DURATION)
        launches.append(Launch(row.line, named[name], time_ns, params, partial(kernel, row)))
    roles: dict[int | None, str] = dict.fromkeys(columns, "counter")
    roles |= dict.fromkeys(axes.values(), "axis") | dict.fromkeys(timed, "value")
    table.report_columns(roles | {name_column: "benchmark"})
    return launches
