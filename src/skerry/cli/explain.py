"""`skerry explain`."""

import os
from collections.abc import Iterator
from typing import Any

import click

from skerry.cli.options import JOB_FILE, connect, envs_option, on_option, replica_option
from skerry.cli.terminal import json_option, print_json, print_table, printable
from skerry.model.units import format_duration, format_size


@click.command()
@click.argument("target", metavar="ID-or-FILE", type=JOB_FILE)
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
        click.echo("\n" * bool(index) + printable("\n".join(_summary(one)), keep="\n"))
        if any(verdict["outlook"] != "never" for verdict in one["verdicts"]):
            click.echo()
            header = ("CLUSTER", "VERDICT", "STARTS", "TO MOVE", "FILES", "WHY")
            print_table(header, [_row(verdict) for verdict in one["verdicts"]], state_column=1)
        if routes := list(_routes(one["verdicts"])):
            click.echo()
            print_table(("TO", "WHAT", "ROUTE"), routes)
    return None


def _summary(explanation: dict[str, Any]) -> Iterator[str]:
    name, cluster, reason = explanation["name"], explanation["cluster"], explanation["reason"]
    if replicas := explanation.get("replicas"):
        cluster = ", ".join(f"{count} on {each}" for each, count in replicas.items())
    yield f"{name} -> {cluster}" if cluster else f"{name}: {reason}"
    if cluster:
        yield from (f"  {part}" for part in reason.split("; "))
    for transfer in explanation.get("moving", ()):
        sent = f"{format_size(transfer['sent'])} of {format_size(transfer['size'])}"
        yield f"  {transfer['name']} is on its way to {transfer['cluster']}: {sent}"


def _row(verdict: dict[str, Any]) -> tuple[str, ...]:
    wait, transfers = verdict["starts_in"], verdict["transfers"]
    starts = "" if wait is None else "now" if wait < 1 else f"in {format_duration(round(wait))}"
    if verdict["outlook"] == "later" and starts == "now":
        starts = "soon"
    size = sum(transfer["bytes_to_move"] for transfer in transfers)
    to_move = format_size(size) if size else ""
    files = ", ".join(map(_transfer, transfers))
    return verdict["cluster"], verdict["outlook"], starts, to_move, files, verdict["reason"]


def _transfer(transfer: dict[str, Any]) -> str:
    action = "has" if transfer["action"] == "none" else transfer["action"]
    return f"{action} {transfer['need']['name']}"


def _routes(verdicts: list[dict[str, Any]]) -> Iterator[tuple[str, str, str]]:
    for verdict in verdicts:
        for transfer in verdict["transfers"]:
            if transfer["action"] != "none" and transfer.get("route"):
                yield verdict["cluster"], transfer["need"]["name"], transfer["route"]
