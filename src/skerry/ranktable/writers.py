"""From the model to JSON: strict HCCL tables, and ModelArts' global, local and scheduler tables."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from skerry.ranktable.faults import RankTableError, quoted
from skerry.ranktable.model import Device, Dialect, Group, RankTable, Server
from skerry.ranktable.rules import require_valid

Document = dict[str, Any]


def hccl_document(servers: Sequence[Server], version: str | None = None) -> Document:
    """A checked table of ranked servers. Unless told, it is 1.2 only if they are in super pods."""
    version = version or _version(servers)
    if version == "1.0":
        servers = [server.outside_super_pods() for server in servers]
    if not servers:
        raise RankTableError("a rank table needs at least one server")
    for server in servers:
        if not server.devices or any(device.rank is None for device in server.devices):
            raise RankTableError(f"server {quoted(server.id)} has no ranked devices")
    require_valid(RankTable(Dialect(version), (Group(tuple(servers)),)))
    return {
        "status": "completed",
        "version": version,
        "server_count": str(len(servers)),
        "server_list": [_server(server, "host_ip", server.host_ip) for server in servers],
        **_super_pods(servers),
    }


def global_document(groups: Sequence[Sequence[Server]]) -> Document:
    return {
        "version": _version(server for servers in groups for server in servers),
        "status": "completed",
        "server_group_list": [_group(number, servers) for number, servers in enumerate(groups)],
    }


def local_document(servers: Sequence[Server]) -> Document:
    return {"version": _version(servers), "status": "completed", **_group(0, servers)}


def scheduler_document(scheduler: Server) -> Document:
    # ModelArts counts with a string here, and with a number everywhere else.
    return local_document([as_scheduler(scheduler)]) | {"server_count": "1"}


def as_scheduler(server: Server) -> Server:
    return server._replace(devices=(), super_pod=None)


def to_text(document: Document) -> str:
    """JSON with one device on a line, for people to read and compare."""
    return _layout(document, "") + "\n"


def _layout(value: object, indent: str) -> str:
    inner = indent + "  "
    if isinstance(value, list):
        items = [_layout(item, inner) for item in value]
        opening, closing = "[]"
    elif isinstance(value, dict) and list in map(type, value.values()):
        items = [f"{json.dumps(key)}: {_layout(item, inner)}" for key, item in value.items()]
        opening, closing = "{}"
    else:
        return json.dumps(value)
    return f"{opening}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{closing}"


def _version(servers: Iterable[Server]) -> str:
    return "1.2" if any(server.super_pod is not None for server in servers) else "1.0"


def _group(number: int, servers: Sequence[Server]) -> Document:
    return {
        "group_id": str(number),
        "server_count": len(servers),
        "server_list": [_server(s, "server_ip", s.pod_ip or s.host_ip) for s in servers],
        **_super_pods(servers),
    }


def _server(server: Server, address_key: str, address: str | None) -> Document:
    entry: Document = {"server_id": server.id}
    if address:
        entry[address_key] = address
    if server.devices:
        entry["device"] = [_device(device) for device in server.devices]
    return entry


def _device(device: Device) -> Document:
    entry = {"device_id": str(device.id)}
    if device.super_id is not None:
        entry["super_device_id"] = str(device.super_id)
    if device.ip:
        entry["device_ip"] = device.ip
    entry.update(device.options)
    entry["rank_id"] = str(device.rank)
    return entry


def _super_pods(servers: Sequence[Server]) -> Document:
    members = defaultdict(list)
    for server in servers:
        if server.super_pod is not None:
            members[server.super_pod].append({"server_id": server.id})
    pods = [{"super_pod_id": pod, "server_list": listed} for pod, listed in members.items()]
    return {"super_pod_list": pods} if pods else {}
