"""JSON as HCCL reads it. A wrong field is noted with its path, and reading goes on."""

import json
import re
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from skerry.ranktable.collector import collector_paused
from skerry.ranktable.faults import (
    CANNOT_LOAD,
    MISSING_FIELD,
    Fault,
    Findings,
    RankTableError,
    counted,
    quoted,
)
from skerry.ranktable.model import UNREADABLE

_MOST_DIGITS = 10  # HCCL keeps its numbers in 32 bits
_LENIENT = re.compile(r"/[/*]|#|,?\s*[]}]")  # where what only lenient parsers take would fail


class _ObjectWithRepeats(dict[str, Any]):
    """An object in which some key was written twice."""


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    return values if len(values) == len(pairs) else _ObjectWithRepeats(values)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


@collector_paused()
def parse_json(content: str | bytes) -> Any:
    try:
        text = content.decode("utf-8-sig") if isinstance(content, bytes) else content
        text = text.removeprefix("\ufeff")
        return json.loads(text, object_pairs_hook=_build_object, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno}, column {error.colno}: {error.msg}"
        if _LENIENT.match(error.doc, error.pos):
            cause += "; JSON has no comments, and no comma after the last item"
        cause = cause if error.doc.strip() else "the file is empty"
    except UnicodeDecodeError:
        cause = "the file is not UTF-8 text; save it as UTF-8"
    except RecursionError:
        cause = "it is nested too deeply"
    except ValueError as error:
        cause = str(error)
    raise RankTableError("it cannot be read", [Fault("$", f"not JSON: {cause}", CANNOT_LOAD)])


def is_number(text: str) -> bool:
    return text.isdigit() and text.isascii() and len(text) <= _MOST_DIGITS


@lru_cache(maxsize=64)
def _misspelling(key: str, present: tuple[str, ...]) -> str | None:
    by_lower_case = {name.lower(): name for name in present}
    # Keys such as device_id and device_ip are alike, and neither is a slip for the other.
    for known in ("device_id", "device_ip", "server_ip", "server_id", "server_list", "group_list"):
        if by_lower_case.get(known) == known:
            del by_lower_case[known]
    matches = get_close_matches(key, by_lower_case, n=1, cutoff=0.8)
    return by_lower_case[matches[0]] if matches else None


class Fields:
    """One JSON object. With `bare_numbers`, 1 passes for "1"."""

    __slots__ = ("bare_numbers", "findings", "path", "values")

    def __init__(
        self, values: dict[str, Any], path: str, findings: Findings, bare_numbers: bool
    ) -> None:
        self.values = values
        self.path = path
        self.findings = findings
        self.bare_numbers = bare_numbers
        if type(values) is _ObjectWithRepeats:
            findings.warn(path, "a key is written twice here, and only its last value counts")

    def fault(self, key: str, message: str) -> None:
        self.findings.fault(f"{self.path}.{key}", message)

    def warn(self, key: str, message: str) -> None:
        self.findings.warn(f"{self.path}.{key}", message)

    def missing(self, key: str) -> None:
        slip = _misspelling(key, tuple(self.values))
        hint = f"; is {quoted(slip)} a misspelling of it?" if slip else ""
        self.findings.fault(f"{self.path}.{key}", f'"{key}" is missing{hint}', MISSING_FIELD)

    def text(self, key: str, required: bool = True) -> str | None:
        value = self.values.get(key)
        if type(value) is str:
            return value
        if type(value) is int:
            if not self.bare_numbers:
                self.fault(key, f'HCCL reads only strings: write "{value}", not {value}')
            return str(value)
        if key in self.values:
            self.fault(key, f"must be a string, not {quoted(value)}")
        elif required:
            self.missing(key)
        return None

    def number(self, key: str) -> int:
        text = self.text(key)
        if text is not None and is_number(text):
            return int(text)
        self.fault(key, f"{quoted(text)} is not a whole number of 0 or more")
        return UNREADABLE

    def count(self, key: str, actual: int, noun: str) -> None:
        """Check a stated count. An empty list has a fault of its own, so it is not counted."""
        stated = self.number(key)
        if actual and stated != actual:
            self.fault(key, f"says {stated}, but the table lists {counted(actual, noun)} here")

    def objects(self, key: str, required: bool = True) -> list["Fields"]:
        """The objects of a list. One that is not `required` may be absent or empty."""
        items = self.values.get(key)
        if type(items) is not list:
            if items is not None or (required and key in self.values):
                self.fault(key, f"must be a list, not {quoted(items)}")
            elif required or (key not in self.values and _misspelling(key, tuple(self.values))):
                self.missing(key)
            return []
        if required and not items:
            self.fault(key, "the list is empty")
        found = []
        for index, item in enumerate(items):
            path = f"{self.path}.{key}[{index}]"
            if isinstance(item, dict):
                found.append(Fields(item, path, self.findings, self.bare_numbers))
            else:
                self.findings.fault(path, f"must be an object, not {quoted(item)}")
        return found
