"""Detects missing rows in a profiler's summary, from the share of the time that each row states."""

from decimal import Decimal

from warpwatch.formats.base.errors import option_choices
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.table import Table
from warpwatch.formats.values.numbers import NumberParser


def check_shares(
    table: Table, column: int | None, totals: list[float], parser: NumberParser, options: Options
) -> None:
    """Refuse shares that fall short of 100%. ``column`` holds them, and ``totals`` each row's time."""
    if column is None or column in table.named(options.columns.get("ignore", [])):
        return
    heading = table.header.cells[column]
    cells = [parser.read(row.get(column).removesuffix("%").strip(), row.line, heading) for row in table.rows]
    shares = [share for share in cells if share is not None]
    if len(shares) < len(cells):
        return
    # Some releases truncate a share instead of rounding it, in some locales to a whole number.
    step = Decimal(1) if all(share == int(share) for share in shares) else Decimal("0.1")
    lacking = 100 - sum(shares)
    # Rounding errors add up over many rows and can hide a loss, so the largest share is checked too.
    excess = 100 * max(totals) / sum(totals) - float(max(shares)) if all(totals) else 0
    if lacking > step * len(shares) or (lacking > 0 and excess > step):
        choices = option_choices("column", {f"ignore={table.name_of(column)}": "you want only these rows"})
        cause = f"the file is cut short: the rows' shares add up to {sum(shares)}%"
        raise table.error(table.rows[-1], cause, choices)
