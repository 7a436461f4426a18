"""What a job needs on a node, what nodes have, and what a job was given."""

from dataclasses import dataclass

from skerry.model.accelerators import VENDORS, Accelerators
from skerry.model.units import counted, format_size


@dataclass(frozen=True, slots=True)
class Request:
    """What a job needs on each of its nodes. CPUs are in thousandths, so that sums are exact."""

    millicpus: int = 1000
    memory: int = 0
    disk: int = 0
    accelerators: tuple[Accelerators, ...] = ()  # any one of these, the first preferred

    def __str__(self) -> str:
        parts = [" or ".join(map(str, self.accelerators))] if self.accelerators else []
        if self.millicpus != 1000 or not (parts or self.memory or self.disk):
            parts.append(counted(self.millicpus / 1000, "CPU"))
        if self.memory:
            parts.append(f"{format_size(self.memory)} of memory")
        if self.disk:
            parts.append(f"{format_size(self.disk)} of disk")
        return ", ".join(parts)


@dataclass(frozen=True, slots=True)
class Devices:
    """Accelerators of one model on one node. An engine that picks devices has ids 0 to n-1."""

    vendor: str
    model: str  # as the cluster spells it; empty where it does not tell
    ids: tuple[int, ...]

    @property
    def kind(self) -> str:
        return VENDORS[self.vendor].kind

    def __str__(self) -> str:
        return f"{self.model or self.kind}:{len(self.ids)}"


@dataclass(frozen=True, slots=True)
class Room:
    millicpus: int = 0
    memory: int = 0
    disk: int = 0
    devices: tuple[Devices, ...] = ()


@dataclass(frozen=True, slots=True)
class Node:
    """A node that is down or draining has its `total` and no `free` room.

    Where the engine has a queue, `free` is what the engine reports, less our running jobs too.
    On local and ssh clusters it is `total` less what others use: the scheduler counts our jobs.
    """

    name: str
    total: Room
    free: Room


@dataclass(frozen=True, slots=True)
class Slot:
    """One rank's place. An engine with a queue picks the devices, and as a rule the node."""

    node: str
    devices: Devices | None = None
