"""Finds the rows that sum up other rows, such as a total or a geometric mean."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, geometric_mean, median

from warpwatch.formats.base.table import Table, TableRow, key
from warpwatch.formats.tables.cells import split_figure
from warpwatch.formats.tables.columns import Column, having
from warpwatch.formats.values.numbers import is_blank, possible_values

_Aggregate = Callable[[Sequence[float]], float]

_SUMMARIES: dict[str, tuple[_Aggregate, ...]] = {
    **dict.fromkeys(("total", "totals", "grandtotal", "subtotal", "totaltime", "sum"), (math.fsum,)),
    **dict.fromkeys(("average", "avg", "mean", "averages"), (fmean, geometric_mean)),
    **dict.fromkeys(("geomean", "gmean", "geometricmean"), (geometric_mean,)),
    **dict.fromkeys(("overall", "summary"), (math.fsum, fmean, geometric_mean)),
    "median": (median,),
    "min": (min,),
    "max": (max,),
}
# Kernels have these names too, and reductions of one size take much the same time as each other.
_KERNEL_NAMES = ("mean", "median", "min", "max", "avg")


def summary_word(cell: str) -> str | None:
    """Return the word by which a cell calls its row a summary, as in ``**Total:**`` or ``Mean (3 runs)``."""
    word = key(cell.partition("(")[0].strip("*=: "))
    return word if word in _SUMMARIES else None


def summary_rows(table: Table, columns: list[Column]) -> dict[int, str]:
    """Return the reason to leave each summary row out, by its position among the rows.

    A name is not enough, because a kernel can be called "sum". The row must also leave the other axes
    empty, have its word among numbers, hold the figure that follows from the other rows, or be a footer with
    a capitalised word that no kernel has.
    """
    naming = [
        each.index
        for each in having(columns, "benchmark", "provider", "axis", "axis_value", "commit", "date", "repeat")
    ]
    words = {
        cell: word
        for each in columns
        if each.index in naming
        for cell in each.cells
        if (word := summary_word(cell))
    }
    suspects = {
        at: index
        for at, row in enumerate(table.rows)
        for index in reversed(naming)
        if row.get(index) in words
    }
    others = [row for at, row in enumerate(table.rows) if at not in suspects]
    if not suspects or not others:
        return {}
    filled = [index for index in naming if all(row.get(index) for row in others)]
    numeric = [index for index in filled if all(possible_values(row.get(index)) for row in others)]
    found, previous = {}, -1
    for at, index in suspects.items():
        row = table.rows[at]
        word, rest = words[row.get(index)], [each for each in filled if each != index]
        is_footer = at >= len(others)
        may_be_kernel = row.get(index) in _KERNEL_NAMES
        figures = [each.index for each in having(columns, "value") if not is_blank(row.get(each.index))]
        group = [
            each for each in others if all(row.get(i) in ("", each.get(i)) for i in naming if i != index)
        ]
        groups = [others, table.rows[previous + 1 : at], group]
        if (
            (index in numeric and (not may_be_kernel or is_footer))
            or (rest and all(is_blank(row.get(each)) for each in rest))
            or (
                word not in (*_KERNEL_NAMES, "sum")
                and (not figures or (is_footer and not row.get(index).islower()))
            )
            or (not may_be_kernel and any(_follows(row, rows, figures, word) for rows in groups))
        ):
            found[at] = "it sums up other rows"
        previous = at
    return found


def _follows(row: TableRow, rows: list[TableRow], figures: list[int], word: str) -> bool:
    """Whether the row's first figure is the summary of those rows, within the rounding of all of them."""
    cells = [split_figure(each.get(figures[0])).number for each in (row, *rows)] if figures else []
    for mark in ("point", "comma"):
        numbers = [
            number for cell in cells if (number := possible_values(cell).get(mark)) and 1e-30 < number < 1e30
        ]
        if len(numbers) < (2 if word == "total" else 3) or mark not in possible_values(cells[0]):
            continue
        stated, *parts = map(float, numbers)
        rounding = sum(10.0 ** int(number.as_tuple().exponent) for number in numbers) / 2
        tolerance = min(rounding, 0.05 * stated) + 1e-6 * stated
        if any(abs(summary(parts) - stated) <= tolerance for summary in _SUMMARIES[word]):
            return True
    return False
