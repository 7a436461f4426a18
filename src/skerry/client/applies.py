"""`Client().applies`."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from skerry.client.connection import Connection
from skerry.client.drafts import read_text, shown_name
from skerry.model.errors import InvalidError

View = dict[str, Any]
SUFFIXES = (".yaml", ".yml", ".json")


class Applies:
    """Iterating gives each applied set with the fields of `skerry applied --json`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __iter__(self) -> Iterator[View]:
        yield from self._connection.call("GET", "/v1/applies")

    def apply(
        self,
        *paths: str | os.PathLike[str],
        name: str | None = None,
        placement: Mapping[str, Any] | None = None,
        dry_run: bool = False,
    ) -> View:
        """Files or folders. `placement` is as in a job file; without one, the last one holds."""
        if not name and (len(paths) != 1 or paths[0] == "-"):
            raise InvalidError("say with --name what to call these objects")
        files = [file for path in paths for file in _files(path)]
        body = {
            "files": [{"name": shown_name(file), "text": read_text(file)} for file in files],
            "placement": placement,
            "origin": "" if name else shown_name(os.path.abspath(paths[0])),
            "dry_run": dry_run,
        }
        return dict(self._connection.call("PUT", _path(name or name_of(paths[0])), body))

    def status(self, name: str) -> View:
        return dict(self._connection.call("GET", _path(name)))

    def delete(self, name: str) -> View:
        return dict(self._connection.call("DELETE", _path(name)))


def name_of(path: str | os.PathLike[str]) -> str:
    """`k8s/My App.yaml` is `My-App`."""
    file = Path(os.path.abspath(path))
    stem = file.stem if file.suffix.lower() in SUFFIXES else file.name
    return re.sub(r"[^A-Za-z0-9._-]+", "-", stem).strip("._-")[:63] or "manifests"


def _files(path: str | os.PathLike[str]) -> list[str | os.PathLike[str]]:
    if not os.path.isdir(path):
        return [path]
    found = [
        file
        for file in sorted(Path(path).rglob("*"))
        if file.suffix.lower() in SUFFIXES
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise InvalidError(f"{shown_name(path)}: there is no YAML or JSON file in this folder")
    return [*found]


def _path(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", name):
        raise InvalidError(
            f"{name!r} is not a name: use up to 63 letters, digits, '.', '_' and '-'"
        )
    return f"/v1/applies/{name}"
