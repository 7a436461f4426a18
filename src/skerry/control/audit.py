"""The audit trail: who asked for each change, from where, and what the answer was."""

import threading
from collections import deque
from typing import Any, NamedTuple

from skerry.control.database import Database
from skerry.control.schema.accounts import audit


class Entry(NamedTuple):
    at: float
    tenant: str
    user: str
    token: str
    address: str
    action: str
    detail: str
    status: int


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unwritten: deque[Entry] = deque()
        self._flushing = threading.Lock()

    def add(self, entry: Entry) -> None:
        self._unwritten.append(entry)

    def flush(self) -> None:
        with self._flushing:
            rows = [self._unwritten[index]._asdict() for index in range(len(self._unwritten))]
            if rows:
                with self._database.write() as connection:
                    connection.execute(audit.insert().inline(), rows)
            for _ in rows:
                self._unwritten.popleft()

    def entries(
        self, since: float, user: str | None, before: int | None, limit: int
    ) -> list[dict[str, Any]]:
        """The newest first."""
        self.flush()
        query = audit.select().where(audit.c.at >= since).order_by(audit.c.id.desc()).limit(limit)
        if user is not None:
            query = query.where(audit.c.user == user)
        if before is not None:
            query = query.where(audit.c.id < before)
        return [row._asdict() for row in self._database.rows(query)]
