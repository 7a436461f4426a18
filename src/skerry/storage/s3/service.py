"""S3's conventions: how objects are addressed, what its errors mean, and which to retry."""

import html
import re
from collections.abc import Callable, Mapping
from random import SystemRandom
from typing import NamedTuple
from urllib.parse import quote

import pycurl

from skerry.storage import errors
from skerry.storage.profile.meter import Meter
from skerry.storage.s3.curl import Body, Request, Response, Signing
from skerry.storage.s3.endpoint import REGION, Account
from skerry.storage.s3.exchange import Exchange
from skerry.storage.s3.signing import signed

# Wider than AWS allows, as Ceph and old buckets are, but nothing that could change a URL's host.
_BUCKET = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._:-]{0,254}")
_HOST_LABEL = re.compile(r"[a-z0-9][a-z0-9-]{1,61}[a-z0-9]")
_AWS = re.compile(r"https://s3(?:\.[a-z0-9-]+)?\.(amazonaws\.com(?:\.cn)?)")
_PLAIN_KEY = re.compile(r"[A-Za-z0-9/._~-]*").fullmatch

_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_TRANSIENT_CODES = {"RequestTimeout", "SlowDown", "InternalError", "IncompleteBody"}
_STALE_KEY_CODES = {"ExpiredToken", "InvalidToken", "TokenRefreshRequired", "InvalidAccessKeyId"}
_CERTIFICATE_FAILURES = {pycurl.E_SSL_CACERT, pycurl.E_SSL_CACERT_BADFILE}
_OUR_OWN_FAILURES = {
    pycurl.E_BAD_FUNCTION_ARGUMENT,
    pycurl.E_UNSUPPORTED_PROTOCOL,
    pycurl.E_URL_MALFORMAT,
    pycurl.E_WRITE_ERROR,
}
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
_jitter = SystemRandom()  # leaves the training run's seeded generator alone


class Place(NamedTuple):
    """How one bucket is reached."""

    service_url: str
    virtual: bool
    url: str
    signing: Signing


