"""The `warpwatch` command."""

import sys
import traceback
from importlib.metadata import version
from typing import Annotated

import typer

from warpwatch.cli.commands import (
    alerts,
    backfill,
    backup,
    compare,
    diagnose,
    doctor,
    enqueue,
    explain,
    imports,
    init,
    jobs,
    join,
    mcp,
    record,
    report,
    run,
    serve,
    status,
    token,
    tune,
    up,
    watch,
    worker,
)
from warpwatch.schema.errors import WarpwatchError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(up.up)
app.command()(run.run)
# Whatever follows the command's first word is the command's own.
app.command(context_settings={"allow_interspersed_args": False})(record.record)
app.command("import")(imports.import_files)
_MEASURING = watch.watch, mcp.mcp, diagnose.diagnose, tune.tune
_READING = status.status, compare.compare, explain.explain, report.report
_SERVING = serve.serve, enqueue.enqueue, backfill.backfill, worker.worker, worker.beat
_MAINTAINING = init.init, doctor.doctor, join.join, backup.export, backup.restore, backup.delete
for command in (*_MEASURING, *_READING, *_SERVING, *_MAINTAINING):
    app.command()(command)
app.add_typer(alerts.app, name="alerts")
app.add_typer(jobs.app, name="jobs")
app.add_typer(token.app, name="token")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(version("warpwatch"))
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Benchmark GPU kernels across commits and Triton releases."""


def main() -> None:
    try:
        app(prog_name="warpwatch")
    except WarpwatchError as error:
        typer.echo(f"warpwatch: {error}", err=True)
        sys.exit(2)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        typer.echo(f"warpwatch: {cause}", err=True)
        sys.exit(2)
    except Exception:
        # Python's own status would be 1, which CI reads as a regression.
        traceback.print_exc()
        sys.exit(2)
