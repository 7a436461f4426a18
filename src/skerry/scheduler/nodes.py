"""The room on one node, and who holds it."""

from dataclasses import dataclass, field
from functools import lru_cache
from math import ceil, inf, log2
from typing import NamedTuple

from skerry.model.room import Devices, Node, Request, Room

Pool = tuple[str, str]  # a vendor and a model
NO_POOL: Pool = ("", "")
SIZE_CLASSES = 8
CPUS_PER_DEVICE = 16  # what an accelerator is worth, where unlike jobs are compared


@dataclass(frozen=True, slots=True, eq=False)
class Gang:
    """A request on so many nodes. Equal gangs are one object, which makes a fast key."""

    request: Request
    num_nodes: int
    devices: int  # on each node, of the first alternative
    weight: float  # the whole gang, in accelerators
    size_class: int  # by powers of two
    members: "tuple[Gang, ...]" = ()  # of a bundle, which counts as one node with all of theirs


@lru_cache(maxsize=16384)
def gang_of(request: Request, num_nodes: int) -> Gang:
    devices = request.accelerators[0].count if request.accelerators else 0
    weight = num_nodes * (devices or request.millicpus / 1000 / CPUS_PER_DEVICE)
    return Gang(request, num_nodes, devices, weight, _size_class(weight))


@lru_cache(maxsize=1024)
def bundle_of(members: tuple[Gang, ...]) -> Gang:
    millicpus = sum(each.num_nodes * each.request.millicpus for each in members)
    devices = sum(each.num_nodes * each.devices for each in members)
    weight = sum(each.weight for each in members)
    return Gang(Request(millicpus), 1, devices, weight, _size_class(weight), members)


def _size_class(weight: float) -> int:
    return min(int(weight).bit_length(), SIZE_CLASSES - 1)


class Portion(NamedTuple):
    """What a gang takes of each node, once one of its alternatives is chosen."""

    millicpus: int
    memory: int
    disk: int
    pool: Pool = NO_POOL
    devices: int = 0


class Fit(NamedTuple):
    portion: Portion
    nodes: "list[NodeRoom]"
    spare: int = 0  # accelerators that it leaves idle on those nodes
    parts: "tuple[Fit, ...]" = ()  # of a bundle, one for each member

    def ranks(self) -> "list[tuple[NodeRoom, Portion]]":
        return [(node, part.portion) for part in self.parts or (self,) for node in part.nodes]


@dataclass(slots=True, eq=False)
class Hold:
    """Room that is taken, by a job that was started or by a promise to one that soon will be."""

    key: str
    gang: Gang
    portion: Portion
    since: float
    predicted: float
    time_limit: float | None = None
    nodes: "list[NodeRoom]" = field(default_factory=list)
    ids: dict[str, tuple[int, ...]] = field(default_factory=dict)  # by node, where we pick them
    started_at: float | None = None

    def expected_end(self, now: float) -> tuple[float, float]:
        """When it should end, and until when that guess stands.

        Run times are heavy-tailed: a job that has outlived its prediction is expected to run
        for at least as long again. The guess moves in steps, so that it can be remembered.
        """
        end = stands_until = self.since + self.predicted
        if end <= now:
            step = self.predicted * 2 ** ceil(log2((now - self.since) / self.predicted) + 1e-6)
            stands_until, end = self.since + step, self.since + 2 * step
        if self.time_limit is not None:
            end = min(end, self.since + self.time_limit)
        return end, stands_until


def pools_of(room: Room) -> dict[Pool, set[int]]:
    pools: dict[Pool, set[int]] = {}
    for devices in room.devices:
        pools.setdefault((devices.vendor, devices.model), set()).update(devices.ids)
    return pools


def covers(room: Room, portion: Portion) -> bool:
    return (
        portion.millicpus <= room.millicpus
        and portion.memory <= room.memory
        and portion.disk <= room.disk
        and portion.devices <= len(pools_of(room).get(portion.pool, ()))
    )


