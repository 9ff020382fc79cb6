"""`warpwatch join`: continues a history after a benchmark was renamed or gained an axis."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpwatch.cli.support.options import AsJson, ProjectName
from warpwatch.cli.support.run_target import project_name
from warpwatch.cli.support.wiring import connect, load_settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.git.checkout import Checkout

if TYPE_CHECKING:
    from warpwatch.schema.api import Series

# Two series are joined only if they agree in these fields.
_MATCHING_FIELDS = ("provider", "device", "environment", "source", "method", "cache", "target")


def join(
    old: Annotated[str, typer.Argument(help="The benchmark's former name.")],
    new: Annotated[str | None, typer.Argument(help="Its new name. Default: unchanged.")] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AXIS=VALUE", help="A new axis, and the value that the old cases had. Repeatable."
        ),
    ] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Separate the old series from their successors.")
    ] = False,
    project: ProjectName = None,
    as_json: AsJson = False,
) -> None:
    """Join each of a benchmark's old series to the new one of the same case and provider."""
    settings, config = load_settings()
    project = project or project_name(config, Checkout.around(Path.cwd()))
    if any("=" not in each for each in param or []):
        raise WarpwatchError("--param takes AXIS=VALUE")
    gained = dict(each.split("=", 1) for each in param or [])
    with connect(settings, config) as client:
        if not (old_series := list(client.series(project, old))):
            raise WarpwatchError(f"the project {project} has no benchmark named {old}")
        if undo:
            changed = [client.join(each.id, None) for each in old_series if each.successor]
        else:
            new_ids = {_key(each, {}): each.id for each in client.series(project, new or old)}
            pairs = [(each.id, new_ids.get(_key(each, gained), each.id)) for each in old_series]
            changed = [client.join(one, other) for one, other in pairs if one != other]
            if not changed:
                raise WarpwatchError(
                    f"no series of {new or old} has the params and provider of one of {old}; "
                    "name a new axis with --param"
                )
    if as_json:
        typer.echo(f"[{','.join(each.model_dump_json() for each in changed)}]")
    typer.echo(f"{'Separated' if undo else 'Joined'} {len(changed)} of {len(old_series)} series.", err=True)


def _key(series: "Series", gained: dict[str, str]) -> tuple[object, ...]:
    params = gained | {axis: str(value) for axis, value in series.params.items()}
    return frozenset(params.items()), *(getattr(series, field) for field in _MATCHING_FIELDS)
