"""`skerry server`: a personal one starts and stops by itself; a team's is run from here."""

import os
import time
from pathlib import Path
from typing import Any

import click

from skerry.cli.options import connect
from skerry.cli.terminal import json_option, print_json, say
from skerry.client.personal import PersonalServer
from skerry.home import Home
from skerry.model.errors import InvalidError
from skerry.model.units import counted, format_duration

DEFAULT_PORT = 8750
_PEM_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_database_option = click.option(
    "--database",
    metavar="URL",
    envvar="SKERRY_DATABASE",
    show_envvar=True,
    help="postgresql://user@host/name, in place of SQLite in the home.",
)


@click.group()
def server() -> None:
    """Start, stop, back up or look at the server."""


@server.command()
@click.option("--host", metavar="ADDRESS", help="Serve a team at this address.")
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help=f"[default: {DEFAULT_PORT}]"
)
@_database_option
@click.option("--tls-cert", type=_PEM_FILE, help="Its certificate and chain.")
@click.option("--tls-key", type=_PEM_FILE, help="The certificate's key.")
@click.option("--behind-proxy", is_flag=True, help="Speak plain HTTP: a proxy does the TLS.")
@click.option("--advertise", metavar="HOST", help="Where the team's other servers reach this one.")
@click.option("--take-over", is_flag=True, help="Claim a shared home from a host that is gone.")
@json_option
def start(take_over: bool, as_json: bool, **team: Any) -> None:
    """Start a server.

    The personal one starts in the background, as it would for any command. With --host, --port or
    --database, a team's server runs in the foreground.
    """
    if take_over:
        PersonalServer(Home()).take_over()
    if any(team.values()) or team["port"] == 0:
        from skerry.server.team.options import Options
        from skerry.server.team.process import serve

        team["host"] = team["host"] or "127.0.0.1"
        team["port"] = DEFAULT_PORT if team["port"] is None else team["port"]
        serve(Home(), Options(**team))
    connection = connect().connection
    connection.call("GET", "/v1/jobs", limit=1)  # which an older version gives way to
    status = connection.call("GET", "/v1/server")
    print_json(status) if as_json else say(f"the server runs, with pid {status['pid']}")


@server.command()
def stop() -> None:
    """Stop the personal server. Running jobs go on, and the next command takes them up."""
    connection = connect().connection
    if not connection.personal:
        raise InvalidError("a team's server is stopped on its own host, with SIGTERM")
    if not connection.personal.is_running():
        return say("no server is running")
    left = connection.call("POST", "/v1/server/stop")["unfinished_jobs"]
    connection.personal.await_exit()
    note = f", with {counted(left, 'unfinished job')}: any command starts it again" if left else ""
    return say(f"the server has stopped{note}")


@server.command()
@json_option
def status(as_json: bool) -> None:
    """Say whether the server runs, without starting it."""
    client = connect()
    personal = client.connection.personal
    if personal and not personal.is_running():
        host = personal.other_host()
        found = {"running": False, "pid": None, "home": str(client.home.path), "other_host": host}
        text = f"not running here; this home's server is on {host}" if host else "not running"
    else:
        found = client.connection.call("GET", "/v1/server")
        age = format_duration(time.time() - float(str(found["started_at"])))
        where = f"in {found['home']}" if personal else f"at {client.connection.address}"
        text = f"running for {age}, with pid {found['pid']}, {where}"
    print_json(found) if as_json else click.echo(text)


@server.command()
@click.argument("folder", type=click.Path(path_type=Path))
@_database_option
@json_option
def backup(folder: Path, database: str | None, as_json: bool) -> None:
    """Copy the database and the home into a new FOLDER. The server may be running."""
    from skerry.server.team import backups

    os.umask(0o077)
    counts = backups.back_up(Home(), database, folder)
    _report(counts, f"backed up to {folder}, which holds the key to their secrets", as_json)


@server.command()
@click.argument("folder", type=click.Path(path_type=Path))
@_database_option
@json_option
def restore(folder: Path, database: str | None, as_json: bool) -> None:
    """Fill a new home and an empty database from a backup."""
    from skerry.server.team import backups

    os.umask(0o077)
    counts = backups.restore(Home(), database, folder)
    held = f"; {counts['held']:,} were unfinished, and start anew only on `skerry release`"
    _report(counts, "restored" + (held if counts["held"] else ""), as_json)


@server.command()
@_database_option
@json_option
def migrate(database: str | None, as_json: bool) -> None:
    """Move this home's SQLite database to PostgreSQL. Running jobs go on."""
    from skerry.server.team import backups

    if not database:
        raise click.UsageError("give the new database with --database")
    os.umask(0o077)
    connection = connect().connection
    if connection.personal and connection.personal.is_running():
        connection.call("POST", "/v1/server/stop")
        connection.personal.await_exit()
    counts = backups.migrate(Home(), database)
    _report(counts, "moved; go on with `skerry server start --database URL`", as_json)


def _report(counts: dict[str, int], what: str, as_json: bool) -> None:
    print_json(counts) if as_json else say(f"{counted(counts['jobs'], 'job')} {what}")
