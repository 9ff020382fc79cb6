"""`warpwatch report`: writes the charts as a static site."""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpwatch.cli.output.terminal import TerminalProgress, print_line
from warpwatch.cli.support.options import AsJson, OnlyProject
from warpwatch.cli.support.wiring import connect, load_settings, open_database
from warpwatch.schema.errors import WarpwatchError

if TYPE_CHECKING:
    from warpwatch.client import Client

MAX_PAGES = 1000


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the site.")],
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[RUN_FILE]...", help="Default: the stored runs.")
    ] = None,
    project: OnlyProject = None,
    pages: Annotated[int, typer.Option(min=1, help="Write at most this many pages.")] = MAX_PAGES,
    as_json: AsJson = False,
) -> None:
    """Write the charts as a static site, which opens from disk."""
    from warpwatch.web.static_site.crawl import crawl
    from warpwatch.web.static_site.folder import INDEX, check_folder, write_site

    check_folder(folder)
    with ExitStack() as stack:
        client = _site(stack, files or [])
        client.narrow_to(project)
        shown = {each.name for each in client.projects()}
        if project and shown - {project}:
            raise WarpwatchError("the server is too old to show one project alone; upgrade Warpwatch there")
        if not shown:
            where = f" of the project {project}" if project else ""
            raise WarpwatchError(f"there are no runs{where} to report; `warpwatch run` makes one")
        with TerminalProgress(str(folder)) as progress:
            made = crawl(
                client.page, pages, lambda done, total: progress.advance("Rendering", done, total, "")
            )
    write_site(folder, made.files)
    if as_json:
        typer.echo(json.dumps({"index": str(folder / INDEX), "pages": made.pages, "left_out": made.left_out}))
    else:
        more = f" {made.left_out:,} more were left out; --pages raises the limit." if made.left_out else ""
        print_line(f"Wrote {made.pages:,} pages.{more} Open {folder / INDEX}")


def _site(stack: ExitStack, files: list[Path]) -> "Client":
    """Connects to the configured server or the local database. Run files go into a temporary database."""
    from warpwatch.api.app import create_api
    from warpwatch.client import Client
    from warpwatch.client.in_process import InProcessTransport
    from warpwatch.formats.base.options import Options
    from warpwatch.formats.detect import read_path
    from warpwatch.web.app import add_pages

    settings, config = load_settings()
    if files:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="warpwatch-")))
        settings = settings.model_copy(update={"home": home, "database_url": None})
    elif settings.url:
        return stack.enter_context(connect(settings, config))
    site = create_api(stack.enter_context(open_database(settings)), config, settings, trusted=True)
    add_pages(site)
    client = stack.enter_context(Client("http://local", transport=InProcessTransport(site)))
    for file in files:
        for run in read_path(file, Options()):
            client.upload(run)
    return client
