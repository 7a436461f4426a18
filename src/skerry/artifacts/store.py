"""The server's store: each file's bytes once, in plain tar packs, and a manifest for each tree."""

import os
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from blake3 import blake3

from skerry.artifacts.archive import CHUNK, END, HardLink, Member, header, padding
from skerry.artifacts.manifest import DIGEST, Entry, Manifest
from skerry.model.errors import InvalidError, NotFoundError, SkerryError

PACK_SIZE = 32 * 1024**2
BATCH = 500  # digests in one question to the index


class Place(NamedTuple):
    pack: str
    offset: int
    size: int


class Index(Protocol):
    """Where each digest's bytes lie, and which trees are whole. The database keeps it."""

    def find(self, digests: Collection[str]) -> dict[str, Place]: ...

    def add(self, places: Mapping[str, Place]) -> None: ...

    def forget(self, digests: Collection[str]) -> None:
        """These are gone, and no tree is known to be whole until it has been checked."""

    def in_pack(self, pack: str) -> dict[str, Place]: ...

    def add_tree(self, manifest: Manifest, origin: str) -> None: ...


class DamagedStoreError(SkerryError):
    """Stored bytes are missing or wrong. They are forgotten, so the next upload mends the store."""


class Store:
    """One tenant's artifacts."""

    def __init__(self, folder: Path, index: Index) -> None:
        self._packs, self._trees = folder / "packs", folder / "trees"
        self._index = index
        for part in (self._packs, self._trees):
            part.mkdir(parents=True, exist_ok=True)
        for draft in folder.glob("*/*.draft"):  # of a server that was killed
            draft.unlink()

    def add_files(self, members: Iterable[Member], known_new: bool = False) -> list[Entry]:
        """Keep the bytes that are new, and return every entry with the digest that it really has.

        An upload holds only what the server asked for, so `known_new` spares a look-up a file.
        """
        entries: dict[str, Entry] = {}
        pack = None
        try:
            for entry, chunks in members:
                if isinstance(entry, HardLink):
                    entry = entries[entry.content]._replace(path=entry.path)
                elif entry.is_file:
                    pack = pack or _PackWriter(self._packs)
                    entry = entry._replace(content=pack.write(entry, chunks))
                    if not known_new and self._index.find([entry.content]):
                        pack.take_back(entry.content)
                    if pack.size >= PACK_SIZE:
                        self._index.add(pack.finish())
                        pack = None
                entries[entry.path] = entry
            if pack and pack.size:
                self._index.add(pack.finish())
        finally:
            if pack:
                pack.discard()
        return list(entries.values())

    def add_tree(self, manifest: Manifest, origin: str = "") -> list[str]:
        """Record the tree if all its files are here, or else return the digests that are not.

        Trees of one `origin` are versions of one folder, and travel as differences.
        """
        missing: dict[str, None] = {}
        for entry, place in self._located(manifest.files):
            if place is None:
                missing[entry.content] = None
            elif place.size != entry.size:
                raise InvalidError(f"the manifest has the wrong size for {entry.path!r}")
        if not missing:
            draft = self._trees / f"{secrets.token_hex(8)}.draft"
            with draft.open("wb") as file:
                file.write(manifest.encoded)
                _make_durable(file, draft, self._trees / manifest.digest)
            self._index.add_tree(manifest, origin)
        return list(missing)

    def manifest(self, digest: str) -> Manifest:
        if not (DIGEST.fullmatch(digest) and (self._trees / digest).exists()):
            raise NotFoundError(f"there is no tree {digest!r}")
        data = (self._trees / digest).read_bytes()
        if blake3(data).hexdigest() != digest:
            raise DamagedStoreError(f"the stored manifest {digest[:12]} is damaged")
        return Manifest.decode(data)

    def members(self, entries: Iterable[Entry]) -> Iterator[Member]:
        for entry, place in self._located(entries):
            yield entry, self._checked_bytes(entry, place) if entry.is_file else ()

    def _located(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Place | None]]:
        rest = iter(entries)
        while batch := list(islice(rest, BATCH)):
            places = self._index.find({entry.content for entry in batch if entry.is_file})
            yield from ((entry, places.get(entry.content)) for entry in batch)

    def _checked_bytes(self, entry: Entry, place: Place | None) -> Iterator[bytes]:
        hasher = blake3()
        for chunk in self._read(place) if place else ():
            hasher.update(chunk)
            yield chunk
        if hasher.hexdigest() != entry.content:
            if place:
                self._forget_damage(place.pack)
            raise DamagedStoreError(
                f"the stored copy of {entry.path!r} is damaged; submit it again"
            )

    def _read(self, place: Place) -> Iterator[bytes]:
        with suppress(FileNotFoundError), open(f"{self._packs}/{place.pack}.tar", "rb", 0) as pack:
            for start in range(0, place.size, CHUNK):
                yield os.pread(pack.fileno(), min(CHUNK, place.size - start), place.offset + start)

    def _forget_damage(self, pack: str) -> None:
        """All of the pack's damage at once, and none of its sound files: some are only copies."""
        damaged = []
        for digest, place in self._index.in_pack(pack).items():
            hasher = blake3()
            for chunk in self._read(place):
                hasher.update(chunk)
            if hasher.hexdigest() != digest:
                damaged.append(digest)
        self._index.forget(damaged)


class _PackWriter:
    def __init__(self, folder: Path) -> None:
        self._name = secrets.token_hex(16)
        self._draft = folder / f"{self._name}.draft"
        self._file = self._draft.open("wb", buffering=CHUNK)
        self._places: dict[str, Place] = {}
        self._last_start = self.size = 0

    def write(self, entry: Entry, chunks: Iterable[bytes]) -> str:
        self._last_start = self.size
        offset = self.size + self._file.write(header(entry))
        hasher = blake3()
        for chunk in chunks:
            hasher.update(chunk)
            self._file.write(chunk)
        self.size = offset + entry.size + self._file.write(padding(entry.size))
        digest = hasher.hexdigest()
        if digest in self._places:
            self._rewind()
        else:
            self._places[digest] = Place(self._name, offset, entry.size)
        return digest

    def take_back(self, digest: str) -> None:
        """Undo the last `write`."""
        if self._places[digest].offset > self._last_start:
            del self._places[digest]
            self._rewind()

    def finish(self) -> dict[str, Place]:
        with self._file:
            self._file.write(END)
            self._file.truncate()
            _make_durable(self._file, self._draft, self._draft.with_suffix(".tar"))
        return self._places

    def discard(self) -> None:
        self._draft.unlink(missing_ok=True)
        self._file.close()

    def _rewind(self) -> None:
        self.size = self._file.seek(self._last_start)


def _make_durable(file: BinaryIO, draft: Path, final: Path) -> None:
    """The database is about to say that it exists, and must be right after a power cut."""
    file.flush()
    os.fsync(file.fileno())
    draft.rename(final)
    folder = os.open(final.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
