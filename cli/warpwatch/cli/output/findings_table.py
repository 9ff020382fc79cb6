"""Prints a table of kernels, and then the findings for each of them."""

from collections.abc import Sequence
from textwrap import fill, indent
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from warpwatch.cli.output.terminal import console, printable
from warpwatch.formats.summary import kernel_shares
from warpwatch.schema.answers.findings import Explanation, Finding
from warpwatch.schema.profiles import PROFILERS
from warpwatch.schema.run import Run
from warpwatch.schema.values import params_label
from warpwatch.units import formatting

LONGEST_NAME = 48
MAX_LAUNCHES = 40
STYLES = {"high": "bold red", "low": "yellow"}
NO_COUNTERS_HINT = (
    "The file has no counters that show a bound. Take them with `ncu --set detailed --page raw --csv`, "
    "with msprof's `--aic-metrics=PipeUtilization`, or with `warpwatch run --counters`."
)


class FindingRow(NamedTuple):
    number: int
    explanation: Explanation
    share: float | None


def print_explanations(run: Run, explanations: Sequence[Explanation]) -> None:
    out = console()
    highs = sum(any(each.severity == "high" for each in found.findings) for found in explanations)
    out.print(
        printable(f"{run.machine.device}: {highs:,} of {len(explanations):,} with a high finding"),
        style="bold",
    )
    rows, is_profile = _rows(run, explanations), _is_profile(run)
    if len(rows) < len(explanations):
        out.print("Each kernel's longest launch, by the kernel's share of the time. --json has them all.")
    out.print(_table(rows, is_profile))
    printed: dict[str, int] = {}
    for index, explanation, _ in rows:
        # A source page has no utilisation, so its stalls are all that describes a kernel without findings.
        if explanation.findings or (explanation.stalls and not explanation.busy):
            out.print(f"{index}  {_name(explanation, is_profile)}", style="bold")
            if stalls := [
                f"{reason} {level:.0f}%" for reason, level in explanation.stalls.items() if level >= 10
            ]:
                out.print(f"   Its warps spend their time on {formatting.listed(stalls)}.")
            for finding in explanation.findings:
                _print_finding(out, finding, index, printed)
            out.print()
    if not any(each.busy for each in explanations):
        out.print(NO_COUNTERS_HINT, style="dim")


def _is_profile(run: Run) -> bool:
    return run.source in PROFILERS or {each.is_traced for each in run.results if each.status == "ok"} == {
        True
    }


def _rows(run: Run, explanations: Sequence[Explanation]) -> list[FindingRow]:
    """Shares are shown only for a profiler's times. A long timeline gets one row for each kernel."""
    if not _is_profile(run) or not (shares := kernel_shares(run.results)):
        return [FindingRow(index, each, None) for index, each in enumerate(explanations)]
    if len(explanations) <= MAX_LAUNCHES and sum(each.launches for each in shares) <= len(explanations):
        total = sum(each.time_ns or 0 for each in explanations) or 1
        return [
            FindingRow(index, each, (each.time_ns or 0) / total or None)
            for index, each in enumerate(explanations)
        ]
    places = {each.result: index for index, each in enumerate(explanations)}
    indices = ((places[each.result], each.share) for each in shares if each.result in places)
    return [FindingRow(index, explanations[index], share) for index, share in indices]


def _name(explanation: Explanation, is_profile: bool) -> str:
    # A profile's benchmarks are its kernels.
    name = explanation.benchmark if is_profile else explanation.kernel
    parts = [formatting.kernel_name(name, LONGEST_NAME)]
    repeats_name = (
        explanation.kernel.startswith(explanation.benchmark[:32]) and explanation.provider == "default"
    )
    if not (is_profile or repeats_name):
        parts[:0] = explanation.benchmark, params_label(explanation.params), f"{explanation.provider}:"
    return " ".join(printable(" ".join(parts)).split())


def _table(rows: Sequence[FindingRow], is_profile: bool) -> Table:
    shared = any(row.share for row in rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("#", justify="right", no_wrap=True)
    table.add_column("Kernel", overflow="fold")
    for label in ("Time", "Share")[: 1 + shared]:
        table.add_column(label, justify="right", no_wrap=True)
    table.add_column("Bound", no_wrap=True)
    table.add_column("Busiest", no_wrap=True)
    table.add_column("Findings", overflow="fold")
    for index, each, share in rows:
        # The caches' figures run high whenever a kernel streams, and would hide the unit that matters.
        busy = {unit: level for unit, level in each.busy.items() if unit not in ("L1", "L2")} or each.busy
        busiest = max(busy, key=busy.__getitem__, default=None)
        table.add_row(
            str(index),
            Text(_name(each, is_profile)),
            formatting.duration(each.time_ns or None),
            *[formatting.percent(share or None, 1)] * shared,
            each.bound,
            f"{busiest} {formatting.percent(busy[busiest] / 100)}" if busiest else formatting.UNKNOWN,
            Text(", ").join(Text(f"{f.code} ({f.severity})", STYLES[f.severity]) for f in each.findings),
        )
    return table


def _print_finding(out: Console, finding: Finding, index: int, printed: dict[str, int]) -> None:
    """``printed`` maps each sentence already printed to its kernel's number, so that none is repeated."""
    cost = "" if finding.cost is None else f", about {formatting.percent(finding.cost)} of the time"
    out.print(Text.assemble("   ", (f"{finding.severity}: {finding.code}", STYLES[finding.severity]), cost))
    first = printed.setdefault(finding.evidence, index)
    lines = [(finding.evidence if first == index else f"As for {first}.", "")]
    if finding.location:
        lines.append((f"At {finding.location}: {finding.location.text}", ""))
    if printed.setdefault(finding.advice, index) == index:
        lines.append((f"Try: {finding.advice}", "dim"))
    for line, style in lines:
        out.print(indent(fill(printable(line), max(min(out.width, 110) - 6, 20)), " " * 6), style=style)
