"""`warpwatch tune`: chooses the built-in suite's kernel configurations for this GPU model."""

from pathlib import Path
from typing import Annotated

import typer

from warpwatch.cli.output.terminal import TerminalProgress, stop_on_signals
from warpwatch.cli.support.measuring import INTERRUPTED
from warpwatch.cli.support.options import Expression
from warpwatch.cli.support.wiring import load_settings
from warpwatch.schema.config.file import NEWEST_TRITON
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.env.prepare import Preparer
from warpwatch.worker.host.processes import StoppedError
from warpwatch.worker.measure.request import Request
from warpwatch.worker.spool import write_atomically
from warpwatch.worker.tune.candidates import time_candidates
from warpwatch.worker.tune.winners import keep_winners


def tune(
    expression: Expression = None,
    env: Annotated[str, typer.Option(help="The environment to tune under.")] = NEWEST_TRITON,
    out: Annotated[Path | None, typer.Option(help="Also write the candidates' run to this file.")] = None,
) -> None:
    """Tune the built-in suite's kernels on this GPU, and keep the winners in the data folder."""
    settings, config = load_settings()
    request = Request("tuning", expression=expression)
    with stop_on_signals() as stop, TerminalProgress(env) as progress:
        try:
            interpreter = Preparer(config, settings.home, stop, progress.say).interpreter(request, env)
            run = time_candidates(request, interpreter, settings.home, progress, stop)
        except StoppedError:
            run = None
    if run is None:
        raise typer.Exit(INTERRUPTED)
    if out:
        write_atomically(out, run.to_json() + "\n")
    if run.machine.arch is None:
        raise WarpwatchError(f"configurations are kept for NVIDIA GPUs, and this is a {run.machine.device}")
    file = keep_winners(settings.home, run, typer.echo)
    typer.echo(f"Wrote {file}" if file else "This release needs no configurations of its own.", err=True)
    if run.interrupted:
        typer.echo("The run ended early, and the other cases keep their configurations.", err=True)
        raise typer.Exit(INTERRUPTED if stop.is_set() else 2)
