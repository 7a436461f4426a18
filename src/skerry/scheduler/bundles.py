"""Unlike gangs that want room together: the roles of one replica of a service.

That is bin packing, so the largest go first, and a few greedy ways are tried in turn.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

from skerry.scheduler.nodes import Fit, NodeRoom, Pool, Portion, enough, pools_of


class Member(NamedTuple):
    portions: Sequence[Portion]  # its alternatives
    num_nodes: int


@dataclass(slots=True)
class Space:
    """A node's room on paper."""

    millicpus: int
    memory: int
    disk: int
    devices: dict[Pool, int]

    @classmethod
    def whole(cls, node: NodeRoom) -> Self:
        total = node.seen.total
        devices = {pool: len(ids) for pool, ids in pools_of(total).items()}
        return cls(total.millicpus, total.memory, total.disk, devices)

    @classmethod
    def idle(
        cls, node: NodeRoom, less: Iterable[Portion] = (), plus: Iterable[Portion] = ()
    ) -> Self:
        space = cls(node.millicpus, node.memory, node.disk, dict(node.devices))
        for sign, portions in ((-1, less), (+1, plus)):
            for portion in portions:
                space.add(portion, sign)
        return space

    def fits(self, portion: Portion) -> bool:
        devices = self.devices.get(portion.pool, 0)
        return enough(portion, self.millicpus, self.memory, self.disk, devices)

    def add(self, portion: Portion, sign: int) -> None:
        self.millicpus += sign * portion.millicpus
        self.memory += sign * portion.memory
        self.disk += sign * portion.disk
        self.devices[portion.pool] = self.devices.get(portion.pool, 0) + sign * portion.devices

    @property
    def is_overdrawn(self) -> bool:
        return min(self.millicpus, self.memory, self.disk, *self.devices.values()) < 0

    def size(self) -> tuple[int, int, int]:
        return sum(self.devices.values()), self.millicpus, self.memory


Spaces = Mapping[NodeRoom, Space]


def pack(members: Sequence[Member], spaces: Spaces) -> Fit | None:
    """A fit with a part for each member, in their order."""
    if not all(member.portions for member in members):
        return None

    def by_size(at: int) -> tuple[int, ...]:
        portion = members[at].portions[0]
        return -portion.devices, -portion.millicpus, -portion.memory

    def by_choice(at: int) -> tuple[int, ...]:
        return nodes_for[tuple(members[at].portions)], *by_size(at)

    nodes_for = {
        portions: sum(any(map(space.fits, portions)) for space in spaces.values())
        for portions in {tuple(member.portions) for member in members}
    }
    for spread, order in product((False, True), (by_size, by_choice)):
        left = {node: replace(each, devices=dict(each.devices)) for node, each in spaces.items()}
        parts = {}
        for at in sorted(range(len(members)), key=order):
            if not (part := _take(members[at], left, spread)):
                break
            parts[at] = part
        else:
            return _joined([parts[at] for at in range(len(members))])
    return None


def _take(member: Member, spaces: Spaces, spread: bool) -> Fit | None:
    """The fullest nodes of its first alternative that fits, or else the emptiest of any."""

    def size(node: NodeRoom) -> tuple[int, int, int]:
        return spaces[node].size()

    ways = []
    for portion in member.portions:
        roomy = [node for node, space in spaces.items() if space.fits(portion)]
        if len(roomy) >= member.num_nodes:
            ways.append(Fit(portion, sorted(roomy, key=size, reverse=spread)[: member.num_nodes]))
    if not ways:
        return None
    fit = max(ways, key=lambda way: size(way.nodes[-1])) if spread else ways[0]
    for node in fit.nodes:
        spaces[node].add(fit.portion, -1)
    return fit


def _joined(parts: list[Fit]) -> Fit:
    """Its own portion is the sum of all, with the devices of the first pool."""
    total = Space(0, 0, 0, {})
    for part in parts:
        total.add(part.portion, len(part.nodes))
    pool = max(total.devices, key=lambda pool: total.devices[pool] > 0)
    portion = Portion(total.millicpus, total.memory, total.disk, pool, total.devices[pool])
    nodes = dict.fromkeys(node for part in parts for node in part.nodes)
    return Fit(portion, list(nodes), parts=tuple(parts))


def copies(members: Sequence[Member], spaces: Spaces) -> int:
    """How many such bundles fit at once. Uses up the spaces."""
    count = 0
    while fit := pack(members, spaces):
        count += 1
        for node, portion in fit.ranks():
            spaces[node].add(portion, -1)
    return count
