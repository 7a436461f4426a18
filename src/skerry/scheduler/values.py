"""What the scheduler is told, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from skerry.model.room import Node, Request, Slot


@dataclass(frozen=True, slots=True)
class ClusterView:
    """A cluster as it was last seen."""

    name: str
    nodes: tuple[Node, ...] | None  # None until it has answered once
    seen_at: float = 0.0  # when the look began; later starts are not counted in its free room
    unavailable: str = ""  # why nothing may be sent there for now: unreachable, draining
    has_queue: bool = False  # Slurm and Kubernetes pick nodes themselves, and others queue there
    labels: Mapping[str, str] = field(default_factory=dict)
    price: float | None = None
    max_time: float | None = None
    max_queued: int | None = None  # how many of our jobs its engine may hold at once
    runs_images: bool = False
    needs_image: bool = False  # Kubernetes with no default_image
    tenants: frozenset[str] | None = None  # whom it serves; None for anyone
    users: frozenset[str] | None = None
    takes_secrets: bool = True

    def serves(self, tenant: str, user: str) -> bool:
        return (self.tenants is None or tenant in self.tenants) and (
            self.users is None or user in self.users
        )


@dataclass(frozen=True, slots=True)
class Need:
    """Something that must be at a cluster before the job starts there."""

    kind: Literal["code", "input", "image", "prepare"]
    key: str  # the same for every job that needs the same thing
    size: int  # bytes; 0 where unknown
    name: str = ""  # what the user calls it


@dataclass(frozen=True, slots=True)
class Shape:
    """What a gang takes of a cluster."""

    request: Request
    num_nodes: int = 1
    needs: tuple[Need, ...] = ()
    parts: "tuple[Shape, ...]" = ()  # of a bundle, one for each member


@dataclass(frozen=True, slots=True)
class Demand:
    """A gang that wants room."""

    key: str
    shape: Shape
    submitted_at: float
    tenant: str = ""
    user: str = ""
    name: str = ""
    per_cluster: Mapping[str, Shape] = field(default_factory=dict)
    clusters: frozenset[str] | None = None  # None for any
    labels: Mapping[str, str] = field(default_factory=dict)
    strategy: str = "soonest"
    weights: Mapping[str, float] = field(default_factory=dict)
    priority: int = 0
    time_limit: float | None = None
    resumable: bool = False
    held: bool = False  # placed and staged, but not started until it is released
    producer: str | None = None  # the cluster of the job that made its input
    has_secrets: bool = False
    keeps_room: bool = False  # it has no expected end, and its room stays its own until `forget`
    members: tuple[str, ...] = ()  # the keys of a bundle's members

    def shape_on(self, cluster: str) -> Shape:
        return self.per_cluster.get(cluster, self.shape)


def bundle(key: str, members: Sequence[Demand]) -> Demand:
    """A demand for all of their room at once, in one cluster. The first one's terms count."""

    def joined(shapes: list[Shape]) -> Shape:
        needs = {need.key: need for shape in shapes for need in shape.needs}
        return Shape(Request(), needs=tuple(needs.values()), parts=tuple(shapes))

    special = sorted({name for member in members for name in member.per_cluster})
    allowed = [member.clusters for member in members if member.clusters is not None]
    return replace(
        members[0],
        key=key,
        shape=joined([member.shape for member in members]),
        per_cluster={name: joined([each.shape_on(name) for each in members]) for name in special},
        clusters=frozenset.intersection(*allowed) if allowed else None,
        has_secrets=any(member.has_secrets for member in members),
        keeps_room=True,
        members=tuple(member.key for member in members),
    )


@dataclass(frozen=True, slots=True)
class Stage:
    """Bring the demand's needs to this cluster. It holds no accelerator meanwhile."""

    key: str
    cluster: str
    reason: str


@dataclass(frozen=True, slots=True)
class Start:
    """Its needs are there: hand it to the engine."""

    key: str
    cluster: str
    slots: tuple[Slot, ...]  # one for each rank; only advice to an engine that has a queue
    reason: str
    waits: bool = False  # there is no room now: it stands in the engine's queue
    races: bool = False  # it may stand in other queues too, so its gate needs the server


@dataclass(frozen=True, slots=True)
class Seat:
    """The bundle is done: each member has room here, and starts in it when it is enqueued."""

    key: str
    cluster: str
    reason: str


@dataclass(frozen=True, slots=True)
class Withdraw:
    """Take it out of this engine's queue, unless it has started: there is room elsewhere."""

    key: str
    cluster: str
    reason: str


@dataclass(frozen=True, slots=True)
class Preempt:
    """Stop this resumable job for one with a higher priority."""

    key: str
    cluster: str
    reason: str


Decision = Stage | Start | Seat | Withdraw | Preempt


@dataclass(frozen=True, slots=True)
class Transfer:
    need: Need
    action: Literal["none", "load", "move", "import"]
    bytes_to_move: int


@dataclass(frozen=True, slots=True)
class Verdict:
    cluster: str
    outlook: Literal["now", "later", "unavailable", "never"]
    reason: str
    starts_in: float | None = None  # seconds; None where nothing can be said
    transfers: tuple[Transfer, ...] = ()


@dataclass(frozen=True, slots=True)
class Explanation:
    cluster: str | None  # the likely choice
    reason: str  # why there, or why the job waits
    verdicts: tuple[Verdict, ...]  # every cluster, the best first
    replicas: Mapping[str, int] = field(default_factory=dict)  # by cluster, if a rule divides them
