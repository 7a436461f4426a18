"""A PostgreSQL server of the tests' own, on a socket in a private folder."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.lab import require


def _programs():
    """Debian keeps them off the PATH."""
    on_path = [Path(one).parent for one in [shutil.which("initdb")] if one]
    found = on_path or sorted(Path("/usr/lib/postgresql").glob("*/bin"))[-1:]
    require(found, "it needs PostgreSQL")
    return found[0]


class PostgresServer:
    def __init__(self, **settings):
        self._programs, self._settings = _programs(), settings
        self._numbers = itertools.count()
        self.folder = Path(tempfile.mkdtemp(prefix="skerry-postgres-"))
        # PostgreSQL refuses to run as root.
        self._user = {"user": "nobody", "group": "nogroup"} if os.geteuid() == 0 else {}
        if self._user:
            shutil.chown(self.folder, **self._user)
        self._run("initdb", "-U", "admin", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        self.start()
        self.execute("CREATE ROLE skerry LOGIN")  # servers need no privilege but their database

    def start(self):
        settings = {"listen_addresses": "", "unix_socket_directories": self.folder}
        options = " ".join(
            f"-c {name}={value}" for name, value in (settings | self._settings).items()
        )
        self._run("pg_ctl", "start", "--wait", "-l", self.folder / "log", "-o", options)

    def stop(self, mode="immediate"):
        """`immediate` is a crash: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--wait", "-m", mode)

    def new_database(self):
        name = f"skerry{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} OWNER skerry")
        return f"postgresql://skerry@/{name}?host={self.folder}"

    def execute(self, statement):
        with psycopg.connect(
            f"postgresql://admin@/postgres?host={self.folder}", autocommit=True
        ) as c:
            c.execute(statement)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, check=True, cwd="/", stdout=subprocess.DEVNULL, **self._user)
