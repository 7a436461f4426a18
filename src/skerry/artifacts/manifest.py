"""A tree's list of entries. Its digest names the tree. docs/data.md fixes the format.

A manifest is kept as its encoded lines, in order. A million entries take a third of the memory
that objects would, and two versions are compared without decoding what they share.
"""

import io
import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import translate
from functools import cached_property
from itertools import accumulate, chain, islice, pairwise
from json.encoder import encode_basestring_ascii as quoted
from typing import NamedTuple

from blake3 import blake3

from skerry.model.errors import InvalidError
from skerry.model.limits import MAX_TREE_ENTRIES

FILE, PROGRAM, FOLDER, LINK = "f", "x", "d", "l"
FORMAT = 1
DIGEST = re.compile(r"[0-9a-f]{64}")

_TEXT = rb"(?:[ !#-\[\]-\x7f]++|\\(?!u0000)[ -~])++"
_UPLOADED_LINES = re.compile(
    rb'(?:\["%s","(?:[fx]",\d{1,18},"[0-9a-f]{64}|d",0,"|l",0,"%s)"\]\n)*+' % (_TEXT, _TEXT)
)


class Entry(NamedTuple):
    path: str
    kind: str
    size: int = 0
    content: str = ""  # a link's target; a file's digest, or whatever its source knows it by

    @property
    def is_file(self) -> bool:
        return self.kind in (FILE, PROGRAM)


class Totals(NamedTuple):
    size: int
    files: int
    entries: int

    def weight(self, per_entry: int) -> int:
        return self.size + self.entries * per_entry


class TreeGuard:
    """Admits entries in order, and only such as unpack inside the tree's folder.

    Each parent must have come earlier as a folder, so nothing is ever written through a link.
    """

    def __init__(self) -> None:
        self.kinds = {"": FOLDER}

    def admit(self, entry: Entry) -> None:
        path, kinds = entry.path, self.kinds
        parent, slash, name = path.rpartition("/")
        if (
            name in ("", ".", "..")
            or (slash and not parent)
            or kinds.get(parent) != FOLDER
            or path in kinds
            or "\0" in path
            or not (path.isascii() or _is_one_spelling(path))
        ):
            raise InvalidError(f"{path!r} does not lie inside its tree, or is there twice")
        if entry.kind == LINK and not _is_one_spelling(entry.content):
            raise InvalidError(f"the link {path!r} has a target that no file system can hold")
        if len(kinds) > MAX_TREE_ENTRIES:
            raise InvalidError(f"a tree may have at most {MAX_TREE_ENTRIES:,} entries")
        kinds[path] = entry.kind


