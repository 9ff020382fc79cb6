"""Serves the static files. Pages put a version in each address, so browsers may cache them for a year."""

import gzip
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

_PLOTLY = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
_IMMUTABLE = {"Cache-Control": "max-age=31536000, immutable"}


class Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        if scope["query_string"].startswith(b"v="):
            response.headers.update(_IMMUTABLE)
        return response


def serve_plotly(request: Request) -> Response:
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return FileResponse(_PLOTLY, headers=_IMMUTABLE)
    headers = _IMMUTABLE | {"Content-Encoding": "gzip", "Vary": "Accept-Encoding"}
    return Response(_compressed_plotly(), media_type="text/javascript", headers=headers)


@cache
def _compressed_plotly() -> bytes:
    """The middleware would compress the bundle again for each new visitor, whose first chart waits for it."""
    return gzip.compress(_PLOTLY.read_bytes(), compresslevel=4)
