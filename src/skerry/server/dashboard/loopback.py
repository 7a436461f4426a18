"""A personal server has no port until its owner asks for the dashboard. The API is never on it."""

import asyncio
import socket
import threading
from contextlib import AbstractContextManager, nullcontext

import anyio.from_thread
import uvicorn

from skerry.model.errors import SkerryError
from skerry.server.context import Context
from skerry.server.dashboard.app import create_dashboard
from skerry.server.dashboard.sign_ins import SignIns

_opening = threading.Lock()
_serving: dict[int, asyncio.Task[None]] = {}  # by port


class _Guest(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # they are the main server's


def listen(context: Context, port: int) -> int:
    """From a request's thread. Port 0 is one that is open already, or else any."""
    with _opening:
        if _serving and port in (0, *_serving):
            return port or next(iter(_serving))
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            cause = (error.strerror or "").partition(" (")[0].lower()
            raise SkerryError(f"the dashboard cannot have port {port}: {cause}") from None
        if not _serving:
            # Since the last server left, open tabs have sent their cookies to whoever had its port.
            SignIns(context.control.services).end_all()
        config = uvicorn.Config(
            create_dashboard(context),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            proxy_headers=False,
        )
        serve, port = _Guest(config).serve([listener]), int(listener.getsockname()[1])
        _serving[port] = anyio.from_thread.run_sync(asyncio.create_task, serve)
        return port
