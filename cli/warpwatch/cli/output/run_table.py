"""Prints a run in the terminal, with a table for each benchmark."""

from collections import Counter, defaultdict

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from warpwatch.analysis.series.rates import COMPUTE_INTENSITY, gbps, tflops
from warpwatch.cli.output.kernel_shares import print_shares
from warpwatch.cli.output.terminal import console, printable
from warpwatch.formats.summary import kernel_shares, step_times
from warpwatch.schema.run import FAILURES, Result, Run
from warpwatch.schema.values import params_label
from warpwatch.units.formatting import with_precision
from warpwatch.worker.measure.extra.sanitizer_pass import NOT_SANITIZED


def print_summary(run: Run) -> None:
    out = console()
    versions = ", ".join(
        f"{name} {run.software[name]}" for name in ("triton", "torch") if name in run.software
    )
    out.print(
        printable(
            f"\n{run.project} on {run.machine.device}, {run.environment}" + f" ({versions})" * bool(versions)
        ),
        style="bold",
    )
    if run.ceilings and run.ceilings.copy_gbps and run.ceilings.matmul_tflops:
        copy, matmul = _figure(run.ceilings.copy_gbps), _figure(run.ceilings.matmul_tflops)
        out.print(f"Measured peaks: copy {copy} GB/s, matmul {matmul} TFLOPS")
    by_benchmark = defaultdict(list)
    # A program's kernels, often hundreds, are ranked by their share and get no table each.
    traced = [each for each in run.results if each.is_traced]
    for step, results in _by_step(traced).items():
        if step or len(results) == len(traced):
            print_shares(out, step_times(results), kernel_shares(results))
    for result in (each for each in run.results if not each.is_traced):
        by_benchmark[result.benchmark].append(result)
    for benchmark, results in by_benchmark.items():
        out.print(_table(benchmark, results, out))
    for (status, subject, message), results in _grouped_messages(run).items():
        line = f"{status}: {subject}{_cases_label(results)}: {message}"
        out.print(printable(line), style="red" if status in FAILURES else "dim", soft_wrap=True)
    for line in _sanitizer_lines(run):
        out.print(printable(line), soft_wrap=True)
    for note in run.notes:
        out.print(printable(note), style="dim", soft_wrap=True)
    counts = Counter(result.status for result in run.results)
    out.print(
        ", ".join(f"{count} {status}" for status, count in counts.items())
        + "; stopped early" * run.interrupted
    )


def _by_step(results: list[Result]) -> dict[str, list[Result]]:
    steps = defaultdict(list)
    for result in results:
        steps[result.step.name if result.step else ""].append(result)
    return steps


def _table(benchmark: str, results: list[Result], out: Console) -> Table:
    """Gives each provider a column if they all fit in the terminal, and otherwise a row."""
    shared = _shared_labels(results)
    providers = list(dict.fromkeys(printable(result.provider) for result in results))
    cases: dict[str, dict[str, Text]] = defaultdict(dict)
    for result in results:
        cases[printable(params_label(result.params))][printable(result.provider)] = _cell(result, shared)

    def empty(*columns: Column) -> Table:
        caption = Text(f" All: {', '.join(shared)}", style="dim") if shared else None
        first = Column(Text(printable(benchmark)), overflow="fold")
        return Table(
            first, *columns, box=box.SIMPLE_HEAD, pad_edge=False, caption=caption, caption_justify="left"
        )

    wide = empty(*(Column(Text(name), justify="right", overflow="fold") for name in providers))
    for case, cells in cases.items():
        wide.add_row(Text(case), *(cells.get(name, "") for name in providers))
    if len(providers) == 1 or out.measure(wide, options=out.options.update_width(10**6)).maximum <= out.width:
        return wide
    tall = empty(Column("provider", overflow="fold"), Column(justify="right", overflow="fold"))
    for case, cells in cases.items():
        for index, (name, cell) in enumerate(cells.items()):
            tall.add_row(Text("" if index else case), Text(name), cell, end_section=index == len(cells) - 1)
    return tall


def _labels(result: Result) -> list[str]:
    return [*result.flags, *(label for label in (result.method, result.cache) if label in ("events", "warm"))]


def _shared_labels(results: list[Result]) -> list[str]:
    """Returns the labels that apply to every figure of a table. They are printed once, below it."""
    each = [_labels(result) for result in results if result.status in ("ok", "compiled")]
    return [label for label in each[0] if all(label in other for other in each)] if len(each) > 1 else []


def _cell(result: Result, shared: list[str]) -> Text:
    if result.status == "compiled":
        registers = max(kernel.registers or 0 for kernel in result.kernels)
        spilled = max(kernel.spill_bytes or 0 for kernel in result.kernels)
        text = f"{registers} registers" + (f", {spilled} B spilled" if spilled else "")
    elif result.status == "ok" and result.value is not None:
        time = f"{_figure(result.time_ns / 1000)} µs  " if result.time_ns else ""
        text = printable(f"{time}{_figure(result.value)} {result.unit}")
    elif result.time_ns is None:
        return Text(result.status, style="red" if result.status in FAILURES else "dim")
    else:
        text = f"{_figure(result.time_ns / 1000)} µs"
        if result.flops and result.flops > COMPUTE_INTENSITY * (result.bytes or 0):
            text += f"  {_figure(tflops(result.flops, result.time_ns) or 0)} TFLOPS"
        elif result.bytes:
            text += f"  {_figure(gbps(result.bytes, result.time_ns) or 0)} GB/s"
    text = with_precision(text, result.precision)
    labels = [label for label in _labels(result) if label not in shared]
    return Text.assemble(text, (f" ({', '.join(labels)})" if labels else "", "dim"))


def _grouped_messages(run: Run) -> dict[tuple[str, str, str], list[Result]]:
    groups: dict[tuple[str, str, str], list[Result]] = defaultdict(list)
    for result in run.results:
        if result.message:
            groups[result.status, f"{result.benchmark} {result.provider}", result.message].append(result)
    return groups


def _cases_label(results: list[Result]) -> str:
    where = params_label(results[0].params) if len(results) == 1 else f"{len(results)} cases"
    return f" ({where})" if where else ""


def _sanitizer_lines(run: Run) -> list[str]:
    """Lists what compute-sanitizer found and what it could not check, and counts the clean results."""
    groups: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in run.results:
        found = [access.describe() for access in result.invalid_accesses or []]
        unchecked = [note.partition("\n")[0] for note in result.notes if note.startswith(NOT_SANITIZED)]
        for text in found + unchecked:
            groups[f"{result.benchmark} {result.provider}", text].append(result)
    lines = [f"{subject}{_cases_label(results)}: {text}" for (subject, text), results in groups.items()]
    if checked := [result for result in run.results if result.invalid_accesses is not None]:
        clean = sum(not result.invalid_accesses for result in checked)
        lines.append(f"no invalid access in {clean} of {len(checked)} checked")
    return [f"sanitizer: {line}" for line in lines]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
