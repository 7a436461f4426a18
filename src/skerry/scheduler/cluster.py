"""One cluster: its last view, its ledger, and our jobs that are there or bound for it."""

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

from skerry.model.room import Devices, Node, Room
from skerry.scheduler.ledger import Ledger
from skerry.scheduler.nodes import SIZE_CLASSES, Fit, Gang, Hold, Portion, pools_of
from skerry.scheduler.policy import Policy
from skerry.scheduler.values import ClusterView

if TYPE_CHECKING:
    from skerry.scheduler.queue import Job


@dataclass(slots=True)
class Reservation:
    """Nodes that are kept for the first job in the queue that does not fit."""

    job: "Job"
    fit: Fit
    at: float  # when they should be free; never, while other people's work is on them


class Cluster:
    def __init__(self, name: str, policy: Policy) -> None:
        self.name = name
        self.view = ClusterView(name, None)
        self.usable = False
        self.has_queue = False
        self.ledger = Ledger()
        self.reservation: Reservation | None = None
        self.review_at = inf  # when to offer its room again, if nothing happens

        self.placed: dict[Job, None] = {}  # waiting jobs that are bound for it
        self.awaited: dict[str, dict[Job, None]] = {}  # the same, by the key of each need
        self.displaced: dict[Job, float] = {}  # those whose seat is unusable, and since when
        self.inbound = 0.0  # the share of it that those whose files are on the way will want
        self.work_in = self.work_out = 0.0  # their work, in seconds of the whole cluster
        self.backlog = [0.0] * SIZE_CLASSES  # what is left of it, by the size of the gang

        self.sent: dict[Job, None] = {}  # handed to its engine, and not known to have started
        self.running: dict[Job, None] = {}
        self.resumable: dict[Job, None] = {}  # those of the running that may be preempted
        self.engine_wait = policy.engine_wait
        self._max_standing = policy.max_standing

    def see(self, view: ClusterView) -> bool:
        """Take in a new view. Says whether it changes which jobs could ever run here."""
        old, self.view = self.view, view
        self.usable = view.nodes is not None and not view.unavailable
        self.has_queue = view.has_queue
        if view.has_queue:
            rebuilt = self._see_engine(view)
        else:
            rebuilt = view.nodes is not old.nodes and self.ledger.see(view.nodes or ())
        return rebuilt or _terms(old) != _terms(view)

    def _see_engine(self, view: ClusterView) -> bool:
        """An engine's free room leaves out our running jobs, on nodes that it chose itself.

        Each is moved to nodes that show enough use, and that use is counted as ours. The ledger
        then works as on any cluster, and a job's room is free the moment it ends.
        """
        nodes = {node.name: node for node in view.nodes or ()}
        moved = []
        for hold in list(self.ledger.holds):
            if hold.started_at is not None and hold.started_at < view.seen_at:
                names = _credit(nodes, hold)
                if names != [node.name for node in hold.nodes]:
                    self.ledger.release(hold)
                    moved.append((hold, names))
        rebuilt = self.ledger.see(nodes.values())
        for hold, names in moved:
            self.ledger.take(hold, [self.ledger.nodes[name] for name in names])
        return rebuilt

    def accepts_more(self, count: int = 1, to_wait: bool = False) -> bool:
        limit = self.view.max_queued
        if limit is None:
            return not to_wait or len(self.sent) < self._max_standing
        return len(self.sent) + len(self.running) + count <= limit

    def has_anything(self, for_devices: bool) -> bool:
        """Idle room of any size, or a place in its engine's queue."""
        if self.ledger.idle_devices if for_devices else self.ledger.idle_millicpus:
            return True
        return self.has_queue and self.accepts_more(to_wait=True)

    def share(self, gang: Gang) -> float:
        """How much of the cluster the gang takes."""
        if gang.devices:
            return gang.num_nodes * gang.devices / max(self.ledger.total_devices, 1)
        return gang.num_nodes * gang.request.millicpus / max(self.ledger.total_millicpus, 1)

    def idle_share(self, gang: Gang) -> float:
        """How much is idle of what the gang is measured in."""
        if gang.devices:
            return self.ledger.idle_devices / max(self.ledger.total_devices, 1)
        return self.ledger.idle_millicpus / max(self.ledger.total_millicpus, 1)


def _terms(view: ClusterView) -> tuple[object, ...]:
    return (
        view.nodes is None,
        view.has_queue,
        view.labels,
        view.price,
        view.max_time,
        view.runs_images,
        view.needs_image,
        view.tenants,
        view.users,
        view.takes_secrets,
    )


def _credit(nodes: dict[str, Node], hold: Hold) -> list[str]:
    """Give the hold's room back to the nodes that it is likely on, and name them."""
    names: list[str] = []
    for group in ([node.name for node in hold.nodes], nodes):
        for name in group:
            if len(names) == hold.gang.num_nodes:
                return names
            if (
                name in nodes
                and name not in names
                and (node := _without(nodes[name], hold.portion))
            ):
                nodes[name] = node
                names.append(name)
    return names


def _without(node: Node, portion: Portion) -> Node | None:
    """The node as it would be if this portion ended, or None if that much is not in use."""
    free, total = node.free, node.total
    if free.millicpus + portion.millicpus > total.millicpus:
        return None
    counts = {pool: len(ids) for pool, ids in pools_of(free).items()}
    if portion.devices:
        counts[portion.pool] = counts.get(portion.pool, 0) + portion.devices
        if counts[portion.pool] > len(pools_of(total).get(portion.pool, ())):
            return None
    room = Room(
        free.millicpus + portion.millicpus,
        min(free.memory + portion.memory, total.memory),
        min(free.disk + portion.disk, total.disk),
        tuple(Devices(*pool, tuple(range(count))) for pool, count in counts.items()),
    )
    return Node(node.name, total, room)
