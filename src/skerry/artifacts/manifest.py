"""A tree's list of entries. Its digest names the tree. docs/formats.md fixes the format."""

import json
import posixpath
import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from blake3 import blake3

from skerry.model.errors import InvalidError
from skerry.model.limits import MAX_TREE_ENTRIES

FILE, PROGRAM, FOLDER, LINK = "f", "x", "d", "l"
FORMAT = 1
DIGEST = re.compile(r"[0-9a-f]{64}")


class Entry(NamedTuple):
    path: str
    kind: str
    size: int = 0
    content: str = ""  # a file's digest, or a link's target

    @property
    def is_file(self) -> bool:
        return self.kind in (FILE, PROGRAM)


class TreeGuard:
    """Admits entries in order, and only such as unpack inside the tree's folder.

    Each parent must have come earlier as a folder, so nothing is ever written through a link.
    """

    def __init__(self) -> None:
        self._kinds = {"": FOLDER}

    def admit(self, entry: Entry) -> None:
        parent, slash, name = entry.path.rpartition("/")
        if (
            name in ("", ".", "..")
            or (slash and not parent)
            or self._kinds.get(parent) != FOLDER
            or entry.path in self._kinds
            or "\0" in entry.path
        ):
            raise InvalidError(f"{entry.path!r} does not lie inside its tree, or is there twice")
        if len(self._kinds) > MAX_TREE_ENTRIES:
            raise InvalidError(f"a tree may have at most {MAX_TREE_ENTRIES:,} entries")
        self._kinds[entry.path] = entry.kind


class Manifest:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = sorted(entries)

    @classmethod
    def decode(cls, data: bytes) -> "Manifest":
        try:
            document = json.loads(data)
            if document["format"] != FORMAT:
                raise InvalidError(f"manifest format {document['format']} needs a newer Skerry")
            manifest = cls(Entry(*row) for row in document["entries"])
            guard = TreeGuard()
            for entry in manifest.entries:
                guard.admit(entry)
                if not _is_well_formed(entry):
                    raise InvalidError(f"the manifest's entry for {entry.path!r} is malformed")
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise InvalidError(f"not a manifest: {error}") from None
        return manifest

    @cached_property
    def encoded(self) -> bytes:
        document = {"format": FORMAT, "entries": self.entries}
        return json.dumps(document, separators=(",", ":")).encode()

    @cached_property
    def digest(self) -> str:
        return blake3(self.encoded).hexdigest()

    @property
    def files(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_file]

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries)


def link_within(root: str, path: str, target: str) -> str | None:
    """The link's target as a relative path, which survives a move; None if it leaves the tree."""
    folder = posixpath.join(root, posixpath.dirname(path))
    if not posixpath.isabs(target):
        reached = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
        if reached != ".." and not reached.startswith("../"):
            return target
    reached = posixpath.normpath(posixpath.join(folder, target))
    return posixpath.relpath(reached, folder) if f"{reached}/".startswith(f"{root}/") else None


def _is_well_formed(entry: Entry) -> bool:
    if type(entry.size) is not int or not 0 <= entry.size < 2**62:
        return False
    if entry.is_file:
        return bool(DIGEST.fullmatch(entry.content))
    if entry.kind == LINK:
        return entry.size == 0 and entry.content.strip() != "" and "\0" not in entry.content
    return entry == (entry.path, FOLDER, 0, "")
