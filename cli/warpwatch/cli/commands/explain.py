"""`warpwatch explain`: says why a kernel is slow."""

from pathlib import Path
from typing import Annotated

import typer

from warpwatch.schema.errors import WarpwatchError


def explain(
    file: Annotated[Path, typer.Argument(help="A profiler's file or folder, or a run document.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print an object for each launch.")] = False,
) -> None:
    """Say what bounds each kernel of a file, what it loses time to, and what to try."""
    from pydantic import TypeAdapter

    from warpwatch.analysis.findings.explain import explain as explain_run
    from warpwatch.cli.output.findings_table import print_explanations
    from warpwatch.formats.base.options import Options
    from warpwatch.formats.detect import read_path
    from warpwatch.schema.answers.findings import Explanation

    explained = [(run, explain_run(run)) for run in read_path(file, Options())]
    everything = [each for _, explanations in explained for each in explanations]
    if not everything:
        raise WarpwatchError(
            f"{file}: it names no kernel, so there is nothing to explain; give a file from Nsight Compute or "
            "msprof, or a run of GPU kernels"
        )
    if as_json:
        typer.echo(TypeAdapter(list[Explanation]).dump_json(everything, indent=2))
        return
    for run, explanations in explained:
        if explanations:
            print_explanations(run, explanations)
