"""Parses numbers in any locale. The other cells of a table show whether ``1,234`` is 1234 or 1.234."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cached_property

from warpwatch.formats.base.errors import option_choices, quoted
from warpwatch.formats.base.options import DecimalMark
from warpwatch.formats.base.text import Source

BLANKS = frozenset({"", "-", "--", "n/a", "na", "nan", "-nan", "#n/a", "null", "none", "(!) n/a", "no data"})

_SPACING = re.compile(r"(?<=\d)[ \u2009'\u2019_](?=\d{3}(?!\d))")
# Nearly every cell has this form. It has one meaning, unless its point could separate thousands.
_PLAIN = re.compile(r"-?\d{1,30}(\.\d{1,30})?", re.ASCII)
_OR_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_SHAPES = {
    # Indian notation has groups of two digits before the last three.
    style: re.compile(
        rf"[-+]?(([1-9]\d{{0,2}}(\{group}\d{{3}})+|[1-9]\d?(\{group}\d\d)+\{group}\d{{3}})(\{mark}\d*)?"
        # A number with an exponent has no groups.
        rf"|(\d+(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d{{1,3}})?)",
        re.ASCII,
    )
    for style, (mark, group) in _MARKS.items()
}


def is_blank(cell: str) -> bool:
    return cell.lower() in BLANKS


def possible_values(cell: str) -> dict[DecimalMark, Decimal]:
    """Return the cell's value under each decimal mark that fits it. Text that is no number has none."""
    cell = _SPACING.sub("", cell).replace("\u2212", "-")
    return {
        style: Decimal(cell.replace(group, "").replace(mark, "."))
        for style, (mark, group) in _MARKS.items()
        if len(cell) < 100 and _SHAPES[style].fullmatch(cell)
    }


class NumberParser:
    """Parses one table's numbers. It returns decimals, so that converting a unit adds no rounding error."""

    def __init__(
        self,
        source: Source,
        cells: Callable[[], Iterable[str]],
        chosen: DecimalMark | None,
        comma_separated: bool,
        grouped: bool = False,
    ) -> None:
        """``cells`` returns the numeric cells, and ``chosen`` is the user's ``--decimal``.

        ``grouped`` says that the tool separates thousands, as in ``1,234``, and never writes ``1.234``.
        """
        self._source, self._cells, self._chosen = source, cells, chosen
        self._comma_separated, self._grouped = comma_separated, grouped

    def parse(self, cell: str, line: int) -> Decimal | None:
        """Return the cell's number, or None if it holds anything else."""
        if _PLAIN.fullmatch(cell) and (not _OR_THOUSANDS.fullmatch(cell) or self._mark == "point"):
            return Decimal(cell)
        values = possible_values(cell)
        if len(set(values.values())) < 2:
            return next(iter(values.values()), None)
        if self._mark:
            return values[self._mark]
        if not self._proven_marks and self._comma_separated and ("," in cell) == self._grouped:
            return values["point"]
        small, large = sorted(values.values())
        choices = option_choices(
            "decimal", {mark: f"{quoted(cell)} means {value}" for mark, value in values.items()}
        )
        cause = f"{quoted(cell)} may mean {small} or {large}; say which with --decimal"
        raise self._source.error(line, cause, choices)

    def read(self, cell: str, line: int, what: str) -> Decimal | None:
        """Return the cell's number, or None if it is empty or N/A. Any other text is an error."""
        number = self.parse(cell, line)
        if number is None and not is_blank(cell):
            raise self._source.error(line, f"{what} is {quoted(cell)}, which is not a number")
        return number

    @cached_property
    def _mark(self) -> DecimalMark | None:
        return self._chosen or (next(iter(self._proven_marks)) if len(self._proven_marks) == 1 else None)

    @cached_property
    def _proven_marks(self) -> set[DecimalMark]:
        """The decimal marks of the cells that can be read in only one way."""
        marked = {cell for cell in self._cells() if "." in cell or "," in cell}
        plain = set(filter(_PLAIN.fullmatch, marked))
        shown: set[DecimalMark] = set() if all(map(_OR_THOUSANDS.fullmatch, plain)) else {"point"}
        return shown | {next(iter(each)) for each in map(possible_values, marked - plain) if len(each) == 1}
