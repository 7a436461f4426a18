"""Counters in shared memory, which outlive the workers that wrote them.

A row has one writer, so counting takes no lock. The writer's process holds a lock on the row, and
once that process is gone the next one with the same label carries on from its counts. Thus the
table grows with the workers alive at once, not with the epochs.

In a job, all processes of a node open one table by name. Elsewhere a process shares a nameless one
with those that it forks or spawns.
"""

import contextlib
import fcntl
import mmap
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from skerry.storage.locks import FileLock, try_lock
from skerry.storage.profile.figures import Figures

# A row is 64-bit cells and then its label. Cells 0 to 63 count calls by the bit length of their
# nanoseconds. The first row is the header.
NANOSECONDS, BYTES, OWNER, LOGGED_CALLS, LOGGED_NANOSECONDS, LOGGED_BYTES = range(64, 70)
_ROW_COUNT, _IDENTITY, PUBLISHED_AT, PUBLISHED_CALLS = range(4)
_CELLS_SIZE, _ROW_SIZE, _MAX_ROWS = 576, 1024, 32768
_FIELD_SIZE = 110

HIT, MISS = "hit", "miss"
_SHARED_MEMORY = "/dev/shm"
_NAME = "skerry-profile"
_INHERITED = "SKERRY_PROFILE_TABLE"
_ABANDONED_AFTER = 24 * 3600


class Label(NamedTuple):
    rank: str  # "" outside a launcher that sets RANK
    backend: str
    operation: str
    outcome: str  # HIT, MISS or an error's class

    def encode(self) -> bytes:
        fields = (field.replace("\0", "").encode(errors="replace")[:_FIELD_SIZE] for field in self)
        return b"\0".join(fields).ljust(_ROW_SIZE - _CELLS_SIZE, b"\0")

    def figures(self, calls: int, nanoseconds: int, size: int) -> Figures:
        figures = Figures(bytes=size, seconds=nanoseconds / 1e9)
        if self.outcome == HIT:
            figures.hits = calls
        elif self.outcome == MISS:
            figures.misses = calls
        elif calls:
            figures.errors[self.outcome] = calls
        return figures


class Row(NamedTuple):
    label: Label
    cells: memoryview

    def figures(self) -> Figures:
        histogram = +Counter(dict(enumerate(self.cells[:NANOSECONDS])))
        figures = self.label.figures(histogram.total(), self.cells[NANOSECONDS], self.cells[BYTES])
        if self.label.outcome == HIT:
            figures.histogram, figures.callers = histogram, 1
        return figures


class Table:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self.lock = FileLock(fd, 0)
        self.publishing = FileLock(fd, 1)
        with self.lock:
            if not os.fstat(fd).st_size:
                # Memory is claimed by writing: touching a hole in a full /dev/shm is a SIGBUS.
                os.pwrite(fd, (bytes(8) + os.urandom(8)).ljust(_ROW_SIZE, b"\0"), 0)
            os.ftruncate(fd, _ROW_SIZE * (_MAX_ROWS + 1))
        self._memory = memoryview(mmap.mmap(fd, 0))
        self.header = self._memory[:_CELLS_SIZE].cast("Q")
        self.identity = f"{self.header[_IDENTITY]:016x}"
        self._rows: list[Row] = []
        self._mine: set[int] = set()
        os.register_at_fork(after_in_child=self._mine.clear)

    def rows(self) -> list[Row]:
        with self.lock:
            for index in range(len(self._rows), self.header[_ROW_COUNT]):
                row = self._memory[_ROW_SIZE * (index + 1) :][:_ROW_SIZE]
                fields = bytes(row[_CELLS_SIZE:]).decode(errors="replace").split("\0")
                self._rows.append(Row(Label(*fields[:4]), row[:_CELLS_SIZE].cast("Q")))
            return list(self._rows)

    def rows_of_this_rank(self) -> list[Row]:
        """A launcher has no rank of its own, and answers for all of them."""
        rank = os.environ.get("RANK")
        return [row for row in self.rows() if not rank or row.label.rank in ("", rank)]

    def claim(self, label: Label) -> memoryview:
        """Return cells that this process alone will write."""
        with self.lock, contextlib.suppress(OSError):
            for index in self._candidates(label):
                if index not in self._mine and try_lock(self._fd, _ROW_SIZE * (index + 1)):
                    self._mine.add(index)
                    cells = self.rows()[index].cells
                    cells[OWNER] = os.getpid()
                    return cells
        # Out of rows or memory. Losing counts is better than failing the job.
        return memoryview(bytearray(_CELLS_SIZE)).cast("Q")

    def _candidates(self, label: Label) -> Iterator[int]:
        rows = self.rows()
        yield from (index for index, row in enumerate(rows) if row.label == label)
        if (index := len(rows)) < _MAX_ROWS:
            os.pwrite(self._fd, bytes(_CELLS_SIZE) + label.encode(), _ROW_SIZE * (index + 1))
            self.header[_ROW_COUNT] = index + 1
            yield index


def open_table() -> Table:
    if folder := os.environ.get("SKERRY_PROFILE_DIR"):
        with contextlib.suppress(OSError):
            return Table(_open_for_node(folder))
    fd = _open_inherited()
    if fd is None:
        fd = _open_nameless()
    with contextlib.suppress(OSError):
        path = f"/proc/{os.getpid()}/fd/{fd}"
        os.environ[_INHERITED] = f"{path} {os.readlink(path)}"
    return Table(fd)


def _open_for_node(folder: str) -> int:
    from hashlib import blake2b

    parts = ("SKERRY_JOB_ID", "SKERRY_REPLICA", "SKERRY_ATTEMPT", "SKERRY_NODE_RANK")
    node = repr([os.getuid(), folder, *map(os.environ.get, parts)])
    path = f"{_SHARED_MEMORY}/{_NAME}-{blake2b(node.encode(), digest_size=16).hexdigest()}"
    if not os.path.exists(path):
        _remove_abandoned(path)
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    if os.fstat(fd).st_uid != os.geteuid():
        os.close(fd)
        raise PermissionError(path)
    fcntl.flock(fd, fcntl.LOCK_SH)
    return fd


def _remove_abandoned(keep: str) -> None:
    """No process knows that it is a job's last, so each job tidies up after earlier ones."""
    for file in os.scandir(_SHARED_MEMORY):
        if file.name.startswith(f"{_NAME}-") and file.path != keep:
            with contextlib.suppress(OSError):
                status = file.stat(follow_symlinks=False)
                old = status.st_mtime < time.time() - _ABANDONED_AFTER
                if old and status.st_uid == os.geteuid():
                    with open(file, "rb") as table:
                        fcntl.flock(table, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        os.unlink(file)


def _open_inherited() -> int | None:
    """A spawned worker reaches its parent's table through /proc. Other programs start afresh."""
    if not any("from multiprocessing." in argument for argument in sys.orig_argv):
        return None
    path, _, target = os.environ.get(_INHERITED, "").partition(" ")
    with contextlib.suppress(OSError):
        if os.readlink(path) == target:  # the process id may have been reused
            return os.open(path, os.O_RDWR)
    return None


def _open_nameless() -> int:
    with contextlib.suppress(AttributeError, OSError):
        return os.memfd_create(f"{_NAME}-{os.urandom(8).hex()}")
    import tempfile

    fd, path = tempfile.mkstemp()
    os.unlink(path)
    return fd


# Opened on import, so that it exists before a loader forks even if only the workers ever read.
TABLE = open_table()
