"""`skerry explain`."""

import os
from typing import Any

import click

from skerry.cli.options import connect, envs_option, on_option, replica_option
from skerry.cli.terminal import json_option, print_json, print_table, printable
from skerry.model.units import format_duration, format_size


@click.command()
@click.argument("target", metavar="ID-or-FILE", type=click.Path(allow_dash=True, readable=False))
@envs_option
@on_option
@replica_option
@json_option
def explain(
    target: str, envs: dict[str, str], on: str | None, replica: int | None, as_json: bool
) -> None:
    """Say where a job would go and why, with each cluster's verdict."""
    client = connect()
    looks_like_file = target == "-" or target.lower().endswith((".yaml", ".yml", ".json"))
    if looks_like_file or (os.path.isfile(target) and not target.isdecimal()):
        explanations = client.explain(target, envs, on)
    else:
        explanations = [client.job(target).explain(replica)]
    if as_json:
        return print_json(explanations[0] if len(explanations) == 1 else explanations)
    for index, one in enumerate(explanations):
        where = f" -> {one['cluster']}" if one["cluster"] else ""
        click.echo(
            "\n" * bool(index) + printable(f"{one['name']}{where}: {one['reason']}", keep="\n")
        )
        if one["verdicts"]:
            click.echo()
            header = ("CLUSTER", "VERDICT", "STARTS", "FILES", "WHY")
            print_table(header, [_row(verdict) for verdict in one["verdicts"]], state_column=1)
    return None


def _row(verdict: dict[str, Any]) -> tuple[str, ...]:
    wait = verdict["starts_in"]
    starts = "" if wait is None else "now" if wait < 0.05 else f"in {format_duration(wait)}"
    files = ", ".join(map(_transfer, verdict["transfers"]))
    return verdict["cluster"], verdict["outlook"], starts, files, verdict["reason"]


def _transfer(transfer: dict[str, Any]) -> str:
    action = "there" if transfer["action"] == "none" else transfer["action"]
    size = f" {format_size(transfer['bytes_to_move'])}" if transfer["bytes_to_move"] else ""
    return f"{transfer['need']['name']}: {action}{size}"
