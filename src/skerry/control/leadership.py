"""Which of the servers on one database leads.

The leader holds an advisory lock, and writes through the very session that holds it. So the fence
is PostgreSQL's own: the lock is free only once that session has ended, and an ended session
commits nothing. A second session shows the leader's pulse; when it stops, a standby ends the first.
"""

import itertools
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import psycopg
import sqlalchemy as sa

from skerry.control.database import Database
from skerry.control.postgres import Postgres
from skerry.control.schema.accounts import leader
from skerry.model.errors import UnreachableError

LOCK = 0x736B7279
BEAT = 0.2  # seconds between a leader's pulses, and between a standby's looks
SILENCE = 3.0  # a leader with no pulse for this long is deposed

_HOLDER = f"""
    SELECT pid FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE locktype = 'advisory' AND classid = 0 AND objid = {LOCK} AND granted
    AND datname = current_database()"""
_PULSE = "SELECT max(application_name) FROM pg_stat_activity WHERE application_name LIKE %s"
STANDBY = "skerry standby"


class Leader(NamedTuple):
    session: int
    address: str
    certificate: str


class Seat:
    """One server's place in the election. Its methods raise `psycopg.Error` if it is cut off."""

    def __init__(self, postgres: Postgres) -> None:
        self._postgres = postgres
        self._writer = postgres.connect()
        self._pulse = postgres.connect(autocommit=True)
        self._session = self._writer.info.backend_pid
        self._heard: object = None
        self._heard_at = 0.0
        self._ask("SELECT set_config('application_name', %s, false)", STANDBY)

    def take(self) -> bool:
        taken = self._writer.execute("SELECT pg_try_advisory_lock(%s)", [LOCK]).fetchone()
        self._writer.commit()
        return bool(taken and taken[0])

    def watch(self) -> Leader | None:
        """Who leads, once it is ready for requests. One that has gone silent is deposed."""
        if (session := self._ask(_HOLDER)) is None:
            return None
        heard = session, self._ask(_PULSE, f"skerry leader {session} %")
        if heard != self._heard:
            self._heard, self._heard_at = heard, time.monotonic()
        elif time.monotonic() - self._heard_at > SILENCE:
            self._ask("SELECT pg_terminate_backend(%s)", session)
            return None
        if self._ask("SELECT to_regclass('leader')") is None:
            return None
        query = "SELECT session, address, certificate FROM leader WHERE session = %s"
        return next(map(Leader._make, self._pulse.execute(query, [session])), None)

    def installation(self) -> str:
        return str(self._ask("SELECT id FROM installation"))

    def lead(self, on_lost: Callable[[str], NoReturn]) -> Database:
        """After `take`. Any broken connection ends the lead: a commit may or may not have been
        made, and only a fresh start from the database can tell."""
        threading.Thread(target=self._beat, args=[on_lost], name="pulse", daemon=True).start()

        def another_reader() -> psycopg.Connection[Any]:
            try:
                return self._postgres.connect()
            except UnreachableError as error:
                on_lost(str(error))

        def on_error(context: sa.engine.ExceptionContext) -> None:
            if context.is_disconnect:
                on_lost(str(context.original_exception))

        writer = self._postgres.engine(creator=lambda: self._writer, poolclass=sa.StaticPool)
        readers = self._postgres.engine(
            creator=another_reader,
            isolation_level="AUTOCOMMIT",
            pool_size=16,
            max_overflow=16,
            pool_use_lifo=True,
        )
        for engine in (readers, writer):
            sa.event.listen(engine, "handle_error", on_error)
        return Database(readers, writer, self._postgres.name)

    def announce(self, database: Database, address: str, certificate: str) -> None:
        with database.write() as connection:
            connection.execute(leader.delete())
            connection.execute(
                leader.insert(), Leader(self._session, address, certificate)._asdict()
            )

    def close(self) -> None:
        self._writer.close()
        self._pulse.close()

    def _beat(self, on_lost: Callable[[str], NoReturn]) -> None:
        """One statement, as each one has to win the interpreter back from the busy threads."""
        statement = f"SELECT ({_HOLDER}), set_config('application_name', %s, false)"
        for count in itertools.count():
            try:
                holder = self._ask(statement, f"skerry leader {self._session} {count}")
            except psycopg.Error as error:
                on_lost(str(error))
            if holder != self._session:
                on_lost("another server took the lead")
            time.sleep(BEAT)

    def _ask(self, query: str, *parameters: object) -> Any:
        row = self._pulse.execute(query, parameters or None).fetchone()
        return row and row[0]


def count_standbys(database: Database) -> int:
    query = sa.text(
        "SELECT count(*) FROM pg_stat_activity"
        " WHERE application_name = :name AND datname = current_database()"
    )
    return int(database.rows(query, name=STANDBY)[0][0])
