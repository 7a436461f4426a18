"""The digests of a folder's files, remembered so that an unchanged file is not read again."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from skerry.artifacts.archive import CHUNK
from skerry.artifacts.ignore import is_private_key

FINE_TICK_NS = 20 * 10**6
COARSE_TICK_NS = 2 * 10**9  # for file systems that keep whole seconds


class Hashed(NamedTuple):
    stamp: str
    digest: str
    is_private_key: bool


class HashCache:
    def __init__(self, folder: Path, root: Path) -> None:
        self._file = folder / f"{blake3(os.fsencode(root)).hexdigest(16)}.json"
        self._known: dict[str, list[str]] = {}
        self._seen: dict[str, Hashed] = {}
        self.files_read = 0
        with suppress(FileNotFoundError, ValueError):
            self._known = json.loads(self._file.read_bytes())

    def hash(self, path: str, status: os.stat_result) -> Hashed:
        # ctime, because tools that edit a file can put its mtime back.
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        known = self._known.get(path)
        if known and known[0] == stamp:
            hashed = self._seen[path] = Hashed._make(known)
            return hashed
        age = time.time_ns() - status.st_ctime_ns
        hashed = Hashed(stamp, *_read(path))
        self.files_read += 1
        # A second edit within the clock's tick would leave the stamp as it is.
        if age > (FINE_TICK_NS if status.st_ctime_ns % 10**9 else COARSE_TICK_NS):
            self._seen[path] = hashed
        return hashed

    def save(self) -> None:
        if self.files_read or len(self._seen) != len(self._known):
            self._file.parent.mkdir(mode=0o700, exist_ok=True)
            draft = self._file.with_suffix(f".{os.getpid()}.{id(self)}")
            draft.write_text(json.dumps(self._seen))
            draft.replace(self._file)


def _read(path: str) -> tuple[str, bool]:
    with open(path, "rb", buffering=0) as file:
        first = file.read(CHUNK)
        hasher = blake3(first)
        while chunk := file.read(CHUNK):
            hasher.update(chunk)
    return hasher.hexdigest(), is_private_key(path, first)
