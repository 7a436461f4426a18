"""What every back end offers. Paths here are addresses without their scheme."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO, Protocol

if TYPE_CHECKING:
    from skerry.storage.profile.meter import Meter
    from skerry.storage.s3.curl import Request, Response

    # A read in progress: it yields the requests that it needs, is sent their responses, and
    # returns the bytes with the meter of whoever supplied them.
    Fetch = Generator[Request, Response, tuple[bytes, Meter]]


@dataclass(frozen=True, slots=True)
class Entry:
    """An object or a folder. In a listing, `name` is relative to the folder that was listed."""

    name: str
    size: int = 0
    modified: float | None = None
    etag: str | None = None

    @property
    def is_folder(self) -> bool:
        return self.name.endswith("/")


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Backend(Protocol):
    meter: Meter

    def get(self, path: str, start: int, stop: int | None) -> tuple[bytes, Meter]: ...

    def fetch(self, path: str) -> Fetch: ...

    def open(self, path: str) -> BinaryIO: ...

    def put(self, path: str, source: Readable) -> Entry: ...

    def stat(self, path: str) -> Entry: ...

    def list(
        self, path: str, prefix: str, recursive: bool, page_size: int | None
    ) -> Iterator[Entry]: ...

    def delete(self, path: str) -> None: ...


def read_up_to(source: Readable, size: int) -> bytes:
    """Return `size` bytes, or fewer only at the end: pipes and sockets give less than is asked."""
    chunks = []
    while size:
        chunk = source.read(size)
        if not isinstance(chunk, bytes | bytearray):
            raise TypeError("put needs a blocking file that is open in binary mode")
        if not chunk:
            break
        chunks.append(chunk)
        size -= len(chunk)
    return b"".join(chunks)
