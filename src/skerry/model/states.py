"""Where a job is in its life, and why an attempt ended."""

from enum import StrEnum
from typing import NamedTuple


class State(StrEnum):
    QUEUED = "queued"
    STAGING = "staging"
    HELD = "held"
    STARTING = "starting"
    RUNNING = "running"
    CANCELLING = "cancelling"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self in FINAL_STATES


FINAL_STATES = frozenset({State.SUCCEEDED, State.FAILED, State.CANCELLED})


class Cause(StrEnum):
    EXIT = "exit"  # the script ended by itself
    TIME_LIMIT = "time_limit"
    CUT_OFF = "cut_off"  # at the engine's time limit, which may be shorter than its own
    CRASH = "crash"  # the launcher died, or the engine killed it for memory
    REFUSED = "refused"  # the engine will never run it
    LOST = "lost"  # a node failed, or the engine preempted it
    PAUSED = "paused"  # it has `resume`, and made way for a time limit or another job
    STOPPED = "stopped"  # by us, or by someone at the engine
    NOT_STARTED = "not_started"  # its gate never opened


class Outcome(NamedTuple):
    cause: Cause
    reason: str = ""
    exit_code: int | None = None

    @property
    def is_success(self) -> bool:
        return self.cause is Cause.EXIT and self.exit_code == 0
