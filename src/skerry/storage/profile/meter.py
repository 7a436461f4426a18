"""Counting calls. This runs on every read, so it is closures over a thread's own cells."""

import atexit
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter_ns

from skerry.storage.profile import log, publish
from skerry.storage.profile.figures import Figures, sum_by_key
from skerry.storage.profile.signals import sigterm_held
from skerry.storage.profile.table import BYTES, HIT, MISS, NANOSECONDS, TABLE, Label

# Counts one call: takes the `perf_counter_ns` at which it began and the bytes that it moved.
Count = Callable[[int, int], None]

_meters: dict[str, "Meter"] = {}
_per_thread: list[threading.local] = []
_spare_rows: defaultdict[Label, list[memoryview]] = defaultdict(list)
_reports_at_exit = False
_calls_until_log = 1


class _Lease:
    """Hands a row on to a later thread when its own ends."""

    def __init__(self, label: Label) -> None:
        self._spares = _spare_rows[label]
        try:
            self.cells = self._spares.pop()
        except IndexError:
            self.cells = TABLE.claim(label)

    def __del__(self) -> None:
        if hasattr(self, "cells"):
            self._spares.append(self.cells)


def _counter(backend: str, operation: str, outcome: str) -> Count:
    mine = threading.local()
    _per_thread.append(mine)

    def count(started: int, size: int) -> None:
        global _calls_until_log
        elapsed = perf_counter_ns() - started
        try:
            cells = mine.cells
        except AttributeError:
            start_reporting()
            mine.lease = _Lease(Label(os.environ.get("RANK", ""), backend, operation, outcome))
            cells = mine.cells = mine.lease.cells
        cells[elapsed.bit_length()] += 1
        cells[NANOSECONDS] += elapsed
        cells[BYTES] += size
        _calls_until_log -= 1
        if _calls_until_log <= 0:
            _calls_until_log = log.write_if_due(_meters)

    return count


class Meter(dict[str, Count]):
    """A back end's counters. `meter["get"](started, size)` counts one hit."""

    def __init__(self, backend: str) -> None:
        self.backend = backend
        self._by_outcome: dict[tuple[str, str], Count] = {}

    def __missing__(self, operation: str) -> Count:
        return self.setdefault(operation, _counter(self.backend, operation, HIT))

    def note(self, operation: str) -> None:
        """Count a step whose time another count includes."""
        self._count(operation, HIT, None)

    def miss(self, operation: str, started: int | None = None) -> None:
        self._count(operation, MISS, started)

    def fail(self, operation: str, error: Exception, started: int | None = None) -> None:
        """Count a failed call, or, without `started`, one whose time a later count includes."""
        missing = isinstance(error, FileNotFoundError)
        self._count(operation, MISS if missing else type(error).__name__, started)

    @contextmanager
    def timing(self, operation: str) -> Iterator[None]:
        """Count a call that moves no data."""
        started = perf_counter_ns()
        try:
            yield
        except OSError as error:
            self.fail(operation, error, started)
            raise
        self[operation](started, 0)

    def _count(self, operation: str, outcome: str, started: int | None) -> None:
        key = operation, outcome
        count = self._by_outcome.get(key) or self._by_outcome.setdefault(
            key, _counter(self.backend, *key)
        )
        count(perf_counter_ns() if started is None else started, 0)


def meter_for(backend: str) -> Meter:
    return _meters.setdefault(backend, Meter(backend))


def totals() -> dict[tuple[str, str], Figures]:
    rows = TABLE.rows_of_this_rank()
    return sum_by_key(((row.label.backend, row.label.operation), row.figures()) for row in rows)


def set_log_interval(operations: int) -> None:
    """Write the log lines every so many operations; 0 is never."""
    global _calls_until_log
    log.settings.interval = operations
    _calls_until_log = 1


def start_reporting() -> None:
    global _reports_at_exit
    if _reports_at_exit:
        return
    _reports_at_exit = True
    publish.keep_publishing()
    # A worker of multiprocessing leaves by os._exit: it runs these finalizers, but not atexit's.
    if util := sys.modules.get("multiprocessing.util"):
        util.Finalize(None, _report_at_exit, exitpriority=0)


@atexit.register
def _report_at_exit() -> None:
    with sigterm_held():  # a pool that closes sends it to workers that are leaving already
        publish.publish()
        log.write_remainder(_meters)


def _leave_rows_to_parent() -> None:
    global _reports_at_exit
    _reports_at_exit = False
    for mine in _per_thread:
        vars(mine).clear()
    _spare_rows.clear()


os.register_at_fork(after_in_child=_leave_rows_to_parent)
