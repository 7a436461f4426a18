"""`skerry login`, `logout` and `whoami`."""

import os
import ssl
import sys
import time
from pathlib import Path
from typing import Any

import click

from skerry.cli.options import connect
from skerry.cli.terminal import json_option, print_json, printable, say
from skerry.client.connection import Connection, parse_addresses
from skerry.client.login import FILE, Login
from skerry.home import Home
from skerry.model.errors import InvalidError
from skerry.model.units import format_duration

LOGIN_PATIENCE = 3.0  # a server that is silent now has more likely been mistyped than restarted


@click.command()
@click.argument("server")
@click.option(
    "--ca",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Trust this certificate, if your team signs its own.",
)
def login(server: str, ca: Path | None) -> None:
    """Use a team's SERVER from now on. The token is asked for, or read from standard input."""
    parse_addresses(server)  # before anyone is asked for a token
    authority = _certificates(ca) if ca else None
    is_typed = sys.stdin.isatty()
    token = click.prompt("token", hide_input=True, err=True) if is_typed else sys.stdin.read(1000)
    if not (token := token.strip("\ufeff \t\r\n")):
        raise InvalidError("no token was given; an admin makes one with `skerry users add NAME`")
    me = Connection(server, token, Home(), authority, LOGIN_PATIENCE).call("GET", "/v1/me")
    Login(server, token, authority).save(Home())
    say(_described(me, server))
    if overriding := [name for name in ("SKERRY_SERVER", "SKERRY_TOKEN") if os.environ.get(name)]:
        say(f"{overriding[0]} is set, and counts for more than this login")


@click.command()
def logout() -> None:
    """Go back to the personal server. The token works until it is revoked."""
    (Home().path / FILE).unlink(missing_ok=True)
    say("logged out")


@click.command()
@json_option
def whoami(as_json: bool) -> None:
    """Say which server you use, and as whom."""
    connection = team_connection()
    me = connection.call("GET", "/v1/me") | {"server": connection.server}
    print_json(me) if as_json else click.echo(printable(_described(me, me["server"])))


def team_connection() -> Connection:
    connection = connect().connection
    if connection.personal:
        raise InvalidError("that is for a team's server; see `skerry login`")
    return connection


def _described(me: dict[str, Any], server: str) -> str:
    left = format_duration(max(me["expires_at"] - time.time(), 0))
    return f"{me['user']}, {me['role']} in {me['tenant']} at {server}; the token expires in {left}"


def _certificates(file: Path) -> str:
    text = file.read_bytes().decode("ascii", errors="ignore")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, ValueError):
        raise InvalidError(f"{file} holds no certificate in PEM") from None
    return text
