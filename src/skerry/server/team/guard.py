"""What every request to a team's server passes: its token, its rate, and the records of it."""

import logging
import time
from collections import defaultdict
from dataclasses import dataclass, field

from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skerry.control.audit import Entry
from skerry.model.errors import SkerryError, UnauthorizedError
from skerry.server.context import Call, Context, begin_call
from skerry.server.replies import Json
from skerry.server.team.metrics import Metrics

log = logging.getLogger("skerry.requests")
BURST = 10.0  # seconds of a user's rate that may be spent at once


@dataclass
class _Allowance:
    owed: float = 0.0  # seconds of the rate that recent requests have spent
    at: float = field(default_factory=time.monotonic)

    def spend(self, rate: float) -> bool:
        now = time.monotonic()
        self.owed, self.at = max(self.owed - (now - self.at), 0), now
        if self.owed >= BURST:
            return False
        self.owed += 1 / rate
        return True


class Guard:
    def __init__(self, api: ASGIApp, pages: ASGIApp, context: Context, metrics: Metrics) -> None:
        """The dashboard's pages check a cookie of their own."""
        self._api, self._pages, self._context, self._metrics = api, pages, context, metrics
        self._services = context.control.services
        self._allowances: dict[str, _Allowance] = defaultdict(_Allowance)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began_at = time.perf_counter()

        async def send_and_record(message: Message) -> None:
            if message["type"] == "http.response.start":
                await self._record(scope, message["status"], time.perf_counter() - began_at)
            await send(message)

        is_api = scope["path"].startswith(("/v1/", "/metrics"))
        app = (self._refusal(scope) or self._api) if is_api else self._pages
        await app(scope, receive, send_and_record)

    def _refusal(self, scope: Scope) -> Json | None:
        """Before the body is read, and before a route is looked for."""
        headers = dict(scope["headers"])
        scheme, _, text = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
        try:
            if scheme.lower() != "bearer":
                raise UnauthorizedError("this server needs a token; see `skerry login`")
            caller, token = self._services.accounts.identify(text.strip())
            call = begin_call(self._context, scope, caller, token.id)
            rate = self._services.settings.rate_limit
            if not self._allowances[caller.user].spend(rate):
                problem = f"a user may make at most {rate:,} requests a second"
                return Json({"error": problem}, 429, {"retry-after": "1"})
            if tenant := headers.get(b"skerry-tenant"):
                call.move_to(tenant.decode("latin-1"))
        except SkerryError as error:
            challenge = {"www-authenticate": "Bearer"} if error.http_status == 401 else None
            return Json({"error": str(error)}, error.http_status, challenge)
        return None

    async def _record(self, scope: Scope, status: int, seconds: float) -> None:
        call: Call | None = scope.get("skerry.call")
        route = (
            f"{scope['method']} {scope['route'].path}"
            if status != 405 and "route" in scope
            else "other"
        )
        self._metrics.observe(route, status, seconds)
        request, address = f"{scope['method']} {scope['path'][:200]}", _address(scope)
        facts = {"status": status, "seconds": round(seconds, 4), "address": address}
        if call:
            facts |= {"user": call.caller.user, "tenant": call.caller.tenant}
        log.info(request, extra={"facts": facts})
        if call and (status == 403 or call.detail is not None or (call.rule and call.rule.deed)):
            who = call.caller.tenant, call.caller.user, call.token_id, address
            self._services.audit.add(Entry(time.time(), *who, request, call.detail or "", status))
            if not (call.rule and call.rule.is_frequent):
                await run_in_threadpool(self._services.audit.flush)


def _address(scope: Scope) -> str:
    """Anyone can write X-Forwarded-For, so it stands beside the true peer, never in its place."""
    peer = scope["client"][0] if scope.get("client") else ""
    claimed = b", ".join(value for name, value in scope["headers"] if name == b"x-forwarded-for")
    return f"{peer} for {claimed[-200:].decode('latin-1')}" if claimed else peer
