"""The database: opened, brought to this version's schema, and written one transaction at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from skerry.control import schema
from skerry.model.errors import SkerryError

MIGRATIONS = Path(__file__).with_name("migrations")
_version = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)


class Database:
    def __init__(self, file: Path, is_on_network: bool = False) -> None:
        # Locks and a write-ahead log are unsafe on NFS. With one connection, neither is needed.
        self._journal = "TRUNCATE" if is_on_network else "WAL"
        options = {"uri": "true"} | ({"nolock": "1"} if is_on_network else {})
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=f"file:{quote(bytes(file))}", query=options),
            pool_size=1 if is_on_network else 4,
            max_overflow=0 if is_on_network else -1,
            pool_use_lifo=True,  # the last connection has the warmest cache
            hide_parameters=True,
        )
        sa.event.listen(self._engine, "connect", self._set_up)
        self._writing = threading.Lock()  # SQLite's own wait is a sleep
        self._migrate(file)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self._writing, self._engine.begin() as connection:
            yield connection

    def rows(self, query: sa.Executable, **parameters: Any) -> list[sa.Row[Any]]:
        with self.read() as connection:
            return list(connection.execute(query, parameters))

    def close(self) -> None:
        with self._writing:
            self._engine.dispose()

    def _set_up(self, connection: Any, _: object) -> None:
        for pragma in (f"journal_mode={self._journal}", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    def _migrate(self, file: Path) -> None:
        """Alembic takes a fifth of a second to load, so only an older database loads it."""
        with self.write() as connection:
            connection.exec_driver_sql("BEGIN")  # the driver begins none for DDL
            if not sa.inspect(connection).has_table(_version.name):
                schema.metadata.create_all(connection, checkfirst=False)
                _version.create(connection)
                connection.execute(_version.insert().values(version_num=schema.REVISION))
            found = connection.scalar(sa.select(_version.c.version_num)) or ""
            if found > schema.REVISION:
                raise SkerryError(f"{file} was written by a newer Skerry; upgrade this one")
            if found < schema.REVISION:
                upgrade(connection)


def upgrade(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


@cache
def upsert(table: sa.Table) -> sa.Executable:
    """Built once and kept as text: SQLAlchemy would compile an ON CONFLICT clause on every use."""
    insert = sqlite.insert(table)
    rest = {c.name: insert.excluded[c.name] for c in table.columns if not c.primary_key}
    statement = insert.on_conflict_do_update(index_elements=table.primary_key.columns, set_=rest)
    text = str(statement.compile(dialect=sqlite.dialect(paramstyle="named")))
    return sa.text(text).bindparams(*(sa.bindparam(c.name, type_=c.type) for c in table.columns))
