"""The start and the end of a server, which a personal one and a team's have in common."""

import fcntl
import logging
import os
import resource
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import psutil
import uvicorn
from starlette.types import ASGIApp

from skerry.control import usage
from skerry.control.control import Control
from skerry.control.database import Database
from skerry.home import Home
from skerry.model.documents import parse_file
from skerry.model.errors import SkerryError
from skerry.model.settings import ServerSettings
from skerry.model.yaml_text import read_documents
from skerry.server import garbage
from skerry.server.bell import Bell
from skerry.server.context import Context

log = logging.getLogger(__name__)
SQLITE_FILE = "skerry.db"
TEAM_MARK = "team"  # a file in a team's home, which names the installation that it belongs to
SWEEP_INTERVAL = 3600.0
_NETWORK_FILE_SYSTEMS = tuple("nfs cifs smb lustre gpfs beegfs ceph afs fuse 9p".split())  # noqa: SIM905


def read_settings(home: Home) -> ServerSettings:
    file = home.path / "server.yaml"
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.exists() else ""
    if not read_documents(text, str(file)):
        return ServerSettings()
    return parse_file(ServerSettings, text, str(file))[0][0]


def lock_home(home: Home) -> None:
    """Until this process ends."""
    try:
        fcntl.flock(os.open(home.runtime_folder(), os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SkerryError(f"a server runs in {home.path}; stop it first") from None


def claim_host(home: Home) -> None:
    """A lock on this host says nothing to another that mounts the same home."""
    record = home.path / "host"
    with suppress(FileExistsError):
        record.symlink_to(socket.gethostname())
    if (host := os.readlink(record)) != socket.gethostname():
        raise SkerryError(
            f"the server of {home.path} runs on {host}. Use Skerry there, or stop it there with"
            " `skerry server stop`. If that host is gone: skerry server start --take-over"
        )


def is_on_network(path: Path) -> bool:
    mounts = [
        one for one in psutil.disk_partitions(all=True) if path.is_relative_to(one.mountpoint)
    ]
    nearest = max(reversed(mounts), key=lambda one: len(one.mountpoint), default=None)
    return nearest is not None and nearest.fstype.startswith(_NETWORK_FILE_SYSTEMS)


def assemble(home: Home, database: Database, settings: ServerSettings, is_team: bool) -> Context:
    _allow_many_files()
    bell = Bell()
    return Context(Control(home.path, database, settings, bell.ring, is_team), bell, home)


def begin(context: Context) -> None:
    """Adopt the jobs, and start the chores that the settings ask for."""
    services = context.control.services
    settings, database, books = services.settings, services.database, services.ledger.side_books
    books.append(partial(usage.record, services.fleet))
    if settings.webhook:
        from skerry.control import webhook

        books.append(webhook.record)
        repeat("webhook", 0.5, partial(webhook.deliver, database, settings.webhook))
    with garbage.loading():
        context.control.start()
    repeat("garbage", 5, partial(garbage.adjust_to, context.control.queue.jobs))
    if ages := list(filter(None, (settings.keep_jobs, settings.keep_logs, settings.keep_audit))):
        from skerry.control.retention import sweep

        chore = partial(sweep, database, context.home.path / "logs", settings)
        repeat("retention", min(SWEEP_INTERVAL, *ages), chore)


def repeat(name: str, interval: float, chore: Callable[[], None]) -> None:
    def run() -> None:
        while True:
            try:
                chore()
            except Exception:
                log.exception("the %s chore failed", name)
            time.sleep(interval)

    threading.Thread(target=run, name=name, daemon=True).start()


def configured(app: ASGIApp, **more: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=60,
        timeout_graceful_shutdown=1,
        server_header=False,
        proxy_headers=False,
        **more,
    )


def finish(context: Context) -> NoReturn:
    control = context.control
    with suppress(SkerryError):
        control.loop.call(lambda: None)  # commits the last news
    control.services.audit.flush()
    if control.is_idle:  # otherwise its jobs are this host's, and no other may judge them
        (context.home.path / "host").unlink(missing_ok=True)
    control.services.database.close()
    os._exit(0)  # without waiting for calls to clusters, which are safe to repeat


def _allow_many_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536) if most > 0 else 65536, most))
