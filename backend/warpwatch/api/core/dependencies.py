"""The dependencies that authenticate a request and give its route the database and the settings."""

import base64
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated
from urllib.parse import unquote

import sqlalchemy as sa
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from warpwatch.alerts.detection import catch_up
from warpwatch.alerts.status import load_status
from warpwatch.schema.answers.comparison import Comparison, Question
from warpwatch.schema.answers.status import ProjectStatus
from warpwatch.schema.api import PROJECT_HEADER, Scope
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.store.comparisons import compare_stored
from warpwatch.store.db.engine import Database
from warpwatch.store.tokens import Token, find_reader, find_token

_COOKIE = "warpwatch-reader"
_bearer = HTTPBearer(auto_error=False, description="A token from `warpwatch token create`.")
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


@dataclass(frozen=True)
class RequestContext:
    database: Database
    config: Config
    trusted: bool
    settings: Settings
    wake: Callable[[], None]
    token: Token | None = None
    # A reader may ask to see one project alone, as `warpwatch report --project` does.
    view: str | None = None

    @property
    def only_project(self) -> str | None:
        """The one project that the caller may see, or None if the caller may see all of them."""
        return (self.token and self.token.project) or self.view

    @property
    def name(self) -> str | None:
        return self.token.name if self.token else None

    def admit(self, project: str) -> None:
        """Refuses a caller who is limited to another project.

        Every route must call this for each project whose data it reads or changes.
        """
        if self.only_project not in (None, project):
            raise HTTPException(
                403, f"Authorization: the token is limited to the project {self.only_project}"
            )

    @contextmanager
    def up_to_date(self, project: str | None = None) -> Iterator[sa.Connection]:
        """Opens a read transaction in which the alerts reflect every run accepted before the call."""
        catch_up(self.database, self.config, project or self.only_project)
        with self.database.read() as connection:
            yield connection

    def status(self, connection: sa.Connection, project: str | None) -> ProjectStatus:
        """Loads one project's status, or with no project that of all that the caller may see.

        ``connection`` must come from ``up_to_date``.
        """
        if project:
            self.admit(project)
        return load_status(connection, self.config, project or self.only_project)

    def compare(self, question: Question) -> Comparison:
        if question.project:
            self.admit(question.project)
        narrowed = question.model_copy(update={"project": question.project or self.only_project})
        with self.database.read() as connection:
            return compare_stored(connection, self.config, narrowed, self.admit)


async def _base_context(request: Request) -> RequestContext:
    context: RequestContext = request.app.state.context
    return context


Unauthenticated = Annotated[RequestContext, Depends(_base_context)]


def _reader(request: Request, server: Unauthenticated, credentials: Credentials) -> RequestContext:
    server = replace(server, view=unquote(request.headers.get(PROJECT_HEADER, "")).replace("\0", "") or None)
    if server.trusted or not server.settings.private:
        return server
    # A browser would remember a password until it is closed, so a page asks its reader to sign in instead.
    is_page = "text/html" in request.headers.get("accept", "")
    challenge = "Bearer" if is_page or request.url.path.startswith("/api/") else 'Basic realm="Warpwatch"'
    missing_message = "reading needs a token; sign in, or send it as a bearer token or as the password"
    key = request.cookies.get(_COOKIE)
    if key is None or credentials:
        secret = credentials.credentials if credentials else _password(request)
        caller = _authenticate(server, secret, missing_message, challenge)
    else:
        # After signing out the cookie is empty, and overrides any password that the browser remembers.
        caller = _authenticate(server, key, missing_message, find=find_reader)
    for project in request.query_params.getlist("project"):
        caller.admit(project)
    return caller


def _password(request: Request) -> str | None:
    """Reads a token from Basic authentication.

    A browser sends these credentials automatically, even for a form on another site, so they are accepted
    only for reading.
    """
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    try:
        user, _, password = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        return None
    return (password or user) if scheme.lower() == "basic" else None


def _authenticate(
    server: RequestContext,
    secret: str | None,
    missing_message: str,
    challenge: str = "Bearer",
    find: Callable[[sa.Connection, str], Token | None] = find_token,
) -> RequestContext:
    headers = {"WWW-Authenticate": challenge}
    if not secret:
        raise HTTPException(401, f"Authorization: {missing_message}", headers)
    with server.database.read() as connection:
        token = find(connection, secret)
    if token is None:
        raise HTTPException(401, "Authorization: the token is unknown or was revoked", headers)
    return replace(server, token=token)


def _require_scope(*scopes: Scope) -> Callable[..., RequestContext]:
    def check(server: Unauthenticated, credentials: Credentials) -> RequestContext:
        if server.trusted:
            return server
        advice = f"make one on the server with `warpwatch token create NAME --scope {scopes[0]}`"
        secret = credentials.credentials if credentials else None
        caller = _authenticate(server, secret, f"this needs a bearer token; {advice}")
        if caller.token and (scope := caller.token.scope) not in (*scopes, "admin"):
            raise HTTPException(
                403, f"Authorization: a token with the scope {scope} cannot do this; {advice}"
            )
        return caller

    return check


Server = Annotated[RequestContext, Depends(_reader)]
Authenticated = Annotated[RequestContext, Depends(_require_scope("read", "write", "worker"))]
Uploader = Annotated[RequestContext, Depends(_require_scope("write", "worker"))]
Writer = Annotated[RequestContext, Depends(_require_scope("write"))]
WorkerCaller = Annotated[RequestContext, Depends(_require_scope("worker"))]
Admin = Annotated[RequestContext, Depends(_require_scope("admin"))]
