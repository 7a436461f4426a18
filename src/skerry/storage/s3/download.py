"""Reading an object, or a slice of it.

The first request asks for no more than one part. A small object is then already whole, with no
HEAD before it; for a large one the answer gives the size, and the other parts come in parallel.
"""

import re
from collections.abc import Callable
from functools import lru_cache, partial

from skerry.storage.errors import ObjectChangedError, StorageError
from skerry.storage.s3.buffers import allocate
from skerry.storage.s3.curl import Response
from skerry.storage.s3.exchange import Exchange, perform, run_many
from skerry.storage.s3.service import Service, etag_of

FIRST_PART_SIZE = 2 << 20
PART_SIZE = 16 << 20
PARALLEL_PARTS = 8
# For the tail of an empty object, MinIO says "bytes 0--1/0".
_CONTENT_RANGE = re.compile(
    rb"\ncontent-range: *bytes (\d{1,18})-(-?\d{1,18})/(\d{1,18})\b", re.IGNORECASE
)

# The bytes, or None if the object still has the etag that the caller holds; and the first answer.
Download = tuple[bytes | None, Response]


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
    return (first, last) == wanted and len(response.body) + response.placed == last - first


@lru_cache(maxsize=1)  # nearly every read asks for the same first part
def _range(start: int, stop: int | None) -> tuple[tuple[str, ...], Callable[[Response], bool]]:
    """The header that asks for a range, and the test of its answer."""
    span = f"{start}" if stop is None else f"{start}-{stop - 1}"
    return (f"Range: bytes={span}",), partial(_is_whole, start, stop)


def ask_for_first_part(service: Service, path: str) -> tuple[bytes | None, Response]:
    """The first request that `download` would make, and the object if that was all of it.

    Most reads end here, and are quicker with no exchange around them.
    """
    service.require_key(path)
    response = perform(service.request("GET", path, _range(0, FIRST_PART_SIZE)[0]))
    size = len(response.body)
    whole = response.status == 206 and b" bytes 0-%d/%d\r" % (size - 1, size) in response.head
    return response.body if whole else None, response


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
    if start < 0:
        headers, is_whole = _range(start, None)
    elif stop is None or stop < 0:
        headers, is_whole = _range(start, start + FIRST_PART_SIZE)
    else:
        headers, is_whole = _range(start, max(min(stop, start + FIRST_PART_SIZE), start + 1))
    if pinned:
        headers += (f'If-Match: "{pinned}"',)
    if held:
        headers += (f'If-None-Match: "{held}"',)
    response = yield from service.call(operation, "GET", path, headers=headers, is_whole=is_whole)
    if response.status == 304:
        if not held:
            raise StorageError(f"{service.uri(path)}: 'not modified', though no copy was offered")
        return None, response
    if response.status == 416:  # an empty object, or a slice past the end
        return b"", response
    if pinned:
        _require_etag(service, path, response, pinned)
    if not start and stop is None and len(response.body) < FIRST_PART_SIZE:
        return response.body, response
    offset, reached, size = _extent(response) or (0, 0, 0)
    start, stop, _ = slice(start, stop).indices(size)
    if stop <= reached:
        return response.body[start - offset : max(stop - offset, 0)], response
    return (yield from _with_other_parts(service, operation, path, response, start, stop)), response


def _require_etag(service: Service, path: str, response: Response, etag: str) -> None:
    """Some servers ignore If-Match."""
    if response.status not in (200, 206) or etag_of(response) != etag:
        raise ObjectChangedError(f"{service.uri(path)} changed while it was being read")


def _with_other_parts(
    service: Service, operation: str, path: str, first: Response, start: int, stop: int
) -> Exchange[bytes]:
    etag = etag_of(first)
    condition = (f'If-Match: "{etag}"',) if etag else ()

    def fill(whole: memoryview, offset: int) -> Exchange[None]:
        end = min(offset + PART_SIZE, stop)
        headers, is_whole = _range(offset, end)
        with whole[offset - start : end - start] as part:
            response = yield from service.call(
                operation, "GET", path, headers=headers + condition, is_whole=is_whole, into=part
            )
            _require_etag(service, path, response, etag)
            rest = response.body[offset:end] if response.status == 200 else response.body
            if response.status == 416 or response.placed + len(rest) != len(part):
                raise ObjectChangedError(f"{service.uri(path)} shrank while it was being read")
            part[response.placed :] = rest

    buffer = allocate(stop - start)
    with buffer.getbuffer() as whole:
        whole[: len(first.body)] = first.body
        offsets = range(start + len(first.body), stop, PART_SIZE)
        parts = (fill(whole, offset) for offset in offsets)
        # Running the parts in parallel holds up the caller's other reads, so it has to be worth it.
        if len(offsets) > (PARALLEL_PARTS if operation == "get_many" else 1):
            list(run_many(parts, PARALLEL_PARTS, ahead=len(offsets)))
        else:
            for part in parts:
                yield from part
    return buffer.getvalue()
