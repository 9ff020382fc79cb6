"""`warpwatch compare`: says what got slower between a base and a head."""

from typing import Annotated

import typer

from warpwatch.cli.support.options import check_report_options
from warpwatch.schema.errors import WarpwatchError


def compare(
    sides: Annotated[
        list[str],
        typer.Argument(
            metavar="[BASE] HEAD",
            help="A file, run id, commit, environment or version. The default BASE is the fork point.",
        ),
    ],
    project: Annotated[str | None, typer.Option(help="Use only the runs of this project.")] = None,
    env: Annotated[
        str | None, typer.Option("--env", "--environment", help="Use only the runs of this environment.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="Use only the runs on this device.")] = None,
    source: Annotated[str | None, typer.Option(help="Use only the runs that this tool measured.")] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="The smallest change that matters.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="List the unchanged pairs too.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a pull request's comment.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print what GET /compare answers.")] = False,
) -> None:
    """Say what got slower, and why. Exits with 1 on a regression, and with 2 where there is no answer."""
    from warpwatch.cli.output.compare_table import comparison_status, report_comparison
    from warpwatch.cli.support.run_source import compare_sides

    if len(sides) > 2:
        raise WarpwatchError(f"compare takes a base and a head, and got {len(sides)} sides")
    check_report_options(threshold, markdown, as_json)
    filters = {"project": project, "environment": env, "device": device, "source": source}
    comparison = compare_sides(sides[0] if len(sides) == 2 else None, sides[-1], filters, threshold)
    report_comparison(comparison, as_json=as_json, markdown=markdown, everything=everything)
    raise typer.Exit(comparison_status(comparison))
