"""`skerry data` and its subcommands."""

import time
from typing import Any

import click

from skerry.cli.options import complete_cluster, connect
from skerry.cli.terminal import json_option, print_json, print_table, say
from skerry.model.units import counted, format_duration, format_size, parse_duration

name_argument = click.argument("name", metavar="NAME[@N]")


@click.group()
def data() -> None:
    """Datasets: what there is, and at which clusters."""


def _places(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    places = {cluster: folder for cluster, _, folder in (one.partition(":") for one in given)}
    if not all(places.values()) or len(places) < len(given):
        raise click.BadParameter("write it like hpc:/scratch/imagenet, once for each cluster")
    return places


@data.command()
@click.argument("name")
@click.argument("source", metavar="[PATH-or-URI]", required=False, type=click.Path(readable=False))
@click.option(
    "--at",
    multiple=True,
    metavar="CLUSTER:PATH",
    callback=_places,
    help="Register a folder where it lies, with no copy. May be repeated.",
)
@click.option("--clusters", metavar="A,B", help="Keep it, its jobs and their outputs within these.")
@click.option("--anywhere", is_flag=True, help="Lift an earlier --clusters.")
@json_option
def add(
    name: str,
    source: str | None,
    at: dict[str, str],
    clusters: str | None,
    anywhere: bool,
    as_json: bool,
) -> None:
    """Add a dataset, or its next version: from a path, s3://, hf:// or job:ID."""
    if anywhere and clusters is not None:
        raise click.UsageError("give either --clusters or --anywhere")
    within = None if clusters is None else [one.strip() for one in clusters.split(",")]
    added = connect().data.add(name, source, at=at, clusters=[] if anywhere else within)
    if as_json:
        return print_json(added)
    held = f"{counted(added['files'], 'file')}, {format_size(added['size'])}"
    say(held if added["is_new"] else f"{held}; the same as before")
    return click.echo(f"{added['name']}@{added['version']}")


@data.command()
@click.argument("name", required=False)
@json_option
def ls(name: str | None, as_json: bool) -> None:
    """List the datasets, with their copies and the transfers under way."""
    versions = connect().data.versions(name)
    if as_json:
        return print_json(versions)
    return print_table(
        ("DATASET", "SIZE", "FILES", "AT", "WITHIN", "SOURCE"), [*map(_row, versions)]
    )


@data.command()
@name_argument
@click.option("--to", required=True, metavar="CLUSTER", shell_complete=complete_cluster)
@click.option("--pin/--unpin", default=None, help="A pinned copy is never evicted.")
@json_option
def stage(name: str, to: str, pin: bool | None, as_json: bool) -> None:
    """Bring a dataset to a cluster ahead of its jobs. The transfer outlives this command."""
    done = connect().data.stage(name, to, pin)
    if as_json:
        return print_json(done)
    sent, seconds = done["bytes_sent"], done["seconds"]
    how = f"{format_size(sent)} in {format_duration(seconds)}, {done['route']}"
    return say(f"{done['dataset']} is at {to}: {how if done['route'] else 'nothing had to move'}")


@data.command()
@name_argument
@click.option(
    "--from",
    "cluster",
    metavar="CLUSTER",
    shell_complete=complete_cluster,
    help="Remove only the copy there.",
)
@json_option
def rm(name: str, cluster: str | None, as_json: bool) -> None:
    """Forget a dataset, and remove the copies that Skerry made. Its source is left alone."""
    _report(connect().data.remove(name, cluster), as_json)


def _seconds(ctx: click.Context, param: click.Parameter, given: str) -> float:
    try:
        return parse_duration(given)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@data.command()
@click.option("--unused-for", default="30d", show_default=True, metavar="TIME", callback=_seconds)
@json_option
def gc(unused_for: float, as_json: bool) -> None:
    """Remove unused copies from the clusters, and what nothing names from the server's store."""
    _report(connect().data.gc(unused_for), as_json)


@data.command()
@name_argument
@click.option("--read", is_flag=True, help="Read the copies back and hash them, too.")
@json_option
def verify(name: str, read: bool, as_json: bool) -> None:
    """Check a dataset's source and every copy. Exits 1 unless all are sound."""
    findings = connect().data.verify(name, read)
    if as_json:
        print_json(findings)
    else:
        rows = [(one["where"], one["state"], one["problem"]) for one in findings]
        print_table(("WHERE", "STATE", ""), rows, state_column=1)
    click.get_current_context().exit(any(one["state"] != "ok" for one in findings))


def _report(done: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(done)
    return say("\n".join([*done["notes"], f"{format_size(done['bytes_freed'])} freed"]))


def _row(view: dict[str, Any]) -> tuple[str, ...]:
    moving = {transfer["cluster"]: _moving(transfer) for transfer in view["transfers"]}
    at = {copy["cluster"]: _copy(copy) for copy in view["copies"]} | moving
    return (
        f"{view['name']}@{view['version']}",
        format_size(view["size"]),
        f"{view['files']:,}",
        ", ".join(f"{cluster} ({note})" if note else cluster for cluster, note in at.items())
        or "-",
        ",".join(view["clusters"] or ()) or "-",
        view["source"],
    )


def _copy(copy: dict[str, Any]) -> str:
    if copy["state"] != "ready":
        return str(copy["state"])
    return "registered" if copy["folder"] else "pinned" if copy["is_pinned"] else ""


def _moving(transfer: dict[str, Any]) -> str:
    sent, size, seconds = transfer["sent"], transfer["size"], time.time() - transfer["began_at"]
    if not sent or seconds <= 0:
        return "waiting"
    left = format_duration((size - sent) / sent * seconds)
    return f"{sent / size:.0%} at {format_size(sent / seconds)}/s, {left} left"
