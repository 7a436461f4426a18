"""Where an input comes from."""

import re

_SCHEME = re.compile(r"(dataset|job|tree):|([a-z][a-z0-9+.-]*)://", re.IGNORECASE)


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
