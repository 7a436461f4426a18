"""What the Python API returns."""

from types import SimpleNamespace
from typing import Any, NamedTuple

from skerry.model.states import State


class Status(SimpleNamespace):
    """A job, with the fields of `skerry jobs --json`; from `status()`, those of `skerry status`."""

    id: str
    name: str
    state: State
    reason: str
    cluster: str | None
    exit_code: int | None
    attempts: int
    submitted_at: float
    started_at: float | None
    ended_at: float | None

    @classmethod
    def of(cls, view: dict[str, Any]) -> "Status":
        return cls(**view | {"state": State(view["state"])})

    def to_json(self) -> dict[str, Any]:
        return vars(self)


class LogChunk(NamedTuple):
    """Some bytes of one rank's log. `replica` and `rank` are None where the job has only one."""

    job: str
    name: str
    attempt: int
    replica: int | None
    member: str | None  # of a service, such as decode-0
    rank: int | None
    data: bytes


class HistoryEvent(NamedTuple):
    job: str
    at: float
    replica: int | None
    kind: str
    text: str
