"""The dashboard as a whole: its routes, its errors, and what guards every reply."""

import asyncio
import time
from pathlib import Path
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import DBAPIError
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skerry.control.loop import described
from skerry.model.documents import describe_faults
from skerry.model.errors import SkerryError, UnauthorizedError
from skerry.server.context import Context
from skerry.server.dashboard import (
    access,
    actions,
    data,
    job,
    job_list,
    logs,
    outputs,
    overview,
    rank_tables,
)
from skerry.server.dashboard.liveness import await_change
from skerry.server.dashboard.rendering import TEMPLATES, render
from skerry.server.replies import Json, cut_short

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


def create_dashboard(context: Context) -> FastAPI:
    app = FastAPI(title="Skerry", openapi_url=None)
    app.state.context = context
    for page in (overview, job_list, job, data):
        app.include_router(page.router, dependencies=[Depends(await_change)])
    for part in (access, actions, logs, outputs, rank_tables):
        app.include_router(part.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (SkerryError, RequestValidationError, HTTPException, DBAPIError, OSError):
        app.add_exception_handler(kind, _refuse)
    app.add_exception_handler(ClientDisconnect, cut_short)
    app.add_middleware(_Guard, context=context)
    for name in TEMPLATES.list_templates():
        TEMPLATES.get_template(name)  # compiled now, and not while a page is awaited
    return app


def _refuse(request: Request, error: Exception) -> Response:
    """A page for a person, and JSON for our script."""
    if isinstance(error, RequestValidationError):
        status, problem = 422, describe_faults(error.errors())
    elif isinstance(error, HTTPException):
        status = error.status_code
        problem = "there is no such page" if status == 404 else error.detail
    elif isinstance(error, DBAPIError):
        status, problem = 507, f"the server cannot use its database: {error.orig}"
    else:
        status = error.http_status if isinstance(error, SkerryError) else 507
        problem = described(error)
    if request.method != "GET" or "skerry-script" in request.headers:
        return Json({"error": problem}, status)
    if isinstance(error, UnauthorizedError):
        page = f"{request.url.path}?{request.url.query}".removesuffix("?")
        return RedirectResponse(f"/sign-in?{urlencode({'next': page}, safe='/')}", 303)
    return render(request, "error", status, problem=problem, code=status)


class _Guard:
    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                keeping = "no-cache" if scope["path"].startswith("/static/") else "no-store"
                MutableHeaders(scope=message).update(_HEADERS | {"cache-control": keeping})
            if "visitor" in scope.get("state", ()):  # an open page or a download is a client
                self._context.last_request_at = time.monotonic()
            await send(message)

        app = self._app
        # Any web page can point a name of its own at this address, and then read what comes back.
        if not access.is_own_address(self._context, f"//{Headers(scope=scope).get('host', '')}"):
            app = PlainTextResponse("this server does not go by that name", 400)
        try:
            await app(scope, receive, guarded)
        except asyncio.CancelledError:
            if not self._context.stopping.is_set():  # which waits for no download
                raise
