"""A connection to a service or a command, as plain HTTP, so that it passes any proxy before us.

One long reply carries what the far end sends. What the client sends comes as requests, each with
its offset, so that one which is repeated counts once.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from skerry.model.errors import InvalidError, NotFoundError, SkerryError, UnreachableError
from skerry.server.context import Asked, Call
from skerry.server.replies import Json
from skerry.sites.channel import Channel

router = APIRouter(prefix="/v1")

MAX_TUNNELS = 512
SILENCE = 3600.0
_threads = ThreadPoolExecutor(2 * MAX_TUNNELS, "tunnel")  # a tunnel's wait must not stall the API


@dataclass
class _Tunnel:
    channel: Channel
    user: str
    sent: int = 0
    sending: asyncio.Lock = field(default_factory=asyncio.Lock)


_open: dict[str, _Tunnel] = {}


class _Received(StreamingResponse):
    """Holds the tunnel open while it is being sent, even to a client that has left at once."""

    def __init__(self, tunnel: _Tunnel) -> None:
        self._tunnel, self._key = tunnel, secrets.token_hex(16)
        headers = {"skerry-tunnel": self._key, "x-accel-buffering": "no"}
        super().__init__(self._chunks(), headers=headers, media_type="application/octet-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        _open[self._key] = self._tunnel
        try:
            await super().__call__(scope, receive, send)
        finally:
            del _open[self._key]
            _threads.submit(self._tunnel.channel.close)

    async def _chunks(self) -> AsyncIterator[bytes]:
        loop = asyncio.get_running_loop()
        with suppress(UnreachableError):  # how a channel ends
            while True:
                yield await loop.run_in_executor(_threads, self._tunnel.channel.receive, SILENCE)


def to(connect: Callable[[], Channel], call: Call) -> StreamingResponse:
    if len(_open) >= MAX_TUNNELS:
        raise SkerryError(f"the server relays at most {MAX_TUNNELS} connections at a time")
    return _Received(_Tunnel(connect(), call.caller.user))


@router.get("/jobs/{job}/tunnel")
def open_tunnel(call: Asked, job: str) -> StreamingResponse:
    """To a healthy instance of the service's entry role."""
    return to(lambda: call.control.running.dial(call.job(job).id), call)


@router.post("/tunnels/{tunnel}")
async def send(
    call: Asked, request: Request, tunnel: str, offset: Annotated[int, Query(ge=0)]
) -> Json:
    """An empty body says that the client will send no more."""
    found, data, loop = _open.get(tunnel), await request.body(), asyncio.get_running_loop()
    if not found or found.user != call.caller.user:
        raise NotFoundError("the connection is closed")
    async with found.sending:
        if offset > found.sent:
            raise InvalidError(f"the bytes from {found.sent} to {offset} have not been sent")
        if not data:
            await loop.run_in_executor(_threads, found.channel.end_input)
        elif offset == found.sent:
            await loop.run_in_executor(_threads, found.channel.send, data, SILENCE)
            found.sent += len(data)
    return Json({})
