"""What makes a home and a database a team's: that they belong together, and a first admin."""

import logging
import os
from pathlib import Path

import sqlalchemy as sa

from skerry.control import schema
from skerry.control.accounts import Accounts
from skerry.control.database import Database
from skerry.control.schema.accounts import tokens, users
from skerry.home import Home
from skerry.model.accounts import DEFAULT_TENANT, Caller, Role
from skerry.model.errors import InvalidError
from skerry.server.serving import SQLITE_FILE, TEAM_MARK

log = logging.getLogger(__name__)
ADMIN_TOKEN = "admin.token"
ADMIN_TOKEN_LIFETIME = 7 * 86400.0


def check_home(home: Home, installation: str | None, database: str) -> None:
    """With the wrong database, the clean-up of the store would find every file unused."""
    file = home.path / TEAM_MARK
    if not file.exists():
        raise InvalidError(
            f"{database} has its files in another folder than {home.path}: all its servers need"
            " the same SKERRY_HOME, on a file system that they share"
        )
    if file.read_text().strip() != installation:
        raise InvalidError(f"{home.path} belongs to another database than {database}")


def found(home: Home, database: Database, is_sqlite: bool) -> None:
    """Before the jobs are adopted. A database that has never had a token is not yet a team's."""
    installation = next((row.id for row in database.rows(schema.installation.select())), None)
    if not is_sqlite and (home.path / SQLITE_FILE).exists():
        raise InvalidError(
            f"{home.path} has a database of its own; move it with `skerry server migrate"
            " --database URL`, or give the team's server another SKERRY_HOME"
        )
    is_founded = bool(database.rows(tokens.select().limit(1)))
    if is_founded or (home.path / TEAM_MARK).exists():
        check_home(home, installation, database.name)
    if not is_founded:
        _keep_clusters_to_their_owner(database)


def settle(home: Home, accounts: Accounts, installation: str) -> None:
    """Whoever can read the home can get in: a missing or spent admin.token is made anew."""
    mark(home, installation)
    admins = sorted(name for name, user in accounts.users.items() if user.is_admin)
    if not admins:
        accounts.put_user(Caller(DEFAULT_TENANT, "admin", Role.ADMIN))
        admins = ["admin"]
    file = home.path / ADMIN_TOKEN
    has_way_in = any(t.role is Role.ADMIN for name in admins for t in accounts.tokens_of(name))
    if not (has_way_in and file.exists()):
        _write(file, accounts.issue(admins[0], Role.ADMIN, ADMIN_TOKEN_LIFETIME, ADMIN_TOKEN)[1])
        log.warning("a token for %s, good for a week, is in %s", admins[0], file)


def mark(home: Home, installation: str) -> None:
    _write(home.path / TEAM_MARK, installation)


def _keep_clusters_to_their_owner(database: Database) -> None:
    """A personal server's clusters are that person's accounts, and `local` is the server's own."""
    with database.write() as connection:
        owners = list(connection.scalars(sa.select(users.c.name).filter_by(role=Role.ADMIN)))
        for row in connection.execute(schema.clusters.select()).all():
            spec = {"users": owners} | row.spec
            connection.execute(schema.clusters.update().filter_by(name=row.name).values(spec=spec))


def _write(file: Path, line: str) -> None:
    draft = file.with_suffix(".draft")
    with draft.open("w") as writer:
        print(line, file=writer, flush=True)
        os.fsync(writer.fileno())
    draft.rename(file)
