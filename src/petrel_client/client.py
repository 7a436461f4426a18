"""Petrel's `Client`."""

from __future__ import annotations

import builtins
import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

from petrel_client.common import exception
from petrel_client.common.io_profile import Profiler
from petrel_client.router import Router, is_cache_uri
from skerry.storage import NotFoundError, Storage, StorageError
from skerry.storage.backend import Readable
from skerry.storage.uri import Uri, split

Info = dict[str, Any]
_PAGE_SIZE = 1000


class S3Object(NamedTuple):
    """What callers read of the boto3 object that Petrel's `put` returns."""

    bucket_name: str
    key: str
    e_tag: str
    content_length: int


class Bucket(NamedTuple):
    name: str


class _Digested:
    def __init__(self, source: Readable) -> None:
        self._source = source
        self.md5 = hashlib.md5(usedforsecurity=False)

    def read(self, size: int, /) -> bytes:
        self.md5.update(chunk := self._source.read(size))
        return chunk


class Client:
    def __init__(self, conf_path: Uri | None = None, *args: object, **kwargs: object) -> None:
        self._router = Router(conf_path)

    @contextmanager
    def _at(self, uri: Uri) -> Iterator[tuple[Storage, str]]:
        try:
            route, address = self._router.route(uri)
            yield route.cached, address
        except StorageError as error:
            raise exception.translate(error) from error

    def get(self, uri: Uri, **kwargs: Any) -> Any:
        """Return the bytes, or None if there is no such object. A denial raises."""
        return self.get_with_info(uri, **kwargs)[0]

    def get_and_update(self, uri: Uri, **kwargs: Any) -> Any:
        return self.get(uri, **kwargs | {"update_cache": True})

    Get = get
    GetAndUpdate = get_and_update

    def get_with_info(
        self,
        uri: Uri,
        *,
        no_cache: bool = False,
        update_cache: bool = False,
        enable_stream: bool = False,
        enable_etag: bool = False,
        **others: object,
    ) -> tuple[Any, Info | None]:
        if no_cache and update_cache:
            raise ValueError("no_cache and update_cache contradict each other")
        if others.get("range"):
            raise exception.RangeError(
                "use skerry.storage.Storage.get(uri, start, stop) for a range"
            )
        try:
            if is_cache_uri(uri):
                return self._router.read_cache(str(uri)), None
            route, address = self._router.route(uri)
            storage = route.direct if no_cache else route.usual
            info: Info | None = {} if _is_s3(address) else None
            if update_cache:
                storage.invalidate(address)
            if not (enable_stream or enable_etag):
                return storage.get(address), info
            stream: Any = storage.open(address)
            if enable_etag and info is not None:
                info["etag"] = stream.raw.entry.etag
            if enable_stream:
                return stream, info
            with stream:
                return stream.read(), info
        except NotFoundError:
            return None, None
        except StorageError as error:
            raise exception.translate(error) from error

    def put(self, uri: Uri, content: Any, **kwargs: Any) -> S3Object | int:
        return self.put_with_info(uri, content, **kwargs)[0]

    def put_with_info(
        self,
        uri: Uri,
        content: Any,
        *,
        update_cache: bool = False,
        enable_etag: bool = False,
        enable_md5: bool = False,
        **others: object,
    ) -> tuple[S3Object | int, Info | None]:
        source = _readable(content)
        if is_cache_uri(uri):
            try:
                self._router.write_cache(str(uri), data := source.read(-1))
            except StorageError as error:
                raise exception.translate(error) from error
            return len(data), None
        if enable_md5:
            source = _Digested(source)
        with self._at(uri) as (storage, address):
            entry = storage.put(address, source)
            info: Info = {"md5": source.md5.hexdigest()} if isinstance(source, _Digested) else {}
            if not _is_s3(address):
                return entry.size, info or None
            if update_cache and storage.cache:
                storage.get(address)
        if enable_etag:
            info["etag"] = entry.etag
        return S3Object(*_bucket_and_key(address), f'"{entry.etag}"', entry.size), info

    def contains(self, uri: Uri) -> bool:
        with self._at(uri) as (storage, address):
            is_bucket = _is_s3(address) and not _bucket_and_key(address)[1]
            return not is_bucket and storage.exists(address)

    def isdir(self, uri: Uri) -> bool:
        with self._at(uri) as (storage, address):
            return storage.is_folder(address)

    def list(self, uri: Uri, page_size: int | None = None) -> Iterator[str]:
        """Yield the names one level down. Folders end in "/" and come first within each page."""
        with self._at(uri) as (storage, address):
            entries = storage.list(address, page_size=page_size, marker=True)
            while page := [*islice(entries, page_size or _PAGE_SIZE)]:
                yield from (entry.name for entry in sorted(page, key=lambda e: not e.is_folder))

    def get_file_iterator(self, uri: str) -> Iterator[tuple[str, Info]]:
        """Yield `bucket/key` and S3's record for every object whose address starts so."""
        with self._at(uri) as (storage, address):
            if not _is_s3(address):
                raise exception.InvalidS3UriError(f"{uri} is not an s3:// address")
            bucket, prefix = _bucket_and_key(address)
            for entry in storage.list(address.removesuffix(prefix), prefix=prefix, recursive=True):
                record = {
                    "Key": entry.name,
                    "Size": entry.size,
                    "ETag": f'"{entry.etag}"',
                    "LastModified": datetime.fromtimestamp(entry.modified or 0, UTC),
                }
                yield f"{bucket}/{entry.name}", record

    def delete(self, uri: Uri) -> None:
        with self._at(uri) as (storage, address):
            storage.delete(address)

    def create_bucket(self, uri: str) -> Bucket:
        with self._at(uri) as (storage, address):
            bucket, key = _bucket_and_key(address)
            if key or not _is_s3(address):
                raise exception.InvalidBucketUriError(f"{uri} is not of the form s3://bucket")
            storage.create_bucket(address)
        return Bucket(bucket)

    def generate_presigned_url(
        self, uri: str, client_method: str = "get_object", expires_in: int = 3600
    ) -> str:
        with self._at(uri) as (storage, address):
            method = client_method.removesuffix("_object")
            return storage.presign(address, method, expires_in=expires_in)

    def generate_presigned_post(
        self,
        uri: str,
        fields: dict[str, str] | None = None,
        conditions: builtins.list[Any] | None = None,
        expires_in: int = 3600,
    ) -> dict[str, Any]:
        with self._at(uri) as (storage, address):
            return storage.presign_post(address, fields, conditions, expires_in=expires_in)

    def set_count_disp(self, count_disp: int) -> None:
        Profiler.set_count_disp(count_disp)


def _is_s3(address: str) -> bool:
    return split(address)[0].endswith(":s3")


def _bucket_and_key(address: str) -> tuple[str, str]:
    bucket, _, key = split(address)[1].partition("/")
    return bucket, key


def _readable(content: Any) -> Readable:
    if hasattr(content, "read"):
        source: Readable = content
        return source
    if isinstance(content, str):
        return io.BytesIO(content.encode())
    if not isinstance(content, bytes | bytearray | memoryview):
        kind = type(content).__name__
        raise exception.ContentTypeError(f"put takes bytes, text or a binary file, not {kind}")
    return io.BytesIO(content)
