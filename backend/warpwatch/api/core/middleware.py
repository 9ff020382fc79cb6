"""Checks every request's host and rate, and records the request in the metrics and the log."""

import logging
import math
import re
import time
from collections.abc import Collection

from fastapi import Request
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from prometheus_client import CollectorRegistry, Histogram
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from warpwatch.api.core.errors import as_json
from warpwatch.schema.api import Problem

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_log = logging.getLogger("warpwatch.requests")


def request_seconds(registry: CollectorRegistry) -> Histogram:
    """Registers the histogram of response times.

    The middleware cannot do this itself: if two threads send an app's first request, the app may build its
    middleware twice.
    """
    return Histogram(
        "warpwatch_request_seconds",
        "The time to answer a request.",
        ["method", "route", "status"],
        buckets=(0.01, 0.05, 0.2, 1, 5, 30),
        registry=registry,
    )


class HostMiddleware:
    """Refuses a request for another host's name.

    Any web page can make its own name lead to 127.0.0.1, and could then read a server that listens there.
    """

    def __init__(self, app: ASGIApp, names: Collection[str]) -> None:
        self._app, self._names = app, {name.lower().strip("[]") for name in names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        host = Headers(scope=scope).get("host", "") if scope["type"] == "http" else ""
        name = re.sub(r":\d*$", "", host).lower().strip("[]").removesuffix(".")
        # No browser leaves the name out, and no web page can own a name under localhost.
        if not name or name in self._names or name.endswith(".localhost"):
            return await self._app(scope, receive, send)
        detail = "Host: this server has another name; behind a proxy, set WARPWATCH_PUBLIC_URL"
        answer = as_json(Request(scope), Problem(title="Bad Request", status=400, detail=detail))
        return await answer(scope, receive, send)


class RequestMiddleware:
    def __init__(self, app: ASGIApp, requests_per_minute: int, seconds: Histogram) -> None:
        self._app = app
        self._limit = RateLimitItemPerMinute(requests_per_minute) if requests_per_minute else None
        self._limiter = FixedWindowRateLimiter(MemoryStorage())
        self._seconds = seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, client = time.perf_counter(), 500, (scope.get("client") or [""])[0]

        async def record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await (self._rate_limited(scope, client) or self._app)(scope, receive, record_status)
        finally:
            seconds = time.perf_counter() - started
            # The labels use the route's pattern and a known method, so that callers cannot create unlimited
            # labels.
            method = scope["method"] if scope["method"] in _METHODS else "other"
            self._seconds.labels(method, getattr(scope.get("route"), "path", "other"), status).observe(
                seconds
            )
            fields = {"method": method, "path": scope["path"], "status": status, "client": client}
            _log.info("request", extra={"fields": {**fields, "seconds": round(seconds, 4)}})

    def _rate_limited(self, scope: Scope, client: str) -> ASGIApp | None:
        if self._limit is None or scope["path"] == "/healthz" or self._limiter.hit(self._limit, client):
            return None
        detail = f"one address may make {self._limit.amount:,} requests a minute (WARPWATCH_RATE_LIMIT)"
        answer = as_json(Request(scope), Problem(title="Too Many Requests", status=429, detail=detail))
        reset = self._limiter.get_window_stats(self._limit, client).reset_time
        answer.headers["Retry-After"] = str(max(1, math.ceil(reset - time.time())))
        return answer
