"""The server's store: each file's bytes once, in plain tar packs, and a manifest for each tree."""

import secrets
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

from blake3 import blake3

from skerry.artifacts.archive import (
    CHUNK,
    END,
    LARGE,
    PACK_SIZE,
    PACKED_EXTRA,
    HardLink,
    Member,
    header,
    padding,
)
from skerry.artifacts.manifest import DIGEST, Entry, Manifest
from skerry.artifacts.sharing import turn
from skerry.artifacts.shelves import Shelf
from skerry.model.errors import InvalidError, NotFoundError, SkerryError, UnreachableError

BATCH = 2000  # digests in one question to the index
GAP = 64 * 1024  # files that are this near in a pack are read together


class Place(NamedTuple):
    pack: str
    offset: int
    size: int


class Index(Protocol):
    """Where each digest's bytes lie, and which trees there are. The database keeps it."""

    def find(self, digests: Collection[str]) -> dict[str, Place]: ...

    def add(self, places: Mapping[str, Place]) -> None: ...

    def forget(self, digests: Collection[str]) -> None:
        """These are lost, and no tree is known to be whole until it has been checked."""

    def in_pack(self, pack: str) -> dict[str, Place]: ...

    def packs(self) -> list[str]: ...

    def drop(self, digests: Collection[str], unwanted_trees: Collection[str]) -> None:
        """Nothing needs these any more."""

    def trees(self) -> set[str]: ...

    def add_tree(self, manifest: Manifest, origin: str, is_whole: bool) -> None: ...

    def latest(self, origin: str) -> str | None:
        """The digest of the origin's last whole tree."""


class DamagedStoreError(SkerryError):
    """Stored bytes are missing or wrong. They are forgotten, so the next upload mends the store."""


