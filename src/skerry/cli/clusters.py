"""`skerry clusters` and its subcommands."""

from collections.abc import Iterable
from typing import Any

import click

from skerry.cli.options import JOB_FILE, complete_cluster, connect
from skerry.cli.terminal import json_option, print_json, print_table, say
from skerry.model.units import format_size

name_argument = click.argument("name", shell_complete=complete_cluster)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def clusters(ctx: click.Context, as_json: bool) -> None:
    """List the clusters with their free room, or change them."""
    if ctx.invoked_subcommand is None:
        _show(connect().clusters, as_json)


@clusters.command()
@click.argument("file", type=JOB_FILE)
@json_option
def add(file: str, as_json: bool) -> None:
    """Add the clusters of a file, or update those of the same names."""
    _show(connect().clusters.add_file(file), as_json)


@clusters.command()
@name_argument
@click.option("--force", is_flag=True, help="Give up on its jobs, though they may still run there.")
def rm(name: str, force: bool) -> None:
    """Forget a cluster. Its folder is left as it is."""
    connect().clusters.remove(name, force)
    say(f"{name} is removed")


@clusters.command()
@name_argument
def drain(name: str) -> None:
    """Send no new jobs to a cluster. Those that it has go on."""
    connect().clusters.drain(name)
    say(f"{name} takes no new jobs until `skerry clusters resume {name}`")


@clusters.command()
@name_argument
def resume(name: str) -> None:
    """Send jobs to a drained cluster again."""
    connect().clusters.resume(name)
    say(f"{name} takes jobs again")


def _show(views: Iterable[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        return print_json(list(views))
    header = (
        "NAME",
        "TYPE",
        "STATE",
        "NODES",
        "FREE CPUS",
        "FREE ACCELERATORS",
        "FREE MEMORY",
        "FREE DISK",
        "",
    )
    return print_table(header, [_row(view) for view in views], state_column=2)


def _row(view: dict[str, Any]) -> tuple[object, ...]:
    free, total = view["free"], view["total"]
    accelerators = ", ".join(
        f"{free['accelerators'].get(model, 0)}/{count} {model}"
        for model, count in total["accelerators"].items()
    )
    room = (
        len(view["nodes"]),
        f"{free['cpus']:g}/{total['cpus']:g}",
        accelerators or "-",
        format_size(free["memory"]),
        format_size(view["free_disk"]) if view["free_disk"] else "",
    )
    shown = room if view["nodes"] else [""] * len(room)
    return view["name"], view["type"], view["state"], *shown, view["reason"].replace("\n", " ")
