"""A TCP connection to a service, as plain HTTP, so that it passes any proxy in front of us.

One long reply carries what the service sends. What the client sends comes as requests, each with
its offset, so that one which is repeated counts once.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import StreamingResponse

from skerry.model.errors import NotFoundError, SkerryError, UnreachableError
from skerry.server.context import Asked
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


@router.get("/jobs/{job}/tunnel")
async def open_tunnel(call: Asked, job: str) -> StreamingResponse:
    """To a healthy instance of the service's entry role."""
    if len(_open) >= MAX_TUNNELS:
        raise SkerryError(f"the server forwards at most {MAX_TUNNELS} connections at a time")
    channel = await run_in_threadpool(call.control.running.dial, call.job(job).id)
    key = secrets.token_hex(16)
    _open[key] = _Tunnel(channel, call.caller.user)

    async def received() -> AsyncIterator[bytes]:
        loop = asyncio.get_running_loop()
        try:
            with suppress(UnreachableError):  # how a channel ends
                while True:
                    yield await loop.run_in_executor(_threads, channel.receive, SILENCE)
        finally:
            del _open[key]
            _threads.submit(channel.close)

    headers = {"skerry-tunnel": key, "x-accel-buffering": "no"}
    return StreamingResponse(received(), headers=headers, media_type="application/octet-stream")


@router.post("/tunnels/{tunnel}")
async def send(
    call: Asked, request: Request, tunnel: str, offset: Annotated[int, Query(ge=0)]
) -> Json:
    """An empty body says that the client will send no more."""
    found, data, loop = _open.get(tunnel), await request.body(), asyncio.get_running_loop()
    if not found or found.user != call.caller.user:
        raise NotFoundError("the connection is closed")
    async with found.sending:
        if not data:
            await loop.run_in_executor(_threads, found.channel.end_input)
        elif offset == found.sent:
            await loop.run_in_executor(_threads, found.channel.send, data, SILENCE)
            found.sent += len(data)
    return Json({})
