"""Trees as tar streams, which any site can pack and unpack.

Headers are GNU's: busybox reads a pax member of over 8 GiB as empty.
"""

import io
import tarfile
import time
from collections.abc import Iterable, Iterator
from typing import IO, Any

from skerry.artifacts.manifest import FILE, FOLDER, LINK, PROGRAM, Entry
from skerry.model.errors import InvalidError

CHUNK = 1024**2
END = bytes(2 * tarfile.BLOCKSIZE)

Member = tuple[Entry, Iterable[bytes]]  # an entry, and a file's bytes


class HardLink(Entry):
    """A second name for the earlier file whose path is in `content`. It comes with no bytes."""


def header(entry: Entry, writable: bool = True) -> bytes:
    info = tarfile.TarInfo(entry.path)
    info.size, info.mtime = entry.size, int(time.time()) - 86400  # in the past by any site's clock
    info.mode = 0o644 if entry.kind == FILE else 0o755
    if entry.kind == FOLDER:
        info.type = tarfile.DIRTYPE
    elif entry.kind == LINK:
        info.type, info.linkname = tarfile.SYMTYPE, entry.content
    elif isinstance(entry, HardLink):
        info.type, info.linkname = tarfile.LNKTYPE, entry.content
    elif not writable:
        info.mode &= 0o555
    return info.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")


def padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


def write_archive(members: Iterable[Member], writable: bool = True) -> Iterator[bytes]:
    """A tar stream in large chunks, however small the files are."""
    pending = bytearray()
    for entry, chunks in members:
        pending += header(entry, writable)
        for chunk in chunks:
            if len(chunk) >= CHUNK:
                yield from (bytes(pending), chunk) if pending else (chunk,)
                pending.clear()
            else:
                pending += chunk
        pending += padding(entry.size)
        if len(pending) >= CHUNK:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending) + END


def read_archive(chunks: Iterable[bytes]) -> Iterator[Member]:
    """Files, folders and links, unchecked. Read each file's bytes before asking for the next."""
    stream = io.BufferedReader(_ChunkReader(chunks), CHUNK)
    try:
        with tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as archive:
            while info := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # or it keeps them all
                path = info.name.removeprefix("./")
                kind = PROGRAM if info.mode & 0o100 else FILE
                if info.isreg():
                    yield Entry(path, kind, info.size), _exactly(stream, info.size)
                elif info.islnk():
                    yield HardLink(path, kind, 0, info.linkname.removeprefix("./")), ()
                elif info.issym():
                    yield Entry(path, LINK, 0, info.linkname), ()
                elif info.isdir() and path != ".":
                    yield Entry(path, FOLDER), ()
    except tarfile.TarError as error:
        raise InvalidError(f"not a whole tar stream: {error}") from None
    while stream.read(CHUNK):  # the source says only at its end whether it was cut short
        pass


def _exactly(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        if not (chunk := stream.read(min(size, CHUNK))):
            raise InvalidError("not a whole tar stream: it ends inside a file")
        size -= len(chunk)
        yield chunk


class _ChunkReader(io.RawIOBase):
    """Chunks as a file that seeks forward only: tarfile's own stream mode copies far more."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        self._position += count
        return count

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset if whence == io.SEEK_SET else self._position + offset
        while self._position < target and self.read(min(target - self._position, CHUNK)):
            pass
        return self._position
