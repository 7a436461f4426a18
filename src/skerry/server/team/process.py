"""A team's server as a process: it stands by until it leads, and starts afresh when deposed."""

import asyncio
import itertools
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import NoReturn

import psutil
import psycopg
import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from skerry.control import leadership
from skerry.control.database import Database, open_sqlite
from skerry.control.leadership import Leader, Seat
from skerry.control.postgres import Postgres
from skerry.home import Home
from skerry.model.errors import InvalidError, SkerryError, UnreachableError
from skerry.server import serving
from skerry.server.context import Context
from skerry.server.replies import Json, come_back
from skerry.server.team import founding, json_log
from skerry.server.team.app import create_team_app, prepare_api
from skerry.server.team.options import Options
from skerry.server.team.relay import Relay

log = logging.getLogger("skerry.server")
INHERITED = "SKERRY_LISTENER"  # the socket's descriptor, across a fresh start


def serve(home: Home, options: Options) -> NoReturn:
    os.umask(0o077)
    home.create()
    serving.read_settings(home)  # a standby should not learn of a fault when it has to lead
    certificate = options.certificate()
    postgres = Postgres(options.database) if options.database else None
    if inherited := os.environ.pop(INHERITED, None):
        listener = socket.socket(fileno=int(inherited))
        listener.set_inheritable(False)
        for child in psutil.Process().children():
            threading.Thread(target=child.wait, daemon=True).start()
    else:
        listener = options.listen()
        if postgres:
            postgres.connect().close()
    json_log.start()
    sys.setswitchinterval(0.0005)  # a request waits this long after each query while the loop works
    server = TeamServer(home, options, postgres, listener, certificate)
    for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises them again when it is done
        signal.signal(number, server.handle_exit)
    asyncio.run(server.serve([listener]))
    if server.context:
        serving.finish(server.context)
    os._exit(0)


class TeamServer(uvicorn.Server):
    def __init__(
        self,
        home: Home,
        options: Options,
        postgres: Postgres | None,
        listener: socket.socket,
        certificate: str,
    ) -> None:
        tls = {"ssl_certfile": options.tls_cert, "ssl_keyfile": options.tls_key}
        super().__init__(serving.configured(self._answer, interface="asgi3", **tls))
        self._home, self._options, self._postgres = home, options, postgres
        self._listener, self._certificate = listener, certificate
        self._address = options.address(listener)
        self._api = prepare_api()
        self._app: ASGIApp | None = None
        self._relay: Relay | None = None
        self.context: Context | None = None

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._loop = asyncio.get_running_loop()
        log.info("listening at %s", self._address)
        threading.Thread(target=self._run_for_office, name="election", daemon=True).start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self.context:
            self.context.stopping.set()
            self.context.bell.ring_all()
        await self._follow(None)
        await super().shutdown(sockets)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app or self._relay or come_back("no server leads at the moment")
        if scope["path"] == "/healthz" and (self._app or self._relay):
            app = Json({"role": "leader" if self._app else "standby"})
        await app(scope, receive, send)

    def _run_for_office(self) -> None:
        try:
            if self._postgres:
                seat = self._stand_by(self._postgres)
                database = seat.lead(self._start_afresh)
                self._lead(database, partial(leadership.count_standbys, database))
                seat.announce(database, self._address, self._certificate)
            else:
                self._lead(self._open_alone(), lambda: 0)
            log.info("leading")
        except SkerryError as error:
            log.error("%s", error)
            os._exit(error.exit_code)
        except Exception:
            log.exception("cannot lead")
            os._exit(1)

    def _stand_by(self, postgres: Postgres) -> Seat:
        """Returns when it holds the lock."""
        known = None
        for attempt in itertools.count():
            try:
                with ExitStack() as on_failure:
                    seat = on_failure.enter_context(closing(Seat(postgres)))
                    while not seat.take():
                        if (leader := seat.watch()) != known:
                            if leader:
                                founding.check_home(self._home, seat.installation(), postgres.name)
                                log.info("standing by for %s", leader.address)
                            self._turn_to(known := leader)
                        time.sleep(leadership.BEAT)
                    on_failure.pop_all()
                    break
            except (psycopg.Error, UnreachableError) as error:
                self._turn_to(known := None)
                if attempt % 100 == 0:
                    log.warning("waiting for the database: %s", error)
                time.sleep(leadership.BEAT)
        self._turn_to(None)
        return seat

    def _turn_to(self, leader: Leader | None) -> None:
        asyncio.run_coroutine_threadsafe(self._follow(leader), self._loop)

    async def _follow(self, leader: Leader | None) -> None:
        old, self._relay = self._relay, leader and Relay(leader)
        if old:
            await old.close()

    def _open_alone(self) -> Database:
        home = self._home
        file = home.path / serving.SQLITE_FILE
        if (home.path / serving.TEAM_MARK).exists() and not file.exists():
            raise InvalidError(f"the database of {home.path} is in PostgreSQL; give --database")
        serving.lock_home(home)
        serving.claim_host(home)
        return open_sqlite(file, serving.is_on_network(home.path))

    def _lead(self, database: Database, count_standbys: Callable[[], int]) -> None:
        home, settings = self._home, serving.read_settings(self._home)
        founding.found(home, database, is_sqlite=not self._postgres)
        context = serving.assemble(home, database, settings, is_team=True)
        context.host_names = self._options.host_names(settings.url)
        context.bell.attach(self._loop)
        services = context.control.services
        founding.settle(home, services.accounts, services.ledger.installation)
        app = create_team_app(self._api, context, count_standbys)
        serving.begin(context)
        serving.repeat("audit", 0.5, services.audit.flush)
        self.context, self._app = context, app

    def _start_afresh(self, cause: str) -> NoReturn:
        """At once, and from any thread: no call to a cluster and no state in memory survives."""
        log.warning("no longer leading: %s", cause.strip())
        with suppress(OSError):
            if not self.should_exit:
                self._listener.set_inheritable(True)
                inherited = {INHERITED: str(self._listener.fileno())}
                os.execve(sys.executable, sys.orig_argv, os.environ | inherited)
        os._exit(0 if self.should_exit else 1)
