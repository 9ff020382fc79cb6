"""Gives each column a role: as the user says, as the tool's layout says, or from its name and its cells."""

import re
from collections import defaultdict

from warpwatch.formats.base.options import Options
from warpwatch.formats.base.table import Table, key
from warpwatch.formats.tables.cells import STATUSES, is_figure, is_round, numbers_in, significant_digits
from warpwatch.formats.tables.columns import Column, Layout, having
from warpwatch.formats.tables.headings import PERCENT_WORDS, parse_heading
from warpwatch.formats.tables.measurements import is_measured, link_measurements
from warpwatch.formats.values.numbers import is_blank


def _keys(names: str) -> list[str]:
    return [key(name) for name in names.split()]


# Only one column has each of these roles. The likeliest name comes first.
NAMES = {
    "benchmark": _keys(
        "benchmark benchmark_name kernel kernel_name routine test test_name op op_name name bench case "
        "operator operation function"
    ),
    "provider": _keys("provider kernel_provider implementation impl backend variant"),
    "commit": _keys("commit commit_sha commit_hash commit_id sha git_sha git_commit git_hash hash revision"),
    "branch": _keys("branch"),
    "version": _keys("version release tag"),
    "date": _keys("date timestamp datetime started_at commit_date commit_time"),
    "device": _keys("device_name gpu_name device gpu"),
    "environment": _keys("environment env"),
    "unit": _keys("unit units time_unit metric_unit"),
    "bytes": _keys("bytes bytes_moved"),
}
_SINGLE = (*NAMES.keys() - {"version"}, "axis_name", "axis_value", "flops")
_COUNTER = re.compile(
    r"(round|run|rep|repeat|repetition|trial|sample|iteration|iter|attempt)(id|idx|index|no|number|#)?"
    r"|process|pid|id|idx|index|#|no\.?|unnamed:0|"
)
_COUNT = re.compile(
    r"(n|num|numberof|#|total)?(calls|launches|instances|invocations|iterations|iters|rounds|runs|reps|repeats"
    r"|repetitions|trials)|(n|num)iter|#?samples|(sample|call|launch|iteration|iter|run)?count|samplesize"
)
_STATUS = _keys("status result correct correctness passed ok success")
_NOTES = _keys("note notes remark remarks comment comments author subject message description status error")
_NOTES += _keys("host hostname url")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_ERROR_WORDS = {"error", "err", "diff", "mse", "rmse", "mae", "ulp", "cosine"}
# Numbers under these words are usually outcomes of a run, though a sweep can set some of them.
_OUTCOME_WORDS = {
    *("occupancy", "util", "utilization", "utilisation", "efficiency", "mfu", "sol", "share", "accuracy"),
    *("vs", "loss", "power", "energy", "clock", "mhz", "regs", "registers", "spills"),
    *("memory", "mem", "peak"),
}


def assign_roles(table: Table, layout: Layout, options: Options) -> list[Column]:
    columns = [_column(table, index, layout) for index in range(len(table.keys))]
    chosen = {role: table.named(names) for role, names in options.columns.items()}
    named = {
        role: indexes for role, indexes in layout.roles.items() if role not in chosen or role == "ignore"
    }
    for roles, reason in ((named, "Warpwatch does not use it"), (chosen, "you asked to ignore it")):
        for role, indexes in roles.items():
            for index in indexes:
                columns[index].role, columns[index].reason = role, reason
    _assign_by_name(table, columns, options)
    for column in having(columns, ""):
        _guess(column, columns, table.keys[column.index])
    measured = [column for column in having(columns, "") if is_measured(column, columns)]
    link_measurements(table, columns, measured, layout, options)
    for column in having(columns, ""):
        _guess_axis(table, column, columns)
        if column.role == "axis" and "axis" in (*named, *chosen):
            column.ignore(
                "it is not one of the named axes" if "axis" in chosen else "it is a label", guessed=True
            )
    given = {index for indexes in (*named.values(), *chosen.values()) for index in indexes}
    for column in having(columns, "ignore", "spread"):
        column.guessed |= column.index not in given and _may_be_setting(column)
    _keep_cases_apart(table, columns, options)
    for column in having(columns, "axis"):
        known = layout.headings.get(column.index)
        column.label = known.label if known else column.text or f"column {column.index + 1}"
    for column in having(columns, "version"):
        column.label = re.sub(r"(?<=\w)[ _-]version$", "", column.text.lower())
    return columns


def check_roles(table: Table, columns: list[Column]) -> None:
    for role in _SINGLE:
        if len(having(columns, role)) > 1:
            raise table.error(table.header, f"only one column can be the {role}")
    if bool(having(columns, "axis_name")) != bool(having(columns, "axis_value")):
        raise table.error(table.header, "the roles axis_name and axis_value go together")


