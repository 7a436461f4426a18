"""The digests of a folder's files, remembered so that an unchanged file is not read again."""

import marshal
import os
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from blake3 import blake3

from skerry.artifacts.archive import CHUNK
from skerry.artifacts.ignore import is_secret

FINE_TICK_NS = 20 * 10**6
COARSE_TICK_NS = 2 * 10**9  # for file systems that keep whole seconds


class HashCache:
    """A file's record is one string, to spare memory: its digest, `!` or ` `, and its stamp."""

    def __init__(self, folder: Path, source: Path, root: str) -> None:
        self._file = folder / blake3(os.fsencode(source)).hexdigest(16)
        self._root = root
        self._known: dict[str, str] = {}
        self._seen: dict[str, str] = {}
        self.files_read = 0
        with (
            suppress(FileNotFoundError, EOFError, ValueError, TypeError),
            self._file.open("rb") as file,
        ):
            while True:
                self._known.update(marshal.loads(marshal.load(file)))

    def hash(self, path: str, status: os.stat_result) -> tuple[str, int, bool]:
        """Its digest, the size of what was hashed, and whether it looks like a secret."""
        # ctime, because tools that edit a file can put its mtime back.
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        known = self._known.pop(path, "")
        if known[65:] == stamp:
            self._seen[path] = known
            return known[:64], status.st_size, known[64] == "!"
        age = time.time_ns() - status.st_ctime_ns
        digest, size, secret = _read(f"{self._root}/{path}")
        self.files_read += 1
        # A second edit within the clock's tick would leave the stamp as it is.
        tick = FINE_TICK_NS if status.st_ctime_ns % 10**9 else COARSE_TICK_NS
        if age > tick and size == status.st_size:
            self._seen[path] = f"{digest}{'!' if secret else ' '}{stamp}"
        return digest, size, secret

    def save(self) -> None:
        if self.files_read or self._known:
            with suppress(OSError):  # a full home only costs the next submit its time
                self._write()
        self._known, self._seen = {}, {}

    def _write(self) -> None:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._file.with_suffix(f".{os.getpid()}-{id(self)}")
        records = iter(self._seen.items())
        with draft.open("wb") as file:
            # In pieces, for memory; and each as bytes, which `load` reads in one go.
            while piece := dict(islice(records, 50_000)):
                marshal.dump(marshal.dumps(piece, 2), file)
        draft.replace(self._file)


def _read(path: str) -> tuple[str, int, bool]:
    with open(path, "rb", buffering=0) as file:
        first = file.read(64 * 1024)
        hasher, size = blake3(first), len(first)
        while size and (chunk := file.read(min(CHUNK, size))):
            hasher.update(chunk)
            size += len(chunk)
    return hasher.hexdigest(), size, is_secret(path.rpartition("/")[2], first)
