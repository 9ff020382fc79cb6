"""`warpwatch run`: measures benchmarks on this machine, and stores the run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from warpwatch.cli.support import options
from warpwatch.cli.support.measuring import Delivery, measure_and_deliver
from warpwatch.cli.support.run_target import experiments_target, find_run_target
from warpwatch.cli.support.wiring import load_settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Selection
from warpwatch.schema.values import LONGEST_NAME, Params, Scalar, params_label, storable_text
from warpwatch.worker.host.credentials import conceal
from warpwatch.worker.measure.extra.sanitizer import NOT_FOUND, find_sanitizer
from warpwatch.worker.measure.request import Request


def run(
    paths: options.BenchmarkPaths = None,
    expression: options.Expression = None,
    provider: options.Providers = None,
    benchmark: Annotated[
        list[str] | None, typer.Option(help="Measure only the benchmark with this name or tag. Repeatable.")
    ] = None,
    case: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="""With --benchmark: only this case, as in '{"N":256}'."""),
    ] = None,
    quick: options.Quick = False,
    experiments: Annotated[
        bool, typer.Option("--experiments", help="Measure the built-in experiments, which isolate effects.")
    ] = False,
    env: options.MeasuredEnvironments = None,
    out: options.RunFile = None,
    project: options.RunProject = None,
    counters: Annotated[
        bool | None, typer.Option(help="Add a pass under Nsight Compute.", show_default=False)
    ] = None,
    sanitize: Annotated[
        bool, typer.Option("--sanitize", help="Add a pass under compute-sanitizer, to find invalid accesses.")
    ] = False,
    device: options.Device = "auto",
    target: options.Target = Request.target,
    timeout: options.Timeout = Request.timeout_s,
    against: options.Against = None,
    changed: Annotated[
        bool, typer.Option("--changed", help="With --against: only benchmarks that the changes affect.")
    ] = False,
    rounds: options.Rounds = None,
    threshold: options.Threshold = None,
    markdown: options.Markdown = False,
    as_json: options.RunsAsJson = False,
) -> None:
    """Measure benchmarks on this machine, and store the run. With --against, say what got slower."""
    delivery = Delivery(out, as_json, against, changed, rounds, threshold, markdown)
    if against is not None and (experiments or len(set(env or [])) > 1):
        raise WarpwatchError("--against compares two commits of your own benchmarks, in one environment")
    if sanitize and find_sanitizer() is None:
        raise WarpwatchError(f"--sanitize cannot run: {NOT_FOUND}. Install the toolkit, or set CUDA_HOME")
    settings, config = load_settings()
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
    environments = env or run_target.environments or ["default"]
    raise typer.Exit(measure_and_deliver(request, environments, delivery, config, settings))


def _parse_case(text: str, benchmarks: Sequence[str] | None) -> dict[str, Scalar]:
    if not benchmarks:
        raise WarpwatchError("--case goes with --benchmark NAME")
    try:
        return TypeAdapter(Params).validate_json(text)
    except ValidationError as error:
        raise WarpwatchError(f"--case is a JSON object of params: {error.errors()[0]['msg']}") from None
