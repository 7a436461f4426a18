"""Tables for serving with separate prefill and decode, laid out as ModelArts does.

An instance is one engine, spread over one or more pods. Its ranks count from 0.
"""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum

from skerry.ranktable.faults import RankTableError, counted, quoted
from skerry.ranktable.model import RankTable, Server, ranked
from skerry.ranktable.writers import Document, as_scheduler, global_document, local_document


class Hardware(StrEnum):
    A2 = "a2"  # an instance is one server, and the scheduler has a group in the global table
    A3 = "a3"  # each pod is a server, and the scheduler has no group


def local_table(pods: Sequence[Server], hardware: Hardware) -> Document:
    return local_document(_instance(pods, hardware))


def global_table(
    scheduler: Server | None, instances: Sequence[Sequence[Server]], hardware: Hardware
) -> Document:
    """The table of a whole service. Give the prefill instances first, then those that decode."""
    groups = [_instance(pods, hardware) for pods in instances]
    if hardware is Hardware.A2:
        if scheduler is None:
            raise RankTableError("an a2 global table begins with the scheduler; name its pod")
        groups.insert(0, (as_scheduler(scheduler),))
    return global_document(groups)


def _instance(pods: Sequence[Server], hardware: Hardware) -> tuple[Server, ...]:
    if not pods:
        raise RankTableError("an instance needs at least one pod")
    for pod in pods:
        if not pod.devices:
            raise RankTableError(f"the pod at {quoted(pod.address)} has no devices to serve with")
    if hardware is Hardware.A3:
        return ranked(pods)
    hosts = list(dict.fromkeys(pod.id for pod in pods))
    if len(hosts) > 1:
        raise RankTableError(
            f"a2 makes one server of an instance's pods, but these are on {quoted(hosts[0])} and "
            f"{quoted(hosts[1])}; use a3, which keeps a server for each pod"
        )
    devices = tuple(device for pod in pods for device in pod.devices)
    if (twice := _repeated([device.id for device in devices])) is not None:
        raise RankTableError(f"two pods on {quoted(hosts[0])} both list device {twice}")
    return ranked([pods[0]._replace(devices=devices).outside_super_pods()])


def cut(role: str, positions: Sequence[int], instances: int) -> list[Sequence[int]]:
    """A role's pods in equal runs, one for each instance."""
    if instances < 1:
        raise RankTableError(f"there must be at least one {role} instance, not {instances}")
    size, left_over = divmod(len(positions), instances)
    if left_over or not size:
        raise RankTableError(
            f"{counted(len(positions), f'{role} pod')} cannot be shared equally among "
            f"{counted(instances, 'instance')}"
        )
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def pods_at(platform: RankTable, instances: Sequence[Sequence[int]]) -> list[list[Server]]:
    """Each instance's pods, from their positions in a platform's table of one group a pod."""
    if (twice := _repeated([at for positions in instances for at in positions])) is not None:
        raise RankTableError(f"the pod at position {twice} is given twice")
    return [[_only_pod(platform, at) for at in positions] for positions in instances]


def servers_at(table: RankTable, position: int) -> tuple[Server, ...]:
    if not 0 <= position < len(table.groups):
        raise RankTableError(
            f"there is no group at position {position}: the table has "
            f"{counted(len(table.groups), 'group')}, and positions count from 0"
        )
    if not table.groups[position].servers:
        raise RankTableError(f"the group at position {position} has no server")
    return table.groups[position].servers


def _only_pod(platform: RankTable, position: int) -> Server:
    pod, *others = servers_at(platform, position)
    if any(other.devices for other in others):
        raise RankTableError(
            f"the group at position {position} has {1 + len(others)} servers, so it is not one pod"
        )
    # ModelArts' tables carry no ports.
    return pod._replace(devices=tuple(device._replace(options=()) for device in pod.devices))


def _repeated(numbers: list[int]) -> int | None:
    return next((number for number, uses in Counter(numbers).items() if uses > 1), None)
