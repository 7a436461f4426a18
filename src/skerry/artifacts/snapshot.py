"""A work folder or an input on the submitter's machine, as a manifest."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import islice
from pathlib import Path

from blake3 import blake3

from skerry.artifacts.archive import CHUNK, LARGE, Member
from skerry.artifacts.hashes import HashCache, stamp
from skerry.artifacts.ignore import SECRET_REACH, is_secret
from skerry.artifacts.manifest import Entry, Manifest
from skerry.artifacts.walk import Walk
from skerry.model.errors import InvalidError

READ_AHEAD = 64  # files that the disk is asked for at once

Advance = Callable[[int], None]
OnRead = Callable[[Entry, bytes], None]
Meter = Callable[[str, int | None], AbstractContextManager[Advance]]  # given a task and its size


class Snapshot:
    def __init__(
        self,
        source: Path,
        home: Path,
        is_work_folder: bool,
        meter: Meter = lambda task, size: nullcontext(lambda size: None),
        on_read: OnRead = lambda entry, data: None,
    ) -> None:
        """`on_read` is given each small file that had to be read for its digest."""
        self.walk = Walk(source, home, is_work_folder)
        self.withheld: list[str] = []  # secrets
        self.files_read = 0
        self._on_read = on_read
        try:
            hashes = HashCache(home / "hashes", source.resolve())
            self.manifest = Manifest.of(self._entries(source.name, hashes, meter))
        except OSError as error:
            where = error.filename or source
            raise InvalidError(f"cannot read {where}: {error.strerror}") from None

    def members(self, files: Iterable[Entry]) -> Iterator[Member]:
        """One that has changed since will not match its digest at the server."""
        return ((entry, _exactly(file, entry.size)) for entry, file in self._opened(files))

    def _entries(self, name: str, hashes: HashCache, meter: Meter) -> Iterator[Entry]:
        unread: deque[Entry] = deque()
        with meter(f"listing {name}", None) as advance:
            for entry in self.walk:
                advance(entry.size)
                if not entry.is_file:
                    yield entry
                elif not (known := hashes.recall(entry)):
                    unread.append(entry)
                elif not (known[1] and self._withholds(entry.path)):
                    yield Entry(entry.path, entry.kind, entry.size, known[0])
        with meter(f"reading {name}", sum(entry.size for entry in unread)) as advance:
            for entry, file in self._opened(unread.popleft() for _ in range(len(unread))):
                if isinstance(file, int):
                    yield from self._read(entry, file, hashes, advance)
                elif not isinstance(file, FileNotFoundError) or self.walk.file_name:
                    raise file
        hashes.save()  # which frees its memory for the manifest

    def _read(self, found: Entry, file: int, hashes: HashCache, advance: Advance) -> list[Entry]:
        began_at = time.time_ns()
        data = os.read(file, min(found.size, LARGE) + SECRET_REACH)  # it may have grown
        hasher, size = blake3(data), len(data)
        advance(size)
        while size != found.size and (chunk := os.read(file, CHUNK)):
            hasher.update(chunk)
            size += len(chunk)
            advance(len(chunk))
        self.files_read += 1
        entry = Entry(found.path, found.kind, size, hasher.hexdigest())
        looks_secret = is_secret(entry.path.rpartition("/")[2], data)
        # One that has changed meanwhile is read again for its upload, and must then be the same.
        if is_still := stamp(os.fstat(file)) == found.content:
            hashes.remember(found, began_at, entry.content, looks_secret)
        if looks_secret and self._withholds(entry.path):
            return []
        if is_still and size == len(data) <= LARGE:
            self._on_read(entry, data)
        return [entry]

    def _withholds(self, path: str) -> bool:
        if is_withheld := not self.walk.may_send_secret(path):
            self.withheld.append(path)
        return is_withheld

    def _opened(self, files: Iterable[Entry]) -> Iterator[tuple[Entry, int | OSError]]:
        rest = iter(files)
        while batch := [(one, self._open(one.path)) for one in islice(rest, READ_AHEAD)]:
            try:
                yield from batch
            finally:
                for _, file in batch:
                    if isinstance(file, int):
                        os.close(file)

    def _open(self, path: str) -> int | OSError:
        try:
            file = os.open(f"{self.walk.root}/{path}", os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            return error
        with suppress(AttributeError, OSError):  # macOS has none
            os.posix_fadvise(file, 0, CHUNK, os.POSIX_FADV_WILLNEED)
        return file


def _exactly(file: int | OSError, size: int) -> Iterator[bytes]:
    """As many bytes as the tar header promised, whatever has become of the file."""
    with suppress(OSError):
        while size and isinstance(file, int) and (chunk := os.read(file, min(size, CHUNK))):
            size -= len(chunk)
            yield chunk
    for start in range(0, size, CHUNK):
        yield bytes(min(CHUNK, size - start))