class Service:
    def __init__(self, name: str, account: Account, meter: Meter) -> None:
        self.account = account
        self.meter = meter
        self._prefix = f"{name}:s3://" if name else "s3://"
        self._places: dict[str, Place] = {}
        self._regions: dict[str, str] = {}

    def uri(self, path: str) -> str:
        return self._prefix + path

    def require_key(self, path: str) -> None:
        """With no key, a GET would return a listing and a DELETE would remove the bucket."""
        if not path.partition("/")[2]:
            raise errors.InvalidUriError(f"{self.uri(path)} names no object; add its key")

    def place(self, bucket: str) -> Place:
        keys = self.account.keys()
        place = self._places.get(bucket)
        if place and place.signing.keys is keys:
            return place
        if not _BUCKET.fullmatch(bucket):
            raise errors.InvalidUriError(f"{self.uri(bucket)}: {bucket!r} is not a bucket's name")
        account = self.account
        url, region = account.url, self._regions.get(bucket, account.region)
        if aws := _AWS.fullmatch(url):
            url = f"https://s3.{region}.{aws[1]}"
        style = "virtual" if account.addressing == "auto" and aws else account.addressing
        virtual = style == "virtual" and bool(_HOST_LABEL.fullmatch(bucket))
        base = url.replace("://", f"://{bucket}.", 1) if virtual else f"{url}/{quote(bucket)}"
        signing = Signing(keys, region, account.verify, account.endpoint.timeout)
        place = self._places[bucket] = Place(url, virtual, base, signing)
        return place

    def request(
        self,
        method: str,
        path: str,
        headers: tuple[str, ...],
        query: Mapping[str, str] | None = None,
        body: Body | None = None,
    ) -> Request:
        bucket, _, key = path.partition("/")
        place = self.place(bucket)
        url = f"{place.url}/{key if _PLAIN_KEY(key) else self._escape(key, path)}"
        if query:
            pairs = sorted(query.items())  # the canonical form, which every libcurl signs right
            url += "?" + "&".join(f"{name}={quote(value, safe='')}" for name, value in pairs)
        return signed(method, url, place.signing, headers, body)

    def call(
        self,
        operation: str,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        headers: tuple[str, ...] = (),
        body: Body | None = None,
        is_whole: Callable[[Response], bool] | None = None,
        attempts: int | None = None,
        into: memoryview | None = None,
    ) -> Exchange[Response]:
        """Ask until the answer is a success or cannot become one.

        `is_whole` tells a complete answer from one that was cut short in a way HTTP cannot see.
        Statuses 304 and 416 are returned where the caller's own `headers` may have caused them.
        """
        failures, delay = 0, 0.0
        mended = False
        while True:
            request = self.request(method, path, headers, query, body)
            request.delay, request.into = delay, into
            response = yield request
            status = response.status
            if (headers and status in (304, 416)) or (
                200 <= status < 300 and (not is_whole or is_whole(response))
            ):
                return response
            error = self._explain(response, path)
            if not mended and self._mend(path, request.signing, response, error):
                mended = True
                continue
            failures += 1
            if not isinstance(error, errors.TransientError):
                raise error
            if failures >= (attempts or self.account.endpoint.attempts):
                raise type(error)(f"{error} (attempt {failures}, the last)", error.code)
            self.meter.fail(operation, error)
            pause = min(_FIRST_PAUSE * 2 ** min(failures - 1, 16), _LONGEST_PAUSE)
            delay = pause * _jitter.uniform(0.5, 1)

    def _escape(self, key: str, path: str) -> str:
        try:
            return quote(key)
        except UnicodeEncodeError:
            raise errors.InvalidUriError(f"{self.uri(path)!r}: a key must be valid UTF-8") from None

    def _mend(
        self, path: str, used: Signing, response: Response, error: errors.StorageError
    ) -> bool:
        """Learn the bucket's real region, or fetch new keys, if the answer calls for that."""
        region = response.header(b"x-amz-bucket-region") or xml_text(response.body, "Region")
        if region != used.region and REGION.fullmatch(region):
            bucket = path.partition("/")[0]
            self._regions[bucket] = region
            self._places.pop(bucket, None)
            return True
        return error.code in _STALE_KEY_CODES and self.account.forget_keys()

    def _explain(self, response: Response, path: str) -> errors.StorageError:
        uri, status, server = self.uri(path), response.status, self.account.url
        if not status:
            failure, reason = response.failure
            if failure in _CERTIFICATE_FAILURES:
                return errors.ConfigError(
                    f"{uri}: cannot verify {server}: {reason}. If a private authority signed its "
                    "certificate, set AWS_CA_BUNDLE to that authority's file"
                )
            kind = errors.StorageError if failure in _OUR_OWN_FAILURES else errors.NetworkError
            return kind(f"{uri}: {server}: {reason} (libcurl error {failure})")
        code = xml_text(response.body, "Code")
        if not code and status < 300:
            return errors.NetworkError(f"{uri}: {server} gave a broken answer, or is not S3")
        detail = xml_text(response.body, "Message") or f"HTTP {status} from {server}"
        message = f"{uri}: {detail} ({code})" if code else f"{uri}: {detail}"
        if status in _TRANSIENT_STATUSES or code in _TRANSIENT_CODES or status < 300:
            return errors.TransientError(message, code)
        if status in (401, 403) or code in _STALE_KEY_CODES:
            return errors.AccessDeniedError(message, code)
        # A 404 page from something that is not S3 (a proxy, a wrong port) says nothing of the key.
        if status == 404 and (code in ("NoSuchKey", "NoSuchBucket") or not response.body):
            return errors.NotFoundError(message, code)
        if status == 412:
            return errors.ObjectChangedError(f"{uri} changed while it was being read", code)
        return errors.StorageError(message, code)


def xml_text(document: bytes, tag: str) -> str:
    """The text of the first such element, in an answer that is flat, or not XML at all."""
    found = re.search(f"<{tag}>([^<]{{0,4000}})</{tag}>".encode(), document[:65536])
    return html.unescape(found[1].decode(errors="replace")) if found else ""


def etag_of(response: Response) -> str:
    return (response.header(b"etag") or "").strip('"')
