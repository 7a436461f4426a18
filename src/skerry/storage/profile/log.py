"""The profile as log lines, in the form that the Petrel SDK writes and people's scripts parse.

Each report covers what the rank's threads and workers did since the last, whichever of them
wrote that one: how much of a row has been logged is kept in the row.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from skerry.storage.profile.figures import READS, Figures, format_size, sum_by_key
from skerry.storage.profile.table import (
    BYTES,
    LOGGED_BYTES,
    LOGGED_CALLS,
    LOGGED_NANOSECONDS,
    NANOSECONDS,
    OWNER,
    TABLE,
    Row,
)

LOGGER = "petrel_client.common.io_profile"
DEFAULT_INTERVAL = 5000


def interval_from_environment() -> int:
    """`count_disp`, in lower case as Petrel has it; 0 where it is not set."""
    text = os.environ.get("count_disp", "").strip()  # noqa: SIM112
    return int(text) if text.isdecimal() else 0


@dataclass
class Settings:
    interval: int
    memory_trace: bool = False


settings = Settings(interval_from_environment() or DEFAULT_INTERVAL)


def trace_memory() -> None:
    """Add the lines that hold the most memory to each report. Tracing slows Python down."""
    import tracemalloc

    settings.memory_trace = True
    tracemalloc.start()


def write_if_due(backends: Iterable[str]) -> int:
    """Return how many more calls this process should make before it asks again."""
    if not _wanted():
        return settings.interval or sys.maxsize
    pending = [(row, calls) for row in TABLE.rows_of_this_rank() if (calls := _unlogged(row))]
    remaining = settings.interval - sum(calls for _, calls in pending)
    if remaining <= 0:
        _write(backends, at_least=settings.interval)
        remaining = settings.interval
    processes = len({row.cells[OWNER] for row, _ in pending})
    return max(remaining // max(processes, 1), 1)


def write_remainder(backends: Iterable[str]) -> None:
    if _wanted():
        _write(backends, at_least=1)


def _wanted() -> bool:
    logging = sys.modules.get("logging")  # if nobody has imported it, nobody listens
    return bool(
        settings.interval and logging and logging.getLogger(LOGGER).isEnabledFor(logging.INFO)
    )


def _unlogged(row: Row) -> int:
    return sum(row.cells[:NANOSECONDS]) - row.cells[LOGGED_CALLS]


def _take_unlogged(row: Row) -> Figures:
    cells, calls = row.cells, _unlogged(row)
    nanoseconds = cells[NANOSECONDS] - cells[LOGGED_NANOSECONDS]
    size = cells[BYTES] - cells[LOGGED_BYTES]
    cells[LOGGED_CALLS] += calls
    cells[LOGGED_NANOSECONDS] += nanoseconds
    cells[LOGGED_BYTES] += size
    return row.label.figures(calls, nanoseconds, size)


def _write(backends: Iterable[str], at_least: int) -> None:
    import logging

    with TABLE.lock:
        rows = TABLE.rows_of_this_rank()
        if sum(map(_unlogged, rows)) < at_least:  # another worker got here first
            return
        sums = sum_by_key((row.label[1:3], _take_unlogged(row)) for row in rows)
    report: dict[str, dict[str, Figures]] = {_title(backend): {} for backend in list(backends)}
    for (backend, operation), figures in sums.items():
        report.setdefault(_title(backend), {})[operation] = figures
    logger = logging.getLogger(LOGGER)
    for line in format_report(report):
        logger.info(line)
    if settings.memory_trace:
        import tracemalloc

        if tracemalloc.is_tracing():
            top = tracemalloc.take_snapshot().statistics("lineno")[:10]
            logger.info("Memory trace: \n%s", "\n".join(map(str, top)))


def _title(backend: str) -> str:
    kind, _, name = backend.partition(":")
    classes = {"s3": "S3Client", "local": "DFS", "input": "DFS", "cache": "MC"}
    if kind not in classes:  # a user's own ClientStat, which brings its title
        return name or kind
    names = {"s3": "default", "local": os.uname().nodename}
    return f"{classes[kind]}({name or names.get(kind, kind)}, id: {os.getpid()})"


def format_report(report: Mapping[str, Mapping[str, Figures]]) -> list[str]:
    lines = [format_backend(title, operations) for title, operations in report.items()]
    reads = {
        title: sum(figures.hits for name, figures in operations.items() if name in READS)
        for title, operations in report.items()
    }
    total = sum(reads.values()) or 1
    shares = ", ".join(f"{title}: {hits / total:.2%}" for title, hits in reads.items())
    return [*lines, f"IO Percentage: {shares}"]


def format_backend(title: str, operations: Mapping[str, Figures]) -> str:
    parts = [_format_operation(name, figures) for name, figures in operations.items()]
    return f"{title}: {', '.join(parts) or 'No IO operations'}"


def _format_operation(name: str, figures: Figures) -> str:
    calls, seconds = figures.total or 1, figures.seconds
    text = (
        f"{name} [total: {figures.total}, hit: {figures.hits}, miss: {figures.misses}, "
        f"error: {figures.errors.total()}, time: {seconds:.6} s, "
        f"time_avg: {seconds / calls:.6} s, hit ratio: {figures.hits / calls:.2%}, "
        f"bytes: {format_size(figures.bytes, gap='')}, "
        f"speed: {format_size(figures.bytes / seconds if seconds else 0, gap='')}/s]"
    )
    errors = ", ".join(f"{error}: {count}" for error, count in figures.errors.most_common())
    return f"{text}, error_count: [{errors}]" if errors else text
