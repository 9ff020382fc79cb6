"""Finds a table of results in a file, and recognises the layouts of Liger-Kernel, FlashInfer and nvbench."""

import re
from itertools import pairwise, product

from warpwatch.formats.base.builder import RunBuilder
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.table import (
    HEADER_WITHIN_LINES,
    Table,
    find_tables,
    key,
    separator_of,
    split,
    table_at,
)
from warpwatch.formats.base.text import Source
from warpwatch.formats.tables import perf_report, tritonbench
from warpwatch.formats.tables.cells import is_figure, numbers_in, split_figure
from warpwatch.formats.tables.columns import Column, Layout, describe_column, having, role_choice
from warpwatch.formats.tables.headings import Heading, parse_heading
from warpwatch.formats.tables.reader import read_table
from warpwatch.formats.tables.roles import NAMES, assign_roles
from warpwatch.formats.values.numbers import possible_values

_HEADER_ROLES = ("benchmark", "commit", "provider", "version", "date")
_LIGER = {
    "benchmark": ["kernel_name"],
    "provider": ["kernel_provider"],
    "axis_name": ["x_name"],
    "axis_value": ["x_value"],
    "value": ["y_value_50"],
    "unit": ["metric_unit"],
    "axis": ["kernel_operation_mode", "extra_benchmark_config_str"],
}
_LIGER_HEADINGS = {
    "kernel_operation_mode": Heading("mode"),
    "extra_benchmark_config_str": Heading("config"),
    "y_value_50": Heading(statistic="median"),
    "y_value_20": Heading(statistic="p20"),
    "y_value_80": Heading(statistic="p80"),
}
_FLASHINFER = {
    "benchmark": ["routine"],
    "provider": ["backend"],
    "value": ["median_time"],
    "spread": ["std_time"],
    "rate": ["tflops", "tb_per_sec"],
    # These say how the script was called, or which backend "auto" chose. They do not change the case.
    "ignore": [
        "refcheck",
        "allow_output_mismatch",
        "generate_repro_command",
        "repro_command",
        "resolved_backend",
    ],
}


def read(source: Source, options: Options) -> list[RunBuilder]:
    named = _table_with_known_names(source, options)
    if named:
        columns = assign_roles(named, layout := _known_layout(named) or Layout(), options)
        if layout.roles or (_has_values(columns) and not perf_report.resembles(columns, options)):
            return read_table(named, layout, options)
        if having(columns, "benchmark") and having(columns, "commit"):
            _refuse_without_values(named, columns)
    if not (table := _first_table(source) or named):
        return []
    if known := _known_layout(table):
        return read_table(table, known, options)
    columns = assign_roles(table, Layout(), options)
    if _has_values(columns) and not perf_report.resembles(columns, options):
        return read_table(table, Layout(), options)
    if _named_columns(options):
        _refuse_without_values(table, columns)
    source.report.columns, source.report.editable = list(map(describe_column, columns)), True
    return read_table(table, perf_report.layout(table, columns, options), options)


def _named_columns(options: Options) -> list[str]:
    """The names that the user gave for roles that a perf_report does not have."""
    return [
        name for role, names in options.columns.items() if role not in ("axis", "ignore") for name in names
    ]


def _has_values(columns: list[Column]) -> bool:
    """A speed-up beside figures with no unit is not the measurement: those figures are."""
    values = having(columns, "value")
    unexplained = any(each.guessed for each in having(columns, "ignore") if numbers_in(each.cells))
    return bool(values) and not (unexplained and all(each.heading.kind == "ratio" for each in values))


def _refuse_without_values(table: Table, columns: list[Column]) -> None:
    table.source.report.columns, table.source.report.editable = list(map(describe_column, columns)), True
    numeric = [each for each in reversed(having(columns, "axis", "ignore")) if numbers_in(each.cells)]
    choices = [role_choice(columns, each, "value") for each in numeric[:3]]
    raise table.error(
        table.header, "no column is a time or a rate; name one with --column value=NAME", choices
    )


