"""The `skerry rank-table` commands that write a table. None of them writes an invalid one."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from skerry.cli.rank_table_files import content_of, deliver, name_of, output_file, table_file

if TYPE_CHECKING:
    from skerry.ranktable import RankTable, Report, Server

_HCCN_CONF = "/etc/hccn.conf"

target_form = click.option(
    "--to",
    type=click.Choice(
        ["hccl", "hccl-1.0", "hccl-1.2", "modelarts-a2", "modelarts-a3"], case_sensitive=False
    ),
    default="hccl",
    help="The form to write. The default, hccl, is 1.2 for super pods and otherwise 1.0.",
)


def numbers(text: str) -> list[int]:
    """`0-3,6` as a list."""
    found: list[int] = []
    for part in text.replace(",", " ").split() or [text]:
        match = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span:
            raise ValueError(f"{text!r} is not a list of numbers such as 0-3,6")
        found += span
    return found


@click.command()
@click.argument("files", nargs=-1)
@click.option("--devices", type=numbers, metavar="IDS", help="Only these physical ids, as 0-3,6.")
@click.option("--server-id", multiple=True, help="The host's name; once for each file.")
@click.option("--host-ip", multiple=True, help="The host's address; once for each file.")
@target_form
@output_file
def generate(
    files: tuple[str, ...],
    devices: list[int] | None,
    server_id: tuple[str, ...],
    host_ip: tuple[str, ...],
    to: str,
    output: Path | None,
) -> None:
    """Make a table from what hosts say of their devices, ranked in the order of FILES.

    Each file is a host's hccn.conf, the device plug-in's annotation, or the output of `kubectl
    get pods -o json`. With none, it is this host's /etc/hccn.conf. A copy of an hccn.conf gives
    its server a name: both n1.conf and n1/hccn.conf are server n1.
    """
    from skerry.ranktable import Node, RankTableError, servers_of
    from skerry.ranktable.generation import by_host

    files = files or (_HCCN_CONF,)
    for option, values in (("--server-id", server_id), ("--host-ip", host_ip)):
        if values and len(values) != len(files):
            raise click.UsageError(f"give {option} once for each file, or not at all")
    servers: list[Server] = []
    for index, file in enumerate(files):
        name, address = (values[index] if values else None for values in (server_id, host_ip))
        try:
            node = Node(name, devices, content_of(file).decode("utf-8-sig"), address)
            servers += (s if s.id else s._replace(id=_host_of(file)) for s in servers_of(node))
        except UnicodeDecodeError:
            raise RankTableError(f"{name_of(file)}: not UTF-8 text; save it as UTF-8") from None
        except RankTableError as error:
            raise error.at(name_of(file)) from None
    _write(_one_instance(by_host(servers), to), output)


def _host_of(file: str) -> str:
    path = os.path.abspath(file)
    if file == "-" or path == _HCCN_CONF:
        return os.uname().nodename
    folder, name = os.path.split(path)
    name = re.sub(r"(^|[._-])hccn(?=$|[._-])|\.(conf|txt|json)(?=$|[._-])", "", name).strip("._-")
    return name or os.path.basename(folder.removesuffix("/etc"))


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--pods", type=numbers, metavar="POSITIONS", help="The pods of one instance.")
@click.option("--prefill", type=numbers, multiple=True, metavar="POSITIONS", help="Per instance.")
@click.option("--decode", type=numbers, multiple=True, metavar="POSITIONS", help="Per instance.")
@click.option("--scheduler", type=int, metavar="POSITION", help="The scheduler's pod.")
@target_form
@output_file
def merge(
    files: tuple[str, ...],
    pods: list[int] | None,
    prefill: tuple[list[int], ...],
    decode: tuple[list[int], ...],
    scheduler: int | None,
    to: str,
    output: Path | None,
) -> None:
    """Join tables into one, with new ranks in the order of FILES.

    Positions pick groups of one pod each, counted from 0 through FILES. --pods makes an
    instance's table, --prefill and --decode a service's global table, and --scheduler by itself
    the scheduler's.
    """
    from skerry import ranktable
    from skerry.ranktable import serving, writers
    from skerry.ranktable.generation import by_host

    if pods and (prefill or decode or scheduler is not None):
        raise click.UsageError("--pods makes one instance's table, and takes no other positions")
    if bool(prefill) != bool(decode):
        raise click.UsageError("a global table needs both --prefill and --decode")
    if prefill and to.startswith("hccl"):
        raise click.UsageError("a global table needs --to modelarts-a2 or --to modelarts-a3")
    tables = [_read(file).usable_table(name_of(file)) for file in files]
    joined = tables[0]._replace(groups=tuple(group for each in tables for group in each.groups))
    leader = None if scheduler is None else serving.servers_at(joined, scheduler)[0]
    if prefill:
        hardware = serving.Hardware(to.removeprefix("modelarts-"))
        instances = serving.pods_at(joined, prefill + decode)
        _write(serving.global_table(leader, instances, hardware), output)
    elif leader:
        _write(writers.scheduler_document(leader), output)
    elif pods:
        [chosen] = serving.pods_at(joined, [pods])
        _write(_one_instance(by_host(chosen) if to.startswith("hccl") else chosen, to), output)
    else:
        _write(_one_instance(ranktable.merge(tables), to), output)


@click.command()
@table_file
@click.option("--group", type=int, metavar="N", help="Take the group at this position.")
@target_form
@output_file
def convert(file: str, group: int | None, to: str, output: Path | None) -> None:
    """Write a table in another form, with the same ranks. Numbers become strings on the way."""
    from skerry.ranktable import Group
    from skerry.ranktable.model import ranked
    from skerry.ranktable.serving import servers_at

    report = _read(file)
    table = report.usable_table(name_of(file))
    source = Group(servers_at(table, _only_group(table) if group is None else group))
    servers = [server for server in source.in_rank_order() if server.devices]
    if any(device.rank is None for _, device in source.devices()):
        servers = list(ranked(servers))
    document = _one_instance(servers, to)
    _write(document, output)
    if left_out := sorted(set(_keys(report.document)) - set(_keys(document)) - _STRUCTURE):
        click.echo(f"left out, since this form has no place for them: {left_out}", err=True)


# Keys whose meaning every form carries in its own way.
_STRUCTURE = {"server_group_list", "group_list", "instance_list", "devices", "group_id"} | {
    f"{thing}_{amount}"
    for thing in ("group", "instance", "device", "server")
    for amount in ("count", "num")
}


def _keys(document: object) -> Iterator[str]:
    pending = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield from value
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def _only_group(table: "RankTable") -> int:
    with_devices = [n for n, group in enumerate(table.groups) if any(group.devices())]
    if len(with_devices) > 1:
        raise click.UsageError(
            f"{len(with_devices)} groups have devices and ranks of their own: choose one with "
            f"--group {with_devices[0]}, or join them with `skerry rank-table merge`"
        )
    return with_devices[0] if with_devices else 0


def _read(file: str) -> "Report":
    from skerry.ranktable import validate

    return validate(content_of(file), bare_numbers=True)


def _one_instance(servers: Sequence["Server"], form: str) -> dict[str, Any]:
    from skerry.ranktable import hccl_document, serving

    family, _, variant = form.partition("-")
    if family == "hccl":
        return hccl_document(servers, variant or None)
    return serving.local_table(servers, serving.Hardware(variant))


def _write(document: dict[str, Any], output: Path | None) -> None:
    from skerry.ranktable import RankTableError, to_text
    from skerry.ranktable.validation import validate_document

    # The writer for HCCL checks by itself. Those for ModelArts copy values, as ModelArts does.
    for_serving = "group_id" in document or "server_group_list" in document
    if for_serving and (faults := validate_document(document).faults):
        raise RankTableError("the rank table would not be valid", faults)
    deliver(to_text(document), output)
