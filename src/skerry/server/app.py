"""The API as a whole: its routes, its errors and its limits."""

import time

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import DBAPIError
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skerry import __version__
from skerry.control.loop import described
from skerry.home import is_newer
from skerry.model.documents import describe_faults
from skerry.model.errors import InvalidError, SkerryError
from skerry.model.limits import MAX_REQUEST_BYTES
from skerry.model.units import format_size
from skerry.server import (
    applies,
    artifacts,
    clusters,
    datasets,
    follow,
    jobs,
    lifecycle,
    submits,
    terminals,
    tunnels,
    usage,
)
from skerry.server.context import Context, admit
from skerry.server.dashboard import links
from skerry.server.replies import Json, come_back, cut_short

# A request is matched against them in turn, so the busiest come first.
_ROUTES = (
    submits,
    jobs,
    follow,
    artifacts,
    datasets,
    clusters,
    tunnels,
    terminals,
    applies,
    usage,
    lifecycle,
    links,
)


def create_api(*more: APIRouter) -> FastAPI:
    """Give it `state.context` before it serves."""
    app = FastAPI(
        title="Skerry",
        version=__version__,
        docs_url=None,  # the interactive pages would load scripts from the internet
        redoc_url=None,
        openapi_url="/v1/openapi.json",
        dependencies=[Depends(admit)],
    )
    for router in (*(module.router for module in _ROUTES), *more):
        app.include_router(router)
    for kind in (SkerryError, RequestValidationError, DBAPIError, OSError, UnicodeError):
        app.add_exception_handler(kind, refuse)
    app.add_exception_handler(ClientDisconnect, cut_short)
    return app


async def refuse(request: Request, error: Exception) -> Json:
    if isinstance(error, RequestValidationError):  # FastAPI's own reply would quote the secrets
        error = InvalidError(describe_faults(error.errors()))
    elif isinstance(error, UnicodeError):
        error = InvalidError("the request holds text that is not valid Unicode")
    elif isinstance(error, DBAPIError):
        error = SkerryError(f"the server cannot use its database: {error.orig}")
    status = error.http_status if isinstance(error, SkerryError) else 507
    return Json({"error": described(error)}, status)


class Door:
    """Counts requests, and bounds their size. A personal server gives way to a newer version."""

    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context
        self._gives_way = not context.control.services.accounts.is_team

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        context = self._context
        if self._gives_way and not scope["path"].startswith("/v1/server"):
            version = dict(scope["headers"]).get(b"skerry-version", b"").decode("latin-1")
            if is_newer(version, context.version):
                context.stopping.set()
        if context.stopping.is_set():
            return await come_back("the server is stopping")(scope, receive, send)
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