class Store:
    """One tenant's artifacts."""

    def __init__(self, shelf: Shelf, index: Index) -> None:
        self.shelf, self.index = shelf, index
        self._turn = threading.Condition()
        self._adders = 0
        self._in_use: WeakValueDictionary[str, Manifest] = WeakValueDictionary()

    @contextmanager
    def adding(self) -> Iterator[None]:
        """No sweep runs meanwhile: it would take files that no tree names yet."""
        with self._turn:
            self._adders += 1
        try:
            yield
        finally:
            with self._turn:
                self._adders -= 1
                self._turn.notify_all()

    @contextmanager
    def standing_still(self, patience: float) -> Iterator[None]:
        with self._turn:
            if not self._turn.wait_for(lambda: not self._adders, patience):
                raise SkerryError("the store is taking in files; try again when that is done")
            yield

    def add_files(self, members: Iterable[Member], anew: bool = False) -> Iterator[Entry]:
        """Keep the bytes that are new, and yield each entry with the digest that it really has.

        `anew` keeps them without asking: an upload holds only what the server lacked.
        """
        waiting: dict[str, tuple[Entry, bytes]] = {}
        size = 0
        for entry, chunks in members:
            if entry.size > LARGE:
                entry = entry._replace(content=self._add_large(entry, chunks, anew))
            elif entry.is_file and not isinstance(entry, HardLink):
                data = b"".join(chunks)
                entry = Entry(entry.path, entry.kind, entry.size, blake3(data).hexdigest())
                waiting[entry.content] = entry, data
                if (size := size + len(data) + PACKED_EXTRA) >= PACK_SIZE:
                    self._add_small(waiting, anew)
                    waiting, size = {}, 0
            yield entry
        self._add_small(waiting, anew)

    def lacking(self, digests: Sequence[str]) -> list[str]:
        batches = (digests[start : start + BATCH] for start in range(0, len(digests), BATCH))
        held = {digest for batch in batches for digest in self.index.find(batch)}
        return [digest for digest in digests if digest not in held]

    def add_tree(self, manifest: Manifest, origin: str = "") -> list[str]:
        """Record the tree, and return the digests that it lacks to be whole.

        Trees of one `origin` are versions of one folder, and travel as differences.
        """
        with self.adding():
            self.shelf.put(f"trees/{manifest.digest}", [manifest.encoded])
            return self.review(manifest, origin)

    def review(self, manifest: Manifest, origin: str) -> list[str]:
        """The same for a tree whose manifest is here already."""
        with self.adding():
            missing: dict[str, None] = {}
            for entry, place in self._located(self._unvouched(manifest, origin)):
                if place is None and entry.is_file:
                    missing[entry.content] = None
                elif place and place.size != entry.size:
                    raise InvalidError(f"the manifest has the wrong size for {entry.path!r}")
            self.index.add_tree(manifest, origin, is_whole=not missing)
        return list(missing)

    def manifest(self, digest: str) -> Manifest:
        """Hosts that are staged side by side share one, for its size."""
        with turn((self, digest)):
            manifest = self._in_use[digest] = self._in_use.get(digest) or self._load(digest)
        return manifest

    def _load(self, digest: str) -> Manifest:
        if not (DIGEST.fullmatch(digest) and (data := self.shelf.get(f"trees/{digest}"))):
            raise NotFoundError(f"the store has no tree {digest[:12]!r} any more; send it again")
        if (manifest := Manifest(data)).digest != digest:
            self.index.forget(())
            raise DamagedStoreError(f"the stored manifest {digest[:12]} is damaged; send it again")
        return manifest

    def members(self, entries: Iterable[Entry]) -> Iterator[Member]:
        """A damaged file raises before its last bytes, so that it never passes for whole."""
        run: list[tuple[Entry, Place | None]] = []
        size = 0
        for entry, place in self._located(entries):
            if entry.size > LARGE:
                yield from self._small_members(run)
                yield entry, self._large_bytes(entry, place)
                run, size = [], 0
                continue
            run.append((entry, place))
            if (size := size + entry.size + 4096) > LARGE:
                yield from self._small_members(run)
                run, size = [], 0
        yield from self._small_members(run)

    def _add_small(self, files: dict[str, tuple[Entry, bytes]], anew: bool) -> None:
        name, places, chunks, size = secrets.token_hex(16), {}, list[bytes](), 0
        entries = (entry for entry, _ in files.values())
        for entry in entries if anew else (e for e, known in self._located(entries) if not known):
            head, tail = header(entry), padding(entry.size)
            chunks += head, files[entry.content][1], tail
            places[entry.content] = Place(name, size + len(head), entry.size)
            size += len(head) + entry.size + len(tail)
        if places:
            self.shelf.put(pack_name(name), [*chunks, END])
            self.index.add(places)

    def _add_large(self, entry: Entry, chunks: Iterable[bytes], anew: bool) -> str:
        name, head, hasher = secrets.token_hex(16), header(entry), blake3()
        hashed = (chunk for chunk in chunks if hasher.update(chunk))
        self.shelf.put(pack_name(name), chain([head], hashed, [padding(entry.size) + END]))
        if not anew and self.index.find([hasher.hexdigest()]):
            self.shelf.remove(pack_name(name))
        else:
            self.index.add({hasher.hexdigest(): Place(name, len(head), entry.size)})
        return hasher.hexdigest()

    def _unvouched(self, manifest: Manifest, origin: str) -> Iterable[Entry]:
        if manifest.source:
            return ()
        try:
            last = origin and self.index.latest(origin)
            return manifest.without(self.manifest(last)) if last else manifest
        except (NotFoundError, DamagedStoreError):
            return manifest

    def _located(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Place | None]]:
        rest = iter(entries)
        while batch := list(islice(rest, BATCH)):
            places = self.index.find({entry.content for entry in batch if entry.is_file})
            yield from ((e, places.get(e.content) if e.is_file else None) for e in batch)

    def _small_members(self, run: Sequence[tuple[Entry, Place | None]]) -> Iterator[Member]:
        found = self._read_together({place for _, place in run if place})
        for entry, place in run:
            if not entry.is_file:
                yield entry, ()
            elif place and blake3(found[place]).hexdigest() == entry.content:
                yield entry, (found[place],)
            else:
                raise self._damage(entry, place)

    def _read_together(self, places: Collection[Place]) -> dict[Place, bytes]:
        groups: list[list[Place]] = []
        pack, end = "", 0
        for place in sorted(places):
            if place.pack != pack or place.offset - end > GAP:
                groups.append([])
            groups[-1].append(place)
            pack, end = place.pack, place.offset + place.size
        spans = [(pack_name(g[0].pack), g[0].offset, g[-1].offset + g[-1].size) for g in groups]
        return {
            place: data[(start := place.offset - group[0].offset) : start + place.size]
            for group, data in zip(groups, self.shelf.read(spans), strict=True)
            for place in group
        }

    def _large_bytes(self, entry: Entry, place: Place | None) -> Iterator[bytes]:
        hasher, left = blake3(), entry.size
        for chunk in self._read(place) if place else ():
            hasher.update(chunk)
            if not (left := left - len(chunk)) and hasher.hexdigest() != entry.content:
                break
            yield chunk
        if hasher.hexdigest() != entry.content:
            raise self._damage(entry, place)

    def _read(self, place: Place) -> Iterator[bytes]:
        name, end = pack_name(place.pack), place.offset + place.size
        starts = range(place.offset, end, CHUNK)
        return self.shelf.read((name, start, min(start + CHUNK, end)) for start in starts)

    def _damage(self, entry: Entry, place: Place | None) -> SkerryError:
        if place and entry.content not in self.forget_damage(place.pack):
            return UnreachableError(f"{entry.path!r} moved in the store while it was read")
        return DamagedStoreError(f"the stored copy of {entry.path!r} is damaged; send it again")

    def forget_damage(self, pack: str) -> set[str]:
        """All of the pack's damage at once, and none of its sound files: some are only copies."""
        places = self.index.in_pack(pack)
        small = self._read_together([place for place in places.values() if place.size <= LARGE])
        damaged = set()
        for digest, place in places.items():
            hasher = blake3()
            for chunk in [small[place]] if place in small else self._read(place):
                hasher.update(chunk)
            if hasher.hexdigest() != digest:
                damaged.add(digest)
        if damaged:
            self.index.forget(damaged)
        return damaged

    def damaged(self, manifest: Manifest) -> list[str]:
        """Read every pack that the tree has files in; returns the paths of those that are lost."""
        for pack in {place.pack for _, place in self._located(manifest) if place}:
            self.forget_damage(pack)
        return [e.path for e, place in self._located(manifest) if e.is_file and not place]


def pack_name(pack: str) -> str:
    return f"packs/{pack}.tar"
