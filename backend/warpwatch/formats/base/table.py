"""Finds tables in a text, below any title or program output and with any separator."""

import csv
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from warpwatch.formats.base.errors import FormatError, Interpretation, quoted
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.report import ColumnReport, LeftOutRow
from warpwatch.formats.base.text import Source
from warpwatch.formats.values.numbers import NumberParser, possible_values
from warpwatch.schema.values import storable_text

SEPARATORS = ",;\t|"
# How far to search for the header of a table that is not in a known tool's format.
HEADER_WITHIN_LINES = 500

_RULER = re.compile(r"[-=+|:\s]*(--|==)[-=+|:\s]*")
_REMARK = re.compile(r"==[A-Z]+==|#\s|```\w*$|</?\w+>$")


class TableRow(NamedTuple):
    line: int
    cells: list[str]

    def get(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def key(name: str) -> str:
    """Normalise a column's name, so that its letter case, spacing and kind of brackets do not matter."""
    return re.sub(r"[\s_-]+", "", name.casefold()).replace("[", "(").replace("]", ")")


@dataclass
class Table:
    source: Source
    separator: str
    header: TableRow
    rows: list[TableRow]
    left_out: list[LeftOutRow] = field(default_factory=list)

    @cached_property
    def keys(self) -> list[str]:
        return [key(name) for name in self.header.cells]

    def column(self, *names: str) -> int | None:
        """Return the index of the first of these columns that the table has."""
        for wanted in map(key, names):
            if self.keys.count(wanted) > 1:
                name = self.header.cells[self.keys.index(wanted)]
                raise self.error(self.header, f"two columns are called {quoted(name)}")
            if wanted in self.keys:
                return self.keys.index(wanted)
        return None

    def named(self, names: Iterable[str]) -> list[int]:
        """Return the indexes of these columns. It is an error if one is missing.

        A name is a heading, a position such as ``#3``, or several of these with commas between them.
        """
        found = []
        for name in names:
            for part in [name] if key(name) in self.keys else map(str.strip, name.split(",")):
                if (index := self._index_of(part)) is None:
                    there = ", ".join(map(quoted, self.header.cells[:30]))
                    raise self.error(self.header, f"no column is called {quoted(part)}; there are {there}")
                found.append(index)
        return list(dict.fromkeys(found))

    def _index_of(self, name: str) -> int | None:
        if self.header.cells.count(name) == 1:
            return self.header.cells.index(name)
        if re.fullmatch(r"#[1-9][0-9]{0,5}", name) and int(name[1:]) <= len(self.keys):
            return int(name[1:]) - 1
        return self.column(name)

    def name_of(self, index: int) -> str:
        """Return a name for the column that is safe to print, and that ``named`` finds again."""
        text = self.header.cells[index]
        is_clear = text and text.isprintable() and len(text) <= 100 and self.header.cells.count(text) == 1
        return text if is_clear else f"#{index + 1}"

    def leave_out(self, row: TableRow, reason: str) -> None:
        text = storable_text(self.separator.join(row.cells), 200)
        self.left_out.append(LeftOutRow(line=row.line or None, text=text, reason=reason))

    def report_left_out(self) -> None:
        self.source.report.left_out += sorted(self.left_out, key=lambda row: row.line or 0)
        self.left_out = []

    def report_columns(self, roles: Mapping[int | None, str]) -> None:
        """Report the table of a tool whose columns have fixed roles, and the rows that were left out."""
        self.source.report.columns = [
            ColumnReport(name=self.name_of(index), heading=text, role=roles.get(index, "ignore"))
            for index, text in enumerate(self.header.cells)
        ]
        self.report_left_out()

    def number_parser(
        self, columns: Iterable[int | None], options: Options, grouped: bool = False
    ) -> NumberParser:
        numeric = [column for column in columns if column is not None]
        return NumberParser(
            self.source,
            lambda: (row.cells[at] for row in self.rows for at in numeric if at < len(row.cells)),
            options.decimal,
            self.separator == ",",
            grouped,
        )

    def checked_rows(self, least: int | None = None, notes: list[str] | None = None) -> list[TableRow]:
        """Return the rows, after checking that each has the header's number of cells, or ``least``.

        If ``notes`` is given, a few short rows are left out and noted there, instead of being an error.
        """
        width = len(self.header.cells)
        if not self.rows:
            raise self.error(self.header, "the file is cut short: no rows follow the header")
        self._check_last_cell()
        short = [row for row in self.rows if len(row.cells) < (least or width)]
        for row in self.rows:
            count = f"has {len(row.cells)} cells and the header {width}"
            if any(row.cells[width:]):
                raise self.error(
                    row, f"the row {count}; a cell that holds {quoted(self.separator)} needs quotes"
                )
            if len(row.cells) >= (least or width):
                continue
            if row is self.rows[-1]:
                raise self.error(row, f"the file is cut short: the row {count}")
            if notes is None or len(short) > min(20, len(self.rows) // 10):
                raise self.error(row, f"the row {count}")
            self.leave_out(row, f"it {count}")
            notes.append(f"Line {row.line} is left out: it {count}, so its figures cannot be placed.")
        return [row for row in self.rows if len(row.cells) >= (least or width)]

    def _check_last_cell(self) -> None:
        """Editors also drop the final newline, so its lack shows a cut only if the last cell looks short."""
        last, line = self.rows[-1], self.source.lines[-1]
        if last.line < len(self.source.lines):
            return
        above = [row.get(len(last.cells) - 1) for row in self.rows[:-1]]
        if line.endswith(self.separator) and self.separator != "|" and above and all(above):
            raise self.error(last, "the file is cut short: it stops before a cell that the other rows fill")
        if not re.search(r"\d[.,]?$", line):
            return
        every = [cell for row in self.rows[-20:] for cell in row.cells][:-1]
        for others, least in ((above, 20), (last.cells[-3:-1], 20), (every, 5)):
            places = {_decimals(cell) for cell in others}
            # A few figures can have the same number of decimals by chance.
            is_fixed = len(places) == 1 and len(others) > 1 and (min(places) >= 6 or len(others) >= least)
            if is_fixed and last.cells[-1] != "0" and _decimals(last.cells[-1]) < min(places):
                cause = f"{quoted(last.cells[-1])} has fewer decimals than the figures around it"
                raise self.error(last, f"the file is cut short: {cause}")

    def error(self, row: TableRow, cause: str, choices: Sequence[Interpretation] = ()) -> FormatError:
        return self.source.error(row.line, cause, choices)


def find_tables(
    source: Source, hint: str, is_header: Callable[[set[str]], bool], repeats_only: bool = False
) -> list[Table]:
    """Return a table for each header line. There can be several, because people append to files.

    A header matches the lower-case pattern ``hint``, and ``is_header`` accepts its keys. With
    ``repeats_only``, only the first header and exact copies of it count.
    """
    pattern = re.compile(hint)
    headers: list[tuple[int, str]] = []
    for index, line in enumerate(source.lines if pattern.search(source.lower) else []):
        if repeats_only and headers:
            if line == source.lines[headers[0][0]]:
                headers.append((index, headers[0][1]))
        elif repeats_only and index > HEADER_WITHIN_LINES:
            break
        elif pattern.search(line.lower()):
            separator = separator_of(line)
            if is_header({key(cell) for cell in split(line, separator)}):
                headers.append((index, separator))
    ends = [*(index for index, _ in headers[1:]), len(source.lines)]
    return [
        table_at(source, index, end, separator)
        for (index, separator), end in zip(headers, ends, strict=False)
    ]


def separator_of(line: str) -> str:
    return max(SEPARATORS, key=lambda each: len(split(line, each)))


def table_at(source: Source, start: int, end: int, separator: str) -> Table:
    """Return the table whose header is the line at index ``start``."""
    header = split(source.lines[start], separator)
    while header and not header[-1]:
        header.pop()
    table = Table(source, separator, TableRow(start + 1, header), [])
    for row in _rows(source, start + 1, end, separator):
        if _is_prose(row, source.lines[row.line - 1]):
            table.leave_out(row, "it holds only text")
        else:
            table.rows.append(row)
    for number, line in enumerate(source.lines[start + 1 : end], start + 2):
        if line.startswith("# "):
            table.leave_out(TableRow(number, [line]), "it is a comment")
    if len(table.rows) > 1 and _is_total(table.rows[-1], table.rows[-2]):
        table.leave_out(table.rows.pop(), "it sums up other rows")
    return table


def _decimals(cell: str) -> int:
    return len(match[1]) if (match := re.fullmatch(r"\d+[.,](\d+)", cell)) else 0


def _is_total(row: TableRow, above: TableRow) -> bool:
    """A spreadsheet's last row. A benchmark that is called total would fill the cells that the others do."""
    word, *rest = filter(None, row.cells)
    has_gaps = len(rest) + 1 < sum(map(bool, above.cells))
    return (
        key(word).rstrip(":") in ("total", "totals", "grandtotal")
        and has_gaps
        and all(map(possible_values, rest))
    )


def split(line: str, separator: str) -> list[str]:
    """Return one line's cells, or an empty list if it is not valid CSV."""
    try:
        return _clean(
            next(csv.reader([_unframed(line, separator)], delimiter=separator, skipinitialspace=True), [])
        )
    except csv.Error:
        return []


def _rows(source: Source, start: int, end: int, separator: str) -> Iterator[TableRow]:
    final = source.lines[-1].strip()
    if end == len(source.lines) and separator == "|" == final[:1] and final[-1] != "|":
        raise source.error(end, "the file is cut short: the row has no closing bar")
    lines = (
        "\n" if _REMARK.match(line) or _RULER.fullmatch(line) else _unframed(line, separator) + "\n"
        for line in source.lines[start:end]
    )
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = start + 1
    try:
        for cells in reader:
            last = start + reader.line_num
            # A cell ends in a newline only if its closing quote is missing.
            if last == end and cells and cells[-1].endswith("\n"):
                raise source.error(line, "the file is cut short: a quoted cell does not end")
            row = TableRow(line, _clean(cells))
            if any(row.cells):
                yield row
            line = last + 1
    except csv.Error:
        raise source.error(line, "a quoted cell does not end") from None


def _is_prose(row: TableRow, line: str) -> bool:
    """Whether the row is a footnote, or a line of the profiled program's output."""
    return " " in row.cells[0] and not any(row.cells[1:]) and not line.startswith('"')


def _unframed(line: str, separator: str) -> str:
    return line.strip().removeprefix("|").removesuffix("|") if separator == "|" else line.rstrip(" ")


def _clean(cells: list[str]) -> list[str]:
    # ="0123" stops a spreadsheet from reading a cell as a number.
    if '="' in "".join(cells):
        cells = [
            cell[2:-1] if cell[:2] == '="' and cell[-1] == '"' else cell for cell in map(str.strip, cells)
        ]
    # Interning saves memory, because a timeline repeats its names, shapes and zeros in every row.
    return list(map(sys.intern, map(str.strip, cells)))