def _table_with_known_names(source: Source, options: Options) -> Table | None:
    wanted = {name for role in _HEADER_ROLES for name in NAMES[role]}
    wanted |= {key(part) for name in _named_columns(options) for part in (name, *name.split(","))}
    tables = find_tables(
        source, r"[,;\t|]", lambda keys: bool(keys & wanted) and len(keys - {""}) > 1, repeats_only=True
    )
    for later in tables[1:]:
        tables[0].rows += later.rows
        tables[0].left_out += later.left_out
    return tables[0] if tables else None


def _first_table(source: Source) -> Table | None:
    """The header is the first line of names that has a line of figures under it."""
    filled = [
        index for index, line in enumerate(source.lines[:HEADER_WITHIN_LINES]) if re.search(r"\w", line)
    ]
    # A program's output often has a number with a unit, so a line of bare numbers is looked for first.
    for is_cell, (index, below) in product((_is_bare_figure, is_figure), pairwise(filled)):
        separator = separator_of(source.lines[index])
        names = [cell for cell in split(source.lines[index], separator) if cell]
        cells = [cell for cell in split(source.lines[below], separator) if cell]
        if (
            len(names) > 1
            and not possible_values(names[0])
            and (tritonbench.is_header(names) or any(map(is_cell, cells[1:])))
        ):
            table = table_at(source, index, len(source.lines), separator)
            # Scripts that append to a file write their header again.
            table.rows = [row for row in table.rows if row.cells[: len(table.keys)] != table.header.cells]
            return table
    return None


def _is_bare_figure(cell: str) -> bool:
    return is_figure(cell) and not split_figure(cell).unit


def _known_layout(table: Table) -> Layout | None:
    keys = set(table.keys)

    def indexes(roles: dict[str, list[str]]) -> dict[str, list[int]]:
        return {
            role: table.named(name for name in names if key(name) in keys) for role, names in roles.items()
        }

    if {key(name) for names in _LIGER.values() for name in names} <= keys:
        headings = {
            table.keys.index(key(name)): each for name, each in _LIGER_HEADINGS.items() if key(name) in keys
        }
        roles = indexes(_LIGER | {"spread": ["y_value_20", "y_value_80"]})
        return Layout(roles=roles, headings=headings)
    if {"routine", "mediantime", "backend", "tbpersec"} <= keys:
        roles = indexes(_FLASHINFER)
        taken = {index for each in roles.values() for index in each}
        # Its other columns are its command's arguments. A team may have added a commit, a date or a device.
        added = {name for role, names in NAMES.items() if role != "benchmark" for name in names}
        roles["axis"] = [
            index
            for index, name in enumerate(table.keys)
            if index not in taken and name not in added and not name.endswith("version")
        ]
        return Layout("flashinfer", roles, unit="ms")
    if {"devicename", "skipped", "gputime(sec)"} <= keys:
        return _nvbench_layout(table)
    return tritonbench.layout(table)


def _nvbench_layout(table: Table) -> Layout:
    """The value is the cold GPU time, as in nvbench's JSON. The axes lie between two fixed columns."""
    skipped, time = table.keys.index("skipped"), table.keys.index("gputime(sec)")
    roles = {"axis": list(range(table.keys.index("devicename") + 1, skipped)), "value": [time]}
    roles["spread"] = [time + 1] if table.keys[time + 1 : time + 2] == ["noise"] else []
    roles["count"] = [index for index in range(skipped, time) if table.keys[index] == "samples"]
    roles["rate"] = [index for index, name in enumerate(table.keys) if name.startswith("globalmembw")]
    taken = {index for each in roles.values() for index in each}
    roles["ignore"] = [index for index in range(skipped, len(table.keys)) if index not in taken]
    roles["repeat"] = [index for index, name in enumerate(table.keys) if name == "device"]
    return Layout(roles=roles, headings=dict.fromkeys(roles["rate"], parse_heading("bytes/s")))
