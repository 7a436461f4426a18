"""Files on this machine, and the job's inputs among them."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import re
import stat
from collections.abc import Iterator
from time import perf_counter_ns
from typing import TYPE_CHECKING, BinaryIO

from skerry.storage.backend import Entry, Readable, read_up_to
from skerry.storage.errors import AccessDeniedError, InvalidUriError, NotFoundError, StorageError
from skerry.storage.profile.meter import Meter, meter_for

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

    from skerry.storage.backend import Fetch

_CHUNK = 4 << 20
_INPUT = "SKERRY_INPUT_"


def _explain(error: OSError, file: str) -> StorageError:
    message = f"{file}: {error.strerror}"
    if isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
        return NotFoundError(message)
    kind = AccessDeniedError if isinstance(error, PermissionError) else StorageError
    return kind(message, errno.errorcode.get(error.errno or 0, ""))


@contextlib.contextmanager
def _explained(file: str) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        raise _explain(error, file) from error


class _MeteredFile(io.FileIO):
    def __init__(self, file: str, meter: Meter) -> None:
        super().__init__(file)
        self._count = meter["read"]

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        started = perf_counter_ns()
        size = super().readinto(buffer) or 0
        self._count(started, size)
        return size

    def readall(self) -> bytes:
        started = perf_counter_ns()
        data = super().readall()
        self._count(started, len(data))
        return data


class LocalFiles:
    def __init__(self, label: str = "local") -> None:
        self.meter = meter_for(label)

    def _file(self, path: str) -> str:
        return os.path.expanduser(path) if path.startswith("~") else path

    def _writable(self, path: str) -> str:
        return self._file(path)

    def get(self, path: str, start: int, stop: int | None) -> tuple[bytes, Meter]:
        file = self._file(path)
        try:
            with open(file, "rb", buffering=0) as raw:
                if not start and stop is None:
                    return raw.readall(), self.meter
                start, stop, _ = slice(start, stop).indices(os.fstat(raw.fileno()).st_size)
                raw.seek(start)
                return read_up_to(raw, max(stop - start, 0)), self.meter
        except OSError as error:
            raise _explain(error, file) from error

    def fetch(self, path: str) -> Fetch:
        yield from ()
        return self.get(path, 0, None)

    def open(self, path: str) -> BinaryIO:
        with _explained(file := self._file(path)):
            return io.BufferedReader(_MeteredFile(file, self.meter), 256 << 10)

    def put(self, path: str, source: Readable) -> Entry:
        """Write beside the file and rename, so that a reader sees the old bytes or the new."""
        file = self._writable(path)
        if file.endswith("/") or os.path.isdir(file):
            raise InvalidUriError(f"{file} is a folder; name a file in it")
        with _explained(file):
            if os.path.exists(file) and not os.path.isfile(file):  # /dev/null, a pipe
                return Entry(os.path.basename(file), _copy(source, file))
            target = os.path.realpath(file)
            os.makedirs(folder := os.path.dirname(target), exist_ok=True)
            draft = os.path.join(folder, f".skerry-put-{os.urandom(8).hex()}")
            try:
                size = _copy(source, draft, target if os.path.exists(target) else None)
                os.replace(draft, target)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(draft)
        return Entry(os.path.basename(file), size)

    def stat(self, path: str) -> Entry:
        with _explained(file := self._file(path)):
            status = os.stat(file)
        if stat.S_ISDIR(status.st_mode):
            raise NotFoundError(f"{file}: Is a directory")
        return Entry(os.path.basename(file), status.st_size, status.st_mtime)

    def list(
        self, path: str, prefix: str, recursive: bool, page_size: int | None
    ) -> Iterator[Entry]:
        with _explained(folder := self._file(path) or "."):
            entries = _walk(folder, "", recursive, frozenset())
            yield from (entry for entry in entries if entry.name.startswith(prefix))

    def delete(self, path: str) -> None:
        with _explained(file := self._writable(path)):
            if os.path.isdir(file) and not os.path.islink(file):
                raise InvalidUriError(f"{file} is a folder; delete takes one file")
            with contextlib.suppress(FileNotFoundError):
                os.unlink(file)


class JobInputs(LocalFiles):
    """`input://train/a.jpg` is `$SKERRY_INPUT_TRAIN/a.jpg`, on whichever cluster the job runs."""

    def __init__(self) -> None:
        super().__init__("input")
        self._roots: dict[str, str] = {}

    def _file(self, path: str) -> str:
        name, _, within = path.partition("/")
        if ".." in within and ".." in within.split("/"):
            raise InvalidUriError(f"input://{path}: '..' may not lead out of an input")
        root = self._roots.get(name) or self._roots.setdefault(name, _input_root(name))
        return f"{root}/{within}" if within else root

    def _writable(self, path: str) -> str:
        raise AccessDeniedError(f"input://{path}: inputs are read-only; write to $SKERRY_OUTPUT")


def _input_root(name: str) -> str:
    variable = _INPUT + re.sub(r"\W", "_", name).upper()
    if root := os.environ.get(variable):
        return root
    known = sorted(key.removeprefix(_INPUT).lower() for key in os.environ if key.startswith(_INPUT))
    hint = f"it has: {', '.join(known)}" if known else f"outside a job, set {variable} to a folder"
    raise InvalidUriError(f"this job has no input {name!r}; {hint}")


def _copy(source: Readable, file: str, replaces: str | None = None) -> int:
    size = 0
    with open(file, "wb") as sink:
        if replaces:
            os.fchmod(sink.fileno(), stat.S_IMODE(os.stat(replaces).st_mode))
        while chunk := read_up_to(source, _CHUNK):
            size += sink.write(chunk)
        if replaces:  # or a node that crashes could lose the old checkpoint along with the new
            sink.flush()
            os.fsync(sink.fileno())
    return size


def _walk(folder: str, prefix: str, recursive: bool, above: frozenset[str]) -> Iterator[Entry]:
    """List as S3 would: in the order of the full names, and nothing where there is no folder."""
    if (real := os.path.realpath(folder)) in above:  # a link back to a parent
        return
    try:
        children = {child.name + "/" * child.is_dir(): child for child in os.scandir(folder)}
    except (FileNotFoundError, NotADirectoryError):
        return
    for name, child in sorted(children.items()):
        if not name.endswith("/"):
            with contextlib.suppress(FileNotFoundError):  # a broken link, or just deleted
                status = child.stat()
                yield Entry(prefix + name, status.st_size, status.st_mtime)
        elif recursive:
            yield from _walk(child.path, prefix + name, recursive, above | {real})
        else:
            yield Entry(name)
