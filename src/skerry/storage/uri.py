"""Addresses: `s3://bucket/key`, `name:s3://bucket/key`, `input://name/path` and local paths.

Nothing is unescaped or normalised: a key is exactly the text after the bucket's slash.
"""

import os
import re

from skerry.storage.errors import InvalidUriError

Uri = str | os.PathLike[str]

_ORIGIN = re.compile(r"(?:([^:/]+):)?([A-Za-z][A-Za-z0-9+.-]*)")
_FORMS = "s3://bucket/key, endpoint:s3://bucket/key, input://name/path or a local path"
# What pathlib or a slip of the hand makes of a remote address. As a local path it would read as a
# missing file, and a checkpoint put there would never leave the node.
_MANGLED = re.compile(r"(?:[^:/]+:)?s3(?::/|//)|input:/", re.IGNORECASE)


def split(uri: Uri) -> tuple[str, str]:
    """Return what picks the back end ("" for a local path), and the path within it."""
    text = uri if isinstance(uri, str) else os.fspath(uri)
    origin, separator, path = text.partition("://")
    if separator and "/" not in origin:
        return origin, path
    if _MANGLED.match(text):
        raise InvalidUriError(
            f"{text!r} lacks '://' (pathlib drops a slash; keep remote addresses as strings). "
            "For a local folder of that name, start with './'"
        )
    return "", text


def parse_origin(origin: str) -> tuple[str, str]:
    """Return the scheme, in lower case, and the endpoint's name ("" for the default one)."""
    if not origin:
        return "file", ""
    if match := _ORIGIN.fullmatch(origin):
        name, scheme = match[1] or "", match[2].lower()
        if scheme == "s3" or (scheme in ("file", "input") and not name):
            return scheme, name
    raise InvalidUriError(f"unknown kind of address '{origin}://'; use {_FORMS}")
