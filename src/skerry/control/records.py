"""A job in memory: job > replica > instance > attempt > submission to an engine."""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple

from skerry.model.errors import NotFoundError
from skerry.model.job import Job
from skerry.model.room import Slot
from skerry.model.states import Cause, Outcome, State


class Phase(IntEnum):
    INTENDED = 1  # recorded; the engine may or may not have it
    SUBMITTED = 2
    ENDED = 3  # confirmed
    COLLECTED = 4
    TIDIED = 5


class Stop(StrEnum):
    """Why we want a submission stopped."""

    CANCEL = "cancel"
    FAILURE = "failure"  # a rank failed, and the others are released
    PREEMPT = "preempt"
    WITHDRAW = "withdraw"  # only if it has not started
    LOST_RACE = "lost_race"
    RESTART = "restart"  # an instance of a service, which reads its peers only at its start
    ABANDON = "abandon"  # unreachable for longer than the job was willing to wait


class Health(StrEnum):
    STARTING = "starting"  # it has never been healthy
    HEALTHY = "healthy"
    UNHEALTHY = "unhealthy"
    RESTARTING = "restarting"


class Output(NamedTuple):
    size: int
    digest: str = ""  # of its tree in the store; empty when the site has the only copy
    cluster: str = ""
    site: str = ""  # where the folder itself is as the last attempt left it, if anywhere


@dataclass(eq=False, slots=True, weakref_slot=True)
class Submission:
    name: str
    cluster: str
    slots: tuple[Slot, ...]
    server_opens_gate: bool = False
    phase: Phase = Phase.INTENDED
    handle: str = ""  # the engine's own id
    waits: bool = False  # in the engine's queue
    gate: str = ""  # the line that opens it, once this submission is the committed winner
    peers: str = ""  # in a service, once it may start: a checksum of those that it was told of
    stop: Stop | None = None
    outcome: Outcome | None = None
    is_inherited: bool = False  # an earlier server meant to launch it, and may yet try
    # Not stored: a server that has just started knows none of this, and makes each step again.
    made_at: float = 0.0
    may_exist: bool = True
    gate_sent: bool = False
    stop_sent: bool = False

    @property
    def counts(self) -> bool:
        """Whether the instance has to wait for it."""
        return self.phase < Phase.COLLECTED and self.stop not in (Stop.LOST_RACE, Stop.ABANDON)


@dataclass(eq=False, slots=True)
class Attempt:
    """One run of the script, at most. It may stand in several queues before it gets to run."""

    number: int
    submissions: list[Submission] = field(default_factory=list)
    cluster: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    outcome: Outcome | None = None
    is_closed: bool = False  # its outcome has been acted on
    waited: float = 0  # seconds in the engine's queue between segments; known at its end

    def run_time(self, until: float) -> float:
        return max(until - self.started_at - self.waited, 0) if self.started_at else 0


@dataclass(eq=False, slots=True)
class Replica:
    number: int
    variables: dict[str, str]
    cluster: str | None = None  # where a strategy or `assign` has put it


@dataclass(eq=False, slots=True)
class Instance:
    """A gang of nodes. A plain job has one replica, with one instance."""

    job: "JobRecord"
    position: int  # among the job's instances
    replica: Replica
    state: State = State.QUEUED
    reason: str = ""
    cluster: str | None = None
    is_held: bool = False
    is_cancelled: bool = False
    failures: int = 0
    losses: int = 0  # of nodes; in a service, of instances that had been healthy
    refusals: dict[str, str] = field(default_factory=dict)  # why some clusters cannot run it
    output: Output | None = None
    attempts: list[Attempt] = field(default_factory=list)
    role: str = ""  # only in a service
    index: int = 0  # among those of its role
    health: Health | None = None

    @property
    def label(self) -> str:
        return f"{self.role}-{self.index}"

    @property
    def key(self) -> str:
        return f"{self.job.id}.{self.position}"

    @property
    def open_attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and not self.attempts[-1].is_closed else None

    @property
    def submissions(self) -> list[Submission]:
        return [submission for attempt in self.attempts for submission in attempt.submissions]

    def time_used(self) -> float:
        """Towards the limit of a job with `resume`: by the attempts since it last failed."""
        used = 0.0
        for attempt in self.attempts:
            if attempt.outcome and attempt.outcome.cause not in (Cause.PAUSED, Cause.LOST):
                used = 0
            elif attempt.ended_at:
                used += attempt.run_time(attempt.ended_at)
        return used

    @property
    def is_settled(self) -> bool:
        """Final, with nothing of it left at any cluster."""
        return self.state.is_final and all(s.phase is Phase.TIDIED for s in self.submissions)


