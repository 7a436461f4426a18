"""New tables for HCCL: from the devices that nodes got, or from other tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from skerry.ranktable.collector import collector_paused
from skerry.ranktable.facts import read_facts
from skerry.ranktable.faults import RankTableError, quoted
from skerry.ranktable.model import Device, RankTable, Server, ranked
from skerry.ranktable.writers import hccl_document, to_text


@dataclass(frozen=True)
class Node:
    """One node of a job: a host, or a pod on one."""

    server_id: str | None
    """Names the host, never the pod. None takes the annotation's."""
    device_ids: Sequence[int] | None
    """Physical ids, in the order of their ranks. None takes every device of `facts`."""
    facts: str
    """The text of the host's hccn.conf, or of the device plug-in's annotation on the pod."""
    host_ip: str | None = None


@collector_paused()
def generate(nodes: Iterable[Node]) -> str:
    """The text of a checked, strict HCCL table for nodes in rank order; else `RankTableError`."""
    servers: list[Server] = []
    for rank, node in enumerate(nodes):
        try:
            servers += servers_of(node)
        except RankTableError as error:
            name = f" ({node.server_id})" if node.server_id else ""
            raise error.at(f"node {rank}{name}") from None
    return to_text(hccl_document(by_host(servers)))


def servers_of(node: Node) -> list[Server]:
    """A node as the model has it, without ranks. Only a list of pods gives several servers."""
    described = read_facts(node.facts)
    if len(described) > 1 and (node.server_id or node.host_ip):
        raise RankTableError("a list of pods names its own servers and their addresses")
    return [
        server._replace(
            id=node.server_id or server.id,
            host_ip=node.host_ip or server.host_ip,
            devices=_chosen(server.devices, node.device_ids),
        )
        for server in described
    ]


def _chosen(known: tuple[Device, ...], ids: Sequence[int] | None) -> tuple[Device, ...]:
    if ids is None:
        if not known:
            raise RankTableError("it names no device: an hccn.conf has lines like address_0=IP")
        return known
    if not ids:
        raise RankTableError("it was given no device")
    if not known:  # a lone server needs no addresses, and the rules refuse it in company
        return tuple(map(Device, ids))
    by_id = {device.id: device for device in known}
    if absent := [number for number in ids if number not in by_id]:
        raise RankTableError(
            f"it has no device {absent[0]}, only {', '.join(map(str, by_id))}; "
            "give the host's physical ids, not a container's own numbers"
        )
    return tuple(by_id[number] for number in ids)


def by_host(parts: Iterable[Server]) -> tuple[Server, ...]:
    """Ranked servers, where neighbours on one host have become one."""
    servers: dict[str, Server] = {}
    for server_id, run in groupby(parts, key=lambda part: part.id):
        if server_id in servers:
            raise RankTableError(
                f"the nodes on server {quoted(server_id)} are not next to each other in rank "
                "order, and HCCL needs each server's ranks in an unbroken run"
            )
        same = list(run)
        devices = tuple(device for part in same for device in part.devices)
        servers[server_id] = same[0]._replace(devices=devices)
    if all(server.host_ip for server in servers.values()):
        return ranked(servers.values())
    # HCCL takes a host address from all servers or from none, and can do without.
    return ranked(server._replace(host_ip=None) for server in servers.values())


def merge(tables: Iterable[RankTable]) -> tuple[Server, ...]:
    """Every device of the tables, ranked anew in the order given."""
    groups = (group for table in tables for group in table.groups)
    return by_host(s for group in groups for s in group.in_rank_order() if s.devices)
