"""`skerry rank-table`: the commands that read a table. Those that write one are beside this."""

from typing import TYPE_CHECKING, Any

import click

from skerry.cli.rank_table_files import RankTableCommands, content_of, name_of, table_file
from skerry.cli.rank_table_make import convert, generate, merge
from skerry.cli.terminal import json_option, print_json

if TYPE_CHECKING:
    from skerry.ranktable import Report


@click.group("rank-table", cls=RankTableCommands, commands=[generate, merge, convert])
def rank_table() -> None:
    """Check, make and wait for Ascend rank tables.

    These commands need no server. Where FILE is left out, it is $RANK_TABLE_FILE.
    """


@rank_table.command()
@table_file
@click.option("--hccl", is_flag=True, help="Judge it as HCCL would, whatever its dialect.")
@json_option
def validate(file: str, hccl: bool, as_json: bool) -> None:
    """List a table's faults. Exit 0 if it is usable, and 1 if it is invalid or not ready."""
    from skerry import ranktable

    report = ranktable.validate(content_of(file), for_hccl=hccl)
    if as_json:
        print_json(_verdict_json(file, report))
    else:
        click.echo(_verdict(file, report))
    _exit_unless_usable(report)


@rank_table.command()
@table_file
@click.option("--addresses", is_flag=True, help="Give each device a row, with its address.")
@json_option
def show(file: str, addresses: bool, as_json: bool) -> None:
    """Draw servers down and devices across, with the rank of each device."""
    from skerry import ranktable
    from skerry.ranktable.picture import picture

    report = ranktable.validate(content_of(file))
    if as_json:
        print_json(_verdict_json(file, report) | {"groups": _groups_json(report)})
    else:
        click.echo(_verdict(file, report))
        if report.table and any(report.table.servers()):
            click.echo(f"\n{picture(report.table, addresses)}")
    _exit_unless_usable(report)


@rank_table.command()
@table_file
@click.option("--group", type=int, metavar="N", help="Only the group at this position.")
@click.option("--devices", is_flag=True, help="The devices' addresses, not the servers'.")
@click.option("--separator", default="\n", help="Between addresses; a new line unless given.")
@json_option
def hosts(file: str, group: int | None, devices: bool, separator: str, as_json: bool) -> None:
    """Print each server's address, in rank order: its pod's, else its host's, else its id."""
    from skerry import ranktable
    from skerry.ranktable.picture import printable
    from skerry.ranktable.serving import servers_at

    table = ranktable.validate(content_of(file), bare_numbers=True).usable_table(name_of(file))
    groups = table.groups if group is None else [ranktable.Group(servers_at(table, group))]
    servers = [server for each in groups for server in each.in_rank_order()]
    if devices:
        found = [device.ip or "" for server in servers for device in server.devices]
        if not all(found):
            raise ranktable.RankTableError(f"{name_of(file)} has devices without an address")
    else:
        found = [server.address for server in servers]
    if as_json:
        print_json(found)
    else:
        click.echo(separator.join(map(printable, found)))


@rank_table.command()
@table_file
@click.option(
    "--timeout",
    type=click.FloatRange(min=0),
    default=1800,
    show_default=True,
    metavar="SECONDS",
    help="Give up after this long.",
)
@json_option
def wait(file: str, timeout: float, as_json: bool) -> None:
    """Wait until a table is complete. Exit 1 at the deadline, or if it is then invalid.

    A missing or half-written file means "not yet".
    """
    from skerry.ranktable.validation import Report, Verdict, validate_document
    from skerry.ranktable.waiting import wait_for_document

    try:
        report = validate_document(wait_for_document(file, timeout))
        words = _verdict(file, report)
    except TimeoutError as error:
        report, words = Report(Verdict.NOT_READY), str(error)
    click.echo(words, err=True)
    if as_json:
        print_json(_verdict_json(file, report))
    _exit_unless_usable(report)


def _exit_unless_usable(report: "Report") -> None:
    if report.verdict != "valid":
        raise click.exceptions.Exit(1)


def _verdict(file: str, report: "Report") -> str:
    from skerry.ranktable.faults import counted
    from skerry.ranktable.picture import summary

    if report.verdict == "not-ready":
        return f'{name_of(file)}: not ready: its status is "initializing"'
    verdict = f"invalid, {counted(len(report.faults), 'fault')}" if report.faults else "valid"
    about = f" ({summary(report.table)})" if report.table and any(report.table.servers()) else ""
    lines = [f"{name_of(file)}: {verdict}{about}", *map(str, report.faults)]
    return "\n  ".join(lines + [f"warning: {warning}" for warning in report.warnings])


def _verdict_json(file: str, report: "Report") -> dict[str, Any]:
    table = report.table
    return {
        "file": file,
        "verdict": report.verdict,
        "format": table.dialect if table else None,
        "servers": sum(1 for _ in table.servers()) if table else 0,
        "devices": sum(len(server.devices) for server in table.servers()) if table else 0,
        "faults": [fault._asdict() for fault in report.faults],
        "warnings": [{"path": each.path, "message": each.message} for each in report.warnings],
    }


def _groups_json(report: "Report") -> list[dict[str, Any]]:
    return [
        {
            "id": group.id,
            "servers": [
                {
                    "id": server.id,
                    "address": server.address,
                    "super_pod": server.super_pod,
                    "devices": [{"id": d.id, "ip": d.ip, "rank": d.rank} for d in server.devices],
                }
                for server in group.in_rank_order()
            ],
        }
        for group in (report.table.groups if report.table else ())
    ]
