"""`warpwatch diagnose`: finds out by experiment why a case got slower, and what wins the time back."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpwatch.cli.output.terminal import TerminalProgress, print_message, stop_on_signals
from warpwatch.cli.support import options
from warpwatch.cli.support.measuring import INTERRUPTED
from warpwatch.cli.support.run_target import find_run_target
from warpwatch.cli.support.wiring import connect, load_settings
from warpwatch.schema.answers.diagnosis import MOST_CASES, Diagnosis
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Run, Selection
from warpwatch.schema.values import storable_text
from warpwatch.worker.env.prepare import Preparer
from warpwatch.worker.host.credentials import conceal
from warpwatch.worker.measure.request import Request
from warpwatch.worker.spool import write_atomically

if TYPE_CHECKING:
    from warpwatch.schema.answers.comparison import Comparison

_FILE_OF_A_CASE = re.compile(r"reproducer_\d+\.py|(base|head)_\d+\.json")


def diagnose(
    base: Annotated[str, typer.Argument(help="The fast side: a commit or an environment.")],
    head: Annotated[
        str, typer.Argument(help="The slow side: a commit, . for the working tree, or an environment.")
    ],
    paths: options.BenchmarkPaths = None,
    expression: options.Expression = None,
    provider: options.Providers = None,
    env: Annotated[str | None, typer.Option(help="For two commits: the environment of both.")] = None,
    project: options.ProjectName = None,
    cases: Annotated[
        int, typer.Option(min=1, max=MOST_CASES, help="How many of the worst cases to diagnose.")
    ] = 3,
    rounds: Annotated[
        int | None,
        typer.Option(
            min=1, max=100, help="The limit of rounds that find the slower cases. Default: 4, or 12 in doubt."
        ),
    ] = None,
    counters: Annotated[bool, typer.Option(help="Profile the slower cases with Nsight Compute.")] = True,
    device: options.Device = "auto",
    target: options.Target = Request.target,
    out: Annotated[Path, typer.Option(help="The folder for the report and the reproducers.")] = Path(
        "diagnosis"
    ),
    store: Annotated[bool, typer.Option("--store", help="Store the diagnosis, for the dashboard.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Find out by experiment why cases got slower between two commits or two environments."""
    # Comparing needs numpy, which would slow the start of every other command.
    from warpwatch.cli.output.diagnosis_table import print_diagnosis
    from warpwatch.worker.diagnose.procedure import Procedure
    from warpwatch.worker.diagnose.sides import prepared_sides

    settings, config = load_settings()
    conceal(config)
    if file := next((each for each in (out, *out.parents) if each.is_file()), None):
        raise WarpwatchError(f"--out: {file} is a file; name a folder")
    suite = find_run_target(config, project, paths or []).request
    if suite.commands and not suite.paths:
        raise WarpwatchError("only benchmark files can be diagnosed, and this project records commands")
    request = replace(
        suite,
        commands=[],
        kernel_times=False,
        expression=expression,
        providers=provider or [],
        counters=counters,
        device=device,
        target=target,
        selection=Selection(expression=expression and storable_text(expression), providers=provider or []),
    )
    with stop_on_signals() as stop:
        preparer = Preparer(config, settings.home, stop, print_message)
        try:
            with prepared_sides({"base": base, "head": head}, request, preparer, env) as sides:
                procedure = Procedure(
                    sides, TerminalProgress, config.projects.get(request.project), cases, rounds
                )
                diagnosis, comparison, runs = procedure.diagnose()
        except WarpwatchError:
            if stop.is_set():
                raise typer.Exit(INTERRUPTED) from None
            raise
    if as_json:
        typer.echo(diagnosis.model_dump_json())
    else:
        print_diagnosis(diagnosis)
    if diagnosis.cases:
        _write_files(diagnosis, runs, out)
    if diagnosis.cases and store:
        with connect(settings, config) as client:
            client.upload_diagnosis(diagnosis)
        print_message(f"Stored diagnosis {diagnosis.id}")
    if stop.is_set():
        raise typer.Exit(INTERRUPTED)
    raise typer.Exit(0 if runs else 2 if diagnosis.cases else _without_cases(comparison))


def _write_files(diagnosis: Diagnosis, runs: dict[int, tuple[Run, Run]], folder: Path) -> None:
    from warpwatch.analysis.compare.report.diagnosis import as_markdown

    files = {"report.md": as_markdown(diagnosis), "diagnosis.json": diagnosis.model_dump_json() + "\n"}
    for index, (base, head) in runs.items():
        case, number = diagnosis.cases[index], index + 1
        files |= {f"reproducer_{number}.py": case.reproducer} if case.reproducer else {}
        files |= {f"base_{number}.json": base.to_json() + "\n", f"head_{number}.json": head.to_json() + "\n"}
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / "diagnosis.json").exists():
        # An earlier diagnosis's reproducer would be taken for that of this one's case of the same number.
        for old in folder.iterdir():
            if _FILE_OF_A_CASE.fullmatch(old.name) and old.name not in files:
                old.unlink()
    for name, text in files.items():
        write_atomically(folder / name, text)
    print_message(f"\nWrote {', '.join(files)} to {folder}")


def _without_cases(comparison: "Comparison") -> int:
    """Says why there was nothing to diagnose. That is an answer only if every case could be judged."""
    from warpwatch.analysis.compare.report import phrases

    print_message(f"No case was shown to be slower: {phrases.tally(comparison)}")
    failed = comparison.counts.keys() & {"broke", "failing"}
    if failed:
        print_message("A case that fails has no time to explain. `warpwatch run` shows its error.")
    return 2 if failed or comparison.inconclusive else 0
