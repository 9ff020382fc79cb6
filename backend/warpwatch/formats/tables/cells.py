"""Parses one cell of a table: a figure with its unit, a failure, or the params of a case."""

import json
import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from warpwatch.formats.base.builder import scalar
from warpwatch.formats.values.numbers import NumberParser, is_blank, possible_values
from warpwatch.schema.run import Status
from warpwatch.schema.values import Scalar


def _statuses(status: Status, words: str) -> dict[str, Status]:
    return dict.fromkeys(words.split(), status)


# What scripts write in place of a figure.
NO_FIGURE = {
    **_statuses("skipped", "inf +inf -inf infinity oom skip skipped unsupported"),
    **_statuses("error", "fail failed failure error err crash crashed"),
    **_statuses("timeout", "timeout"),
}
# What a column such as "status" or "correct" holds.
STATUSES = {
    **NO_FIGURE,
    **_statuses("ok", "ok pass passed success succeeded done completed correct true yes y 1 1.0 ✓ ✅"),
    **_statuses("wrong", "wrong incorrect mismatch false no n 0 0.0 ✗ ❌"),
}

_WITH_UNIT = re.compile(r"(.{0,60}?[\d.]) ?([^\W\d_eE]\S{0,30}|%)")
_WITH_SPREAD = re.compile(r"([^(±]{1,60}?) ?\(?(?:±|\+/-|\+-) ?([^()]{1,60}?)\)?")
_PAIR = re.compile(r"(\w+) ?= ?(\([^()]*\)|\[[^\[\]]*\]|[^\s=,;]+)[\s,;]*")


class FigureText(NamedTuple):
    """The parts of a cell such as ``12.5 ± 0.3 ms``."""

    number: str
    unit: str = ""
    spread: str = ""
    spread_unit: str = ""


def split_figure(cell: str) -> FigureText:
    if cell[-1:].isdigit() and "±" not in cell and "+" not in cell:
        return FigureText(cell)
    if (both := _WITH_SPREAD.fullmatch(cell)) and (figure := split_figure(both[1])) and not figure.spread:
        spread = split_figure(both[2])
        if possible_values(figure.number) and possible_values(spread.number):
            unit = figure.unit or spread.unit.replace("%", "")
            return FigureText(figure.number, unit, spread.number, spread.unit)
    match = _WITH_UNIT.fullmatch(cell)
    return FigureText(match[1], match[2]) if match and possible_values(match[1]) else FigureText(cell)


def is_figure(cell: str) -> bool:
    """Whether a column of measurements could hold this cell."""
    return is_blank(cell) or cell.lower() in NO_FIGURE or bool(possible_values(split_figure(cell).number))


def numbers_in(cells: set[str]) -> list[Decimal]:
    """Return the numbers among the cells, each in its likeliest meaning. This serves only to guess roles."""
    meanings = (possible_values(split_figure(cell).number) for cell in cells)
    return [next(iter(each.values())) for each in meanings if each]


def is_round(number: Decimal) -> bool:
    """Whether somebody could have chosen this number, as 0.9, 0.125, 1e-5 or 0.999, and not measured it."""
    if abs(number) > 2**64:
        return False
    return (
        number * 20 % 1 == 0
        or number * 64 % 1 == 0
        or significant_digits(number) == 1
        or str(number).startswith("0.99")
    )


def significant_digits(number: Decimal) -> int:
    return len(number.normalize().as_tuple().digits)


def axis_value(cell: str, line: int, parser: NumberParser) -> Scalar:
    """Convert a cell to a param's value: ``4096.000000`` is 4096, and ``True`` is true."""
    if (number := parser.parse(cell, line)) is not None and abs(number) <= 2**64:
        return int(number) if number == int(number) else float(number)
    return {"true": True, "false": False}.get(cell.lower(), scalar(cell))


def params_in(cell: str, heading: str, line: int, parser: NumberParser) -> dict[str, Scalar] | None:
    """Return the params of a cell that holds several, or else None.

    Such a cell is a JSON object, pairs such as ``M=8 N=16``, or a tuple under a heading such as ``(M, N)``.
    """
    if cell.startswith("{"):
        return _json_params(cell)
    pairs = []
    if "=" in cell and len(cell) < 1000 and not _PAIR.sub("", cell):
        pairs = _PAIR.findall(cell)
    elif re.fullmatch(r"\(\w+(, ?\w+)+\)", heading) and re.fullmatch(r"\([^()\[\]]*\)", cell):
        names, values = ([part.strip(" '") for part in text[1:-1].split(",")] for text in (heading, cell))
        pairs = list(zip(names, values, strict=True)) if len(names) == len(values) else []
    params = {name: axis_value(value, line, parser) for name, value in pairs}
    return params if pairs and len(params) == len(pairs) else None


@lru_cache(maxsize=1024)
def _json_params(cell: str) -> dict[str, Scalar] | None:
    try:
        return {name: scalar(value) for name, value in json.loads(cell).items()}
    except (ValueError, RecursionError):
        return None
