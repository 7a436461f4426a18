"""Replies that skip FastAPI's encoder, which is slow on long lists and fails on stray bytes."""

import json
from typing import Any

from starlette.requests import Request
from starlette.responses import Response


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


async def cut_short(request: Request, error: Exception) -> Json:
    """For a client that hung up within its request. Only the log sees it."""
    return Json({"error": "the request was cut short"}, 400)


def come_back(reason: str) -> Json:
    """Clients repeat a request whose reply has `Retry-After`."""
    return Json({"error": reason}, 503, {"retry-after": "1", "connection": "close"})
