"""Uploads a folder's small files while the rest are still being hashed, so each is read once."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from skerry.artifacts.archive import PACK_SIZE, PACKED_EXTRA, write_archive
from skerry.artifacts.manifest import Entry
from skerry.client.connection import Connection

PACKS_AT_ONCE = 2  # the server writes one while the next arrives

Pack = dict[str, tuple[Entry, tuple[bytes]]]  # by digest


class EarlyUpload:
    def __init__(self, connection: Connection) -> None:
        self.files = self.size = 0  # that the server lacked
        self._connection = connection
        self._pack: Pack = {}
        self._packed = 0
        self._threads = ThreadPoolExecutor(PACKS_AT_ONCE)
        self._under_way: deque[Future[list[int]]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._threads:
            if not failure:
                self._dispatch()
                self._await(leaving=0)

    def add(self, entry: Entry, data: bytes) -> None:
        self._pack[entry.content] = entry, (data,)
        self._packed += len(data) + PACKED_EXTRA
        if self._packed >= PACK_SIZE:
            self._dispatch()

    def _dispatch(self) -> None:
        self._await(leaving=PACKS_AT_ONCE - 1)
        if self._pack:
            self._under_way.append(self._threads.submit(self._send, self._pack))
        self._pack, self._packed = {}, 0

    def _await(self, leaving: int) -> None:
        while len(self._under_way) > leaving:
            sizes = self._under_way.popleft().result()
            self.files, self.size = self.files + len(sizes), self.size + sum(sizes)

    def _send(self, pack: Pack) -> list[int]:
        reply = self._connection.call("POST", "/v1/missing", {"digests": list(pack)})
        if new := [pack[digest] for digest in reply["missing"]]:
            self._connection.send(
                "POST", "/v1/packs", lambda: write_archive(new), "application/x-tar"
            )
        return [entry.size for entry, _ in new]
