"""Trees as tar streams, which any site can pack and unpack.

Headers are GNU's: busybox reads a pax member of over 8 GiB as empty. They are made and read here,
since `tarfile` spends longer on a header than a site spends on a small file.
"""

import io
import struct
import time
from collections.abc import Iterable, Iterator
from typing import IO, Any
from zlib import adler32, crc32

from skerry.artifacts.manifest import FILE, FOLDER, LINK, PROGRAM, Entry
from skerry.model.errors import InvalidError

CHUNK = 1024**2
BLOCK = 512
END = bytes(2 * BLOCK)
MAX_NAME = 64 * 1024
PACK_SIZE = 32 * CHUNK
PACKED_EXTRA = 1024  # about what a file's header and padding add
LARGE = 8 * CHUNK  # a larger file streams, to and from a pack of its own

# The sites' own tar. GNU's would move 10 KiB at a time and take backslashes in names for escapes,
# and macOS's would add files of its own.
TAR = "TAR_OPTIONS='-b 128 --no-unquote --hard-dereference' COPYFILE_DISABLE=1 tar"

Member = tuple[Entry, Iterable[bytes]]  # an entry, and a file's bytes

# name, mode, owner and group, size, time, checksum, type, link, magic, a ustar name's start
_HEADER = struct.Struct("100s 8s 16s 12s 12s 8s c 100s 8s 80x 155s 12x")
_NOBODY, _GNU, _USTAR = b"0000000\0" * 2, b"ustar  \0", b"ustar\x0000"
_NO_SUM = b" " * 8


class HardLink(Entry):
    """A second name for the earlier file whose path is in `content`. It comes with no bytes."""


def header(entry: Entry, writable: bool = True) -> bytes:
    name, link = entry.path.encode(errors="surrogateescape"), b""
    mode, kind = 0o644 if entry.kind == FILE else 0o755, b"0"
    if entry.kind == FOLDER:
        name, kind = name + b"/", b"5"
    elif entry.kind == LINK or isinstance(entry, HardLink):
        link = entry.content.encode(errors="surrogateescape")
        kind = b"2" if entry.kind == LINK else b"1"
    if not writable and entry.is_file:
        mode &= 0o555
    blocks = _block(name, mode, entry.size, kind, link, _mtime_of(entry))
    for text, long_kind in ((name, b"L"), (link, b"K")):
        if len(text) > 100:
            long = _block(b"././@LongLink", 0, len(text) + 1, long_kind, b"", 0)
            blocks = long + text + b"\0" + padding(len(text) + 1) + blocks
    return blocks


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK)


def write_archive(members: Iterable[Member], writable: bool = True) -> Iterator[bytes]:
    """A tar stream in large chunks, however small the files are."""
    pending, enough = bytearray(), CHUNK // 4
    for entry, chunks in members:
        pending += header(entry, writable)
        for chunk in chunks:
            if len(chunk) >= enough:
                yield from (bytes(pending), chunk) if pending else (chunk,)
                pending.clear()
                continue
            pending += chunk
            if len(pending) >= enough:
                yield bytes(pending)
                pending.clear()
        pending += padding(entry.size)
        if len(pending) >= enough:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending) + END


def read_archive(chunks: Iterable[bytes]) -> Iterator[Member]:
    """Files, folders and links, unchecked. Read each file's bytes before asking for the next."""
    stream = io.BufferedReader(ChunkReader(chunks), CHUNK)
    extended: dict[bytes, bytes] = {}
    while (block := _read(stream, BLOCK)) != END[:BLOCK]:
        name, mode, size, kind, link = _fields(block, extended)
        if kind in b"LKx":
            extended |= _extension(stream, kind, size)
            continue
        extended, path = {}, name.removeprefix("./").rstrip("/")
        file_kind = PROGRAM if mode & 0o100 else FILE
        if kind in b"0\x007":
            data = (_read(stream, size),) if size <= CHUNK else _exactly(stream, size)
            yield Entry(path, file_kind, size), data
            for _ in data:  # what the caller passed over
                pass
            _read(stream, -size % BLOCK)
        elif kind == b"1":
            yield HardLink(path, file_kind, 0, link.removeprefix("./")), ()
        elif kind == b"2":
            yield Entry(path, LINK, 0, link), ()
        elif kind == b"5" and path not in ("", "."):
            yield Entry(path, FOLDER), ()
        elif kind == b"g":
            _extension(stream, b"x", size)
        elif kind not in b"3456":  # devices and pipes are left out
            raise InvalidError(f"{path!r} is of a tar type that Skerry does not read")
    while stream.read(CHUNK):  # the source says only at its end whether it was cut short
        pass


