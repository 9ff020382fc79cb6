"""What `run` and `record` do once they know what to measure: store each run, or compare with a commit."""

import json
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import typer

from warpwatch.cli.output.run_table import print_summary
from warpwatch.cli.output.terminal import TerminalProgress, print_line, print_message, stop_on_signals
from warpwatch.cli.support.options import check_report_options
from warpwatch.cli.support.wiring import connect
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import EVERY_PROVIDER, FAILURES, Result, Run, Status
from warpwatch.worker.env.prepare import Preparer
from warpwatch.worker.host.processes import StoppedError
from warpwatch.worker.measure.request import Request
from warpwatch.worker.spool import Spool, write_atomically

INTERRUPTED = 130


@dataclass(frozen=True)
class Delivery:
    """The options that say what becomes of the measurements. With ``against``, they go to the gate."""

    out: Path | None
    as_json: bool
    against: str | None
    changed: bool
    rounds: int | None
    threshold: float | None
    markdown: bool

    def __post_init__(self) -> None:
        of_the_gate = self.changed or self.markdown or self.rounds is not None or self.threshold is not None
        if self.against is None and of_the_gate:
            raise WarpwatchError("--changed, --rounds, --threshold and --markdown go with --against REF")
        check_report_options(self.threshold, self.markdown, self.as_json)


def measure_and_deliver(
    request: Request, environments: Sequence[str], delivery: Delivery, config: Config, settings: Settings
) -> int:
    """Returns the command's exit status."""
    names, out = list(dict.fromkeys(environments)), delivery.out
    if delivery.against is not None:
        return _compare(request, names[0], delivery, config, settings)
    save = _file_writer(out, names) if out else run_uploader(settings, config)
    with stop_on_signals() as stop:
        runs, complete = measure_each(request, names, config, settings, stop, save, show=not delivery.as_json)
    if delivery.as_json:
        typer.echo(f"[{','.join(each.to_json() for each in runs)}]")
    complete &= not any(_failed_commands(request, run) for run in runs)
    return (
        INTERRUPTED if stop.is_set() else exit_status([{r.status for r in e.results} for e in runs], complete)
    )


def _failed_commands(request: Request, run: Run) -> list[Result]:
    names = {command.name for command in request.commands}
    return [each for each in run.results if each.provider == EVERY_PROVIDER and each.benchmark in names]


def _compare(
    request: Request, environment: str, delivery: Delivery, config: Config, settings: Settings
) -> int:
    """With ``out``, each run is written too: run.json becomes run.base.1.json, and so on."""
    # Comparing needs numpy, which would slow the start of every other command.
    from warpwatch.cli.output.compare_table import comparison_status, report_comparison
    from warpwatch.worker.ab.gate import Gate, NothingToMeasure

    assert delivery.against is not None
    if delivery.out:
        _require_writable(delivery.out)
    with stop_on_signals() as stop:
        preparer = Preparer(config, settings.home, stop, print_message)
        limits = delivery.changed, delivery.rounds, delivery.threshold
        gate = Gate(delivery.against, environment, preparer, TerminalProgress, *limits)
        try:
            comparison, runs = gate.judge(request)
        except NothingToMeasure as reason:
            empty: dict[str, object] = {"counts": {}, "notes": [str(reason)], "items": [], "next": None}
            empty |= {"regressed": False, "inconclusive": False}
            print_line(json.dumps(empty) if delivery.as_json else str(reason))
            return 0
        except WarpwatchError:
            # Ctrl-C also reaches git, whose failure is then only a side effect.
            if not stop.is_set():
                raise
            return INTERRUPTED
        report_comparison(comparison, as_json=delivery.as_json, markdown=delivery.markdown)
        if out := delivery.out:
            for side, side_runs in runs.items():
                for number, run in enumerate(side_runs, 1):
                    write_atomically(out.with_stem(f"{out.stem}.{side}.{number}"), run.to_json() + "\n")
    return comparison_status(comparison)


def measure_each(
    request: Request,
    names: Sequence[str],
    config: Config,
    settings: Settings,
    stop: threading.Event,
    save: Callable[[Run], str],
    show: bool = True,
) -> tuple[list[Run], bool]:
    """Measures each environment, even if one fails. Returns the runs, and whether all were saved."""
    for name in names:
        # A mistyped name should fail now, and not after minutes of measuring the others.
        config.environment(name)
    runs, complete = [], True
    for name in names:
        if stop.is_set():
            break
        progress = TerminalProgress(name)
        try:
            # A live bar would garble the output of a recorded program.
            with nullcontext() if request.show_output else progress:
                preparer = Preparer(config, settings.home, stop, progress.say)
                measured = preparer.prepare(request, name).measure(progress)
            if measured is not None:
                # A mistyped command would otherwise stay on the dashboard as a broken benchmark.
                if (
                    request.show_output
                    and (failed := _failed_commands(request, measured)) == measured.results
                ):
                    raise WarpwatchError(f"nothing was recorded. {failed[0].message}")
                runs.append(measured)
                try:
                    message = save(measured)
                finally:
                    if show:
                        print_summary(measured)
                progress.say(message)
        except StoppedError:
            break
        except WarpwatchError as error:
            progress.say(f"warpwatch: {error}")
            complete = False
    return runs, complete


def run_uploader(settings: Settings, config: Config) -> Callable[[Run], str]:
    """Returns a function that stores a run, and any runs that earlier commands left in the spool."""
    if settings.url:
        # This sends nothing. It reports a malformed URL or token now, and not after minutes of measuring.
        with connect(settings, config):
            pass
    spool = Spool.of(settings)

    def store(run: Run) -> str:
        waiting = spool.put(run)
        try:
            with connect(settings, config) as client:
                refused = spool.deliver(client)
        except WarpwatchError as error:
            raise WarpwatchError(
                f"{error}\nThe run is kept in {waiting}, and will be sent with the next one."
            ) from None
        if refused:
            raise WarpwatchError("\n".join(refused))
        return f"Stored run {run.id}"

    return store


def _require_writable(out: Path) -> None:
    if out.is_dir():
        raise WarpwatchError(f"--out {out} is a folder; name a file")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WarpwatchError(f"--out {out} cannot be written: {error.filename}: {error.strerror}") from None
    if not os.access(out if out.exists() else out.parent, os.W_OK):
        raise WarpwatchError(f"--out {out} cannot be written")


def _file_writer(out: Path, names: Sequence[str]) -> Callable[[Run], str]:
    """Returns a function that writes a run. With several environments, run.json becomes run.NAME.json."""
    _require_writable(out)

    def write(run: Run) -> str:
        file = out.with_stem(f"{out.stem}.{quote(run.environment, safe='')}") if len(names) > 1 else out
        write_atomically(file, run.to_json() + "\n")
        return f"Wrote {file}"

    return write


def exit_status(statuses: Sequence[set[Status]], complete: bool) -> int:
    """Returns 1 if a result is wrong, and 2 if a run is missing or holds nothing but failures."""
    if any("wrong" in each for each in statuses):
        return 1
    unanswered = any(each & set(FAILURES) and not each & {"ok", "compiled"} for each in statuses)
    return 2 if unanswered or not complete else 0
