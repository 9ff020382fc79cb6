"""Works out the layout of the CSV that ``triton.testing.perf_report`` saves.

The file has x columns, then a column for each provider. Nothing marks where the x columns end, and only the
file's name says which benchmark it is.
"""

import re
from itertools import takewhile

from warpwatch.formats.base.errors import Interpretation, quoted
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.table import Table
from warpwatch.formats.tables.cells import is_figure, is_round, numbers_in
from warpwatch.formats.tables.columns import Column, Layout, having
from warpwatch.formats.tables.headings import Heading, kind_of
from warpwatch.formats.tables.measurements import PROVIDER_NAME
from warpwatch.formats.tables.totals import summary_word
from warpwatch.formats.values.numbers import possible_values
from warpwatch.units import table as units

TOOL = "perf_report"

_OTHER_ROLES = ("benchmark", "provider", "commit", "version", "date", "unit", "spread", "rate", "status")


def resembles(columns: list[Column], options: Options) -> bool:
    """Whether the roles that the headings suggest are only x columns followed by providers."""
    named = [each for each in columns if each.text]
    if (
        having(named, *_OTHER_ROLES, "repeat")
        or having(named[1:], "count")
        or options.columns.keys() - {"axis", "ignore"}
    ):
        return False
    values = having(named, "value")
    if not any(each.heading.kind for each in values):
        return True
    after = [each for each in named if each.index > values[0].index and not _is_left_out(each, options)]
    kinds = {each.heading.kind for each in values}
    return (
        values[0] is not named[0]
        and all(each.role == "value" for each in after)
        and not any(
            each.heading.statistic == "total"
            or (each.guessed and each.role == "ignore" and each.heading.kind != "ratio")
            for each in named
        )
        and (len(kinds) == 1 or ("size" not in kinds and all(each.heading.label for each in values)))
    )


def layout(table: Table, columns: list[Column], options: Options) -> Layout:
    table.checked_rows()
    # A column with no heading is pandas' index.
    used = [each for each in columns if each.text and not _is_left_out(each, options)]
    while used and used[-1].cells and not any(map(is_figure, used[-1].cells)):
        used.pop()
    named = table.named(options.columns.get("axis", []))
    axes = [each for each in columns if each.index in named] or _axes(table, used)
    if not (providers := [each for each in used if each not in axes]):
        raise table.error(table.header, "no column is left for a provider")
    _check_for_stray_words(table, axes)
    roles = {"axis": [each.index for each in axes], "value": [each.index for each in providers]}
    return Layout(TOOL, roles, _provider_headings(providers), provider_columns=True)


def _is_left_out(column: Column, options: Options) -> bool:
    is_ratio = column.heading.kind == "ratio" and not _ylabel(column.text)
    is_chosen = column.text in options.columns.get("ignore", []) or column.reason.startswith("you asked")
    return is_chosen or (is_ratio and column.index > 1)


def _check_for_stray_words(table: Table, axes: list[Column]) -> None:
    """A single word among numbers marks a row that is no case, such as a row of units."""
    for axis in axes:
        cells = [(row, row.get(axis.index)) for row in table.rows]
        words = [(row, cell) for row, cell in cells if not possible_values(cell)]
        if len(words) == 1 and len(cells) > 2 and not any(map(summary_word, words[0][0].cells)):
            cause = f"{quoted(axis.text)} is {quoted(words[0][1])} here, and a number in every other row"
            raise table.error(words[0][0], cause)


def _axes(table: Table, columns: list[Column]) -> list[Column]:
    """Return the first column, and those after it that are labelled or filled unlike the last."""
    if len(columns) < 2:
        raise table.error(table.header, "no column is left for a provider")
    first, *others, last = columns
    if first.heading.kind in ("time", "rate") and first.role == "value":
        plain = [each for each in columns if not each.heading.kind]
        choices = [_axes_choice(plain)] if plain else []
        raise table.error(
            table.header, f"the first column, {quoted(first.text)}, holds measurements", choices
        )
    if last.heading.unit and last.heading.kind != "size":
        return [first, *takewhile(lambda each: each.role != "value" or not each.heading.unit, others)]
    label = _ylabel(last.text)
    if label and (last.heading.unit or _ylabel(columns[-2].text) == label):
        return [first, *takewhile(lambda each: _ylabel(each.text) != label, others)]
    finest = max(_decimals(each) or 0 for each in [*others, last])
    if (_decimals(first) or 0) >= 3 and _decimals(last) == 0:
        choices = [_axes_choice([each for each in columns if not _decimals(each)]), _axes_choice([first])]
        raise table.error(
            table.header, f"the first column, {quoted(first.text)}, looks like figures", choices
        )
    axes = [first]
    for column in others:
        places = _decimals(column)
        if places is not None and (
            not column.text.isidentifier() or PROVIDER_NAME.search(column.text) or not column.cells
        ):
            break
        is_chosen = all(map(is_round, numbers_in(column.cells)))
        if places is not None and (
            finest == 0 or (places > 0 and finest < 5 and is_chosen and len(table.rows) > 1)
        ):
            choices = [_axes_choice([*axes, column]), _axes_choice(axes)]
            raise table.error(
                table.header, f"{quoted(column.text)} may be an x column or a provider", choices
            )
        if places and not (finest >= 5 and (places <= 2 or is_chosen)):
            break
        axes.append(column)
    return axes


def _axes_choice(axes: list[Column]) -> Interpretation:
    names = ", ".join(quoted(each.text) for each in axes)
    meaning = f"the x columns are {names}" if len(axes) > 1 else f"the only x column is {names}"
    return Interpretation(meaning, tuple(("column", f"axis={each.name}") for each in axes))


def _decimals(column: Column) -> int | None:
    """Return the most decimals that a cell needs, or None for a column of words or shapes."""
    if column.cells and not any(map(is_figure, column.cells)):
        return None
    exponents = (int(number.normalize().as_tuple().exponent) for number in numbers_in(column.cells))
    return max(0, -min(exponents, default=0))


def _ylabel(heading: str) -> str:
    """In newer releases a provider's heading ends with the chart's y label, in brackets of its own."""
    match = re.search(r"\((?:[^()]|\([^()]*\))*\)$", heading[-300:])
    return match[0] if match else ""


def _provider_headings(columns: list[Column]) -> dict[int, Heading]:
    """Return each column's provider and unit. The unit may lie within the y label: ``Triton (Time (ms))``."""
    is_shared = len(columns) > 1 and len({_ylabel(each.text) for each in columns}) == 1
    headings = {}
    for column in columns:
        label = _ylabel(column.text)
        name, unit = units.in_label(column.text)
        within = units.in_label(label[1:-1])[1] if label else None
        if within or label == "()" or (label and is_shared):
            name = column.text.removesuffix(label).strip()
        # The parsed heading knows spellings that the end of a label does not, such as "triton_gb_s".
        if (parsed := column.heading.unit) and parsed != (within or unit):
            name, unit, within = column.heading.label, parsed, None
        unit = within or unit
        headings[column.index] = Heading(name, unit, kind_of(unit) if unit else None)
    return headings
