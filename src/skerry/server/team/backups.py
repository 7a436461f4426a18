"""Backups, and a personal server's move to PostgreSQL.

A backup is a folder: the database as an SQLite file, whichever it came from, and the home's files.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

import psycopg
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from skerry.control import copying, schema
from skerry.control.database import Database, open_sqlite, snapshot, sqlite_engine
from skerry.control.leadership import Seat
from skerry.control.postgres import Postgres
from skerry.home import Home
from skerry.model.errors import InvalidError, SkerryError
from skerry.server import serving
from skerry.server.serving import SQLITE_FILE, TEAM_MARK
from skerry.server.team import founding

DATABASE = "database.sqlite"
FILES_AT_ONCE = 16  # each waits for the disk
_KEPT = ("artifacts", "logs", "secrets.key", "server.yaml", TEAM_MARK)

Counts = dict[str, int]


def back_up(home: Home, url: str | None, folder: Path) -> Counts:
    """The server may run meanwhile. The folder appears when it is complete."""
    if folder.exists():
        raise InvalidError(f"{folder} exists; name a new folder")
    engine, name = _source(home, url)
    with _plainly(), TemporaryDirectory(prefix=f"{folder.name}.", dir=folder.parent) as temporary:
        draft = Path(temporary, "backup")
        draft.mkdir()
        # Files are written before their rows and removed after them, so with a pass on each side
        # of the snapshot, neither an upload nor a clean-up leaves a row without its file.
        _copy_files(home.path, draft)
        with snapshot(engine) as source:
            copying.check_version(source, name)
            if url:
                founding.check_home(home, source.scalar(sa.select(schema.installation.c.id)), name)
            _copy_files(home.path, draft)
            # Without a write-ahead log it is one file, which can be read from a read-only disk.
            with closing(open_sqlite(draft / DATABASE, True)) as copy, copy.write() as target:
                counts = copying.copy_tables(source, target)
        _make_durable(draft.rename(folder).parent)
    return counts


def restore(home: Home, url: str | None, folder: Path) -> Counts:
    if not (folder / DATABASE).is_file():
        raise InvalidError(f"{folder} is not a backup: it has no {DATABASE}")
    home.create()
    if found := [name for name in (SQLITE_FILE, TEAM_MARK) if (home.path / name).exists()]:
        raise InvalidError(f"{home.path} is in use (it has {found[0]}); restore into a new home")
    serving.lock_home(home)
    with _plainly(), TemporaryDirectory(dir=home.path) as temporary:
        file = Path(shutil.copyfile(folder / DATABASE, Path(temporary, DATABASE)))
        with closing(open_sqlite(file, True)) as backup:  # which brings an older one up to date
            if url:
                with _empty(url) as target, backup.read() as source:
                    _copy_files(folder, home.path, but=TEAM_MARK)
                    counts = copying.copy_tables(source, target)
                    counts["held"] = copying.hold_unfinished(target)
            else:
                _copy_files(folder, home.path, but=TEAM_MARK)
                with backup.write() as target:
                    counts = {
                        "jobs": target.scalar(sa.select(sa.func.count(schema.jobs.c.id))) or 0
                    }
                    counts["held"] = copying.hold_unfinished(target)
            installation = backup.rows(schema.installation.select())[0].id
        if url or (folder / TEAM_MARK).exists():
            founding.mark(home, installation)
        if not url:
            file.rename(home.path / SQLITE_FILE)
    return counts


def migrate(home: Home, url: str) -> Counts:
    """The home stays where it is, and running jobs run on."""
    file = home.path / SQLITE_FILE
    if not (home.exists and file.exists()):
        raise InvalidError(f"{home.path} has no database to move")
    serving.lock_home(home)
    serving.claim_host(home)
    with _plainly(), closing(open_sqlite(file, serving.is_on_network(home.path))) as database:
        with _empty(url) as target, database.read() as source:
            counts = copying.copy_tables(source, target)
        founding.mark(home, database.rows(schema.installation.select())[0].id)
    file.rename(file.with_suffix(".db.moved"))
    (home.path / "host").unlink()
    return counts


def _source(home: Home, url: str | None) -> tuple[sa.Engine, str]:
    if url:
        postgres = Postgres(url)
        return postgres.engine(), postgres.name
    file = home.path / SQLITE_FILE
    if not file.exists():
        raise InvalidError(f"{home.path} has no database; if it is in PostgreSQL, give --database")
    if is_on_network := serving.is_on_network(home.path):
        serving.lock_home(home)  # SQLite takes no locks there, so no server may run
        serving.claim_host(home)
    return sqlite_engine(file, is_on_network), str(file)


@contextmanager
def _empty(url: str) -> Iterator[sa.Connection]:
    """One transaction, so a copy that fails leaves the database empty."""
    postgres = Postgres(url)
    seat = Seat(postgres)
    if not seat.take():
        raise SkerryError(f"a server is using {postgres.name}; give an empty database")
    database: Database = seat.lead(_give_up)
    if database.rows(schema.installation.select()):
        raise InvalidError(f"{postgres.name} is in use already; give an empty one")
    with database.write() as connection:
        yield connection


def _give_up(cause: str) -> NoReturn:
    print(f"the connection to the database broke: {cause}", file=sys.stderr, flush=True)
    os._exit(1)


@contextmanager
def _plainly() -> Iterator[None]:
    try:
        yield
    except (OSError, DBAPIError, psycopg.Error) as error:
        raise SkerryError(f"the copy failed: {getattr(error, 'orig', error)}") from None


def _copy_files(source: Path, target: Path, but: str = "") -> None:
    """Those that are not there yet. A stored file is renamed into place, and never changed."""

    def copy_one(file: Path) -> None:
        copy = target / file.relative_to(source)
        if file.is_file() and file.suffix != ".draft" and not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            draft = copy.with_name(f"{copy.name}.draft")
            with suppress(FileNotFoundError):  # cleaned up meanwhile
                _make_durable(Path(shutil.copy2(file, draft)))
                draft.rename(copy)

    tops = (source / name for name in _KEPT if name != but)
    files = (file for top in tops for file in (top.rglob("*") if top.is_dir() else [top]))
    with ThreadPoolExecutor(FILES_AT_ONCE) as threads:
        while batch := list(islice(files, 1000)):
            list(threads.map(copy_one, batch))


def _make_durable(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
