"""What can be wrong with a table, and the codes by which HCCL would say so."""

import json
from collections.abc import Iterable
from typing import NamedTuple

CANNOT_LOAD = "EI0004"
BAD_VALUE = "EI0014"
MISSING_FIELD = "EI0017"

_FAULTS_IN_A_MESSAGE = 20
_LONGEST_QUOTE = 80


class Fault(NamedTuple):
    path: str
    message: str
    code: str | None = None  # a warning has none

    def __str__(self) -> str:
        # A path that starts with a key belongs to a value made in memory: no file has it.
        place = f"{self.path}: " if self.path.startswith("$") else ""
        return f"{place}{self.message}" + (f" [{self.code}]" if self.code else "")


class Findings:
    """Collects faults and warnings. A field gets only its first fault, since the rest follow."""

    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self.warnings: list[Fault] = []
        self._faulty_fields: set[str] = set()

    def fault(self, path: str, message: str, code: str = BAD_VALUE) -> None:
        if path not in self._faulty_fields:
            self.faults.append(Fault(path, message, code))
        if path.startswith("$"):
            self._faulty_fields.add(path)

    def warn(self, path: str, message: str) -> None:
        self.warnings.append(Fault(path, message))


class RankTableError(ValueError):
    """A table is wrong, or cannot be made from what was given."""

    def __init__(self, message: str, faults: Iterable[Fault] = ()) -> None:
        self.summary = message
        self.faults = tuple(faults)
        lines = [message, *map(str, self.faults[:_FAULTS_IN_A_MESSAGE])]
        if len(self.faults) > _FAULTS_IN_A_MESSAGE:
            lines.append(f"and {len(self.faults) - _FAULTS_IN_A_MESSAGE} more")
        super().__init__("\n  ".join(lines))

    def at(self, place: object) -> "RankTableError":
        """The same error, saying which file or node it is about."""
        return RankTableError(f"{place}: {self.summary}", self.faults)


def quoted(value: object) -> str:
    """A value from a file, made short and safe to print."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = json.dumps(value, ensure_ascii=not str(value).isprintable())
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
