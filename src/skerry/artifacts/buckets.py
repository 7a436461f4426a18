"""S3 as the server uses it: its errors in Skerry's terms, and a bucket as a store's shelf."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from skerry import storage
from skerry.artifacts.archive import ChunkReader
from skerry.artifacts.shelves import Span
from skerry.model.errors import InvalidError, SkerryError, UnreachableError


def connect() -> storage.Storage:
    """With the server's own AWS settings."""
    return storage.Storage(cache=False)


@contextmanager
def s3_errors() -> Iterator[None]:
    try:
        yield
    except storage.TransientError as error:
        raise UnreachableError(str(error)) from None
    except (storage.InvalidUriError, storage.NotFoundError) as error:
        raise InvalidError(str(error)) from None
    except storage.StorageError as error:
        raise SkerryError(str(error)) from None


def put_chunks(client: storage.Storage, uri: str, chunks: Iterable[bytes]) -> None:
    """A list is in memory already, and as one piece it goes up with no further copy."""
    with s3_errors():
        is_at_hand = isinstance(chunks, list)
        client.put(uri, b"".join(chunks) if is_at_hand else io.BufferedReader(ChunkReader(chunks)))


class BucketShelf:
    def __init__(self, prefix: str) -> None:
        self._prefix = os.path.join(prefix, "")
        self._client = connect()

    def put(self, name: str, chunks: Iterable[bytes]) -> None:
        put_chunks(self._client, self._prefix + name, chunks)

    def get(self, name: str) -> bytes:
        with s3_errors(), _unless_missing():
            return self._client.get(self._prefix + name)
        return b""

    def read(self, spans: Iterable[Span]) -> Iterator[bytes]:
        rest = iter(spans)
        while group := list(islice(rest, 1024)):
            while group:
                parts = [(self._prefix + name, start, stop, "") for name, start, stop in group]
                done = 0
                with s3_errors(), _unless_missing():
                    for data in self._client.get_parts(parts):
                        done += 1
                        yield data
                if done < len(group):
                    yield b""
                group = group[done + 1 :]

    def listing(self, folder: str) -> Iterator[tuple[str, int]]:
        with s3_errors():
            for entry in self._client.list(self._prefix + folder):
                yield f"{folder}/{entry.name}", entry.size

    def remove(self, name: str) -> None:
        with s3_errors():
            self._client.delete(self._prefix + name)


@contextmanager
def _unless_missing() -> Iterator[None]:
    """A missing bucket is a wrong setting, and no sign that a pack is lost."""
    try:
        yield
    except storage.NotFoundError as error:
        if error.code == "NoSuchBucket":
            raise
