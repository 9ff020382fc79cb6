"""Prints the summary of `warpwatch import`, with enough figures to check that the file was read right."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from warpwatch.cli.output.kernel_shares import print_shares
from warpwatch.cli.output.terminal import console, printable
from warpwatch.formats.base.builder import UNKNOWN_DEVICE
from warpwatch.formats.base.report import ColumnReport, LeftOutRow
from warpwatch.formats.summary import MOST_ROWS, Imported, first_results
from warpwatch.schema.run import Run
from warpwatch.units import formatting

MOST_RUNS = 20


def print_import(name: str, runs: list[tuple[Run, Imported]], dry_run: bool, url: str | None) -> None:
    out = console()
    out.print(printable(name), style="bold", soft_wrap=True)
    first, summary = runs[0]
    if summary.table and summary.table.columns:
        out.print(_columns(summary.table.columns))
    if summary.kernels:
        print_shares(out, summary.steps, summary.kernels)
    else:
        out.print(_results(first))
    _print_left_out(out, summary.table.left_out if summary.table else [])
    for _, each in runs[:MOST_RUNS]:
        state = "Would store" if dry_run else "Stored" if each.created else "Already stored:"
        place = f"{url.rstrip('/')}/runs/{each.id}" if url and not dry_run else f"run {each.id}"
        out.print(printable(f"{state} {place} ({_about(each)})"), soft_wrap=True)
    if rest := runs[MOST_RUNS:]:
        new = "" if dry_run else f", {sum(each.created for _, each in rest):,} of them new"
        out.print(f"and {formatting.count(len(rest), 'more run')}{new}")
    _advise(out, [each for _, each in runs])


def _about(run: Imported) -> str:
    counts = ", ".join(f"{count:,} {status}" for status, count in run.counts.items())
    versions = ", ".join(f"{name} {version}" for name, version in list(run.software.items())[:3])
    place = f"{run.source} on {run.device}", run.commit and run.commit[:7], versions, f"project {run.project}"
    return "; ".join(filter(None, (counts, *place)))


def _advise(out: Console, runs: list[Imported]) -> None:
    advice = [note for run in runs for note in run.notes]
    if any(run.device.startswith(UNKNOWN_DEVICE) for run in runs):
        advice.append("The file does not name its device. Give --device to keep each GPU's history apart.")
    for line in dict.fromkeys(advice):
        out.print(printable(line), style="yellow", soft_wrap=True)


def _results(run: Run) -> Table:
    names = (Column(heading, overflow="fold") for heading in ("Benchmark", "Case", "Provider"))
    table = Table(*names, Column("Result", no_wrap=True), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in first_results(run):
        table.add_row(
            *(Text(printable(cell)) for cell in (row.benchmark, row.case, row.provider, row.figure))
        )
    if len(run.results) > MOST_ROWS:
        table.add_row(f"and {len(run.results) - MOST_ROWS:,} more", style="dim")
    return table


def _columns(columns: list[ColumnReport]) -> Table:
    """Columns that are read alike share a line, since a profiler's table has dozens."""
    groups: dict[tuple[str, str], list[str]] = {}
    for column in columns:
        groups.setdefault((column.role, column.detail), []).append(column.heading or column.name)
    headings = (Column(heading, overflow="fold") for heading in ("Column", "Role", "Read as"))
    table = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False)
    for (role, detail), names in groups.items():
        table.add_row(*(Text(printable(cell)) for cell in (", ".join(names), role, detail)))
    return table


def _print_left_out(out: Console, rows: list[LeftOutRow]) -> None:
    """The first rows are quoted. The others are listed by line, under their reason."""
    for row in rows[:MOST_ROWS]:
        subject = f"line {row.line}" if row.line else "a row"
        out.print(
            printable(f"Left out {subject}, because {row.reason}: {row.text}"), style="yellow", soft_wrap=True
        )
    rest: dict[str, list[str]] = {}
    for row in rows[MOST_ROWS:]:
        rest.setdefault(row.reason, []).append(f"line {row.line}" if row.line else row.text)
    for reason, places in rest.items():
        out.print(printable(f"Also left out, because {reason}: {', '.join(places)}"), style="yellow")
