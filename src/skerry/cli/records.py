"""`skerry usage` and `skerry audit`."""

import csv
import sys
import time
from contextlib import suppress
from datetime import datetime
from typing import Any

import click

from skerry.cli.login import team_connection
from skerry.cli.options import connect
from skerry.cli.terminal import json_option, print_json, print_table, say
from skerry.model.units import parse_duration

GROUPS = ("tenant", "user", "cluster", "model")
FIGURES = ("attempts", "accelerator_hours", "cpu_hours", "cost")
PAGE = 10_000


def _moment(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    with suppress(ValueError):
        return max(time.time() - parse_duration(text), 0)
    with suppress(ValueError, OverflowError):
        return max(datetime.fromisoformat(text).timestamp(), 0)
    raise click.BadParameter("write a date such as 2026-03-01, or an age such as 30d")


def _groups(ctx: click.Context, param: click.Parameter, text: str) -> list[str]:
    names = list(dict.fromkeys(name.strip().lower() for name in text.split(",")))
    if not set(names) <= set(GROUPS):
        raise click.BadParameter(f"choose among {', '.join(GROUPS)}")
    return names


since_option = click.option(
    "--since", metavar="WHEN", callback=_moment, help="A local date or time, or an age such as 30d."
)


@click.command()
@click.option(
    "--by",
    default="tenant,user,cluster",
    show_default=True,
    callback=_groups,
    help="Any of tenant, user, cluster and model.",
)
@since_option
@click.option(
    "--until", metavar="WHEN", callback=_moment, help="Likewise. That moment is left out."
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
def usage(by: list[str], as_csv: bool, as_json: bool, **times: float | None) -> None:
    """Sum accelerator-hours and their cost. Running jobs count up to now."""
    found = connect().connection.call("GET", "/v1/usage", by=by, **times)
    if as_json:
        print_json(found)
    elif as_csv:
        columns = (*by, *FIGURES)
        csv.writer(sys.stdout).writerows(
            [columns, *([_cell(r[c]) for c in columns] for r in found)]
        )
    elif found:
        rows = [[*(row[name] for name in by), *(_figure(row[f]) for f in FIGURES)] for row in found]
        print_table([name.upper().replace("_", " ") for name in (*by, *FIGURES)], rows)
    else:
        say("no job ran in that time")


@click.command()
@since_option
@click.option("--user", metavar="NAME", help="Only this user's.")
@click.option(
    "-n",
    "--limit",
    default=100,
    show_default=True,
    type=click.IntRange(1),
    metavar="N",
    help="At most this many.",
)
@json_option
def audit(limit: int, as_json: bool, **which: object) -> None:
    """List who changed what, and who was refused: the newest first."""
    connection, found = team_connection(), list[dict[str, Any]]()
    while size := min(PAGE, limit - len(found)):
        before = found[-1]["id"] if found else None
        found += (page := connection.call("GET", "/v1/audit", limit=size, before=before, **which))
        if len(page) < size:
            break
    if as_json:
        return print_json(found)
    columns = ("user", "tenant", "address", "status", "action", "detail")
    rows = [(f"{datetime.fromtimestamp(e['at']):%F %T}", *(e[c] for c in columns)) for e in found]
    return print_table(("TIME", *map(str.upper, columns)), rows)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


def _cell(value: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    if isinstance(value, float):
        return f"{value:.6f}"
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
