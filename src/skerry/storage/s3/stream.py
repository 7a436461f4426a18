"""An object as a seekable file.

It is read in aligned blocks, so that the cache can serve them, and it holds no connection, so a
file opened before a fork works in every worker. All blocks are of the version that was opened.
"""

from __future__ import annotations

import io
from collections.abc import Callable
from time import perf_counter_ns
from typing import TYPE_CHECKING

from skerry.storage.backend import Entry
from skerry.storage.errors import ObjectChangedError
from skerry.storage.profile.meter import Meter
from skerry.storage.s3.exchange import run_many

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

    from skerry.storage.backend import Fetch

BLOCK_SIZE = 1_000_000  # fits memcached's default limit on an item
MOST_BLOCKS_AHEAD = 16


class ObjectStream(io.RawIOBase):
    def __init__(
        self, name: str, entry: Entry, fetch: Callable[[int, int], Fetch], meter: Meter
    ) -> None:
        self.name = name
        self.entry = entry
        self._fetch = fetch
        self._meter = meter
        self._position = 0
        self._blocks: dict[int, bytes] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self.entry.size)[whence]
        if position < 0:
            raise OSError(f"{self.name}: cannot seek to before the start")
        self._position = position
        return position

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        target = memoryview(buffer).cast("B")
        data = self._take(len(target))
        target[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        whole = io.BytesIO()
        while data := self._take(self.entry.size):
            whole.write(data)
        return whole.getvalue()

    def close(self) -> None:
        self._blocks = {}
        super().close()

    def _take(self, wanted: int) -> memoryview:
        """Up to `wanted` bytes, from one block."""
        if self._position >= self.entry.size or not wanted:
            return memoryview(b"")
        block, offset = divmod(self._position, BLOCK_SIZE)
        if block not in self._blocks:
            needed = (offset + wanted - 1) // BLOCK_SIZE + 1
            # A reader that has come straight through the last blocks gets twice as many.
            ahead = 2 * len(self._blocks) if block - 1 in self._blocks else 1
            self._load(block, min(max(needed, ahead), MOST_BLOCKS_AHEAD))
        data = memoryview(self._blocks[block])[offset : offset + wanted]
        self._position += len(data)
        return data

    def _load(self, first: int, count: int) -> None:
        size = self.entry.size
        starts = range(first * BLOCK_SIZE, size, BLOCK_SIZE)[:count]
        fetches = (self._fetch(start, min(start + BLOCK_SIZE, size)) for start in starts)
        self._blocks = {}
        started = perf_counter_ns()
        try:
            for start, (data, meter) in zip(starts, run_many(fetches, count), strict=True):
                if len(data) != min(BLOCK_SIZE, size - start):
                    raise ObjectChangedError(f"{self.name} shrank while it was being read")
                self._blocks[start // BLOCK_SIZE] = data
                meter["read"](started, len(data))
                started = perf_counter_ns()
        except OSError as error:
            self._meter.fail("read", error, started)
            raise
