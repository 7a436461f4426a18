"""`skerry clusters` and its subcommands."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from skerry.cli.options import JOB_FILE, complete_cluster, connect, listing
from skerry.cli.terminal import coloured, json_option, print_json, print_table, printable, say
from skerry.client.api import Client
from skerry.model.errors import InvalidError
from skerry.model.units import format_size

name_argument = click.argument("name", shell_complete=complete_cluster)


@listing
def clusters(as_json: bool) -> None:
    """List the clusters with their free room, or change them."""
    _show(connect().clusters, as_json)


@clusters.command()
@click.argument("file", type=JOB_FILE, required=False)
@click.option(
    "--ssh",
    "hosts",
    multiple=True,
    metavar="HOST",
    help="A Slurm login node; or a plain host, once for each.",
)
@click.option("--ssh-config", metavar="FILE", help="Read this in place of ~/.ssh/config.")
@click.option(
    "--from-kubeconfig", is_flag=True, help="Add a Kubernetes cluster from your kubeconfig."
)
@click.option("--kubeconfig", metavar="FILE", help="Read this in place of kubectl's kubeconfig.")
@click.option(
    "--context", "contexts", multiple=True, metavar="NAME", help="[default: the current one]"
)
@click.option("--namespace", metavar="NAME", help="[default: the context's]")
@click.option("--volume", metavar="CLAIM", help="A claim that all nodes can mount.")
@click.option("--host-path", metavar="PATH", help="A file system that all nodes have.")
@click.option("--default-image", metavar="IMAGE", help="The image of jobs that name none.")
@click.option(
    "--name", metavar="NAME", help="What to call it.  [default: after its host or context]"
)
@click.option("--root", metavar="FOLDER", help="Skerry's folder there.")
@click.option("--dry-run", is_flag=True, help="Print the entry, to edit and add as a file.")
@json_option
def add(
    file: str | None,
    hosts: tuple[str, ...],
    from_kubeconfig: bool,
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Add the clusters of a file, or update those of the same names.

    With --ssh or --from-kubeconfig, Skerry writes the entry itself.
    """
    if [bool(file), bool(hosts), from_kubeconfig].count(True) != 1:
        raise click.UsageError("Give a FILE, or --ssh HOST, or --from-kubeconfig.")
    given = {key: value for key, value in options.items() if value}
    if file and (given or dry_run):
        raise click.UsageError("With a FILE, put the settings in it and leave the options out.")
    client = connect()
    if file:
        return _show(client.clusters.add_file(file), as_json)
    entries = [_from_ssh(client, hosts, given)] if hosts else _from_kubeconfig(given)
    if dry_run:
        return (
            print_json(entries)
            if as_json
            else click.echo("---\n".join(map(_text, entries)), nl=False)
        )
    taken = {view["name"]: view["entry"] for view in client.clusters}
    for entry in entries:  # what was tuned by hand must not be lost
        if taken.get(entry["name"], entry) != entry:
            raise InvalidError(f"there is a cluster {entry['name']!r} already; give a --name")
    return _show(client.clusters.add(entries), as_json)


@clusters.command()
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=complete_cluster)
@json_option
def check(names: tuple[str, ...], as_json: bool) -> None:
    """Try what a job will need. Says how to mend what fails, and then exits 1."""
    known, results = connect().clusters, {}
    for name in names or [view["name"] for view in known]:
        results[name] = known.check(name)
        if not as_json:
            click.secho(name, bold=True)
            for finding in results[name]:
                _show_finding(**finding)
    if as_json:
        print_json(results)
    sys.exit(any(finding["problem"] for findings in results.values() for finding in findings))


@clusters.command()
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=complete_cluster)
def login(names: tuple[str, ...]) -> None:
    """Sign in to a cluster that asks for a password or a code.

    Skerry then shares that ssh connection. With no NAME, it asks for each cluster that needs one.
    """
    known = connect().clusters
    chosen = names or [view["name"] for view in known if "clusters login" in view["reason"]]
    for name in chosen:
        known.log_in(known.entry(name))
        view = known.refresh(name)
        say(f"{name} is {view['state']}{view['reason'] and ': '}{view['reason']}")
    if not chosen:
        say("no cluster is waiting for a login")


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


def _from_ssh(client: Client, hosts: Sequence[str], given: dict[str, Any]) -> dict[str, Any]:
    if strays := given.keys() - {"name", "root", "ssh_config"}:
        raise click.UsageError(f"--{min(strays).replace('_', '-')} goes with --from-kubeconfig.")
    entry = {"name": _name_for(hosts[0]), "type": "ssh", "hosts": list(hosts)} | given
    if client.connection.personal:
        client.clusters.log_in(entry)
    return client.clusters.suggest(entry)


def _from_kubeconfig(given: dict[str, Any]) -> list[dict[str, Any]]:
    from skerry.client import kubeconfig

    if "ssh_config" in given:
        raise click.UsageError("--ssh-config goes with --ssh.")
    return kubeconfig.entries(given.pop("kubeconfig", None), given.pop("contexts", ()), given)


def _text(entry: dict[str, Any]) -> str:
    """As YAML. JSON's quoting suits any value that is not a plain word."""
    values = {key: json.dumps(value, ensure_ascii=False) for key, value in entry.items()}
    plain = re.compile(r'"(?!null")([A-Za-z/][\w./@-]*)"')
    return "".join(
        f"{key}: {m[1] if (m := plain.fullmatch(v)) else v}\n" for key, v in values.items()
    )


def _name_for(host: str) -> str:
    """`me@login2.hpc.example.org` is `hpc`."""
    labels = host.rpartition("@")[2].split(".")
    if labels[0].isdecimal():
        return "host-" + "-".join(labels)
    is_generic = len(labels) > 2 and labels[0].startswith(("login", "submit"))
    return re.sub(r"[^A-Za-z0-9]+", "-", labels[is_generic]).strip("-") or "host"


def _show_finding(what: str, problem: str, advice: str) -> None:
    state = coloured("failed" if problem else "ok    ")
    notes = [line for line in (*problem.splitlines(), advice) if line]
    click.echo(f"  {state}  {printable(what)}")
    for note in notes:
        click.echo(f"            {printable(note)}")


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
