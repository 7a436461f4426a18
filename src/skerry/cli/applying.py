"""`skerry apply`, `applied` and `delete`."""

import time
from collections.abc import Sequence
from typing import Any

import click

from skerry.cli.options import JOB_FILE, complete_cluster, connect
from skerry.cli.terminal import json_option, print_json, print_table, say
from skerry.client.applies import SUFFIXES, View, name_of
from skerry.model.errors import InvalidError


def _pairs(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    pairs = [part.partition("=") for one in given for part in one.split(",")]
    if not all(key.strip() and equals for key, equals, _ in pairs):
        raise click.BadParameter(f"write it like {param.metavar}")
    return {key.strip(): value.strip() for key, _, value in pairs}


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=JOB_FILE)
@click.option("--name", help="What to call the set. By default, the file's or folder's name.")
@click.option(
    "--cluster",
    "clusters",
    multiple=True,
    shell_complete=complete_cluster,
    help="Use only these clusters.",
)
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="K=V",
    callback=_pairs,
    help="Use only clusters with this label.",
)
@click.option("--strategy", help="How replicas are divided, as in a job file.")
@click.option(
    "--weights", multiple=True, metavar="a=3,b=2", callback=_pairs, help="Divide in this ratio."
)
@click.option("--dry-run", is_flag=True, help="Check it and show the plan, and change nothing.")
@click.option("--wait", is_flag=True, help="Return only when all replicas are ready.")
@json_option
def apply(
    files: Sequence[str],
    name: str | None,
    clusters: Sequence[str],
    dry_run: bool,
    wait: bool,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Apply manifests across your Kubernetes clusters. FILE may be a folder."""
    chosen["clusters"] = ",".join(clusters)
    chosen["strategy"] = chosen["strategy"] or (chosen["weights"] and "weighted")
    placement = {key: value for key, value in chosen.items() if value} or None
    applies = connect().applies
    view = applies.apply(*files, name=name, placement=placement, dry_run=dry_run)
    for note in view["notes"]:
        say(note)
    while wait and not dry_run and view["state"] not in ("ready", "failed", "missing"):
        time.sleep(0.5)
        view = applies.status(view["name"])
    show(view, as_json, "would be applied" if dry_run else "")
    raise SystemExit(view["state"] in ("failed", "missing"))


@click.command()
@click.argument("name", required=False)
@json_option
def applied(name: str | None, as_json: bool) -> None:
    """List the applied sets, or show one set's objects."""
    if name:
        return show(connect().applies.status(_named(name)), as_json)
    views = list(connect().applies)
    if as_json:
        return print_json(views)
    rows = [(v["name"], v["state"], _count(v), _spread(v["clusters"]), v["reason"]) for v in views]
    return print_table(("NAME", "STATE", "READY", "CLUSTERS", ""), rows, state_column=1)


@click.command()
@click.argument("name")
@json_option
def delete(name: str, as_json: bool) -> None:
    """Remove an applied set. NAME may be the file that it came from."""
    view = connect().applies.delete(_named(name))
    show(view, as_json)
    raise SystemExit(view["state"] == "failed")


def show_if_applied(name: str, as_json: bool) -> bool:
    """For `skerry status`, where no job has the name."""
    try:
        view = connect().applies.status(name)
    except InvalidError:
        return False
    show(view, as_json)
    return True


def show(view: View, as_json: bool, verdict: str = "") -> None:
    if as_json:
        return print_json(view)
    rows = [
        (
            f"{one['kind']}/{one['name']}",
            one["state"],
            _count(one),
            _spread([{"name": name} | part for name, part in one["clusters"].items()]),
        )
        for one in view["objects"]
    ]
    if rows:
        print_table(("OBJECT", "STATE", "READY", "CLUSTERS"), rows, state_column=1)
    reason = f": {view['reason']}" if view["reason"] else ""
    return say(f"{view['name']} {verdict or _VERDICTS[view['state']]}{reason}")


_VERDICTS = {
    "failed": "has failed",
    "missing": "is not whole",
    "unreachable": "waits for a cluster",
    "deleting": "is being removed",
    "deleted": "is removed",
    "pending": "is on its way",
    "starting": "is applied, and its pods are starting",
    "ready": "is ready",
}


def _named(name: str) -> str:
    return name_of(name) if "/" in name or name.lower().endswith(SUFFIXES) else name


def _count(view: View) -> str:
    return "" if view["replicas"] is None else f"{view['ready']}/{view['replicas']}"


def _spread(parts: Sequence[View]) -> str:
    def described(part: View) -> str:
        trouble = "" if part["state"] in ("ready", "starting", "pending") else f"({part['state']})"
        return " ".join(filter(None, (part["name"], _count(part), trouble)))

    return ", ".join(map(described, parts))
