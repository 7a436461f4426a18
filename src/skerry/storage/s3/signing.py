"""Making a request ready to be signed. libcurl signs, except for the paths that it refuses to."""

import re
from dataclasses import replace
from hashlib import sha256

from skerry.storage.s3.curl import Body, Request, Signing

_DOT_SEGMENT = re.compile(r"/\.\.?(?:[/?]|$)")


def signed(
    method: str, url: str, signing: Signing, headers: tuple[str, ...], body: Body | None
) -> Request:
    if "/." in url and signing.keys and _DOT_SEGMENT.search(url):
        return _signed_by_botocore(Request(method, url, signing, headers, body))
    # The server checks a body against this, so a damaged upload is refused.
    digest = "UNSIGNED-PAYLOAD" if body is None else sha256(body).hexdigest()
    headers += (f"x-amz-content-sha256: {digest}",)
    if signing.keys and signing.keys.token:
        headers += (f"x-amz-security-token: {signing.keys.token}",)
    return Request(method, url, signing, headers, body)


def _signed_by_botocore(request: Request) -> Request:
    """`a/../b` is a key like any other, but libcurl will only sign it as `b`, another object."""
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    signing = request.signing
    draft = AWSRequest(request.method, request.url, data=bytes(request.body or b""))
    S3SigV4Auth(Credentials(*signing.keys or ()), "s3", signing.region).add_auth(draft)
    request.headers += tuple(f"{name}: {value}" for name, value in draft.headers.items())
    request.signing = replace(signing, keys=None)
    return request
