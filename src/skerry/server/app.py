"""The API as a whole: its routes, its errors and its limits."""

import time

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import DBAPIError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skerry import __version__
from skerry.control.loop import described
from skerry.home import is_newer
from skerry.model.documents import describe_faults
from skerry.model.errors import InvalidError, SkerryError
from skerry.model.limits import MAX_REQUEST_BYTES
from skerry.model.units import format_size
from skerry.server import artifacts, clusters, follow, jobs, lifecycle, submits
from skerry.server.context import Context
from skerry.server.replies import Json

GIVING_WAY = 421


def create_app(context: Context) -> FastAPI:
    # The interactive pages are off: they would load scripts from the internet.
    app = FastAPI(title="Skerry", version=__version__, docs_url=None, redoc_url=None)
    app.state.context = context
    for module in (jobs, submits, follow, artifacts, clusters, lifecycle):
        app.include_router(module.router)
    for kind in (SkerryError, RequestValidationError, DBAPIError, OSError, UnicodeError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(_Door, context=context)
    return app


async def _refuse(request: Request, error: Exception) -> Json:
    if isinstance(error, RequestValidationError):  # FastAPI's own reply would quote the secrets
        error = InvalidError(describe_faults(error.errors()))
    elif isinstance(error, UnicodeError):
        error = InvalidError("the request holds text that is not valid Unicode")
    elif isinstance(error, DBAPIError):
        error = SkerryError(f"the server cannot use its database: {error.orig}")
    status = error.http_status if isinstance(error, SkerryError) else 507
    return Json({"error": described(error)}, status)


class _Door:
    """Counts requests, bounds their size, and gives way to a newer installed version."""

    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        context = self._context
        version = dict(scope["headers"]).get(b"skerry-version", b"").decode("latin-1")
        if is_newer(version, context.version) and not scope["path"].startswith("/v1/server"):
            context.stopping.set()
        if context.stopping.is_set():
            reply = Json({"error": "the server is stopping"}, GIVING_WAY, {"connection": "close"})
            return await reply(scope, receive, send)
        context.open_requests += 1
        try:
            is_upload = scope["path"].startswith(artifacts.UPLOADS)
            await self._app(scope, receive if is_upload else _bounded(receive), send)
        finally:
            context.open_requests -= 1
            context.last_request_at = time.monotonic()


def _bounded(receive: Receive) -> Receive:
    size = 0

    async def bounded() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_REQUEST_BYTES:
            raise HTTPException(413, f"a request may be at most {format_size(MAX_REQUEST_BYTES)}")
        return message

    return bounded
