"""The client that jobs use."""

from __future__ import annotations

import builtins
import io
import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import starmap
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, BinaryIO, Literal

from skerry.storage import backends
from skerry.storage.backend import Backend, Entry, Readable
from skerry.storage.cache.settings import Cache
from skerry.storage.errors import InvalidUriError, NotFoundError
from skerry.storage.profile.figures import Figures
from skerry.storage.profile.meter import start_reporting, totals
from skerry.storage.s3.endpoint import Endpoint
from skerry.storage.uri import Uri, split

if TYPE_CHECKING:
    from skerry.storage.backend import Fetch
    from skerry.storage.s3.backend import S3Objects

_LONGEST_PRESIGN = 7 * 24 * 3600


class Storage:
    """Reads and writes S3 objects, local files and the job's inputs.

    One instance may be shared by threads, inherited by forked workers and pickled for spawned ones.

    `endpoint` serves `s3://...` and `endpoints[name]` serves `name:s3://...`; a name that is not
    there is an AWS profile. `cache` is $SKERRY_CACHE unless given; False is none in any case.
    """

    def __init__(
        self,
        endpoint: Endpoint | str | None = None,
        *,
        endpoints: Mapping[str, Endpoint] | None = None,
        cache: Cache | str | os.PathLike[str] | Literal[False] | None = None,
    ) -> None:
        default = endpoint if isinstance(endpoint, Endpoint) else Endpoint(endpoint)
        self._endpoints = {"": default, **(endpoints or {})}
        if cache is None:
            cache = Cache.from_environment()
        self.cache = Cache(cache) if isinstance(cache, str | os.PathLike) else cache or None
        self._backends: dict[str, Backend] = {}
        start_reporting()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_backends": {}}

    def _locate(self, uri: Uri) -> tuple[Backend, str]:
        origin, path = split(uri)
        backend = self._backends.get(origin)
        if backend is None:
            backend = self._backends[origin] = backends.open(origin, self._endpoints, self.cache)
        return backend, path

    def get(self, uri: Uri, start: int = 0, stop: int | None = None) -> bytes:
        """Return the object's bytes, or `[start:stop]` of them, as in a Python slice."""
        backend, path = self._locate(uri)
        started = perf_counter_ns()
        try:
            data, supplier = backend.get(path, start, stop)
        except OSError as error:
            backend.meter.fail("get", error, started)
            raise
        supplier["get"](started, len(data))
        return data

    def get_many(self, uris: Iterable[Uri], *, concurrency: int = 32) -> builtins.list[bytes]:
        """Return the objects in the order asked, reading `concurrency` of them at a time."""
        return list(_in_order(self._fetches(uris), concurrency, ahead=8 * concurrency))

    def prefetch(self, uris: Iterable[Uri], *, depth: int = 32) -> Generator[bytes, None, None]:
        """Yield the objects in order, with the next `depth` on their way. `uris` may be endless."""
        return _in_order(self._fetches(uris), depth, ahead=0)

    def get_parts(
        self, parts: Iterable[tuple[str, int, int, str]], *, depth: int = 16
    ) -> Generator[bytes, None, None]:
        """Yield `[start:stop]` for each `(uri, start, stop, etag)` in S3, as `prefetch` does.

        Where an etag is given, another version of the object raises `ObjectChangedError`.
        """

        def fetch(uri: str, start: int, stop: int, etag: str) -> Fetch:
            backend, bucket, key = self._locate_in_s3(uri)
            part = backend.fetch_part(f"{bucket}/{key}", start, stop, etag)
            return (yield from _counting_failure(backend, part))

        return _in_order(starmap(fetch, parts), depth, ahead=0)

    def _fetches(self, uris: Iterable[Uri]) -> Iterator[Fetch]:
        def fetch(uri: Uri) -> Fetch:
            backend, path = self._locate(uri)
            return (yield from _counting_failure(backend, backend.fetch(path)))

        if isinstance(uris, str):
            raise TypeError("expected several addresses, not one; use get")
        return map(fetch, uris)

    def open(self, uri: Uri) -> BinaryIO:
        """Open the object as a seekable binary file, to read without holding all of it."""
        backend, path = self._locate(uri)
        with backend.meter.timing("open"):
            return backend.open(path)

    def put(self, uri: Uri, content: bytes | bytearray | memoryview | str | Readable) -> Entry:
        """Write bytes, text as UTF-8, or the rest of a binary file: all of it, or nothing."""
        backend, path = self._locate(uri)
        if isinstance(content, str):
            content = content.encode()
        if content is None:  # BytesIO would take it, and an object would be emptied
            raise TypeError("put takes bytes, text or a binary file, not None")
        source = content if hasattr(content, "read") else io.BytesIO(content)
        started = perf_counter_ns()
        try:
            entry = backend.put(path, source)
        except OSError as error:
            backend.meter.fail("put", error, started)
            raise
        backend.meter["put"](started, entry.size)
        return entry

    def stat(self, uri: Uri) -> Entry:
        backend, path = self._locate(uri)
        with backend.meter.timing("stat"):
            return backend.stat(path)

    def exists(self, uri: Uri) -> bool:
        """Whether exactly this object or file exists. A denial raises."""
        try:
            self.stat(uri)
        except NotFoundError:
            return False
        return True

    def list(
        self,
        uri: Uri,
        *,
        prefix: str = "",
        recursive: bool = False,
        page_size: int | None = None,
        marker: bool = False,
    ) -> Iterator[Entry]:
        """Yield what is in a folder, by name. A folder that does not exist is an empty one.

        `prefix` keeps the names that start with it. With `marker`, the empty object that consoles
        make to stand for the folder comes too, with an empty name.
        """
        backend, path = self._locate(uri)
        waited, resumed = 0, perf_counter_ns()
        try:
            for entry in backend.list(path, prefix, recursive, page_size):
                if entry.name or marker:
                    waited += perf_counter_ns() - resumed
                    try:
                        yield entry
                    except GeneratorExit:
                        break
                    finally:
                        resumed = perf_counter_ns()
        except OSError as error:
            backend.meter.fail("list", error, resumed - waited)
            raise
        backend.meter["list"](resumed - waited, 0)

    def is_folder(self, uri: Uri) -> bool:
        """Whether anything lies under this address."""
        try:
            return any(True for _ in self.list(uri, page_size=1, marker=True))
        except NotFoundError:
            return False

    def delete(self, uri: Uri) -> None:
        """Remove one object or file, if it exists."""
        backend, path = self._locate(uri)
        with backend.meter.timing("delete"):
            backend.delete(path)

    def invalidate(self, uri: Uri) -> None:
        """Have the cache check with S3 before it next serves this object."""
        backend, path = self._locate(uri)
        if invalidate := getattr(backend, "invalidate", None):
            invalidate(path)

    def create_bucket(self, uri: str) -> None:
        backend, bucket, key = self._locate_in_s3(uri)
        if key:
            raise InvalidUriError(f"{uri} names an object, not a bucket")
        with backend.meter.timing("create_bucket"):
            backend.create_bucket(bucket)

    def presign(self, uri: str, method: str = "GET", *, expires_in: int = 3600) -> str:
        """Return a URL with which anyone can GET, HEAD, PUT or DELETE the object for a while."""
        if method.upper() not in ("GET", "HEAD", "PUT", "DELETE"):
            raise ValueError(f"can presign GET, HEAD, PUT or DELETE, not {method!r}")
        signer, bucket, key = self._presigner(uri, expires_in)
        parameters = {"Bucket": bucket, "Key": key}
        return str(
            signer.generate_presigned_url(f"{method.lower()}_object", parameters, expires_in)
        )

    def presign_post(
        self,
        uri: str,
        fields: dict[str, str] | None = None,
        conditions: builtins.list[Any] | None = None,
        *,
        expires_in: int = 3600,
    ) -> dict[str, Any]:
        """Return the `url` and `fields` of a form that uploads the object."""
        signer, bucket, key = self._presigner(uri, expires_in)
        return dict(signer.generate_presigned_post(bucket, key, fields, conditions, expires_in))

    def _presigner(self, uri: str, expires_in: int) -> tuple[Any, str, str]:
        if not 0 < expires_in <= _LONGEST_PRESIGN:
            raise ValueError(f"a presigned URL lasts from a second to a week, not {expires_in} s")
        backend, bucket, key = self._locate_in_s3(uri)
        backend.service.require_key(f"{bucket}/{key}")
        return backend.presigner(bucket), bucket, key

    def _locate_in_s3(self, uri: str) -> tuple[S3Objects, str, str]:
        from skerry.storage.s3.backend import S3Objects

        backend, path = self._locate(uri)
        if not isinstance(backend, S3Objects):
            raise InvalidUriError(f"{uri} is not an s3:// address")
        bucket, _, key = path.partition("/")
        return backend, bucket, key

    @staticmethod
    def profile() -> dict[tuple[str, str], Figures]:
        """The figures so far by back end and operation: over all threads and workers."""
        return totals()


def _in_order(
    fetches: Iterable[Fetch], concurrency: int, ahead: int
) -> Generator[bytes, None, None]:
    from skerry.storage.s3.exchange import run_many

    if concurrency < 1:
        raise ValueError(f"cannot read {concurrency} objects at a time")
    # Reads overlap, so each is charged the time for which the caller waited for it.
    started = perf_counter_ns()
    with closing(run_many(fetches, concurrency, ahead)) as results:
        for data, supplier in results:
            supplier["get_many"](started, len(data))
            yield data
            started = perf_counter_ns()


def _counting_failure(backend: Backend, fetch: Fetch) -> Fetch:
    try:
        return (yield from fetch)
    except OSError as error:
        backend.meter.fail("get_many", error)
        raise
