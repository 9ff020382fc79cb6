"""`warpwatch run`: measures benchmarks on this machine, and stores the run."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer
from pydantic import TypeAdapter, ValidationError

from warpwatch.cli.output.run_table import print_summary
from warpwatch.cli.output.terminal import TerminalProgress, print_message, stop_on_signals
from warpwatch.cli.support.options import Device, Quick, Target, Timeout
from warpwatch.cli.support.run_target import experiments_target, find_run_target
from warpwatch.cli.support.wiring import connect
from warpwatch.schema.config.file import Config, load_config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import FAILURES, Run, Selection, Status
from warpwatch.schema.values import LONGEST_NAME, Params, Scalar, params_label, storable_text
from warpwatch.worker.env.prepare import Preparer
from warpwatch.worker.host.credentials import conceal
from warpwatch.worker.host.processes import StoppedError
from warpwatch.worker.measure.extra.sanitizer import NOT_FOUND, find_sanitizer
from warpwatch.worker.measure.request import Request
from warpwatch.worker.spool import Spool, write_atomically

INTERRUPTED = 130


def run(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Benchmark files or folders. Default: the project's suite, or the built-in one."),
    ] = None,
    expression: Annotated[
        str | None, typer.Option("-k", metavar="EXPR", help='Select cases: "softmax and not N=256".')
    ] = None,
    provider: Annotated[
        list[str] | None, typer.Option(help="Measure only this provider. Repeatable.")
    ] = None,
    benchmark: Annotated[
        list[str] | None, typer.Option(help="Measure only the benchmark with this name or tag. Repeatable.")
    ] = None,
    case: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="""With --benchmark: only this case, as in '{"N":256}'."""),
    ] = None,
    quick: Quick = False,
    experiments: Annotated[
        bool, typer.Option("--experiments", help="Measure the built-in experiments, which isolate effects.")
    ] = False,
    env: Annotated[
        list[str] | None,
        typer.Option(help="A configured environment, triton-X.Y[.Z] or triton-latest. Repeatable."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the run to this file instead of storing it.")
    ] = None,
    project: Annotated[str | None, typer.Option(help="The project that the run belongs to.")] = None,
    counters: Annotated[
        bool | None, typer.Option(help="Add a pass under Nsight Compute.", show_default=False)
    ] = None,
    sanitize: Annotated[
        bool, typer.Option("--sanitize", help="Add a pass under compute-sanitizer, to find invalid accesses.")
    ] = False,
    device: Device = "auto",
    target: Target = Request.target,
    timeout: Timeout = Request.timeout_s,
    against: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Compare the working tree with this commit. Stores nothing."),
    ] = None,
    changed: Annotated[
        bool, typer.Option("--changed", help="With --against: only benchmarks that the changes affect.")
    ] = False,
    rounds: Annotated[
        int | None,
        typer.Option(
            min=1, max=100, help="With --against: the limit of rounds. Default: 4, or 12 while in doubt."
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="With --against: the smallest change that matters."),
    ] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="With --against: print a pull request's comment.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a list of the run documents; with --against, the verdicts.")
    ] = False,
) -> None:
    """Measure benchmarks on this machine, and store the run. With --against, say what got slower."""
    if against is None and (changed or markdown or rounds is not None or threshold is not None):
        raise WarpwatchError("--changed, --rounds, --threshold and --markdown go with --against REF")
    if against is not None and (experiments or len(set(env or [])) > 1):
        raise WarpwatchError("--against compares two commits of your own benchmarks, in one environment")
    if markdown and as_json:
        raise WarpwatchError("choose one of --markdown and --json")
    if threshold is not None and not 0 <= threshold <= 1000:
        raise WarpwatchError(f"--threshold is a percentage from 0 to 1000, not {threshold}")
    if sanitize and find_sanitizer() is None:
        raise WarpwatchError(f"--sanitize cannot run: {NOT_FOUND}. Install the toolkit, or set CUDA_HOME")
    settings = Settings()
    config = load_config(settings.config)
    conceal(config)
    if experiments and paths:
        raise WarpwatchError("--experiments is a suite of its own, and takes no paths")
    run_target = (
        experiments_target(settings.home, project)
        if experiments
        else find_run_target(config, project, paths or [])
    )
    for kind, names in (("provider", provider), ("benchmark", benchmark)):
        if not all(name.isprintable() and 0 < len(name) <= LONGEST_NAME for name in names or []):
            raise WarpwatchError(f"a {kind}'s name is printable text of 1 to {LONGEST_NAME} characters")
    params = None if case is None else _parse_case(case, benchmark)
    narrowed = " ".join(filter(None, [expression, params_label(params or {})]))
    named = [storable_text(str(path)) for path in paths or []]
    request = replace(
        run_target.request,
        expression=expression,
        benchmarks=benchmark or [],
        cases=[] if params is None else [(name, params) for name in benchmark or []],
        providers=provider or [],
        quick=quick,
        counters=not quick and against is None if counters is None else counters,
        sanitize="all" if sanitize else "none",
        device=device,
        target=target,
        timeout_s=timeout,
        selection=Selection(
            paths=named,
            expression=storable_text(narrowed) or None,
            benchmarks=benchmark or [],
            providers=provider or [],
            quick=quick,
        ),
    )
    names = list(dict.fromkeys(env or run_target.environments or ["default"]))
    if against is not None:
        # Comparing needs numpy, which would slow the start of every other command.
        from warpwatch.cli.commands.run_against import run_gate
        from warpwatch.worker.ab.gate import Gate

        if out:
            _require_writable(out)
        with stop_on_signals() as stop:
            preparer = Preparer(config, settings.home, stop, print_message)
            gate = Gate(against, names[0], preparer, TerminalProgress, changed, rounds, threshold)
            try:
                status = run_gate(gate, request, out, as_json=as_json, markdown=markdown)
            except WarpwatchError:
                # Ctrl-C also reaches git, whose failure is then only a side effect.
                if not stop.is_set():
                    raise
                status = INTERRUPTED
        raise typer.Exit(status)
    save = _file_writer(out, names) if out else run_uploader(settings, config)
    with stop_on_signals() as stop:
        runs, complete = measure_each(request, names, config, settings, stop, save, show=not as_json)
    if as_json:
        typer.echo(f"[{','.join(each.to_json() for each in runs)}]")
    raise typer.Exit(
        INTERRUPTED
        if stop.is_set()
        else exit_status([{r.status for r in each.results} for each in runs], complete)
    )


def _parse_case(text: str, benchmarks: Sequence[str] | None) -> dict[str, Scalar]:
    if not benchmarks:
        raise WarpwatchError("--case goes with --benchmark NAME")
    try:
        return TypeAdapter(Params).validate_json(text)
    except ValidationError as error:
        raise WarpwatchError(f"--case is a JSON object of params: {error.errors()[0]['msg']}") from None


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
            with progress:
                preparer = Preparer(config, settings.home, stop, progress.say)
                measured = preparer.prepare(request, name).measure(progress)
            if measured is not None:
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
