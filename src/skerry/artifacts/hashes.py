"""The digests of a folder's files, remembered so that an unchanged file is not read again."""

import marshal
import os
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from blake3 import blake3

from skerry.artifacts.manifest import Entry

FINE_TICK_NS = 20 * 10**6
COARSE_TICK_NS = 2 * 10**9  # for file systems that keep whole seconds
KEPT_FOR = 90 * 86400  # seconds since a folder's cache was last read


def stamp(status: os.stat_result) -> str:
    """It has ctime, because tools that edit a file can put its mtime back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


class HashCache:
    """A file's record is one string, to spare memory: its digest, `!` or ` `, and its stamp."""

    def __init__(self, folder: Path, source: Path) -> None:
        self._file = folder / blake3(os.fsencode(source)).hexdigest(16)
        self._known: dict[str, str] = {}
        self._seen: dict[str, str] = {}
        self._has_news = False
        with (
            suppress(OSError, EOFError, ValueError, TypeError),
            self._file.open("rb") as file,
        ):
            os.utime(file.fileno())
            while True:
                self._known.update(marshal.loads(marshal.load(file)))

    def recall(self, found: Entry) -> tuple[str, bool] | None:
        """Its digest, and whether it looks like a secret. `found` has a stamp as its content."""
        if (known := self._known.pop(found.path, ""))[65:] != found.content:
            return None
        self._seen[found.path] = known
        return known[:64], known[64] == "!"

    def remember(self, found: Entry, read_at: int, digest: str, is_secret: bool) -> None:
        self._has_news, changed_at = True, int(found.content.split()[2])
        # A second edit within the clock's tick would leave the stamp as it is.
        if read_at - changed_at > (FINE_TICK_NS if changed_at % 10**9 else COARSE_TICK_NS):
            self._seen[found.path] = f"{digest}{'!' if is_secret else ' '}{found.content}"

    def save(self) -> None:
        if self._has_news or self._known:
            with suppress(OSError):  # a full home only costs the next submit its time
                self._write()
        self._known, self._seen = {}, {}

    def _write(self) -> None:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for other in () if self._file.exists() else self._file.parent.iterdir():
            if time.time() - other.stat().st_mtime > KEPT_FOR:
                other.unlink()
        draft = self._file.with_suffix(f".{os.getpid()}-{id(self)}")
        records = iter(self._seen.items())
        with draft.open("wb") as file:
            # In pieces, for memory; and each as bytes, which `load` reads in one go.
            while piece := dict(islice(records, 50_000)):
                marshal.dump(marshal.dumps(piece, 2), file)
        draft.replace(self._file)
