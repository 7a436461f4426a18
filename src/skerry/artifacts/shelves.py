"""Where a store keeps its packs and manifests: in a folder, or under a prefix of a bucket."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Protocol

Span = tuple[str, int, int]  # a name, and where to start and stop


class Shelf(Protocol):
    def put(self, name: str, chunks: Iterable[bytes]) -> None:
        """Whole or not at all, and for good: the database is about to say that it exists."""

    def get(self, name: str) -> bytes:
        """Empty if it is missing."""

    def read(self, spans: Iterable[Span]) -> Iterator[bytes]:
        """Short, or empty, where something is missing."""

    def listing(self, folder: str) -> Iterator[tuple[str, int]]:
        """Names and sizes."""

    def remove(self, name: str) -> None: ...


class FolderShelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, name: str, chunks: Iterable[bytes]) -> None:
        final = self._folder / name
        final.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = final.with_name(f"{secrets.token_hex(8)}.draft")
        try:
            with draft.open("wb", buffering=256 * 1024) as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            draft.rename(final)
        finally:
            draft.unlink(missing_ok=True)
        folder = os.open(final.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def get(self, name: str) -> bytes:
        try:
            return (self._folder / name).read_bytes()
        except FileNotFoundError:
            return b""

    def read(self, spans: Iterable[Span]) -> Iterator[bytes]:
        # A file stays open from one span to the next, so that the system reads ahead in it.
        for name, run in groupby(spans, itemgetter(0)):
            try:
                file = os.open(f"{self._folder}/{name}", os.O_RDONLY)
            except FileNotFoundError:
                yield from (b"" for _ in run)
                continue
            try:
                yield from (os.pread(file, stop - start, start) for _, start, stop in run)
            finally:
                os.close(file)

    def listing(self, folder: str) -> Iterator[tuple[str, int]]:
        for file in (self._folder / folder).glob("*"):
            with suppress(FileNotFoundError):
                yield f"{folder}/{file.name}", file.stat().st_size

    def remove(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)
