"""`warpwatch mcp`: serves coding agents over the Model Context Protocol."""

from importlib.util import find_spec
from typing import Annotated

import typer

from warpwatch.cli.support.options import Device, Target, Timeout
from warpwatch.cli.support.wiring import load_settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.host.credentials import conceal
from warpwatch.worker.measure.request import Request


def mcp(
    port: Annotated[
        int | None,
        typer.Option(
            min=1, max=65535, help="Serve HTTP on 127.0.0.1 and not stdio. It then measures nothing."
        ),
    ] = None,
    device: Device = "auto",
    target: Target = Request.target,
    timeout: Timeout = Request.timeout_s,
) -> None:
    """Let a coding agent read results and measure the working tree. Its client starts this command."""
    if find_spec("mcp") is None:
        raise WarpwatchError("this needs the MCP SDK; install it with `pip install '.[mcp]'` in the checkout")
    from warpwatch.cli.agent.server import serve_http, serve_stdio
    from warpwatch.cli.agent.stored_tools import StoredTools
    from warpwatch.cli.agent.working_tree import WorkingTree

    settings, config = load_settings()
    conceal(config)
    stored = StoredTools(settings, config)
    if port is None:
        defaults = Request("", device=device, target=target, timeout_s=timeout)
        serve_stdio(stored, WorkingTree(settings, defaults))
    elif settings.url:
        serve_http(stored, port)
    else:
        raise WarpwatchError(
            "--port needs WARPWATCH_URL, or it would open the local database to every user of this machine"
        )
