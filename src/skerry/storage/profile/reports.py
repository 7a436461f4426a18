"""Reading the reports that a job left. They come from a site, so nothing in them is trusted."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from skerry.storage.profile.figures import Figures

VERSION = 1
_LARGEST_NUMBER = 2**64
_LONGEST_NAME = 120


class Rank(NamedTuple):
    """A process of a launcher that sets RANK, or else everything on a node."""

    replica: int
    node: int
    rank: int | None

    def __str__(self) -> str:
        name = f"node {self.node}" if self.rank is None else f"rank {self.rank}"
        return f"replica {self.replica} {name}" if self.replica else name

    def order(self) -> tuple[int, int, int]:
        return self.replica, self.node, -1 if self.rank is None else self.rank


class Line(NamedTuple):
    rank: Rank
    backend: str
    operation: str


class _MalformedError(ValueError):
    pass


def read_reports(reports: Iterable[object]) -> tuple[list[tuple[Line, Figures]], int]:
    """Return the rows of the sound reports, and how many reports were not."""
    rows: list[tuple[Line, Figures]] = []
    unreadable = 0
    for report in reports:
        try:
            rows += _read_report(_record(report))
        except _MalformedError:
            unreadable += 1
    return rows, unreadable


def _read_report(report: Mapping[Any, Any]) -> list[tuple[Line, Figures]]:
    if report.get("version") != VERSION or not isinstance(report.get("rows"), list):
        raise _MalformedError
    replica, node = _count(report.get("replica", 0)), _count(report.get("node"))
    return [_read_row(_record(row), replica, node) for row in report["rows"]]


def _read_row(row: Mapping[Any, Any], replica: int, node: int) -> tuple[Line, Figures]:
    rank = Rank(replica, node, None if row.get("rank") is None else _count(row["rank"]))
    errors, histogram = _record(row.get("errors")), _record(row.get("histogram"))
    figures = Figures(
        hits=_count(row.get("hits")),
        misses=_count(row.get("misses")),
        errors=Counter({printable(name): _count(count) for name, count in errors.items()}),
        bytes=_count(row.get("bytes")),
        seconds=_amount(row.get("seconds")),
        histogram=Counter({_bucket(bucket): _count(count) for bucket, count in histogram.items()}),
        callers=_count(row.get("callers")),
    )
    return Line(rank, printable(row.get("backend")), printable(row.get("operation"))), figures


def _record(value: object) -> Mapping[Any, Any]:
    if not isinstance(value, dict):
        raise _MalformedError
    return value


def _amount(value: object) -> float:
    if not isinstance(value, int | float) or not 0 <= value < _LARGEST_NUMBER:
        raise _MalformedError
    return round(float(value), 9)


def _count(value: object) -> int:
    if type(value) is not int or not 0 <= value < _LARGEST_NUMBER:
        raise _MalformedError
    return value


def _bucket(value: object) -> int:
    if not (isinstance(value, str) and len(value) < 3 and value.isdecimal()):
        raise _MalformedError
    return int(value)


def printable(value: object) -> str:
    """Names go to a terminal, which would obey an escape sequence."""
    if not isinstance(value, str):
        raise _MalformedError
    return "".join(char if char.isprintable() else "?" for char in value[:_LONGEST_NAME])
