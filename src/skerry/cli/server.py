"""`skerry server`: the personal server starts and stops by itself, but can be told to."""

import time

import click

from skerry.cli.options import connect
from skerry.cli.terminal import json_option, print_json, say
from skerry.model.errors import InvalidError
from skerry.model.units import counted, format_duration


@click.group()
def server() -> None:
    """Start, stop or look at the server."""


@server.command()
@click.option("--take-over", is_flag=True, help="Claim a shared home from a host that is gone.")
@json_option
def start(take_over: bool, as_json: bool) -> None:
    """Start the personal server, unless it runs."""
    connection = connect().connection
    if connection.personal and take_over:
        connection.personal.take_over()
    connection.call("GET", "/v1/jobs", limit=1)  # which an older version gives way to
    status = connection.call("GET", "/v1/server")
    print_json(status) if as_json else say(f"the server runs, with pid {status['pid']}")


@server.command()
def stop() -> None:
    """Stop the personal server. Running jobs go on, and the next command takes them up."""
    connection = connect().connection
    if not connection.personal:
        raise InvalidError("SKERRY_SERVER is set, and only a personal server is stopped from here")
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
        text = f"running for {age}, with pid {found['pid']}, in {found['home']}"
    print_json(found) if as_json else click.echo(text)
