"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.values import LONGEST_NAME


def checked_name(name: str | None) -> str | None:
    if name is not None and (not name.strip() or not name.isprintable() or len(name) > LONGEST_NAME):
        raise typer.BadParameter(f"a name has 1 to {LONGEST_NAME} printable characters")
    return name


def check_report_options(threshold: float | None, markdown: bool, as_json: bool) -> None:
    if markdown and as_json:
        raise WarpwatchError("choose one of --markdown and --json")
    if threshold is not None and not 0 <= threshold <= 1000:
        raise WarpwatchError(f"--threshold is a percentage from 0 to 1000, not {threshold}")


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
Device = Annotated[Literal["auto", "gpu", "cpu"], typer.Option(help="With gpu, finding none is an error.")]
Target = Annotated[str, typer.Option(help="What to compile for when there is no GPU.")]
Timeout = Annotated[float, typer.Option(min=0.1, help="Seconds that one step of one result may take.")]

ProjectName = Annotated[
    str | None, typer.Option(callback=checked_name, help="Default: the configured project.")
]
OnlyProject = Annotated[str | None, typer.Option(callback=checked_name, help="Only this project.")]
Providers = Annotated[list[str] | None, typer.Option(help="Measure only this provider. Repeatable.")]
Environments = Annotated[
    list[str] | None, typer.Option("--env", help="An environment. Repeatable. Default: the project's.")
]
DeviceName = Annotated[str | None, typer.Option("--device", help="Words of a GPU's name, such as H100.")]
Select = Annotated[list[str] | None, typer.Option(help="A benchmark's name or tag. Repeatable.")]
Quick = Annotated[
    bool, typer.Option("--quick", help="Measure a few cases of each benchmark, without counters.")
]
BenchmarkPaths = Annotated[
    list[Path] | None,
    typer.Argument(help="Benchmark files or folders. Default: the project's suite, or the built-in one."),
]
Expression = Annotated[
    str | None, typer.Option("-k", metavar="EXPR", help='Select cases: "softmax and not N=256".')
]

# `run` and `record` share these.
MeasuredEnvironments = Annotated[
    list[str] | None,
    typer.Option(help="A configured environment, triton-X.Y[.Z] or triton-latest. Repeatable."),
]
RunFile = Annotated[Path | None, typer.Option(help="Write the run to this file instead of storing it.")]
RunProject = Annotated[str | None, typer.Option(help="The project that the run belongs to.")]
Against = Annotated[
    str | None, typer.Option(metavar="REF", help="Compare the working tree with this commit. Stores nothing.")
]
Rounds = Annotated[
    int | None,
    typer.Option(
        min=1, max=100, help="With --against: the limit of rounds. Default: 4, or 12 while in doubt."
    ),
]
Threshold = Annotated[
    float | None, typer.Option(metavar="PERCENT", help="With --against: the smallest change that matters.")
]
Markdown = Annotated[bool, typer.Option("--markdown", help="With --against: print a pull request's comment.")]
RunsAsJson = Annotated[
    bool, typer.Option("--json", help="Print a list of the run documents; with --against, the verdicts.")
]
