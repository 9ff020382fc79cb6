"""Puts the store, the API and the pages together. They are imported late, for a quick start."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING

from warpwatch.schema.config.file import Config, load_config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError

if TYPE_CHECKING:
    from fastapi import FastAPI

    from warpwatch.client.worker import WorkerClient
    from warpwatch.store.db.engine import Database


def load_settings() -> tuple[Settings, Config]:
    """Reads the variables, and the configuration file that they name."""
    settings = Settings()
    return settings, load_config(settings.config)


def open_database(settings: Settings) -> "Database":
    """Opens and migrates the configured database, or else SQLite in the data directory."""
    from sqlalchemy import URL

    from warpwatch.store.db.engine import Database

    if settings.database_url:
        return Database(settings.database_url.get_secret_value())
    return Database(URL.create("sqlite", database=str(settings.default_database)))


def own_database(settings: Settings) -> "Database":
    """Opens the database for a command that needs it directly. With a server set, no new file is made."""
    if settings.url and not settings.database_url and not settings.default_database.exists():
        raise WarpwatchError(
            "this command opens the database itself: run it on the server, or set WARPWATCH_DATABASE_URL"
        )
    return open_database(settings)


def build_app(
    database: "Database",
    config: Config,
    settings: Settings,
    wake: Callable[[], None],
    host_names: Collection[str] | None = None,
) -> "FastAPI":
    """Builds the app that serves the API and the pages."""
    from warpwatch.api.app import create_api
    from warpwatch.web.app import add_pages

    app = create_api(database, config, settings, wake=wake, host_names=host_names)
    add_pages(app)
    return app


@contextmanager
def connect(
    settings: Settings, config: Config, *, with_background_tasks: bool = False
) -> Iterator["WorkerClient"]:
    """Yields a client of the configured server, or else of the local database, which needs no token.

    For a local database, ``with_background_tasks`` also runs the tasks that a server would run.
    """
    from warpwatch.client.worker import WorkerClient

    if settings.url:
        with WorkerClient(
            settings.url, settings.token.get_secret_value() if settings.token else None
        ) as client:
            yield client
        return

    from warpwatch.api.app import create_api
    from warpwatch.background.tasks import background_tasks
    from warpwatch.client.in_process import InProcessTransport

    with ExitStack() as stack:
        database = stack.enter_context(open_database(settings))
        if with_background_tasks:
            stack.enter_context(background_tasks(database, config, settings))
        transport = InProcessTransport(create_api(database, config, settings, trusted=True))
        yield stack.enter_context(WorkerClient("http://local", retries=0, transport=transport))


def configured_client() -> "AbstractContextManager[WorkerClient]":
    return connect(*load_settings())
