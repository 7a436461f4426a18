"""The S3 back end. A path is `bucket/key`."""

from __future__ import annotations

import io
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

from skerry.storage.backend import Entry, Readable
from skerry.storage.errors import ObjectChangedError, StorageError
from skerry.storage.profile.meter import Meter, meter_for
from skerry.storage.s3.curl import Response
from skerry.storage.s3.download import ask_for_first_part, download
from skerry.storage.s3.endpoint import Account
from skerry.storage.s3.exchange import run
from skerry.storage.s3.service import Service, etag_of
from skerry.storage.s3.stream import ObjectStream
from skerry.storage.s3.upload import upload

if TYPE_CHECKING:
    from skerry.storage.backend import Fetch

_ATTEMPTS_AT_A_CHANGING_OBJECT = 3


class S3Objects:
    def __init__(self, name: str, account: Account) -> None:
        self.meter = meter_for(f"s3:{name}" if name else "s3")
        self.service = Service(name, account, self.meter)
        self._presigners: dict[object, Any] = {}

    def get(self, path: str, start: int, stop: int | None) -> tuple[bytes, Meter]:
        response = None
        if not start and stop is None:
            data, response = ask_for_first_part(self.service, path)
            if data is not None:
                return data, self.meter
        return self._get_one_version(path, start, stop, response)

    def _get_one_version(
        self, path: str, start: int, stop: int | None, response: Response | None = None
    ) -> tuple[bytes, Meter]:
        for _ in range(_ATTEMPTS_AT_A_CHANGING_OBJECT - 1):
            try:
                return run(self._read("get", path, start, stop), response)
            except ObjectChangedError as error:
                self.meter.fail("get", error)
                response = None
        return run(self._read("get", path, start, stop))

    def fetch(self, path: str) -> Fetch:
        return self._read("get_many", path, 0, None)

    def fetch_part(self, path: str, start: int, stop: int, etag: str) -> Fetch:
        return self._read("get_many", path, start, stop, etag)

    def _read(
        self, operation: str, path: str, start: int, stop: int | None, pinned: str = ""
    ) -> Fetch:
        data, _ = yield from download(self.service, operation, path, start, stop, pinned=pinned)
        return data or b"", self.meter

    def open(self, path: str) -> BinaryIO:
        entry = self.stat(path)
        fetch = partial(self._read, "read", path, pinned=entry.etag or "")
        return io.BufferedReader(ObjectStream(self.service.uri(path), entry, fetch, self.meter))

    def put(self, path: str, source: Readable) -> Entry:
        return upload(self.service, path, source)

    def stat(self, path: str) -> Entry:
        self.service.require_key(path)
        response = run(self.service.call("stat", "HEAD", path, is_whole=_has_length))
        return Entry(
            path.rpartition("/")[2],
            int(response.header(b"content-length") or 0),
            _modified(response),
            etag_of(response) or None,
        )

    def list(
        self, path: str, prefix: str, recursive: bool, page_size: int | None
    ) -> Iterator[Entry]:
        from skerry.storage.s3.listing import list_folder

        return list_folder(self.service, path, prefix, recursive, page_size)

    def delete(self, path: str) -> None:
        self.service.require_key(path)
        try:
            run(self.service.call("delete", "DELETE", path))
        except StorageError as error:
            if error.code != "NoSuchKey":  # AWS answers 204; Google's S3 says this
                raise

    def create_bucket(self, bucket: str) -> None:
        region = self.service.place(bucket).signing.region
        location = f"<LocationConstraint>{region}</LocationConstraint>"
        body = f"<CreateBucketConfiguration>{location}</CreateBucketConfiguration>"
        content = b"" if region == "us-east-1" else body.encode()
        try:
            run(self.service.call("create_bucket", "PUT", bucket, body=content))
        except StorageError as error:
            if error.code != "BucketAlreadyOwnedByYou":
                raise

    def presigner(self, bucket: str) -> Any:
        place = self.service.place(bucket)
        if place not in self._presigners:
            account = self.service.account
            self._presigners[place] = account.presigner(
                place.service_url, place.signing.region, place.virtual
            )
        return self._presigners[place]


def _has_length(response: Response) -> bool:
    length = response.header(b"content-length") or ""
    return response.status == 200 and length.isdecimal() and len(length) < 19


def _modified(response: Response) -> float | None:
    from email.utils import parsedate_to_datetime

    try:
        return parsedate_to_datetime(response.header(b"last-modified") or "").timestamp()
    except (ValueError, OverflowError):
        return None
