"""Connections to PostgreSQL. Only a team's server loads this, and its driver."""

from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.adapt import Dumper
from psycopg.conninfo import conninfo_to_dict

from skerry.model.errors import InvalidError, UnreachableError

# A database whose host has vanished says nothing, so the kernel has to notice.
_DEFAULTS = {
    "application_name": "skerry",
    "client_encoding": "utf8",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}


class _StorableText(Dumper):
    """PostgreSQL refuses a NUL in text, and one in a site's complaint would stop every commit."""

    def dump(self, obj: str) -> bytes:
        return obj.encode(errors="backslashreplace").replace(b"\0", b"\\x00")


class Postgres:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url) if url.startswith(("postgresql:", "postgres:")) else {}
        except psycopg.Error:  # whose message would quote the password
            given = {}
        if not given:
            raise InvalidError("write the database like postgresql://user@host:5432/skerry")
        self._settings: dict[str, Any] = _DEFAULTS | given
        self.name = f"the database {given.get('dbname', '')} at {given.get('host', 'this host')}"

    def connect(self, autocommit: bool = False) -> psycopg.Connection[Any]:
        try:
            connection = psycopg.connect(autocommit=autocommit, **self._settings)
        except psycopg.Error as error:
            raise UnreachableError(f"cannot reach {self.name}: {error}".strip()) from None
        connection.adapters.register_dumper(str, _StorableText)
        return connection

    def engine(self, **options: Any) -> sa.Engine:
        options = {"creator": self.connect, "hide_parameters": True} | options
        return sa.create_engine("postgresql+psycopg://", use_native_hstore=False, **options)
