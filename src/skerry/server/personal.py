"""The personal server: one user's, on a private socket, gone when there is nothing to do."""

import asyncio
import gc
import logging
import os
import resource
import socket
import time
from contextlib import suppress
from pathlib import Path

import psutil
import uvicorn

from skerry.control.control import Control
from skerry.control.database import open_sqlite
from skerry.home import Home
from skerry.model.documents import parse_file
from skerry.model.errors import SkerryError
from skerry.model.settings import ServerSettings
from skerry.model.yaml_text import read_documents
from skerry.server.app import create_app
from skerry.server.bell import Bell
from skerry.server.context import Context

NETWORK_FILE_SYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "afs",
    "fuse",
    "9p",
)


def serve(home: Home, listener: socket.socket) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    settings = _read_settings(home.path / "server.yaml")
    host_record = home.path / "host"
    _claim(host_record)
    _allow_many_files()
    database = open_sqlite(home.path / "skerry.db", is_on_network(home.path))
    bell = Bell()
    control = Control(home.path, database, settings, bell.ring)
    control.start()
    context = Context(control, bell, home)
    config = uvicorn.Config(
        create_app(context),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=60,
        timeout_graceful_shutdown=1,
        server_header=False,
        proxy_headers=False,
    )
    gc.freeze()  # what start-up made lives for good, and need never be scanned again
    asyncio.run(_serve_while_needed(uvicorn.Server(config), listener, context))
    with suppress(SkerryError):
        control.loop.call(lambda: None)  # commits the last news
    if control.is_idle:  # otherwise its jobs are this host's, and no other may judge them
        host_record.unlink(missing_ok=True)
    database.close()
    os._exit(0)  # without waiting for calls to clusters, which are safe to repeat


async def _serve_while_needed(
    server: uvicorn.Server, listener: socket.socket, context: Context
) -> None:
    context.bell.attach(asyncio.get_running_loop())
    serving = asyncio.create_task(server.serve([listener]))
    asked = asyncio.create_task(context.stopping.wait())
    patience, busy_at = context.control.services.settings.idle_exit, time.monotonic()
    identity = os.readlink(context.home.path / "id")
    while not (serving.done() or asked.done()):
        await asyncio.wait(
            [serving, asked], timeout=min(patience / 4, 5), return_when="FIRST_COMPLETED"
        )
        if context.open_requests or not context.control.is_idle:
            busy_at = time.monotonic()
        is_homeless = not context.home.exists or os.readlink(context.home.path / "id") != identity
        if is_homeless or time.monotonic() - max(busy_at, context.last_request_at) > patience:
            break
    context.stopping.set()
    context.bell.ring_all()
    server.should_exit = True
    await serving


def _read_settings(file: Path) -> ServerSettings:
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.exists() else ""
    if not read_documents(text, str(file)):
        return ServerSettings()
    return parse_file(ServerSettings, text, str(file))[0][0]


def _claim(record: Path) -> None:
    """A lock on this host says nothing to another that mounts the same home."""
    with suppress(FileExistsError):
        record.symlink_to(socket.gethostname())
    if (host := os.readlink(record)) != socket.gethostname():
        raise SkerryError(
            f"the server of {record.parent} runs on {host}. Use Skerry there, or stop it there with"
            " `skerry server stop`. If that host is gone: skerry server start --take-over"
        )


def _allow_many_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536) if most > 0 else 65536, most))


def is_on_network(path: Path) -> bool:
    mounts = [
        one for one in psutil.disk_partitions(all=True) if path.is_relative_to(one.mountpoint)
    ]
    nearest = max(reversed(mounts), key=lambda one: len(one.mountpoint), default=None)
    return nearest is not None and nearest.fstype.startswith(NETWORK_FILE_SYSTEMS)
