"""What a cache offers.

An object has a *name*, which is the same for everyone, and a *generation*, which changes whenever
it is written through the cache. An entry has a *key*, made from the name, the credentials and the
slice. An entry is served only while its generation is current. A reader notes the generation
before it asks S3, so what it fetched just before someone's write is out of date on arrival.
"""

from typing import NamedTuple, Protocol


class Lookup(NamedTuple):
    """No fresh entry. If there is an old one, S3 can confirm it by its etag and send no bytes."""

    generation: int
    began: float
    etag: str = ""
    data: bytes = b""


class Store(Protocol):
    kind: str

    def read(self, name: bytes, key: bytes, max_age: float) -> bytes | Lookup:
        """Return the bytes if they are fresh. A cache that is broken has none, and never raises."""

    def write(self, name: bytes, key: bytes, lookup: Lookup, etag: str, data: bytes) -> None:
        """Keep the bytes if possible."""

    def confirm(self, name: bytes, key: bytes, lookup: Lookup) -> None:
        """The old entry was still right when the lookup began."""

    def invalidate(self, name: bytes) -> None:
        """Begin a new generation, or raise CacheError."""