def _column(table: Table, index: int, layout: Layout) -> Column:
    text, cells = table.header.cells[index], {row.get(index) for row in table.rows} - {""}
    heading = layout.headings.get(index) or parse_heading(text)
    return Column(index, text, table.name_of(index), heading, cells)


def _assign_by_name(table: Table, columns: list[Column], options: Options) -> None:
    for role, names in NAMES.items():
        found = [each for name in names for each in having(columns, "") if table.keys[each.index] == name]
        if found and not having(columns, role):
            found[0].role = role
    for column in having(columns, ""):
        if table.keys[column.index].endswith("version"):
            column.role = "version"
    if not having(columns, "commit") and not options.commit:
        for column in having(columns, "branch"):
            column.ignore("a branch needs a commit", guessed=True)


def _guess(column: Column, columns: list[Column], name: str) -> None:
    """Find the columns that are neither measurements nor axes."""
    cells = {cell for cell in column.cells if not is_blank(cell)}
    numbers, words = numbers_in(cells), column.heading.words
    is_numeric = bool(numbers) and all(map(is_figure, cells))
    is_whole = is_numeric and all(number == number.to_integral_value() for number in numbers)
    if cells and all(map(_TIMESTAMP.fullmatch, cells)):
        column.role = "repeat" if having(columns, "date") else "date"
    elif (
        name in NAMES["date"]
        or (cells and all(re.fullmatch(r"\d\d?:\d\d:[\d.]+", cell) for cell in cells))
        or (
            words & {"start", "begin", "end"}
            and "to" not in words
            and (column.heading.kind == "time" or "timestamp" in words)
        )
        or (_COUNTER.fullmatch(name) and is_whole)
    ):
        column.role = "repeat"
    elif _COUNT.fullmatch(name) and is_whole:
        column.role, column.guessed = "count", True
    elif name in _STATUS and cells and all(cell.lower() in STATUSES for cell in cells):
        column.role = "status"
    elif name == "flops" and column.text != "FLOPS" and is_whole:
        column.role = "flops"
    elif (
        words & _ERROR_WORDS
        and is_numeric
        and not (column.heading.kind and column.heading.label not in _ERROR_WORDS)
    ):
        column.ignore("it measures an error, and not speed")
    elif name in _NOTES or name in NAMES["commit"] or (name and _COUNTER.fullmatch(name)):
        column.ignore("it is a remark", guessed=True)
    elif not name and not cells:
        column.ignore("it is empty")


def _guess_axis(table: Table, column: Column, columns: list[Column]) -> None:
    """Decide whether a column of unknown meaning holds settings, or something that was measured."""
    numbers, heading = numbers_in(column.cells), column.heading
    column.role = "axis"
    if not numbers or not all(map(is_figure, column.cells)):
        return
    # Tables nearly always have the settings first, and the measurements after them.
    comes_first = all(column.index < each.index for each in having(columns, "value", "spread", "rate"))
    is_share = heading.percent or any(cell.endswith("%") for cell in column.cells)
    is_bare = heading.words <= {*PERCENT_WORDS, "time", "total", "of", "ratio"}
    if heading.words & _OUTCOME_WORDS or (is_share and (is_bare or not comes_first)):
        is_certain = (is_share and is_bare) or (heading.words & _OUTCOME_WORDS and having(columns, "repeat"))
        column.ignore("it is an outcome that Warpwatch does not track", guessed=not is_certain)
    elif not (
        all(map(is_round, numbers))
        or (comes_first and (heading.kind == "size" or max(map(significant_digits, numbers)) <= 4))
        or (len(column.cells) > 1 and 2 * len(column.cells) <= len(table.rows) and comes_first)
    ):
        column.ignore("it looks like a measurement, but it states no unit of time or rate", guessed=True)


def _may_be_setting(column: Column) -> bool:
    """Round numbers with no unit may be settings, whatever the heading: "max" can bound a clamp."""
    numbers, heading = numbers_in(column.cells), column.heading
    if heading.kind in ("time", "rate") or heading.percent or heading.words & {"std", "stddev", "speedup"}:
        return False
    return bool(numbers) and all(map(is_round, numbers))


def _keep_cases_apart(table: Table, columns: list[Column], options: Options) -> None:
    """Make an axis of a column that has another job, if rows differ in nothing else."""
    if options.benchmark:
        for column in having(columns, "benchmark"):
            column.ignore("--benchmark replaces it")
            column.role = "axis" if len(column.cells) > 1 else column.role
    identity = [
        each.index for each in having(columns, *NAMES.keys() - {"bytes", "date"}, "axis", "axis_value")
    ]
    for column in having(columns, "bytes", "flops"):
        amounts = defaultdict(set)
        for row in table.rows:
            amounts[tuple(map(row.get, identity))].add(row.get(column.index))
        if any(len(each - {""}) > 1 for each in amounts.values()):
            column.label = column.text
            identity.append(column.index)
