"""S3 with a cache in front."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from hashlib import blake2b
from math import inf
from typing import TYPE_CHECKING

from skerry.storage.backend import Entry, Readable
from skerry.storage.cache.store import Lookup, Store
from skerry.storage.errors import CacheError
from skerry.storage.profile.meter import Meter, meter_for
from skerry.storage.s3.backend import S3Objects
from skerry.storage.s3.download import download
from skerry.storage.s3.endpoint import Account
from skerry.storage.s3.service import etag_of

if TYPE_CHECKING:
    from skerry.storage.backend import Fetch


class CachedObjects(S3Objects):
    def __init__(self, name: str, account: Account, store: Store, max_age: float) -> None:
        super().__init__(name, account)
        self._store = store
        self._max_age = max_age
        self._cache_meter = meter_for(f"cache:{store.kind}")
        self._service_name = f"{account.url.lower()}\0".encode()
        # The secret is part of it, so that knowing someone's access key does not open their
        # entries. A role's renewed keys are the same principal, and keep the first ones' entries.
        keys = account.keys()
        self._credentials = blake2b(repr(tuple(keys or ())).encode(), digest_size=16)

    def _identify(
        self, path: str, start: int, stop: int | None, pinned: str
    ) -> tuple[bytes, bytes]:
        """The object's name and the entry's key."""
        name = self._service_name + path.encode("utf-8", "surrogatepass")
        hasher = self._credentials.copy()
        if start or stop is not None or pinned:
            hasher.update(f"{start}:{stop}:{pinned}\0".encode())
        hasher.update(name)
        return name, hasher.digest()

    def get(self, path: str, start: int, stop: int | None) -> tuple[bytes, Meter]:
        if self._max_age:  # a hit is quicker with no exchange around it
            name, key = self._identify(path, start, stop, "")
            if isinstance(found := self._store.read(name, key, self._max_age), bytes):
                return found, self._cache_meter
        return self._get_one_version(path, start, stop)

    def _read(
        self, operation: str, path: str, start: int, stop: int | None, pinned: str = ""
    ) -> Fetch:
        name, key = self._identify(path, start, stop, pinned)
        max_age = inf if pinned else self._max_age  # one version's bytes never change
        lookup = self._store.read(name, key, max_age)
        if not isinstance(lookup, Lookup):
            return lookup, self._cache_meter
        data, response = yield from download(
            self.service, operation, path, start, stop, pinned=pinned, held=lookup.etag
        )
        if data is None:
            self.meter.note("confirm")
            if max_age:
                self._store.confirm(name, key, lookup)
            return lookup.data, self._cache_meter
        self._cache_meter.miss(operation)
        self._store.write(name, key, lookup, etag_of(response), data)
        return data, self.meter

    def put(self, path: str, source: Readable) -> Entry:
        with self._changing(path):
            return super().put(path, source)

    def delete(self, path: str) -> None:
        with self._changing(path):
            super().delete(path)

    def invalidate(self, path: str) -> None:
        self._store.invalidate(self._identify(path, 0, None, "")[0])

    @contextlib.contextmanager
    def _changing(self, path: str) -> Iterator[None]:
        """Invalidate before, in case we are killed, and after, for those who read in between."""
        with contextlib.suppress(CacheError):
            self.invalidate(path)
        try:
            yield
        except BaseException:
            with contextlib.suppress(CacheError):  # a write that failed may still have happened
                self.invalidate(path)
            raise
        try:
            self.invalidate(path)
        except CacheError as error:
            self._cache_meter.fail("invalidate", error)
            if self._max_age:
                raise CacheError(
                    f"{self.service.uri(path)} was changed, but the cache may serve its old value "
                    f"for up to max_age: {error}"
                ) from error