# A job is in the first of these states that any of its instances is in.
_TELLING = (
    *(State.CANCELLING, State.RUNNING, State.STARTING, State.STAGING, State.HELD, State.QUEUED),
    *(State.FAILED, State.CANCELLED, State.SUCCEEDED),
)


@dataclass(eq=False, slots=True)
class JobRecord:
    """The summary fields are kept up as instances change, so a sweep's size costs nothing."""

    id: int
    tenant: str
    user: str
    spec: Job  # with snapshots for local paths, and ids for other jobs' names
    submitted_at: float
    search_path: str = ""  # the submitter's PATH
    work_folder: str | None = None  # where the submitter has it
    secrets: bytes | None = None  # sealed
    given: dict[str, Any] | None = None  # an allocation's spec before anything in it was pinned
    instances: list[Instance] = field(default_factory=list)
    states: Counter[State] = field(default_factory=Counter)
    clusters: Counter[str] = field(default_factory=Counter)
    unsettled: set[int] = field(default_factory=set)
    attempts: int = 0
    reason: str = ""
    exit_code: int | None = None
    started_at: float | None = None
    ended_at: float | None = None

    @property
    def state(self) -> State:
        return next(state for state in _TELLING if self.states.get(state))

    def add_replica(self, replica: Replica, is_held: bool) -> None:
        for role, index in self.spec.members():
            instance = Instance(self, len(self.instances), replica, is_held=is_held)
            if role:
                instance.role, instance.index, instance.health = role, index, Health.STARTING
            self.instances.append(instance)
            self.count(instance)

    @property
    def num_replicas(self) -> int:
        return self.instances[-1].replica.number + 1

    def replica(self, number: int) -> list[Instance]:
        size = len(self.instances) // self.num_replicas
        return self.instances[number * size : (number + 1) * size]

    def chosen(self, replica: int | None) -> list[Instance]:
        """As a user names them: one replica's instances, or all."""
        if replica is not None and not 0 <= replica < self.num_replicas:
            raise NotFoundError(f"job {self.id} has no replica {replica}")
        return self.instances if replica is None else self.replica(replica)

    def as_role(self, role: str) -> "JobRecord":
        """A stand-in with the role's spec, to pack for."""
        return replace(self, spec=self.spec.as_role(role)) if role else self

    def count(self, instance: Instance, sign: int = 1) -> None:
        """Add the instance to the summary, or take it out before it changes."""
        self.states[instance.state] += sign
        self.attempts += sign * len(instance.attempts)
        if instance.cluster:
            self.clusters[instance.cluster] += sign
        if sign > 0 and not instance.is_settled:
            self.unsettled.add(instance.position)
        else:
            self.unsettled.discard(instance.position)

    def summarize(self, changed: Instance, at: float) -> None:
        state, last = self.state, changed.attempts[-1] if changed.attempts else None
        if last and last.started_at and not self.started_at:
            self.started_at = last.started_at
        if not state.is_final:
            self.ended_at = self.exit_code = None
            self.reason = changed.reason if len(self.instances) == 1 else ""
        elif self.ended_at is None:
            telling = next(instance for instance in self.instances if instance.state is state)
            outcome = telling.attempts[-1].outcome if telling.attempts else None
            self.exit_code = outcome.exit_code if outcome and state is not State.CANCELLED else None
            which = f"replica {telling.replica.number}: " if self.num_replicas > 1 else ""
            which += f"{telling.label}: " if self.spec.roles and state is State.FAILED else ""
            self.reason = telling.reason and which + telling.reason
            self.ended_at = at
