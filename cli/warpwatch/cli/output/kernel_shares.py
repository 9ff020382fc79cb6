"""Prints where a program's time goes: its steps, and each kernel's share of the GPU's time."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from warpwatch.cli.output.terminal import printable
from warpwatch.formats.summary import MOST_ROWS, Share, StepTimes
from warpwatch.units import formatting


def print_shares(out: Console, steps: Sequence[StepTimes], shares: list[Share]) -> None:
    for step in steps:
        out.print(printable(f"{step.name}: {step.words}"), soft_wrap=True)
    out.print(_shares(shares, out.width))


def _shares(shares: list[Share], width: int) -> Table:
    figures = (Column(heading, justify="right", no_wrap=True) for heading in ("Share", "Total", "Launches"))
    name = Column("Kernel", no_wrap=True, overflow="ellipsis", max_width=max(20, min(width - 40, 110)))
    table = Table(*figures, name, box=box.SIMPLE_HEAD, pad_edge=False)
    for each in shares[:MOST_ROWS]:
        cells = f"{each.share:.1%}", formatting.duration(each.total_ns), f"{each.launches:,}"
        table.add_row(*cells, Text(printable(each.kernel)))
    if rest := shares[MOST_ROWS:]:
        total, launches = sum(each.total_ns for each in rest), sum(each.launches for each in rest)
        share, more = sum(each.share for each in rest), formatting.count(len(rest), "more kernel")
        table.add_row(f"{share:.1%}", formatting.duration(total), f"{launches:,}", more, style="dim")
    return table
