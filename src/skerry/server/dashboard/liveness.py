"""An open page asks for itself again, and the answer waits until something has changed."""

import asyncio
import time

from fastapi import Request

from skerry.server.dashboard.access import Visiting

GLANCE = 0.05
PATIENCE = 2.0  # clocks and clusters move on with no change to any job


async def await_change(call: Visiting, request: Request) -> None:
    """`Skerry-Seen` has the mark of the page as the browser has it."""
    seen, deadline = request.headers.get("skerry-seen"), time.monotonic() + PATIENCE
    while (mark := f"{call.context.bell.rings}.{len(call.control.queue.jobs)}") == seen:
        if time.monotonic() > deadline or call.context.stopping.is_set():
            break
        await asyncio.sleep(GLANCE)
    request.state.mark = mark


def is_kept(request: Request, key: str) -> bool:
    """Whether the browser has the page's costly part under this key, and will leave it alone."""
    return request.headers.get("skerry-keeps") == key
