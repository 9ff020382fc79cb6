"""`warpwatch watch`: measures benchmarks again each time that their source is saved."""

import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpwatch.cli.output.terminal import TerminalProgress, print_message, stop_on_signals
from warpwatch.cli.support.options import Device, Expression, ProjectName, Providers, Quick, Target, Timeout
from warpwatch.cli.support.run_target import find_run_target
from warpwatch.cli.support.wiring import load_settings
from warpwatch.schema.config.file import Project
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.env.prepare import Preparer
from warpwatch.worker.git.checkout import Checkout
from warpwatch.worker.host.credentials import conceal
from warpwatch.worker.host.processes import StoppedError
from warpwatch.worker.measure.request import Request

if TYPE_CHECKING:
    from warpwatch.worker.watch.attempts import SavedAttempt


def watch(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Benchmark files or folders. Default: the project's suite.")
    ] = None,
    expression: Expression = None,
    provider: Providers = None,
    quick: Quick = False,
    against: Annotated[
        str | None,
        typer.Option(metavar="REF", help="The base, or '' for none. Default: the project's main branch."),
    ] = None,
    best: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="At the end, write the best attempt's source here.")
    ] = None,
    env: Annotated[str | None, typer.Option(help="The environment to measure in.")] = None,
    project: ProjectName = None,
    device: Device = "auto",
    target: Target = Request.target,
    timeout: Timeout = Request.timeout_s,
) -> None:
    """Measure on each save, against the last save and a base. Ctrl-C ends it and lists the attempts."""
    # Comparing needs numpy, which would slow the start of every other command.
    from warpwatch.cli.output.watch_report import TerminalWatchReport, print_attempts
    from warpwatch.worker.watch.attempts import AttemptLog
    from warpwatch.worker.watch.watcher import Watcher

    settings, config = load_settings()
    conceal(config)
    run_target = find_run_target(config, project, paths or [])
    if not run_target.request.paths:
        raise WarpwatchError("watch needs your benchmarks: name them, or set the project's `suite`")
    if best:
        _require_empty(best)
    request = replace(
        run_target.request,
        expression=expression,
        providers=provider or [],
        quick=quick,
        counters=False,
        kernel_times=False,
        commands=[],
        ceilings=False,
        device=device,
        target=target,
        timeout_s=timeout,
    )
    configured = config.projects.get(request.project, Project())
    if against is None and request.commit:
        against = _default_base(request.paths[0], configured.branch)
    environment, log = env or (run_target.environments or ["default"])[0], AttemptLog(configured)
    try:
        with stop_on_signals() as stop, suppress(StoppedError):
            preparer = Preparer(config, settings.home, stop, print_message)
            report = TerminalWatchReport(against)
            Watcher(request, environment, preparer, TerminalProgress, report, log).watch(against)
    finally:
        # The source is written first, since nothing can be printed to a terminal that was closed.
        winner = log.best()
        if best and winner:
            best = _write_source(winner, best)
        if log.attempts:
            print_attempts(log)
    if best and not winner:
        raise WarpwatchError(f"no attempt was both right and timed, so nothing was written to {best}")
    if best and winner:
        print_message(f"Wrote the source of attempt {winner.number} to {best}")


def _default_base(path: Path, branch: str) -> str | None:
    checkout = Checkout.around(path)
    return next(
        (ref for ref in (branch, f"origin/{branch}", "HEAD") if checkout and checkout.resolve(ref)), None
    )


def _require_empty(folder: Path) -> None:
    """It is checked now, and not after an hour's work. No file of the user's is ever overwritten."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise WarpwatchError(f"--best {folder} must be a new or an empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise WarpwatchError(f"--best {folder} cannot be written to")


def _write_source(attempt: "SavedAttempt", folder: Path) -> Path:
    """Returns the folder that it wrote to, which is a new one inside if files have arrived meanwhile."""
    if any(folder.glob("*")):
        folder = Path(tempfile.mkdtemp(prefix=f"attempt-{attempt.number}-", dir=folder))
    root = attempt.sources.root
    files = {os.path.normpath(root / name): content for name, content in attempt.sources.contents.items()}
    # A library may lie outside the root.
    top = os.path.commonpath([root, *files])
    for file, content in files.items():
        (copy := folder / Path(file).relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
    return folder
