"""A task's fields. Each is carried over, named in a note, or stops the conversion."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from pydantic import ValidationError

from skerry.model.documents import describe_faults
from skerry.model.fields import did_you_mean, plain_key
from skerry.model.job import Job
from skerry.model.yaml_text import Mapping, Null, Sequence


@dataclass(frozen=True, order=True)
class Remark:
    line: int
    field: str
    message: str
    stops: bool = False

    def describe(self, filename: str) -> str:
        return ": ".join(filter(None, [f"{filename}:{self.line}", self.field, self.message]))


class StoppedError(Exception):
    """Leaves a field that cannot be converted. Its remark is recorded, and the others go on."""


@dataclass(frozen=True)
class Field:
    value: Any
    path: str
    line: int
    remarks: list[Remark]

    @property
    def is_empty(self) -> bool:
        return isinstance(self.value, Null) or self.value in ([], {})

    def note(self, message: str) -> None:
        self.remarks.append(Remark(self.line, self.path, message))

    def stop(self, message: str) -> NoReturn:
        self.remarks.append(Remark(self.line, self.path, message, stops=True))
        raise StoppedError

    def text(self) -> str:
        if not isinstance(self.value, str):
            self.stop("expected text; a value that starts with { or [ must be in quotes")
        return str(self.value)

    def items(self) -> list["Field"]:
        if not isinstance(self.value, Sequence):
            self.stop("expected a list")
        return [
            replace(self, value=item, path=f"{self.path}[{index}]", line=self.value.lines[index])
            for index, item in enumerate(self.value)
        ]

    def entries(self) -> dict[str, "Field"]:
        """A mapping whose keys are the user's own."""
        if not isinstance(self.value, Mapping):
            self.stop("expected a mapping of key: value")
        prefix, lines = f"{self.path}." if self.path else "", self.value.lines
        return {
            key: replace(self, value=item, path=prefix + key, line=lines[key])
            for key, item in self.value.items()
        }

    def settings(self, known: set[str], outcomes: "Outcomes") -> dict[str, "Field"]:
        """The `known` fields of a mapping with fixed keys. All others are dealt with here."""
        found: dict[str, Field] = {}
        for typed, field in self.entries().items():
            key = plain_key(typed)
            with suppress(StoppedError):
                if key not in known and key not in outcomes:
                    hint = did_you_mean(key, [*known, *outcomes])
                    field.stop(f"not a field that Skerry knows of SkyPilot{hint or '; remove it'}")
                if key in found:
                    field.stop(f"already set on line {found[key].line}")
                if field.is_empty:
                    continue
                if key in known:
                    found[key] = field
                else:
                    outcomes[key](field)
        return found

    def require_valid(self, **keys: Any) -> None:
        """Stop here unless the job file takes these keys."""
        try:
            Job.model_validate({"run": "true"} | keys)
        except ValidationError as error:
            self.stop(describe_faults([fault | {"loc": ()} for fault in error.errors()]))


Outcomes = dict[str, Callable[[Field], None]]


def left_out(why: str) -> Callable[[Field], None]:
    return lambda field: field.note(f"left out: {why}")


def stops(advice: str) -> Callable[[Field], None]:
    return lambda field: field.stop(advice)
