"""Jobs on their way to the server: their files are read, and their local paths become trees."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skerry.model.errors import InvalidError
from skerry.model.limits import MAX_FILE_BYTES


@dataclass
class Draft:
    spec: dict[str, Any]
    folder: Path  # what its paths are relative to
    filename: str = ""
    lines: dict[str, int] = field(default_factory=dict)
    work_folder: str | None = None

    @property
    def variants(self) -> list[dict[str, Any]]:
        return [self.spec, *self.spec.get("per_cluster", {}).values()]

    def fault(self, key: str, problem: object) -> InvalidError:
        line = self.lines.get(key) or self.lines.get("")
        return InvalidError(f"{self.filename}:{line}: {problem}" if line else str(problem))

    def secrets(self) -> dict[str, str]:
        names = [name for variant in self.variants for name in variant.get("secrets", ())]
        if missing := [name for name in names if name not in os.environ]:
            raise self.fault("secrets", f"the secret {missing[0]} is not set in your environment")
        return {name: os.environ[name] for name in names}

    def to_json(self) -> dict[str, Any]:
        return {
            "spec": self.spec,
            "filename": self.filename,
            "lines": self.lines,
            "work_folder": self.work_folder,
        }


def read_text(path: str | os.PathLike[str]) -> str:
    """A job or cluster file; `-` is standard input. The server refuses one that is too long."""
    try:
        source = os.dup(sys.stdin.fileno()) if path == "-" else path
        with open(source, encoding="utf-8-sig") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidError(
            f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8"
        ) from None


def shown_name(path: str | os.PathLike[str]) -> str:
    return os.fsencode(path).decode(errors="replace") if path != "-" else "stdin"
