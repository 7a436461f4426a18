"""What can happen to an instance, and what the state machine then asks for."""

from collections.abc import Iterator
from dataclasses import dataclass

from skerry.control.records import Health, Output, Stop, Submission
from skerry.model.states import Outcome


class Event:
    __slots__ = ()


@dataclass(slots=True)
class Placed(Event):
    cluster: str
    reason: str


@dataclass(slots=True)
class Staged(Event):
    """All that it needs is at the cluster where it was placed."""


@dataclass(slots=True)
class Delayed(Event):
    """Something is in the way, and is being tried again."""

    reason: str


@dataclass(slots=True)
class Refused(Event):
    """This cluster cannot run it after all."""

    cluster: str
    reason: str


@dataclass(slots=True)
class FoundImpossible(Event):
    reason: str


@dataclass(slots=True)
class Dispatched(Event):
    submission: Submission
    reason: str


@dataclass(slots=True)
class StopWanted(Event):
    cluster: str
    stop: Stop
    reason: str


@dataclass(slots=True)
class Cancelled(Event):
    reason: str


@dataclass(slots=True)
class Released(Event):
    pass


@dataclass(slots=True)
class Retried(Event):
    pass


@dataclass(slots=True)
class SubmissionEvent(Event):
    submission: Submission


@dataclass(slots=True)
class Submitted(SubmissionEvent):
    handle: str


@dataclass(slots=True)
class Pending(SubmissionEvent):
    reason: str


@dataclass(slots=True)
class Arrived(SubmissionEvent):
    """Every rank stands at a gate that only the server opens."""

    gate: str


@dataclass(slots=True)
class Cleared(SubmissionEvent):
    """An instance of a service has been told of its peers, and those that it is after are well."""

    peers: str


@dataclass(slots=True)
class HealthChanged(SubmissionEvent):
    health: Health
    reason: str


@dataclass(slots=True)
class GateOpened(SubmissionEvent):
    pass


@dataclass(slots=True)
class Began(SubmissionEvent):
    at: float


@dataclass(slots=True)
class SegmentEnded(SubmissionEvent):
    """It is a chain, whose next segment stands in the engine's queue."""

    reason: str


@dataclass(slots=True)
class SegmentBegan(SubmissionEvent):
    pass


@dataclass(slots=True)
class Broke(SubmissionEvent):
    """It is bound to fail, and parts of it may still run."""

    outcome: Outcome


@dataclass(slots=True)
class StopSent(SubmissionEvent):
    pass


@dataclass(slots=True)
class WithdrawnTooLate(SubmissionEvent):
    pass


@dataclass(slots=True)
class Abandoned(SubmissionEvent):
    reason: str


@dataclass(slots=True)
class Ended(SubmissionEvent):
    outcome: Outcome
    at: float | None = None
    waited: float = 0  # between its segments


@dataclass(slots=True)
class Collected(SubmissionEvent):
    output: Output | None
    note: str = ""
    failure: str = ""  # it ran well, and yet has failed for good


@dataclass(slots=True)
class Tidied(SubmissionEvent):
    for_good: bool  # the output folder was not kept for a next attempt


@dataclass(slots=True)
class Note:
    """Add a line to the job's history."""

    kind: str
    text: str


@dataclass(slots=True)
class Requeue:
    """Tell the scheduler that it wants room afresh."""


@dataclass(slots=True)
class MarkStarted:
    cluster: str


@dataclass(slots=True)
class MarkLeft:
    """It is out of this cluster's engine without having run."""

    cluster: str


@dataclass(slots=True)
class FreeRoom:
    cluster: str
    succeeded: bool


Instruction = Note | Requeue | MarkStarted | MarkLeft | FreeRoom
Steps = Iterator[Instruction]
