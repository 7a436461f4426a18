"""The database: opened, brought to this version's schema, and written one transaction at a time."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from skerry.control import schema
from skerry.model.errors import SkerryError

MIGRATIONS = Path(__file__).with_name("migrations")
version = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)


class Database:
    """Writes take turns on any database, so what a transaction has read stays true to its end."""

    def __init__(self, readers: sa.Engine, writer: sa.Engine, name: str) -> None:
        self.name = name
        self._readers, self._writer = readers, writer
        self._writing = threading.Lock()  # SQLite's own wait is a sleep
        self._migrate()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """All its queries see the database as it was at one moment."""
        with snapshot(self._readers) as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self._writing, self._writer.begin() as connection:
            yield connection

    def rows(self, query: sa.Executable, **parameters: Any) -> list[sa.Row[Any]]:
        with self._readers.connect() as connection:
            return list(connection.execute(query, parameters).all())

    def close(self) -> None:
        with self._writing:
            self._readers.dispose()
            self._writer.dispose()

    def _migrate(self) -> None:
        """Alembic takes a fifth of a second to load, so only an older database loads it."""
        with self.write() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN")  # its driver begins none for DDL
            if not sa.inspect(connection).has_table(version.name):
                schema.metadata.create_all(connection, checkfirst=False)
                version.create(connection)
                connection.execute(version.insert().values(version_num=schema.REVISION))
            found = connection.scalar(sa.select(version.c.version_num)) or ""
            if found > schema.REVISION:
                raise SkerryError(f"{self.name} was written by a newer Skerry; upgrade this one")
            if found < schema.REVISION:
                upgrade(connection)


@contextmanager
def snapshot(engine: sa.Engine) -> Iterator[sa.Connection]:
    with engine.connect() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN")  # its driver begins none for reads
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


def open_sqlite(file: Path, is_on_network: bool = False) -> Database:
    engine = sqlite_engine(file, is_on_network)
    try:
        return Database(engine, engine, str(file))
    except DBAPIError as error:
        raise SkerryError(f"cannot open {file}: {error.orig}") from None


def sqlite_engine(file: Path, is_on_network: bool) -> sa.Engine:
    # Locks and a write-ahead log are unsafe on NFS. With one connection, neither is needed.
    journal = "TRUNCATE" if is_on_network else "WAL"
    options = {"uri": "true"} | ({"nolock": "1"} if is_on_network else {})
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=f"file:{quote(bytes(file))}", query=options),
        pool_size=1 if is_on_network else 4,
        max_overflow=0 if is_on_network else -1,
        pool_use_lifo=True,  # the last connection has the warmest cache
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        for pragma in (f"journal_mode={journal}", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def upgrade(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


@cache
def upsert(table: sa.Table, *changing: str) -> sa.Executable:
    """Insert a row, or else set its `changing` columns, which are all of them unless named.

    It is text, which both databases read: SQLAlchemy would compile ON CONFLICT on every use.
    """
    names = tuple(table.columns.keys())
    values = ", ".join(f":{name}" for name in names)
    insert = f'INSERT INTO "{table.name}" ({listed(names)}) VALUES ({values})'
    return sa.text(insert + on_conflict(table, changing or names)).bindparams(
        *(sa.bindparam(c.name, None, type_=c.type, required=not c.nullable) for c in table.columns)
    )


def on_conflict(table: sa.Table, changing: Iterable[str]) -> str:
    keys = table.primary_key.columns.keys()
    updates = ", ".join(f'"{name}" = excluded."{name}"' for name in changing if name not in keys)
    return f" ON CONFLICT ({listed(keys)}) DO " + (
        f"UPDATE SET {updates}" if updates else "NOTHING"
    )


def listed(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
