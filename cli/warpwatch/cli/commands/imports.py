"""`warpwatch import`: store other tools' files."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from warpwatch.cli.support.wiring import connect, load_settings
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.values import storable_text
from warpwatch.worker.git.checkout import Checkout

if TYPE_CHECKING:
    from warpwatch.formats.base.options import Options
    from warpwatch.formats.base.report import TableReport
    from warpwatch.schema.run import Run


def import_files(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="Files, msprof folders, or - for standard input.")],
    project: Annotated[
        str | None, typer.Option(help="Defaults to the configured project, or else the repository's name.")
    ] = None,
    commit: Annotated[
        str | None, typer.Option(help="What was measured: a full SHA, or any name that git knows here.")
    ] = None,
    branch: Annotated[str | None, typer.Option(help="The commit's branch.")] = None,
    device: Annotated[str | None, typer.Option(help='The GPU, such as "NVIDIA H200".')] = None,
    environment: Annotated[str | None, typer.Option("--env", help="The environment's name.")] = None,
    date: Annotated[str | None, typer.Option(help="When it was measured, such as 2026-03-01T14:30.")] = None,
    software: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VERSION", help="Such as triton=3.6.0. Repeatable.")
    ] = None,
    unit: Annotated[
        str | None, typer.Option(help="For figures that the file gives without one: ms, GB/s, TFLOPS.")
    ] = None,
    benchmark: Annotated[str | None, typer.Option(help="Names a table's benchmark.")] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=NAME",
            help="The role of a table's column, such as value=p50 or axis=M,N. Repeatable.",
        ),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None,
        typer.Option(help="The decimal mark, where the file leaves it open."),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="Whether 01/02/2026 has its day or its month first.")
    ] = None,
    launches: Annotated[
        bool, typer.Option("--launches", help="A result for each launch of a timeline, instead of pooling.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Read the files, and store nothing.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print what was stored; with --dry-run, the run documents.")
    ] = False,
) -> None:
    """Store the files of profilers and of other benchmark tools."""
    from warpwatch.cli.support.commit_lookup import CommitLookup
    from warpwatch.formats.option_parsing import ImportOptions

    settings, config = load_settings()
    checkout = Checkout.around(Path.cwd())
    only = next(iter(config.projects)) if len(config.projects) == 1 else None
    typed = ImportOptions.model_validate(context.params)
    if checkout:
        options = typed.options(config, only or checkout.name, CommitLookup(checkout.root).find)
    else:
        options = typed.options(config, only)
    # Every file is read before any is stored, so that an error in the last one stores nothing.
    read = {storable_text(str(file)): _read(file, options) for file in dict.fromkeys(files)}
    if dry_run and as_json:
        typer.echo(f"[{','.join(run.to_json() for runs, _ in read.values() for run in runs)}]")
    else:
        _store(read, settings, config, dry_run, as_json)


def _read(file: Path, options: "Options") -> tuple[list["Run"], "TableReport"]:
    from warpwatch.formats.base.report import TableReport
    from warpwatch.formats.detect import read_bytes, read_path

    report = TableReport()
    if str(file) == "-":
        return read_bytes("-", sys.stdin.buffer.read(), options, report), report
    return read_path(file, options, report), report


def _store(
    read: dict[str, tuple[list["Run"], "TableReport"]],
    settings: Settings,
    config: Config,
    dry_run: bool,
    as_json: bool,
) -> None:
    from warpwatch.cli.output.import_table import print_import
    from warpwatch.formats.summary import describe

    reports = []
    with nullcontext() if dry_run else connect(settings, config) as client:
        for name, (runs, table) in read.items():
            stored = [
                (run, describe(run, bool(client and client.upload(run)), table if run is runs[0] else None))
                for run in runs
            ]
            reports += [{"file": name, **summary.model_dump(mode="json")} for _, summary in stored]
            if not as_json:
                print_import(name, stored, dry_run, settings.url)
    if as_json:
        typer.echo(json.dumps(reports))
