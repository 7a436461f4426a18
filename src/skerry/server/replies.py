"""Replies that skip FastAPI's encoder, which is slow on long lists and fails on stray bytes."""

import json
from typing import Any

from starlette.responses import Response


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


def come_back(reason: str) -> Json:
    """Clients repeat a request whose reply has `Retry-After`."""
    return Json({"error": reason}, 503, {"retry-after": "1", "connection": "close"})
