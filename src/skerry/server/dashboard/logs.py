"""A window on one rank's log, and a search through it. Neither depends on the log's size."""

import re
import time
from collections.abc import Iterator
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, Query
from starlette.responses import StreamingResponse

from skerry.control.logs import CHUNK
from skerry.model.errors import NotFoundError, UnreachableError
from skerry.model.units import format_size
from skerry.server.context import Call
from skerry.server.dashboard.access import Visiting
from skerry.server.dashboard.text import visible
from skerry.server.replies import Json

WINDOW_BYTES = 128 * 1024
WINDOW_LINES = 1000
STEP_BYTES = 8 * CHUNK  # of a search or a download; each step is a round trip to a live log
SEARCH_SECONDS = 0.1  # of one request; the browser asks for more
SEARCH_MATCHES = 200
AROUND_MATCH = 300
_LAST_CHARACTER = re.compile(rb".[\x80-\xbf]{0,3}\Z")

Offset = Annotated[int | None, Query(ge=0, lt=2**62)]
router = APIRouter(prefix="/jobs/{job}/log")


class Line(NamedTuple):
    offset: int
    text: str


class Log:
    """With its secrets masked."""

    def __init__(self, call: Call, job_id: int, position: int, attempt: int, rank: int) -> None:
        self._logs, self._job_id = call.services.logs, job_id
        streams, self._mask = self._logs.streams(job_id, position)
        chosen = [one for one in streams if (one.attempt, one.rank) == (attempt, rank)]
        if not chosen:
            raise NotFoundError(f"job {job_id} has no log of rank {rank} in attempt {attempt}")
        sizes = self._logs.sizes(job_id, chosen)
        # An attempt that stood in several queues wrote in one of them.
        self._stream = stream = max(reversed(chosen), key=lambda one: sizes.get(one, 0))
        if stream.is_live and stream not in sizes:
            raise UnreachableError(f"{stream.submission.cluster} is out of reach")
        self.size, self.is_live = sizes.get(stream, 0), stream.is_live
        self.filename = f"job-{job_id}-{position}-attempt-{attempt}-rank-{rank}.log"

    def read(self, start: int, end: int) -> bytes:
        """A live log holds back what could be the start of a secret."""
        if (size := min(end, self.size) - start) <= 0:
            return b""
        data = self._logs.read(self._job_id, self._stream, start, self._mask, size)[:size]
        if not data and self.size - start > self._mask.reach:
            raise UnreachableError("the log cannot be read now")
        return data


def _log(
    call: Visiting,
    job: str,
    instance: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    attempt: int = 1,
    rank: int = 0,
) -> Log:
    return Log(call, call.job(job).id, instance, attempt, rank)


Chosen = Annotated[Log, Depends(_log)]


@router.get("")
def window(log: Chosen, start: Offset = None, end: Offset = None) -> Json:
    """The lines from `start`, or those up to `end`, or the last. `open` is one not yet finished."""
    if start is None:
        start, data = _ending_at(log, log.size if end is None else min(end, log.size))
    else:
        data = log.read(start, start + WINDOW_BYTES)
    rest = data.split(b"\n", WINDOW_LINES)[-1]
    is_cut = b"\n" in rest or (end is None and len(data) == WINDOW_BYTES)
    if not is_cut and (end is not None or not log.is_live):
        rest = b""  # the last line will get no longer
    whole = data[: len(data) - len(rest)]
    # What a progress bar has drawn over is not sent again.
    drawn_over = 0 if is_cut and whole else rest.rstrip(b"\r").rfind(b"\r") + 1
    if is_cut and not (whole or drawn_over):  # a line longer than the window comes in pieces
        whole = _LAST_CHARACTER.sub(b"", data)
    reached = start + len(whole) + drawn_over
    return Json(
        {
            "start": start,
            "end": reached,
            "lines": list(_lines(start, whole)),
            "open": "" if is_cut else _shown(rest),
            "has_more": (is_cut or end is not None) and reached < log.size,
            "size": log.size,
            "size_text": format_size(log.size),
            "is_live": log.is_live,
        }
    )


@router.get("/matches")
def matches(
    log: Chosen, q: Annotated[str, Query(min_length=1, max_length=200)], end: Offset = None
) -> Json:
    """The last lines before `end` that hold `q`, in any case. The next step ends at `start`."""
    wanted, found = q.encode().lower(), list[Line]()
    end = log.size if end is None else min(end, log.size)
    deadline = time.monotonic() + SEARCH_SECONDS
    while end and len(found) < SEARCH_MATCHES and time.monotonic() < deadline:
        # The first step is short, so that the latest matches show at once.
        start = max(end - (STEP_BYTES if log.is_live and end < log.size else CHUNK), 0)
        data = log.read(start, end)
        # The next chunk takes the line that this one cuts, or overlaps it if that line is endless.
        first = start and data.find(b"\n", 0, WINDOW_BYTES) + 1
        end = start + (first or (start and len(wanted) - 1))
        for offset, text in _matches_in(data, first, wanted):
            found.append(Line(start + offset, text))
            if len(found) == SEARCH_MATCHES:
                end = start + offset
                break
    sizes = {"size": log.size, "size_text": format_size(log.size)}
    return Json({"lines": found[::-1], "start": end, **sizes})


@router.get("/download")
def download(log: Chosen) -> StreamingResponse:
    def chunks() -> Iterator[bytes]:
        offset = 0
        try:
            while data := log.read(offset, offset + STEP_BYTES):
                yield data
                offset += len(data)
        except UnreachableError:  # a live log has no length by which a browser could tell
            yield b"\nskerry: this download broke off here; try it again\n"

    headers = {"content-disposition": f'attachment; filename="{log.filename}"'}
    if not log.is_live:
        headers["content-length"] = str(log.size)
    return StreamingResponse(chunks(), media_type="text/plain", headers=headers)


def _ending_at(log: Log, end: int) -> tuple[int, bytes]:
    """From the start of a line, unless one line fills the window."""
    start = max(end - WINDOW_BYTES + 1, 0)
    data = log.read(start, end)
    head, *lines = data[:-1].rsplit(b"\n", WINDOW_LINES)
    skipped = len(head) + 1 if lines and (start or len(lines) == WINDOW_LINES) else 0
    return start + skipped, data[skipped:]


def _lines(offset: int, data: bytes) -> Iterator[Line]:
    for line in data.removesuffix(b"\n").split(b"\n") if data else ():
        yield Line(offset, _shown(line))
        offset += len(line) + 1


def _shown(line: bytes) -> str:
    """A progress bar redraws its line after a carriage return, and only the last is shown."""
    return visible(line.rstrip(b"\r").rpartition(b"\r")[2].decode(errors="backslashreplace"))


def _matches_in(data: bytes, first: int, wanted: bytes) -> Iterator[Line]:
    """The last first. Of a long line, only what is around the match."""
    folded, end = data.lower(), len(data)
    while (at := folded.rfind(wanted, first, end)) >= 0:
        end = max(data.rfind(b"\n", first, at) + 1, first)
        before = data[max(end, at - AROUND_MATCH) : at].rpartition(b"\r")[2]
        after = data[at : at + len(wanted) + AROUND_MATCH].splitlines()[0]
        yield Line(end, _shown(before + after))
