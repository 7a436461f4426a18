"""Values as lines of `sh`. They are quoted, so they stay text."""

from collections.abc import Mapping
from shlex import quote


def assignments(**values: object) -> str:
    return "".join(f"{name}={quote(str(value))}\n" for name, value in values.items())


def exports(variables: Mapping[str, str]) -> str:
    return "".join(f"export {name}={quote(value)}\n" for name, value in variables.items())