def _mtime_of(entry: Entry) -> int:
    """In the past by any site's clock, and unlike that of the file's last version.

    Python takes a .pyc for current if its source has the same size and the same second.
    """
    return int(time.time()) - 86400 - crc32(entry.content[:16].encode(errors="replace")) % 86400


def _block(name: bytes, mode: int, size: int, kind: bytes, link: bytes, mtime: int) -> bytes:
    length = b"%011o" % size if size < 8**11 else b"\x80" + size.to_bytes(11)
    when = b"%011o" % mtime
    block = _HEADER.pack(
        name, b"%07o" % mode, _NOBODY, length, when, _NO_SUM, kind, link, _GNU, b""
    )
    return b"%s%06o\0 %s" % (block[:148], _sum(block), block[156:])


def _sum(block: bytes) -> int:
    """Adler-32's low half is one more than the sum of up to 256 bytes, and far quicker."""
    return (adler32(block[:256]) & 0xFFFF) + (adler32(block[256:]) & 0xFFFF) - 2


def _fields(block: bytes, extended: dict[bytes, bytes]) -> tuple[str, int, int, bytes, str]:
    name, mode, _, size, _, checksum, kind, link, magic, start = _HEADER.unpack(block)
    if magic == _USTAR and start[0]:
        name = b"%s/%s" % (start.partition(b"\0")[0], name)
    if extended and kind not in b"LKx":
        name, link = extended.get(b"path", name), extended.get(b"linkpath", link)
    try:
        length = int.from_bytes(size[1:]) if size[0] == 0x80 else _octal(size)
        length = int(extended.get(b"size", length)) if kind not in b"LKx" else length
        if length < 0 or _octal(checksum) != _sum(block) - sum(checksum) + sum(_NO_SUM):
            raise ValueError
        return _text(name), _octal(mode), length, kind, _text(link)
    except ValueError:
        raise InvalidError("not a whole tar stream: a header is damaged") from None


def _extension(stream: IO[bytes], kind: bytes, size: int) -> dict[bytes, bytes]:
    """What a GNU long name or a pax record says of the next member."""
    if size > MAX_NAME:
        raise InvalidError("a name in the tar stream is longer than any file system allows")
    data = _read(stream, size + -size % BLOCK)[:size]
    if kind != b"x":
        return {b"path" if kind == b"L" else b"linkpath": data}
    found = {}
    while data:
        length, space, _ = data[:8].partition(b" ")
        if not (space and length.isdigit() and int(length)) or b" GNU.sparse." in data[:20]:
            raise InvalidError("the tar stream has a pax record that Skerry does not read")
        key, _, value = data[len(length) + 1 : int(length) - 1].partition(b"=")
        found[key], data = value, data[int(length) :]
    return found


def _octal(field: bytes) -> int:
    return int(field.strip(b"\0 ") or b"0", 8)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="surrogateescape")


def _read(stream: IO[bytes], size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise InvalidError("not a whole tar stream: it ends too soon")
    return data


def _exactly(stream: IO[bytes], size: int) -> Iterator[bytes]:
    for start in range(0, size, CHUNK):
        yield _read(stream, min(CHUNK, size - start))


class ChunkReader(io.RawIOBase):
    """Chunks as a file."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count
