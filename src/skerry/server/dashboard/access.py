"""Signing in and out, and who a request is from."""

import secrets
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qs, urlsplit

from fastapi import APIRouter, Depends, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import RedirectResponse, Response

from skerry.model.errors import ForbiddenError, UnauthorizedError
from skerry.server.context import Call, Context, act_as, sign_in
from skerry.server.dashboard.rendering import render
from skerry.server.dashboard.sign_ins import COOKIE_LIFE, Credentials, SignIns

LOOPBACK_NAMES = frozenset({"127.0.0.1", "localhost", "::1"})
MAX_FORM_BYTES = 4096

router = APIRouter()


@dataclass(frozen=True)
class Visitor:
    call: Call
    csrf_token: str


def is_own_address(context: Context, url: str) -> bool:
    """At any port, since a tunnel or a proxy may change it."""
    names = context.host_names if context.control.services.accounts.is_team else ()
    try:
        return urlsplit(url).hostname in (*LOOPBACK_NAMES, *names)
    except ValueError:
        return False


def _signed_in(request: Request) -> Call:
    found = _sign_ins(request).find(request.cookies.get(_cookie_name(request), ""))
    if found is None:
        raise UnauthorizedError("you are not signed in")
    call = _call_for(request, found.credentials)
    request.state.visitor = Visitor(call, found.csrf_token)
    sent = request.headers.get("skerry-csrf", "").encode()
    if request.method != "GET" and not secrets.compare_digest(sent, found.csrf_token.encode()):
        raise ForbiddenError("the request lacks this page's CSRF token; reload the page")
    return call


Visiting = Annotated[Call, Depends(_signed_in)]


@router.get("/sign-in")
def follow_link(request: Request, code: str = "", next: str = "/") -> Response:
    if code and (credentials := _sign_ins(request).redeem(code)):
        return _admit(request, credentials, next)
    try:
        _signed_in(request)
    except UnauthorizedError:
        return _sign_in_page(request, code and "That link has been used, or has expired.")
    return RedirectResponse(_within_site(next), 303)


@router.post("/sign-in")
async def give_token(request: Request, next: str = "/") -> Response:
    context: Context = request.app.state.context
    origin = request.headers.get("origin")
    if origin and not is_own_address(context, origin):
        raise ForbiddenError("the form was sent from another site")
    if not context.control.services.accounts.is_team:
        return _sign_in_page(request, "A personal server has no tokens.")
    form = b""
    async for chunk in request.stream():
        if len(form := form + chunk) > MAX_FORM_BYTES:
            return _sign_in_page(request, "That is too long to be a token.")
    token = parse_qs(form.decode(errors="replace")).get("token", [""])[0].strip()
    return await run_in_threadpool(_admit, request, Credentials(token), next)


@router.post("/sign-out")
def sign_out(call: Visiting, request: Request) -> Response:
    _sign_ins(request).end(request.cookies[_cookie_name(request)])
    response = Response(status_code=204)
    response.delete_cookie(_cookie_name(request), httponly=True)
    return response


def _admit(request: Request, credentials: Credentials, page: str) -> Response:
    try:
        _call_for(request, credentials)
    except UnauthorizedError:
        return _sign_in_page(request, "That token is unknown, has expired or was revoked.")
    response = RedirectResponse(_within_site(page), 303)
    response.set_cookie(
        _cookie_name(request),
        _sign_ins(request).begin(credentials),
        max_age=COOKIE_LIFE,
        secure="https" in (request.url.scheme, request.headers.get("x-forwarded-proto")),
        httponly=True,
        samesite="lax",  # so that a link to a job works from a chat
    )
    return response


def _call_for(request: Request, credentials: Credentials) -> Call:
    """A token is looked up at every request, so that revoking it signs its browsers out."""
    services = request.app.state.context.control.services
    if not services.accounts.is_team:
        return act_as(request, services.owner)
    call = sign_in(request, credentials.token)
    call.move_to(credentials.tenant or call.caller.tenant)
    return call


def _sign_in_page(request: Request, problem: str) -> Response:
    is_team = request.app.state.context.control.services.accounts.is_team
    return render(request, "sign_in", 401 if problem else 200, problem=problem, is_team=is_team)


def _within_site(page: str) -> str:
    is_path = page.startswith("/") and page[1:2] not in ("/", "\\") and page.isprintable()
    return page if is_path else "/"


def _cookie_name(request: Request) -> str:
    """Cookies ignore ports, and one host may have several servers."""
    return f"skerry-{request.app.state.context.control.services.ledger.installation}"


def _sign_ins(request: Request) -> SignIns:
    return SignIns(request.app.state.context.control.services)
