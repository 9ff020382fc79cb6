"""Prints a comparison: the pairs that changed, worst first, each with its causes under it."""

from collections.abc import Iterable

import typer
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from warpwatch.analysis.compare.report import phrases
from warpwatch.analysis.compare.report.markdown import as_markdown
from warpwatch.cli.output.terminal import console, one_line, print_message
from warpwatch.schema.answers.comparison import REGRESSIONS, Comparison, Pair, Side, Verdict
from warpwatch.units import formatting

MAX_PAIRS, MAX_CAUSES, WIDEST_NAME = 200, 6, 48
MAX_STEP_CHANGES = 12

_STYLES: dict[Verdict, str] = {
    **dict.fromkeys(REGRESSIONS, "bold red"),
    "faster": "green",
    "fixed": "green",
    "missing": "yellow",
    "failing": "yellow",
}


def report_comparison(
    comparison: Comparison, *, as_json: bool, markdown: bool, everything: bool = False
) -> None:
    if as_json:
        typer.echo(comparison.model_dump_json())
    elif markdown:
        typer.echo(as_markdown(comparison), nl=False)
    else:
        print_comparison(comparison, everything)


def comparison_status(comparison: Comparison) -> int:
    """Returns a command's exit status. If there is no answer, it also prints which cases have none."""
    if comparison.regressed or not comparison.inconclusive:
        return int(comparison.regressed)
    print_message("warpwatch: there is no answer for these cases, which may be much slower:")
    pairs = [pair for pair in comparison.items if pair.inconclusive]
    for pair in pairs[:MAX_PAIRS]:
        reason = f"the runs are too noisy ({phrases.interval_words(pair)})"
        if pair.ratio is None:
            reason = next(cause.text for cause in pair.causes if cause.kind == "method")
        print_message("  " + one_line(f"{phrases.case_words(pair)}, {pair.provider}: {reason}"))
    if len(pairs) > MAX_PAIRS:
        print_message(f"  and {len(pairs) - MAX_PAIRS:,} more")
    if any(pair.ratio for pair in pairs):
        print_message("Measure both sides more often, or on a machine that is less busy.")
    return 2


def print_sides(out: Console, base: Side, head: Side, notes: Iterable[str]) -> None:
    for name, side, other in (("Base", base, head), ("Head", head, base)):
        out.print(one_line(f"{name}: {phrases.side_words(side, other)}"), soft_wrap=True)
    for note in notes:
        out.print(one_line(note), style="dim", soft_wrap=True)


def print_comparison(comparison: Comparison, everything: bool = False) -> None:
    """Prints plain lines and not a table, so that a narrow terminal never cuts a name or a figure."""
    out = console()
    print_sides(out, comparison.base, comparison.head, filter(None, (comparison.baseline, *comparison.notes)))
    listed = comparison.items if everything else list(filter(phrases.is_notable, comparison.items))
    pairs = listed if everything else listed[:MAX_PAIRS]
    rows = [_cells(pair) for pair in pairs]
    widths = [min(max(map(cell_len, column)), WIDEST_NAME) for column in zip(*rows, strict=True)]
    if rows:
        out.print()
    for pair, row in zip(pairs, rows, strict=True):
        verdict, *rest = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        line = Text.assemble((verdict, _STYLES.get(pair.verdict, "")), "  ", "  ".join(rest).rstrip())
        out.print(line, soft_wrap=True)
        for cause in phrases.cause_words(pair, None if everything else MAX_CAUSES):
            out.print(" " * (widths[0] + 4) + one_line(cause), style="dim", soft_wrap=True)
    if len(listed) > len(pairs):
        out.print(f"and {len(listed) - len(pairs):,} more, which --all lists")
    for account in comparison.steps if everything else phrases.notable_steps(comparison):
        out.print(f"\n{one_line(phrases.step_words(account))}", style="bold", soft_wrap=True)
        for each in phrases.largest_changes(
            account, len(account.changes) if everything else MAX_STEP_CHANGES
        ):
            out.print(
                f"{formatting.duration_change(each.change_ns):>12}  {one_line(each.text)}", soft_wrap=True
            )
    out.print(f"\n{phrases.headline(comparison)}", style="bold red" if comparison.regressed else "bold")
    out.print(phrases.tally(comparison), soft_wrap=True)


def _cells(pair: Pair) -> list[str]:
    figures = f"{phrases.figure(pair.base)} \N{RIGHTWARDS ARROW} {phrases.figure(pair.head)}"
    change = f"{formatting.change(pair.ratio)} ({phrases.interval_words(pair)})" if pair.ratio else ""
    cells = (phrases.verdict_label(pair), phrases.case_words(pair), pair.provider, figures, change)
    return list(map(one_line, cells))
