"""The personal server: one user's, on a private socket, gone when there is nothing to do."""

import asyncio
import logging
import os
import socket
import time

import uvicorn

from skerry.control.database import open_sqlite
from skerry.home import Home
from skerry.model.errors import SkerryError
from skerry.server import serving
from skerry.server.app import Door, create_api
from skerry.server.context import Context


def serve(home: Home, listener: socket.socket) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    if (home.path / serving.TEAM_MARK).exists():
        raise SkerryError(
            f"{home.path} is the home of a team's server. Start that with `skerry server start"
            " --host ADDRESS`, and reach it with `skerry login`"
        )
    settings = serving.read_settings(home)
    serving.claim_host(home)
    database = open_sqlite(home.path / serving.SQLITE_FILE, serving.is_on_network(home.path))
    context = serving.assemble(home, database, settings, is_team=False)
    serving.begin(context)
    api = create_api()
    api.state.context = context
    server = uvicorn.Server(serving.configured(Door(api, context)))
    asyncio.run(_serve_while_needed(server, listener, context))
    serving.finish(context)


async def _serve_while_needed(
    server: uvicorn.Server, listener: socket.socket, context: Context
) -> None:
    context.bell.attach(asyncio.get_running_loop())
    running = asyncio.create_task(server.serve([listener]))
    asked = asyncio.create_task(context.stopping.wait())
    patience, busy_at = context.control.services.settings.idle_exit, time.monotonic()
    identity = os.readlink(context.home.path / "id")
    while not (running.done() or asked.done()):
        await asyncio.wait(
            [running, asked], timeout=min(patience / 4, 5), return_when="FIRST_COMPLETED"
        )
        if context.open_requests or not context.control.is_idle:
            busy_at = time.monotonic()
        is_homeless = not context.home.exists or os.readlink(context.home.path / "id") != identity
        if is_homeless or time.monotonic() - max(busy_at, context.last_request_at) > patience:
            break
    context.stopping.set()
    context.bell.ring_all()
    server.should_exit = True
    await running
