"""`skerry tenants`, `users` and `tokens`."""

import time
from typing import Any

import click

from skerry.cli.login import team_connection
from skerry.cli.options import checked_duration, listing
from skerry.cli.terminal import json_option, print_json, print_table, say
from skerry.client.connection import path_of
from skerry.model.errors import InvalidError

View = dict[str, Any]
ROLE = click.Choice(["viewer", "member", "admin"], case_sensitive=False)
tenant_option = click.option("--tenant", metavar="NAME", help="[default: yours]")
role_option = click.option("--role", type=ROLE, help="[default: member]")
expires_option = click.option(
    "--expires",
    default="90d",
    show_default=True,
    metavar="TIME",
    callback=checked_duration,
    help="How long the token works.",
)


@listing
def tenants(as_json: bool) -> None:
    """List the tenants, or change them."""
    _show_tenants(team_connection().call("GET", "/v1/tenants"), as_json)


@tenants.command("set")
@click.argument("name")
@click.option("--weight", type=float, help="Its fair share, against the others'.")
@click.option("--quota", metavar="A100:8,gpu:16", help="The most it may hold at once, or none.")
@click.option("--max-jobs", type=int, help="The most unfinished jobs that it may have.")
@click.option(
    "--grant",
    "grants",
    multiple=True,
    metavar="ADDRESS",
    help="An s3:// or hf:// address at which it may use the server's keys. Repeat it to give the "
    "whole list, or write none.",
)
@json_option
def set_tenant(
    name: str, quota: str | None, grants: tuple[str, ...], as_json: bool, **numbers: float | None
) -> None:
    """Add a tenant, or change what the options name."""
    changes: View = {key: value for key, value in numbers.items() if value is not None}
    if quota is not None:
        changes["quota"] = _quota(quota)
    if grants:
        changes["grants"] = [grant for grant in grants if grant.lower() != "none"]
    _show_tenants([team_connection().call("PATCH", path_of("tenants", name), changes)], as_json)


@listing
def users(as_json: bool) -> None:
    """List the users, or change them."""
    _show_users(team_connection().call("GET", "/v1/users"), as_json)


@users.command("add")
@click.argument("name")
@tenant_option
@role_option
@expires_option
@json_option
def add_user(name: str, expires: str, as_json: bool, **change: str | None) -> None:
    """Add a user, and print a first token."""
    connection = team_connection()
    if any(user["user"] == name for user in connection.call("GET", "/v1/users")):
        raise InvalidError(f"{name} exists; see `skerry users set` and `skerry tokens add`")
    connection.call("PATCH", path_of("users", name), change)
    _show_secret(
        connection.call("POST", "/v1/tokens", {"user": name, "lifetime": expires}), as_json
    )


@users.command("set")
@click.argument("name")
@click.option("--tenant", metavar="NAME", help="Their jobs stay with the old tenant.")
@click.option("--role", type=ROLE, help="A higher role counts only for new tokens.")
@json_option
def set_user(name: str, as_json: bool, **change: str | None) -> None:
    """Change a user's tenant or role."""
    connection = team_connection()
    if not any(user["user"] == name for user in connection.call("GET", "/v1/users")):
        raise InvalidError(f"there is no user {name!r}; see `skerry users add`")
    _show_users([connection.call("PATCH", path_of("users", name), change)], as_json)


@users.command("rm")
@click.argument("name")
def remove_user(name: str) -> None:
    """Remove a user and revoke their tokens. Their jobs go on."""
    team_connection().call("DELETE", path_of("users", name))
    say(f"{name} is removed")


@listing
def tokens(as_json: bool) -> None:
    """List the tokens that work, or change them."""
    found = team_connection().call("GET", "/v1/tokens")
    rows = [(t["id"], t["user"], t["role"], _day(t["expires_at"]), t["purpose"]) for t in found]
    header = ("ID", "USER", "ROLE", "EXPIRES", "PURPOSE")
    return print_json(found) if as_json else print_table(header, rows)


@tokens.command("add")
@click.argument("purpose", default="")
@click.option("--user", metavar="NAME", help="[default: you]")
@click.option("--role", type=ROLE, help="A weaker role than the user's own.")
@expires_option
@json_option
def add_token(expires: str, as_json: bool, **wish: str | None) -> None:
    """Print a new token. PURPOSE is a note for the list."""
    _show_secret(
        team_connection().call("POST", "/v1/tokens", wish | {"lifetime": expires}), as_json
    )


@tokens.command()
@click.argument("token_id", metavar="ID")
def revoke(token_id: str) -> None:
    """Make a token stop working, at once."""
    if token_id.startswith("skerry_"):  # a whole token must not reach the server's log
        token_id = token_id.split("_")[1]
    team_connection().call("DELETE", path_of("tokens", token_id))
    say(f"{token_id} is revoked")


def _quota(text: str) -> dict[str, str]:
    parts = [] if text.lower() == "none" else [one.rpartition(":") for one in text.split(",")]
    if not all(model for model, _, _ in parts):
        raise InvalidError(f"{text!r} is not a quota; write it like A100:8,gpu:16, or none")
    return {model.strip(): count.strip() for model, _, count in parts}


def _show_tenants(views: list[View], as_json: bool) -> None:
    def row(view: View) -> tuple[object, ...]:
        quota = ",".join(f"{model}:{count}" for model, count in view["quota"].items())
        lists = (quota, ",".join(view["clusters"]), ",".join(view["grants"]))
        return view["name"], f"{view['weight']:g}", view["max_jobs"], *(one or "-" for one in lists)

    header = ("NAME", "WEIGHT", "MAX JOBS", "QUOTA", "CLUSTERS", "GRANTS")
    print_json(views) if as_json else print_table(header, list(map(row, views)))


def _show_users(views: list[View], as_json: bool) -> None:
    rows = [(view["user"], view["tenant"], view["role"]) for view in views]
    print_json(views) if as_json else print_table(("NAME", "TENANT", "ROLE"), rows)


def _show_secret(token: View, as_json: bool) -> None:
    if as_json:
        return print_json(token)
    say(f"for {token['user']}, as {token['role']}, until {_day(token['expires_at'])}; shown once:")
    return click.echo(token["token"])


def _day(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
