"""The room on all of a cluster's nodes: where a gang fits now, and when it should."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain

from skerry.model.accelerators import VENDORS
from skerry.model.room import Node, Room
from skerry.scheduler import bundles
from skerry.scheduler.bundles import Member, Space
from skerry.scheduler.forecasts import Forecast, forecast_bundle, forecast_on
from skerry.scheduler.nodes import Fit, Gang, Hold, NodeRoom, Pool, Portion, covers, pools_of

MAX_REMEMBERED = 16384


class Ledger:
    """Nodes are filed by their idle accelerators, so the tightest fit is the first one found.

    Answers are remembered until the room changes: most questions are asked again and again.
    """

    def __init__(self) -> None:
        self.nodes: dict[str, NodeRoom] = {}
        self.holds: dict[Hold, None] = {}
        self.totals: Counter[Room] = Counter()  # how many nodes there are of each build
        self.total_devices = self.total_millicpus = 0
        self.idle_devices = self.idle_millicpus = 0
        self._fits: dict[Gang, Fit | None] = {}
        self._fits_past_fence: dict[Gang, Fit | None] = {}
        self._forecasts: dict[Gang, Forecast] = {}
        self._copies: dict[Gang, int] = {}
        self._idle: dict[Pool, Portion] = {}
        self._portions: dict[Gang, tuple[Portion, ...]] = {}
        self._shelves: list[dict[NodeRoom, None]] = []
        self._filed: dict[NodeRoom, tuple[int, int]] = {}

    def see(self, nodes: Iterable[Node]) -> bool:
        """Take in the room that others leave us. Says whether the hardware changed."""
        rebuilt = False
        gone = dict(self.nodes)
        for node in nodes:
            room = gone.pop(node.name, None)
            if room is None:
                room = self.nodes[node.name] = NodeRoom(node)
                rebuilt = True
                # A job may be adopted before its node is first seen, or outlast its absence.
                for hold in self.holds:
                    if node.name in hold.ids:
                        hold.nodes.append(room)
                        room.add(hold)
            elif room.seen is node or room.seen == node:
                continue
            else:
                rebuilt = rebuilt or room.seen.total != node.total
                room.see(node)
            self._file(room)
        for room in gone.values():
            self._unfile(self.nodes.pop(room.name))
            for hold in room.holds:
                hold.nodes.remove(room)
        if rebuilt or gone:
            totals = [room.seen.total for room in self.nodes.values()]
            self.totals = Counter(totals)
            self.total_devices = sum(len(each.ids) for total in totals for each in total.devices)
            self.total_millicpus = sum(total.millicpus for total in totals)
            self._portions.clear()
        return rebuilt or bool(gone)

    def portions(self, gang: Gang) -> tuple[Portion, ...]:
        """The ways in which the gang could run here if nothing else did, the preferred first."""
        known = self._portions.get(gang)
        if known is None:
            if len(self._portions) > MAX_REMEMBERED:
                self._portions.clear()
            known = self._portions[gang] = self._find_portions(gang)
        return known

    def _find_portions(self, gang: Gang) -> tuple[Portion, ...]:
        if gang.members:
            fit = self.pack(gang, Space.whole)
            return (fit.portion,) if fit else ()
        ways = self.alternatives(gang)
        return tuple(each for each in ways if self.nodes_that_cover(each) >= gang.num_nodes)

    def pack(self, bundle: Gang, space_of: Callable[[NodeRoom], Space]) -> Fit | None:
        spaces = {node: space_of(node) for node in self.nodes.values()}
        return bundles.pack(self._members(bundle), spaces)

    def _members(self, bundle: Gang) -> list[Member]:
        return [Member(self.portions(gang), gang.num_nodes) for gang in bundle.members]

    def alternatives(self, gang: Gang) -> list[Portion]:
        request = gang.request
        plain = Portion(request.millicpus, request.memory, request.disk)
        if not request.accelerators:
            return [plain]
        pools = sorted({pool for total in self.totals for pool in pools_of(total)})
        return [
            plain._replace(pool=(vendor, model), devices=wanted.count)
            for wanted in request.accelerators
            for vendor, model in pools
            if wanted.accepts(VENDORS[vendor].kind, model)
        ]

    def nodes_that_cover(self, portion: Portion) -> int:
        return sum(count for total, count in self.totals.items() if covers(total, portion))

    def idle(self, pool: Pool) -> Portion:
        """All that is idle on the nodes that have anything, with the devices of this pool."""
        if pool not in self._idle:
            memory = disk = devices = 0
            for node in chain.from_iterable(self._shelves):
                memory += max(node.memory, 0)
                disk += max(node.disk, 0)
                devices += max(node.devices.get(pool, 0), 0)
            self._idle[pool] = Portion(self.idle_millicpus, memory, disk, pool, devices)
        return self._idle[pool]

    def fit(self, gang: Gang, past_fence: bool = False) -> Fit | None:
        """The fullest nodes that have room, which keeps whole nodes free for large jobs."""
        known = self._fits_past_fence if past_fence else self._fits
        if gang not in known:
            known[gang] = self._find_fit(gang, past_fence)
        return known[gang]

    def _find_fit(self, gang: Gang, past_fence: bool) -> Fit | None:
        if gang.members:
            return self.pack(gang, lambda node: Space.idle(node, () if past_fence else node.fence))
        for portion in self.portions(gang):
            if found := self.fit_portion(portion, gang.num_nodes, past_fence):
                return found
        return None

    def fit_portion(self, portion: Portion, num_nodes: int, past_fence: bool) -> Fit | None:
        if portion.devices * num_nodes > self.idle_devices:
            return None
        nodes, spare = [], 0
        for idle in range(portion.devices, len(self._shelves)):
            for node in self._shelves[idle]:
                if node.fits(portion, past_fence):
                    nodes.append(node)
                    spare += idle - portion.devices
                    if len(nodes) == num_nodes:
                        return Fit(portion, nodes, spare)
        return None

    def nodes_with_room(self, portion: Portion) -> list[NodeRoom]:
        shelves = self._shelves[portion.devices :]
        return [node for shelf in shelves for node in shelf if node.fits(portion, past_fence=True)]

    def copies(self, gang: Gang) -> int:
        """How many such gangs fit at once, each rank of one on a different node."""
        if gang not in self._copies:
            self._copies[gang] = self._count_copies(gang)
        return self._copies[gang]

    def _count_copies(self, gang: Gang) -> int:
        if gang.members:
            spaces = {node: Space.idle(node) for node in self.nodes.values()}
            return bundles.copies(self._members(gang), spaces)
        by_pool = {}
        for portion in reversed(self.portions(gang)):
            each = sorted(node.copies(portion) for node in self.nodes.values())
            # Leave out the roomiest nodes in turn: none can give a gang more than one rank.
            by_pool[portion.pool] = min(
                sum(each[: len(each) - out]) // (gang.num_nodes - out)
                for out in range(gang.num_nodes)
            )
        return sum(by_pool.values())

    def forecast(self, gang: Gang, now: float) -> Forecast:
        """The nodes that should have room first. The gang must be able to run here."""
        known = self._forecasts.get(gang)
        if known is None or known.stands_until <= now:
            known = self._forecasts[gang] = self._make_forecast(gang, now)
        return known

    def _make_forecast(self, gang: Gang, now: float) -> Forecast:
        nodes = self.nodes.values()
        if gang.members:
            return forecast_bundle(nodes, self._members(gang), now)
        ways = (forecast_on(nodes, each, gang.num_nodes, now) for each in self.portions(gang))
        return min(ways, key=lambda forecast: forecast.at)

    def take(self, hold: Hold, nodes: Iterable[NodeRoom]) -> None:
        self.holds[hold] = None
        hold.nodes = list(nodes)
        for node in hold.nodes:
            node.add(hold)
            self._file(node)

    def begin(self, hold: Hold, now: float) -> None:
        """Its job has started, which moves its expected end."""
        hold.since = hold.started_at = now
        self._forecasts.clear()
        for node in hold.nodes:
            node.forget_forecasts()

    def release(self, hold: Hold) -> None:
        self.holds.pop(hold, None)
        for node in hold.nodes:
            node.remove(hold)
            self._file(node)
        hold.nodes = []

    def move_fence(self, old: Fit | None, new: Fit | None) -> None:
        for node in old.nodes if old else ():
            node.fence = ()
        for node, portion in new.ranks() if new else ():
            node.fence += (portion,)
        self._fits.clear()

    def _file(self, node: NodeRoom) -> None:
        self._unfile(node)
        devices, millicpus = self._filed[node] = node.idle_devices, max(node.millicpus, 0)
        self.idle_devices += devices
        self.idle_millicpus += millicpus
        while len(self._shelves) <= devices:
            self._shelves.append({})
        if devices or millicpus or not node.holds:
            self._shelves[devices][node] = None

    def _unfile(self, node: NodeRoom) -> None:
        if filed := self._filed.pop(node, None):
            self.idle_devices -= filed[0]
            self.idle_millicpus -= filed[1]
            self._shelves[filed[0]].pop(node, None)
        self._fits.clear()
        self._fits_past_fence.clear()
        self._forecasts.clear()
        self._copies.clear()
        self._idle.clear()
