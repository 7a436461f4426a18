"""A tar stream into a folder on the client, without trusting the stream."""

import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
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


def matching(members: Iterable[Member], globs: list[str]) -> Iterator[Member]:
    """What matches by path or by name, or lies in a folder that does, with its parents."""
    sent = {""}
    for entry, chunks in members:
        names = entry.path.split("/")
        paths = ["/".join(names[: depth + 1]) for depth in range(len(names))]
        if any(fnmatchcase(one, glob.strip("/")) for one in names + paths for glob in globs):
            yield from ((Entry(path, FOLDER), ()) for path in paths[:-1] if path not in sent)
            sent.update(paths if entry.kind == FOLDER else paths[:-1])
            yield entry, chunks


def unpack(members: Iterable[Member], destination: Path) -> int:
    """Returns the number of files. Each replaces its namesake whole; other files there stay."""
    files = 0
    try:
        destination.mkdir(parents=True, exist_ok=True)
        for entry, chunks in guarded(members):
            path = destination / entry.path
            if entry.kind == FOLDER:
                if path.is_symlink():  # an earlier fetch's, which could lead anywhere
                    path.unlink()
                path.mkdir(exist_ok=True)
                continue
            draft = path.with_name(f".skerry-{os.getpid()}")
            try:
                _make(draft, entry, chunks, destination)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            files += 1
    except OSError as error:
        where = error.filename2 or error.filename or destination
        raise SkerryError(f"cannot write {where}: {error.strerror}") from None
    return files


def _make(path: Path, entry: Entry, chunks: Iterable[bytes], destination: Path) -> None:
    if entry.kind == LINK:
        path.symlink_to(entry.content)
    elif isinstance(entry, HardLink):
        path.hardlink_to(destination / entry.content)
    else:
        mode = 0o777 if entry.kind == PROGRAM else 0o666
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.writelines(chunks)
