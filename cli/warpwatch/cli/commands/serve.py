"""`warpwatch serve`: serves the API and the pages."""

import errno
import gc
import ipaddress
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import typer

from warpwatch.cli.support.logs import log_as_json
from warpwatch.cli.support.options import Host, Port
from warpwatch.cli.support.wiring import build_app, load_settings, open_database
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError


def serve(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Serve the API and the pages."""
    # SIGTERM then ends the server as Ctrl-C does: after the requests in flight.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(*load_settings(), host, port) as url:
        typer.echo(f"Warpwatch is serving at {url}", err=True)
        threading.Event().wait()


@contextmanager
def serving(settings: Settings, config: Config, host: str, port: int) -> Iterator[str]:
    """Run the server in a thread. Yields its base URL once it answers."""
    import uvicorn

    from warpwatch.background.periodic import periodically
    from warpwatch.background.tasks import background_tasks
    from warpwatch.web.pages.overview import prepare_overview

    if as_json := settings.log_format == "json":
        log_as_json()
    with (
        _listen(host, port) as listener,
        open_database(settings) as database,
        background_tasks(database, config, settings) as wake,
        periodically("front page", lambda: prepare_overview(database, config), 2, backoff=20),
    ):
        address, port = listener.getsockname()[:2]
        if ipaddress.ip_address(address).is_loopback:
            host_names = _own_names(settings, host, address)
        else:
            host_names = None
            settings = settings.model_copy(update={"private": settings.private is not False})
            typer.echo(_access_warning(settings, f"{host} port {port}"), err=True)
        app = build_app(database, config, settings, wake, host_names)
        _tune_interpreter()
        logs = None if as_json else uvicorn.config.LOGGING_CONFIG
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=logs, log_level="warning", timeout_graceful_shutdown=10)
        )
        thread = threading.Thread(target=server.run, args=([listener],), name="server", daemon=True)
        thread.start()
        try:
            while not server.started:
                thread.join(0.01)
                if not thread.is_alive():
                    raise WarpwatchError("the server stopped while it was starting")
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            server.should_exit = True
            thread.join()


def _own_names(settings: Settings, *given: str) -> list[str]:
    public = [settings.public_url.host] if settings.public_url and settings.public_url.host else []
    return ["localhost", "127.0.0.1", "::1", socket.gethostname(), *given, *public]


def _tune_interpreter() -> None:
    """Collects garbage less often. Runs are many objects without cycles, and scanning them is slow."""
    gc.set_threshold(200_000, 10, 10)
    gc.freeze()
    # SQLite's driver releases the GIL at each row, and waits this long for it if another thread is busy.
    sys.setswitchinterval(0.001)


def _access_warning(settings: Settings, place: str) -> str:
    if settings.private:
        return (
            f"Reading {place} needs a token: make one with `warpwatch token create NAME --scope read`. "
            "Tokens travel as plain text unless a TLS proxy stands in front."
        )
    return (
        f"Anyone who can reach {place} can read every run, its code and every job's log, "
        "because WARPWATCH_PRIVATE is false."
    )


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise WarpwatchError(f"port {port} is in use on {host}; choose another with --port") from None
        raise WarpwatchError(f"cannot listen on {host} port {port}: {error}") from None
    # asyncio sets this only on sockets that it made; without it, small answers wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
