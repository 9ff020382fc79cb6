"""`warpwatch tune`: chooses the built-in suite's kernel configurations for this GPU's architecture."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from warpwatch.cli.output.terminal import TerminalProgress, stop_on_signals
from warpwatch.cli.support.measuring import INTERRUPTED
from warpwatch.schema.config.file import NEWEST_TRITON, load_config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import FAILURES, Result, Run
from warpwatch.schema.values import params_label
from warpwatch.worker.env.prepare import Preparer
from warpwatch.worker.env.runtime_copy import copy_runtime, source_of
from warpwatch.worker.host.processes import StoppedError
from warpwatch.worker.measure.request import Request
from warpwatch.worker.spool import write_atomically

# A new configuration shows as a change in every history, so it must be this much faster than the old one.
MARGIN = 1.002

Tables = dict[str, list[dict[str, Any]]]


def tune(
    expression: Annotated[
        str | None, typer.Option("-k", metavar="EXPR", help='Select cases: "mxfp8 and size=8192".')
    ] = None,
    env: Annotated[str, typer.Option(help="The environment to tune under.")] = NEWEST_TRITON,
    out: Annotated[Path | None, typer.Option(help="Also write the candidates' run to this file.")] = None,
) -> None:
    """Tune the built-in suite's kernels on this GPU, and write the winners into the installed suite."""
    settings, folder = Settings(), source_of("suite") / "configurations"
    if not os.access(folder, os.W_OK):
        raise WarpwatchError(
            f"{folder} cannot be written; tune in a checkout, or in an installation of yours"
        )
    config, candidates = load_config(settings.config), copy_runtime(settings.home).candidates
    request = Request("tuning", paths=[candidates], expression=expression, device="gpu", counters=False)
    with stop_on_signals() as stop, TerminalProgress(env) as progress:
        try:
            run = Preparer(config, settings.home, stop, progress.say).prepare(request, env).measure(progress)
        except StoppedError:
            run = None
    if run is None:
        raise typer.Exit(INTERRUPTED)
    if run.machine.arch is None:
        raise WarpwatchError(f"configurations are kept for NVIDIA GPUs, and this is a {run.machine.device}")
    write_winners(file := folder / f"{run.machine.arch}.json", run)
    typer.echo(f"Wrote {file}", err=True)
    if out:
        write_atomically(out, run.to_json() + "\n")
    if run.interrupted:
        typer.echo("The run ended early, and the other cases keep their configurations.", err=True)
        raise typer.Exit(INTERRUPTED if stop.is_set() else 2)


def write_winners(file: Path, run: Run) -> None:
    """A case keeps its configuration if it was not measured, or if no candidate was correct."""
    tables: Tables = json.loads(file.read_bytes())["kernels"] if file.exists() else {}
    candidates: dict[tuple[str, str], list[Result]] = {}
    for result in run.results:
        label = params_label(result.params)
        if result.status == "ok":
            candidates.setdefault((result.benchmark, label), []).append(result)
        elif result.status in FAILURES:
            cause = (result.message or "").partition("\n")[0]
            typer.echo(f"{result.benchmark} {label}, {result.provider}: {result.status}: {cause}", err=True)
    if not candidates:
        raise WarpwatchError(f"no candidate could be timed: {run.results[0].message}")
    for (kernel, label), results in candidates.items():
        rows = tables.setdefault(kernel, [])
        if (row := next((each for each in rows if each["case"] == results[0].params), None)) is None:
            rows.append(row := {"case": results[0].params, "choice": None})
        winner = _winner(results, row["choice"])
        typer.echo(f"{kernel} {label}: {winner.provider}{' (kept)' * (_choice(winner) == row['choice'])}")
        row["choice"] = _choice(winner)
    write_atomically(file, _text(f"{run.machine.device}, Triton {run.software.get('triton')}", tables))


def _winner(results: list[Result], present: dict[str, int] | None) -> Result:
    return min(results, key=lambda each: (each.time_ns or 0) * (1 if _choice(each) == present else MARGIN))


def _choice(result: Result) -> dict[str, int]:
    return {key: int(value) for key, value in (word.split("=") for word in result.provider.split())}


def _text(origin: str, tables: Tables) -> str:
    """Formats the JSON with one case on each line, so that a diff shows which case changed."""
    blocks = [
        f"  {json.dumps(kernel)}: [\n" + ",\n".join(f"    {json.dumps(row)}" for row in rows) + "\n  ]"
        for kernel, rows in tables.items()
    ]
    return f'{{"tuned_on": {json.dumps(origin)}, "kernels": {{\n' + ",\n".join(blocks) + "\n}}\n"
