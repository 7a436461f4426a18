"""Logs and history as one stream, which a client can take up again where it broke.

Each frame is a line of JSON. One with a `size` is followed by that many bytes of log.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from itertools import takewhile
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.responses import StreamingResponse

from skerry.control import views
from skerry.control.logs import CHUNK, Stream
from skerry.control.secrets import Mask
from skerry.model.limits import MAX_JOBS_PER_SUBMIT
from skerry.model.states import State
from skerry.server.context import Asked, Call
from skerry.server.members import place_of, positions

router = APIRouter(prefix="/v1")

Number = Annotated[int, Field(ge=0, lt=2**62)]
QUICKEST, SLOWEST, HEARTBEAT = 0.03, 0.5, 10.0
STEP_BYTES = 8 * CHUNK
_ENDS = {"succeeded", "failed", "cancelled", "retrying", "output"}


class Wanted(BaseModel):
    jobs: Annotated[list[str], Field(min_length=1, max_length=MAX_JOBS_PER_SUBMIT)]
    follow: bool = False
    replica: Number | None = None
    role: str | None = None
    attempt: Number | None = None
    rank: Number | None = None
    tail: Number | None = None  # lines of each log
    offsets: dict[str, Number] = {}  # by stream, and by job id for its last event


class _Reader:
    """One job's news since the last step."""

    def __init__(self, call: Call, reference: str, wanted: Wanted) -> None:
        self._call, self._wanted, self._logs = call, wanted, call.services.logs
        self._row = row = call.job(reference)
        self.id: int = row.id
        chosen = positions(row, wanted.replica, wanted.role)
        self._positions = None if chosen is None else set(chosen)
        self.streams: list[Stream] = []
        self._mask = Mask(())
        self._finished: set[str] = set()
        self._tail = wanted.tail
        self._events: list[views.View] = []
        self.is_done = False

    def refresh(self) -> None:
        """The job first: once it has ended, all that is read after it is complete."""
        wanted, database = self._wanted, self._call.services.database
        self._row = self._call.job(str(self.id))
        after = self._events[-1]["id"] if self._events else wanted.offsets.get(str(self.id), 0)
        self._events += views.history(database, self.id, after) if wanted.follow else []
        streams, self._mask = self._logs.streams(self.id)
        self.streams = [
            stream
            for stream in streams
            if stream.name not in self._finished
            and (self._positions is None or stream.replica in self._positions)
            and wanted.attempt in (None, stream.attempt)
            and wanted.rank in (None, stream.rank)
        ]

    def step(self, out: bytearray) -> None:
        """Events that tell of an end wait until the log before them has been sent."""
        self._send_events(out, list(takewhile(lambda e: e["kind"] not in _ENDS, self._events)))
        if self._send_logs(out):
            self._send_events(out, self._events)
            if not self._wanted.follow or State(self._row.state).is_final:
                self.is_done = True
                out += _frame(end=views.summary(self._row))

    def _send_events(self, out: bytearray, events: list[views.View]) -> None:
        for event in events:
            out += _frame(job=str(self.id), event=event)
            self._wanted.offsets[str(self.id)] = event["id"]
        self._events = self._events[len(events) :]

    def _send_logs(self, out: bytearray) -> bool:
        offsets, sizes = self._wanted.offsets, self._logs.sizes(self.id, self.streams)
        if self._tail is not None:
            for stream in (stream for stream in sizes if stream.name not in offsets):
                offsets[stream.name] = self._start_of_tail(stream, sizes[stream], self._tail)
            self._tail = None
        for stream in self.streams:
            while (offset := offsets.get(stream.name, 0)) < sizes.get(stream, 0):
                if len(out) >= STEP_BYTES:
                    return False
                if not (data := self._logs.read(self.id, stream, offset, self._mask, STEP_BYTES)):
                    break
                out += _frame(**self._label(stream), offset=offset, size=len(data)) + data
                offsets[stream.name] = offset + len(data)
            if not stream.is_live:
                self._finished.add(stream.name)
        self.streams = [stream for stream in self.streams if stream.is_live]
        return True

    def _start_of_tail(self, stream: Stream, size: int, lines: int) -> int:
        end = size - 1  # the last newline ends a line, and starts none
        while lines and end > 0:
            start = max(end - CHUNK, 0)
            data = self._logs.read(self.id, stream, start, self._mask)[: end - start]
            if data.count(b"\n") >= lines:
                return start + len(data.rsplit(b"\n", lines)[0]) + 1
            lines, end = lines - data.count(b"\n"), start
        return 0 if lines else size

    def _label(self, stream: Stream) -> dict[str, Any]:
        """A job of one replica or one node has no number for it."""
        replica, member = place_of(self._row, stream.replica)
        return {
            "job": str(self.id),
            "name": self._row.name,
            "stream": stream.name,
            "attempt": stream.attempt,
            "replica": replica,
            "member": member,
            "rank": stream.rank if len(stream.submission.slots) > 1 else None,
        }


@router.post("/logs")
def logs(call: Asked, wanted: Wanted) -> StreamingResponse:
    readers = {reader.id: reader for reader in (_Reader(call, one, wanted) for one in wanted.jobs)}
    return StreamingResponse(
        _frames(call, list(readers.values())), media_type="application/octet-stream"
    )


async def _frames(call: Call, readers: list[_Reader]) -> AsyncIterator[bytes]:
    def step(has_changed: bool) -> bytes:
        out = bytearray()
        for reader in readers:
            if has_changed:
                reader.refresh()
            reader.step(out)
        return bytes(out)

    has_changed, pause, spoke_at = True, QUICKEST, time.monotonic()
    with call.context.bell.listen([reader.id for reader in readers]) as listener:
        while readers and not call.context.stopping.is_set():
            began_at = time.monotonic()
            frames = await run_in_threadpool(step, has_changed)
            took = time.monotonic() - began_at
            if frames or began_at - spoke_at > HEARTBEAT:
                yield frames or _frame()
                spoke_at = began_at
            readers[:] = [reader for reader in readers if not reader.is_done]
            if len(frames) >= STEP_BYTES or not readers:
                has_changed = False
                continue
            if took > QUICKEST:
                await asyncio.sleep(min(took, 1))  # a large sweep must not keep the server busy
            pause = QUICKEST if frames else min(pause * 1.3, SLOWEST)
            is_writing = any(reader.streams for reader in readers)
            has_changed = await listener.next_ring(pause if is_writing else HEARTBEAT)


def _frame(**fields: Any) -> bytes:
    return json.dumps(fields).encode() + b"\n"
