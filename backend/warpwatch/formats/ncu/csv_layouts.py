"""Reads each of Nsight Compute's CSV layouts into the same records."""

import re
from collections.abc import Iterator

from warpwatch.formats.base.table import Table, TableRow, find_tables, key, separator_of, table_at
from warpwatch.formats.base.text import Source
from warpwatch.formats.ncu.records import NAMES, PROPERTIES, LaunchRecord, MetricValue, check_last_launch
from warpwatch.units.table import split_label

_NAME_KEYS = {key(name) for name in NAMES}
_PROPERTY_BY_KEY = {key(name): name for name in PROPERTIES}
# The column names of the GUI's summary page.
_SUMMARY_PAGE = {key(name) for name in ("Duration", "Compute Throughput", "Memory Throughput", "# Registers")}


def find_records(source: Source) -> tuple[list[LaunchRecord], str]:
    """Return the file's records and its separator. A file of another tool has no records."""
    tables = find_tables(source, r"(kernel|function|mangled)[\s_-]*name", _is_header)
    if tables:
        read = (_long(table) if "metricname" in table.keys else _wide(table) for table in tables)
        return [record for records in read for record in records], tables[0].separator
    if table := _transposed_table(source):
        return list(_transposed(table)), table.separator
    return [], ""


def _is_header(keys: set[str]) -> bool:
    if not keys & _NAME_KEYS:
        return False
    if "metricname" in keys:
        return bool(keys & {"metricvalue", "average"})
    # Keys have no underscores, so a metric is recognised by its hardware unit's prefix and a dot.
    metrics = any(
        re.match(r"(gpu|gpc|smsp|sm|dram|lts|l1tex)\w+\.\w|launch(grid|block|regis)", each) for each in keys
    )
    return metrics or {"id", "processid"} <= keys or ("id" in keys and "demangledname" in keys)


def _property_columns(table: Table) -> dict[str, int]:
    labels = (key(split_label(label)[0]) for label in table.header.cells)
    return {
        _PROPERTY_BY_KEY[label]: index
        for index, label in reversed(list(enumerate(labels)))
        if label in _PROPERTY_BY_KEY
    }


def _long(table: Table) -> list[LaunchRecord]:
    """Read a row for each metric of each launch. With ``--print-summary``, a row averages the launches."""
    label, unit = table.column("Metric Name"), table.column("Metric Unit")
    value, advice = table.column("Metric Value", "Average") or 0, table.column("Rule Description")
    columns = _property_columns(table)
    extreme_columns = {"min": table.column("Minimum"), "max": table.column("Maximum")}
    records: dict[tuple[str, ...], LaunchRecord] = {}
    table.rows = _without_numa_table(table, label or 0)
    for row in table.checked_rows(least=value + 1):
        properties = {name: row.get(column) for name, column in columns.items()}
        record = records.setdefault(tuple(properties.values()), LaunchRecord(row.line, properties))
        if row.get(advice):
            record.advice.append(row.get(advice))
        if row.get(label):
            extremes = tuple((name, row.get(at)) for name, at in extreme_columns.items() if at is not None)
            record.metrics.append(
                MetricValue(row.line, row.get(label), row.get(unit), row.get(value), extremes)
            )
    found = list(records.values())
    check_last_launch(table.source, found)
    return found


def _without_numa_table(table: Table, label: int) -> list[TableRow]:
    """``--print-details all`` puts a narrow table of the host's GPUs among the metrics."""
    rows, inside = [], False
    for row in table.rows:
        inside = (inside or key(row.cells[0]) == "gpuid") and not any(row.cells[label:])
        if not inside:
            rows.append(row)
    return rows


def _wide(table: Table) -> Iterator[LaunchRecord]:
    """Read a row for each launch. The units are in a row of their own, or in brackets in the header."""
    columns = _property_columns(table)
    name = next(columns[each] for each in NAMES if each in columns)
    rows = table.checked_rows()
    units = rows[0] if not rows[0].get(name) else TableRow(0, [])
    if units is rows[-1]:
        raise table.error(units, "the file is cut short: no launch follows the units")
    metrics = [
        (index, label, units.get(index) or unit)
        for index, (label, unit) in enumerate(map(split_label, table.header.cells))
        if _is_metric(label)
    ]
    for row in rows[units is rows[0] :]:
        properties = {heading: row.get(column) for heading, column in columns.items()}
        yield LaunchRecord(
            row.line,
            properties,
            [MetricValue(row.line, label, unit, row.get(at)) for at, label, unit in metrics],
        )


def _is_metric(label: str) -> bool:
    if label.lower().startswith(("breakdown:", "group:")):
        return False
    return (
        "__" in label or label.lower().startswith(("memory_l1_", "memory_l2_")) or key(label) in _SUMMARY_PAGE
    )


def _transposed_table(source: Source) -> Table | None:
    for index, line in enumerate(source.lines):
        if re.match(r'[\s",;|]*id"?\s*[,;\t|]\s*"?\d', line, re.IGNORECASE):
            if not re.search(
                r'^[\s",;|]{0,9}(kernel|function|demangled)[ _-]?name', source.text, re.I | re.M
            ):
                return None
            table = table_at(source, index, len(source.lines), separator_of(line))
            return table if "id" in table.keys else None
    return None


def _transposed(table: Table) -> Iterator[LaunchRecord]:
    """Read the GUI's export of the raw page, which has a row for each metric and a column per launch."""
    first = table.keys.index("id")
    rows = table.checked_rows()
    for column in range(first + 1, len(table.header.cells)):
        record = LaunchRecord(table.header.line)
        for row in rows:
            label, unit = split_label(row.get(first))
            if key(label) in _PROPERTY_BY_KEY:
                record.properties[_PROPERTY_BY_KEY[key(label)]] = row.get(column)
            elif _is_metric(label):
                record.metrics.append(MetricValue(row.line, label, unit, row.get(column)))
        yield record
