"""Where an input comes from."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from skerry.model.errors import InvalidError

_SCHEME = re.compile(r"(dataset|job|tree):|([a-z][a-z0-9+.-]*)://", re.IGNORECASE)
_HUB = re.compile(
    r"hf://(?:(model|dataset|space)s/)?([\w.-]+(?:/[\w.-]+)?)"
    r"(?:@(refs/(?:pr|convert)/[^/]+|[^/]+))?(?:/(.+))?",
    re.ASCII,
)


def scheme_of(source: str) -> str:
    """`dataset`, `job`, `s3` and so on; empty for a path on the submitter's machine."""
    match = _SCHEME.match(source)
    return (match[1] or match[2]).lower() if match else ""


def split_source(source: str) -> tuple[str, str]:
    """`job:train/final/model` gives `train` and `final/model`."""
    name, _, path = source.partition(":")[2].partition("/")
    return name.strip(), path.strip("/")


def tree_source(digest: str, path: str = "") -> str:
    """What a local path becomes once the server has its snapshot. A file is a tree of one."""
    return f"tree:{digest}/{path}".rstrip("/")


def input_variable(name: str) -> str:
    return "SKERRY_INPUT_" + name.upper().replace("-", "_")


def normalized(source: str) -> str:
    """With its scheme in lower case."""
    scheme = scheme_of(source)
    return scheme + source[len(scheme) :]


def split_version(reference: str) -> tuple[str, int | None]:
    """`imagenet@3` gives `imagenet` and 3."""
    match = re.fullmatch(
        r"(?:dataset:)?([A-Za-z0-9][\w.-]{0,62})(?:@v?(\d{1,9}))?", reference, re.A
    )
    if not match:
        raise InvalidError(
            f"{reference!r} is not like imagenet or imagenet@3: a dataset's name has up to 63"
            " letters, digits, '.', '_' and '-'"
        )
    return match[1], int(match[2]) if match[2] else None


def split_s3(uri: str) -> tuple[str, str]:
    """`s3://bucket/a/b/` gives `s3://bucket/a/` and `b`."""
    above, slash, name = uri.rstrip("/").rpartition("/")
    if name in ("", ".", "..") or not uri.partition("://")[2].partition("/")[0]:
        raise InvalidError(f"{uri!r} is not like s3://bucket/prefix")
    return above + slash, name


class HubAddress(NamedTuple):
    """`hf://[datasets/]org/name[@revision][/path]`, as the Hub's own tools spell it."""

    kind: str
    repository: str
    revision: str
    path: str

    @classmethod
    def parse(cls, uri: str) -> "HubAddress":
        if not (match := _HUB.fullmatch(uri.rstrip("/"))):
            raise InvalidError(f"{uri!r} is not like hf://org/model or hf://datasets/org/name@v1")
        return cls(match[1] or "model", match[2], unquote(match[3] or ""), match[4] or "")

    def __str__(self) -> str:
        kind = "" if self.kind == "model" else f"{self.kind}s/"
        revision = self.revision and f"@{quote(self.revision, safe='')}"
        return f"hf://{kind}{self.repository}{revision}/{self.path}".rstrip("/")
