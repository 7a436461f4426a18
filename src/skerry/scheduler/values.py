"""What the scheduler is told, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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

    def shape_on(self, cluster: str) -> Shape:
        return self.per_cluster.get(cluster, self.shape)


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


Decision = Stage | Start | Withdraw | Preempt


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
