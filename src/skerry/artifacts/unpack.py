"""A tar stream into a folder on the client, without trusting the stream."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from skerry.artifacts.archive import HardLink, Member
from skerry.artifacts.manifest import FILE, FOLDER, LINK, PROGRAM, Entry, TreeGuard
from skerry.model.errors import InvalidError, SkerryError


def guarded(members: Iterable[Member]) -> Iterator[Member]:
    guard = TreeGuard()
    for entry, chunks in members:
        if isinstance(entry, HardLink) and guard.kinds.get(entry.content) not in (FILE, PROGRAM):
            raise InvalidError(f"{entry.path!r} is a hard link to something outside its tree")
        guard.admit(entry)
        yield entry, chunks


def unpack(members: Iterable[Member], destination: Path) -> int:
    """Returns the number of files. Each replaces its namesake whole; other files there stay."""
    files, root = 0, str(destination)
    try:
        os.makedirs(root, exist_ok=True)
        for entry, chunks in guarded(members):
            path = f"{root}/{entry.path}"
            if entry.kind == FOLDER:
                if os.path.islink(path):  # an earlier fetch's, which could lead anywhere
                    os.unlink(path)
                Path(path).mkdir(exist_ok=True)
                continue
            draft = f"{path.rpartition('/')[0]}/.skerry-{os.getpid()}"
            try:
                _make(draft, entry, chunks, root)
                os.replace(draft, path)
            except BaseException:
                Path(draft).unlink(missing_ok=True)
                raise
            files += 1
    except OSError as error:
        where = error.filename2 or error.filename or root
        raise SkerryError(f"cannot write {where}: {error.strerror}") from None
    return files


def _make(path: str, entry: Entry, chunks: Iterable[bytes], root: str) -> None:
    if entry.kind == LINK:
        os.symlink(entry.content, path)
    elif isinstance(entry, HardLink):
        os.link(f"{root}/{entry.content}", path)
    else:
        mode = 0o777 if entry.kind == PROGRAM else 0o666
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            for chunk in chunks:
                while chunk:
                    chunk = chunk[os.write(file, chunk) :]
        finally:
            os.close(file)
