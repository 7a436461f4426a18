"""Wakes the requests that wait for a job, as soon as a change to it is committed."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress


class Listener(asyncio.Event):
    async def next_ring(self, patience: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self.wait()
        has_rung = self.is_set()
        self.clear()
        return has_rung


class Bell:
    def __init__(self) -> None:
        self._listeners: dict[int, set[Listener]] = defaultdict(set)
        self._loop: asyncio.AbstractEventLoop | None = None
        self.rings = 0  # for those who watch every job

    def attach(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop

    def ring(self, job_ids: Collection[int]) -> None:
        """From any thread."""
        self.rings += bool(job_ids)
        if self._loop and (heard := [one for one in job_ids if one in self._listeners]):
            with suppress(RuntimeError):  # the server is on its way out
                self._loop.call_soon_threadsafe(self._wake, heard)

    def ring_all(self) -> None:
        self._wake(list(self._listeners))

    @contextmanager
    def listen(self, job_ids: Collection[int]) -> Iterator[Listener]:
        """Listen first and look second, and no change can slip between the two."""
        listener = Listener()
        for job_id in job_ids:
            self._listeners[job_id].add(listener)
        try:
            yield listener
        finally:
            for job_id in set(job_ids):
                self._listeners[job_id].discard(listener)
                if not self._listeners[job_id]:
                    del self._listeners[job_id]

    def _wake(self, job_ids: Iterable[int]) -> None:
        for job_id in job_ids:
            for listener in self._listeners.get(job_id, ()):
                listener.set()
