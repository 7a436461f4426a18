"""A job as a client sends it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from skerry.model.errors import InvalidError
from skerry.model.job import Job


@dataclass
class Draft:
    """A job as a client sends it, with what is needed to point at a line of its file."""

    spec: Job
    filename: str = ""
    lines: Mapping[str, int] = field(default_factory=dict)  # of its keys; "" is its first line
    work_folder: str | None = None

    def fault(self, key: str, problem: str) -> InvalidError:
        line = self.lines.get(key) or self.lines.get("")
        return InvalidError(f"{self.filename}:{line}: {problem}" if line else problem)