class Manifest:
    def __init__(self, encoded: bytes) -> None:
        self.encoded = encoded

    @classmethod
    def of(cls, entries: Iterable[Entry], source: str = "") -> "Manifest":
        """`source` says where the files lie, if not in the store."""
        lines = [
            f'[{quoted(path)},"{kind}",{size},{quoted(content)}]\n'.encode()
            for path, kind, size, content in entries
        ]
        lines.sort()  # which puts each folder before what is in it
        return cls._joined(_heading(source), lines)

    @classmethod
    def uploaded(cls, data: bytes) -> "Manifest":
        """From a client, which is not trusted."""
        if not data.startswith(_heading("")):
            raise InvalidError(f"not a manifest of format {FORMAT}; is the server older?")
        manifest, sound = cls(data), _UPLOADED_LINES.match(data, len(_heading("")))
        if sound and sound.end() < len(data):
            number = data.count(b"\n", 0, sound.end()) + 1
            raise InvalidError(f"line {number} of the manifest is malformed")
        if any(first >= second for first, second in pairwise(manifest._lines())):
            raise InvalidError("the manifest's lines are out of order")
        try:
            return manifest.guarded()
        except ValueError as error:
            raise InvalidError(f"not a manifest: {error}") from None

    def guarded(self) -> "Manifest":
        """Raises unless all of it unpacks inside its folder."""
        guard = TreeGuard()
        for entry in self:
            guard.admit(entry)
        return self

    def __iter__(self) -> Iterator[Entry]:
        lines = self._lines()
        while batch := list(islice(lines, 4096)):
            yield from map(Entry._make, json.loads(b"[%s]" % b",".join(batch)))

    @property
    def entries(self) -> list[Entry]:
        return list(self)

    def holding(self, digests: Iterable[str]) -> "Manifest":
        """One file for each digest."""
        endings = {b',"%s"]\n' % digest.encode() for digest in digests}

        def first_of_each() -> Iterator[bytes]:
            for line in self._lines() if endings else ():
                if (ending := line[-69:]) in endings and not line.endswith(b'"l",0' + ending):
                    endings.remove(ending)
                    yield line

        return self._joined(_heading(self.source), first_of_each())

    def without(self, other: "Manifest") -> "Manifest":
        """The entries that `other` lacks."""

        def differing() -> Iterator[bytes]:
            others = other._lines()
            theirs = b""
            for line in self._lines():
                while theirs < line:
                    theirs = next(others, b"\xff")
                if theirs != line:
                    yield line

        return self._joined(_heading(self.source), differing())

    @cached_property
    def source(self) -> str:
        return str(json.loads(io.BytesIO(self.encoded).readline()).get("source", ""))

    @cached_property
    def digest(self) -> str:
        return blake3(self.encoded).hexdigest()

    @cached_property
    def totals(self) -> Totals:
        sizes = [int(size) for size in re.findall(rb'","[fx]",(\d+),', self.encoded)]
        return Totals(sum(sizes), len(sizes), self.encoded.count(b"\n") - 1)

    @classmethod
    def _joined(cls, heading: bytes, lines: Iterable[bytes]) -> "Manifest":
        text = io.BytesIO()
        text.write(heading)
        text.writelines(lines)
        return cls(text.getvalue())

    def _lines(self) -> Iterator[bytes]:
        return islice(io.BytesIO(self.encoded), 1, None)


def with_folders(entries: Iterable[Entry]) -> Iterator[Entry]:
    """For sources that list files alone: each folder once, before what is in it."""
    seen = {""}
    for entry in entries:
        path, new = entry.path if entry.kind == FOLDER else entry.path.rpartition("/")[0], []
        while path not in seen:
            seen.add(path)
            new.append(Entry(path, FOLDER))
            path = path.rpartition("/")[0]
        yield from reversed(new)
        if entry.kind != FOLDER:
            yield entry


def matching(entries: Iterable[Entry], globs: Iterable[str], prefix: str = "") -> Iterator[Entry]:
    """What matches by path or by name, or lies in a folder that does, with its parents.

    They are matched as if they lay in the folder `prefix`.
    """
    matches = re.compile("|".join(translate(glob.strip("/")) for glob in globs)).match

    def is_chosen(entry: Entry) -> bool:
        names = f"{prefix}/{entry.path}".lstrip("/").split("/")
        return any(map(matches, chain(names, accumulate(names, "{}/{}".format))))

    return with_folders(filter(is_chosen, entries))


def link_within(root: str, path: str, target: str) -> str | None:
    """The link's target as a relative path, which survives a move; None if it leaves the tree."""
    folder = posixpath.join(root, posixpath.dirname(path))
    if not posixpath.isabs(target):
        reached = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
        if reached != ".." and not reached.startswith("../"):
            return target
    reached = posixpath.normpath(posixpath.join(folder, target))
    return posixpath.relpath(reached, folder) if f"{reached}/".startswith(f"{root}/") else None


def _heading(source: str) -> bytes:
    fields = {"format": FORMAT} | ({"source": source} if source else {})
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


def _is_one_spelling(path: str) -> bool:
    """Escaped bytes could spell a name that the tree has already, such as a link's."""
    try:
        return path.encode(errors="surrogateescape").decode(errors="surrogateescape") == path
    except UnicodeEncodeError:
        return False
