"""Reading an object, or a slice of it.

The first request asks for no more than one part. A small object is then already whole, with no
HEAD before it; for a large one the answer gives the size, and the other parts come in parallel.
"""

import io
import re
from functools import partial
from typing import NamedTuple

from skerry.storage.errors import ObjectChangedError, StorageError
from skerry.storage.s3.curl import Response
from skerry.storage.s3.exchange import Exchange, run_many
from skerry.storage.s3.service import Service, etag_of

PART_SIZE = 8 << 20
PARALLEL_PARTS = 8
_CONTENT_RANGE = re.compile(rb"\ncontent-range: *bytes (\d+)-(\d+)/(\d+)", re.IGNORECASE)


class Download(NamedTuple):
    data: bytes | None  # None if the object still has the etag that the caller holds
    response: Response


def _extent(response: Response) -> tuple[int, int, int] | None:
    """Where the body starts and stops in the object, and the object's size."""
    if response.status != 206:  # the server ignored the range
        return 0, len(response.body), len(response.body)
    found = _CONTENT_RANGE.search(response.head)
    return (int(found[1]), int(found[2]) + 1, int(found[3])) if found else None


def _is_whole(start: int, stop: int | None, response: Response) -> bool:
    if response.status != 206:
        # A body that simply ends with its connection cannot be told from one that was cut.
        framed = response.header(b"content-length") or response.header(b"transfer-encoding")
        return response.status == 200 and bool(framed)
    if (extent := _extent(response)) is None:
        return False
    first, last, size = extent
    wanted = slice(start, stop).indices(size)[:2]
    return (first, last) == wanted and len(response.body) == last - first


def _ask(
    service: Service, operation: str, path: str, start: int, stop: int | None, *conditions: str
) -> Exchange[Response]:
    span = f"Range: bytes={start}" if stop is None else f"Range: bytes={start}-{stop - 1}"
    check = partial(_is_whole, start, stop)
    return service.call(operation, "GET", path, headers=(span, *conditions), is_whole=check)


def download(
    service: Service,
    operation: str,
    path: str,
    start: int = 0,
    stop: int | None = None,
    *,
    pinned: str = "",
    held: str = "",
) -> Exchange[Download]:
    """Return `object[start:stop]`. It must have the etag `pinned`, and is not sent if `held`."""
    service.require_key(path)
    conditions = [f'If-Match: "{pinned}"'] if pinned else []
    if held:
        conditions.append(f'If-None-Match: "{held}"')
    first: tuple[int, int | None]
    if start < 0:
        first = start, None
    elif stop is None or stop < 0:
        first = start, start + PART_SIZE
    else:
        first = start, max(min(stop, start + PART_SIZE), start + 1)
    response = yield from _ask(service, operation, path, *first, *conditions)
    if response.status == 304:
        if not held:
            raise StorageError(f"{service.uri(path)}: 'not modified', though no copy was offered")
        return Download(None, response)
    if response.status == 416:  # an empty object, or a slice past the end
        return Download(b"", response)
    if pinned:
        _require_etag(service, path, response, pinned)
    offset, reached, size = _extent(response) or (0, 0, 0)
    start, stop, _ = slice(start, stop).indices(size)
    if stop <= reached:
        return Download(response.body[start - offset : max(stop - offset, 0)], response)
    return Download(_with_other_parts(service, operation, path, response, reached, stop), response)


def _require_etag(service: Service, path: str, response: Response, etag: str) -> None:
    """Some servers ignore If-Match."""
    if response.status not in (200, 206) or etag_of(response) != etag:
        raise ObjectChangedError(f"{service.uri(path)} changed while it was being read")


def _with_other_parts(
    service: Service, operation: str, path: str, first: Response, start: int, stop: int
) -> bytes:
    etag = etag_of(first)
    conditions = [f'If-Match: "{etag}"'] if etag else []

    def part(offset: int) -> Exchange[bytes]:
        end = min(offset + PART_SIZE, stop)
        response = yield from _ask(service, operation, path, offset, end, *conditions)
        _require_etag(service, path, response, etag)
        data = response.body if response.status == 206 else response.body[offset:end]
        if len(data) != end - offset:
            raise ObjectChangedError(f"{service.uri(path)} shrank while it was being read")
        return data

    whole = io.BytesIO()
    whole.write(first.body)
    whole.writelines(run_many(map(part, range(start, stop, PART_SIZE)), PARALLEL_PARTS))
    return whole.getvalue()