class NodeRoom:
    """What others leave us of a node, less our holds. A promise may take it below zero."""

    def __init__(self, node: Node) -> None:
        self.name = node.name
        self.holds: dict[Hold, None] = {}
        self.fence: tuple[Portion, ...] = ()  # kept for the cluster's reservation
        self.see(node)

    def see(self, node: Node) -> None:
        self.seen = node
        self.millicpus = node.free.millicpus
        self.memory = node.free.memory
        self.disk = node.free.disk
        self._ours = pools_of(node.free)
        self._spare = pools_of(node.free)
        self.devices = {pool: len(ids) for pool, ids in self._ours.items()}
        self._forecasts: dict[Portion, tuple[float, float]] = {}
        self._could_hold: dict[Portion, bool] = {}
        for hold in self.holds:
            self._count(hold, -1)

    @property
    def idle_devices(self) -> int:
        idle = 0
        for count in self.devices.values():
            if count > 0:
                idle += count
        return idle

    def fits(self, portion: Portion, past_fence: bool = False) -> bool:
        millicpus, memory, disk = self.millicpus, self.memory, self.disk
        devices = self.devices.get(portion.pool, 0)
        for fence in () if past_fence else self.fence:
            millicpus -= fence.millicpus
            memory -= fence.memory
            disk -= fence.disk
            devices -= fence.devices if fence.pool == portion.pool else 0
        return enough(portion, millicpus, memory, disk, devices)

    def could_hold(self, portion: Portion) -> bool:
        if portion not in self._could_hold:
            self._could_hold[portion] = covers(self.seen.total, portion)
        return self._could_hold[portion]

    def copies(self, portion: Portion) -> int:
        """How many of this portion fit at once."""
        pairs = (
            (self.millicpus, max(portion.millicpus, 1)),
            (self.memory, portion.memory),
            (self.disk, portion.disk),
            (self.devices.get(portion.pool, 0), portion.devices),
        )
        return max(0, min(free // wanted for free, wanted in pairs if wanted))

    def pick_ids(self, portion: Portion) -> tuple[int, ...]:
        """Neighbours from an aligned block if there is one: they tend to share the fast links."""
        spare, count = sorted(self._spare[portion.pool]), portion.devices
        for at, first in enumerate(spare[: len(spare) - count + 1]):
            if first % count == 0 and spare[at + count - 1] == first + count - 1:
                return tuple(spare[at : at + count])
        return tuple(spare[:count])

    def add(self, hold: Hold) -> None:
        self.holds[hold] = None
        self._count(hold, -1)

    def remove(self, hold: Hold) -> None:
        del self.holds[hold]
        self._count(hold, +1)

    def forget_forecasts(self) -> None:
        self._forecasts.clear()

    def _count(self, hold: Hold, sign: int) -> None:
        portion = hold.portion
        self._forecasts.clear()
        self.millicpus += sign * portion.millicpus
        self.memory += sign * portion.memory
        self.disk += sign * portion.disk
        if portion.devices and portion.pool in self._ours:
            count = portion.devices
            if ids := hold.ids.get(self.name):
                # A device that someone else uses as well does not come free when we leave it.
                ours = self._ours[portion.pool].intersection(ids)
                count = len(ours)
                if sign > 0:
                    self._spare[portion.pool] |= ours
                else:
                    self._spare[portion.pool] -= ours
            self.devices[portion.pool] += sign * count

    def must_leave(self, portion: Portion, holds: list[Hold]) -> list[Hold] | None:
        """The first few of these holds, whose end makes room. None if all are not enough."""
        millicpus, memory, disk = self.millicpus, self.memory, self.disk
        devices = self.devices.get(portion.pool, 0)
        for gone, hold in enumerate(holds):
            if enough(portion, millicpus, memory, disk, devices):
                return holds[:gone]
            freed = hold.portion
            millicpus += freed.millicpus
            memory += freed.memory
            disk += freed.disk
            devices += freed.devices if freed.pool == portion.pool else 0
        return holds if enough(portion, millicpus, memory, disk, devices) else None

    def forecast(self, portion: Portion, now: float) -> tuple[float, float]:
        """When the portion should fit (never, if others are in the way), and until when so."""
        known = self._forecasts.get(portion)
        if known is None or known[1] <= now:
            ends = {hold: hold.expected_end(now) for hold in self.holds}
            leaving = self.must_leave(portion, sorted(ends, key=ends.__getitem__))
            if leaving:
                known = ends[leaving[-1]][0], min(until for _, until in ends.values())
            else:
                known = (inf if leaving is None else -inf), inf
            self._forecasts[portion] = known
        return known

    def as_node(self) -> Node:
        devices = tuple(
            Devices(*pool, tuple(sorted(self._spare[pool])[:count]))
            for pool, count in self.devices.items()
            if count > 0
        )
        free = Room(max(self.millicpus, 0), max(self.memory, 0), max(self.disk, 0), devices)
        return Node(self.name, self.seen.total, free)


def enough(portion: Portion, millicpus: int, memory: int, disk: int, devices: int) -> bool:
    return (
        (portion.devices <= devices or not portion.devices)
        and (portion.millicpus <= millicpus or not portion.millicpus)
        and (portion.memory <= memory or not portion.memory)
        and (portion.disk <= disk or not portion.disk)
    )
