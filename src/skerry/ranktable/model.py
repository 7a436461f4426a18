"""What a rank table says, whatever its dialect: groups of servers, and their devices.

A `path` is the JSON path that a value was read from. It is empty for values made in memory.
"""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

# Stands for a number that could not be read, so that the rest of its table can still be checked.
UNREADABLE = -1


class Dialect(StrEnum):
    HCCL_1_0 = "1.0"
    HCCL_1_2 = "1.2"
    GROUP_LIST = "group_list"
    SERVER_GROUP_LIST = "server_group_list"
    MODELARTS_LOCAL = "modelarts-local"

    @property
    def is_for_serving(self) -> bool:
        """Serving platforms read these two themselves. HCCL reads the others."""
        return self in (Dialect.SERVER_GROUP_LIST, Dialect.MODELARTS_LOCAL)


class Device(NamedTuple):
    id: int  # physical: the N of /dev/davinciN on the host
    ip: str | None = None
    rank: int | None = None
    super_id: int | None = None
    options: tuple[tuple[str, str], ...] = ()  # ports and the backup address, by their JSON keys
    path: str = ""
    rank_owner: str = ""  # the path of the object that holds the rank, if it is another


class Server(NamedTuple):
    id: str
    devices: tuple[Device, ...] = ()
    host_ip: str | None = None
    pod_ip: str | None = None
    super_pod: str | None = None
    path: str = ""

    @property
    def address(self) -> str:
        """Where the server's processes are reached: at the pod, if there is one."""
        return self.pod_ip or self.host_ip or self.id

    def outside_super_pods(self) -> "Server":
        devices = (d if d.super_id is None else d._replace(super_id=None) for d in self.devices)
        return self._replace(devices=tuple(devices), super_pod=None)


class Group(NamedTuple):
    """Servers whose ranks count from 0 together. A table for HCCL has exactly one."""

    servers: tuple[Server, ...]
    id: str = "0"
    path: str = ""

    def devices(self) -> Iterator[tuple[Server, Device]]:
        return ((server, device) for server in self.servers for device in server.devices)

    def in_rank_order(self) -> list[Server]:
        """Its servers and their devices by rank. Those without one keep their order."""

        def rank(device: Device) -> int:
            return device.rank or 0

        servers = (s._replace(devices=tuple(sorted(s.devices, key=rank))) for s in self.servers)
        return sorted(servers, key=lambda server: rank(server.devices[0]) if server.devices else 0)


class RankTable(NamedTuple):
    dialect: Dialect
    groups: tuple[Group, ...]

    def servers(self) -> Iterator[Server]:
        return (server for group in self.groups for server in group.servers)

    def devices(self) -> Iterator[tuple[Server, Device]]:
        return (pair for group in self.groups for pair in group.devices())


def ranked(servers: Iterable[Server]) -> tuple[Server, ...]:
    """The servers as members of a new table, with ranks from 0 in server and device order."""
    result = []
    first = 0
    for server in servers:
        devices = tuple(
            Device(device.id, device.ip, rank, device.super_id, device.options)
            for rank, device in enumerate(server.devices, first)
        )
        result.append(server._replace(devices=devices, path=""))
        first += len(devices)
    return tuple(result)
