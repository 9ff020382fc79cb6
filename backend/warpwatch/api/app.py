"""Builds the API's app from its routes, middleware and error handlers."""

from collections.abc import Callable, Collection
from importlib.metadata import version

import sqlalchemy as sa
from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry
from starlette.types import ASGIApp, Receive, Scope, Send

from warpwatch.api.core.dependencies import RequestContext, Unauthenticated
from warpwatch.api.core.errors import MEDIA_TYPE, install_error_handlers
from warpwatch.api.core.lanes import LaneMiddleware
from warpwatch.api.core.middleware import HostMiddleware, RequestMiddleware, request_seconds
from warpwatch.api.routes import alerts, attempts, compare, diagnoses, findings, imports, jobs, runs
from warpwatch.api.routes.metrics import show_metrics
from warpwatch.schema.api import PREFIX, Problem
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.store.db.engine import Database


class _Compression:
    """Compresses pages, and the API's long lists at the fastest level.

    For a caller of the API on this machine, compressing would take longer than it saves.
    """

    def __init__(self, app: ASGIApp, trusted: bool) -> None:
        self._app, self._trusted = app, trusted
        self._pages, self._api = (GZipMiddleware(app, compresslevel=level) for level in (4, 1))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_local = self._trusted or (scope.get("client") or [""])[0] in ("127.0.0.1", "::1")
        is_api = scope.get("path", "").startswith(PREFIX)
        await (self._pages if not is_api else self._app if is_local else self._api)(scope, receive, send)


def create_api(
    database: Database,
    config: Config,
    settings: Settings | None = None,
    *,
    trusted: bool = False,
    wake: Callable[[], None] = lambda: None,
    host_names: Collection[str] | None = None,
) -> FastAPI:
    """Builds the app.

    With ``trusted`` it asks for no token, which is safe only for an app that is called inside the caller's
    process and never listens on a socket. With ``host_names``, it answers only requests for those.
    """
    problem = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    app = FastAPI(
        title="Warpwatch",
        version=version("warpwatch"),
        # FastAPI's own documentation pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        separate_input_output_schemas=False,
        responses={"default": {"model": Problem, "description": "A problem", "content": problem}},
    )
    settings = settings or Settings()
    app.state.context = RequestContext(database, config, trusted, settings, wake)
    for group in (runs, alerts, compare, findings, diagnoses, imports, jobs, attempts):
        app.include_router(group.router)
    app.add_api_route("/healthz", check_health)
    app.add_api_route("/metrics", show_metrics, response_class=PlainTextResponse)
    app.add_middleware(_Compression, trusted)
    if not trusted:
        app.add_middleware(LaneMiddleware)
    if host_names is not None:
        app.add_middleware(HostMiddleware, host_names)
    app.state.registry = CollectorRegistry()
    app.add_middleware(
        RequestMiddleware, 0 if trusted else settings.rate_limit, request_seconds(app.state.registry)
    )
    install_error_handlers(app)
    return app


def check_health(server: Unauthenticated) -> dict[str, str]:
    """Answers 200 if the database takes writes, and 503 if it does not."""
    with server.database.read() as connection:
        connection.execute(sa.select(1))
    server.database.check_writable()
    return {"status": "ok"}
