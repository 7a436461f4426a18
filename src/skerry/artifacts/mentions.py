"""Which files of a work folder a script names, and so which edits should run it again."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

from skerry.artifacts.manifest import PROGRAM, Entry

MAX_SCRIPT = 256 * 1024  # a larger file is not searched for more names

_LISTS_MORE = (".sh", ".bash", ".txt", ".in", ".yml", ".yaml")
# What a tool reads without being told to.
_IMPLIED = {
    "uv": ("pyproject.toml", "uv.lock", ".python-version"),
    "poetry": ("pyproject.toml", "poetry.lock"),
    "pixi": ("pyproject.toml", "pixi.toml", "pixi.lock"),
    "conda": ("environment.yml",),
    "mamba": ("environment.yml",),
    "npm": ("package.json", "package-lock.json"),
    "make": (".",),
}
# A dot that begins a command reads a file. Any other is the whole folder, as in `pip install .`.
_DOT_COMMAND = re.compile(r"(^|[;&|({]|\b(then|do|else))[ \t]*\.[ \t]", re.M)
_FOLDER_VARIABLE = re.compile(r"\$\{?(SKERRY_WORKDIR|PWD)\}?\"?|\$\(pwd\)\"?")


def named_by(script: str, entries: Sequence[Entry], read: Callable[[Entry], str]) -> list[Entry]:
    """Scripts and requirement lists that it names are searched too. It errs towards too many."""
    found: dict[str, Entry] = {}
    texts = [("", script)]
    while texts:
        folder, text = texts.pop()
        paths = {
            posixpath.normpath(posixpath.join(f, w)) for w in _words(text) for f in ("", folder)
        }
        if "." in paths:
            return list(entries)
        patterns = [path for path in paths if "*" in path.strip("*") or path.startswith("*.")]
        for entry in entries:
            if entry.path in found:
                continue
            if entry.path in paths or any(fnmatchcase(entry.path, one) for one in patterns):
                if _is_script(entry):
                    texts.append((posixpath.dirname(entry.path), read(entry)))
            elif not any(parent in paths for parent in _parents(entry.path)):
                continue
            found[entry.path] = entry
    return sorted(found.values())


def _words(text: str) -> Iterator[str]:
    text = _FOLDER_VARIABLE.sub(".", _DOT_COMMAND.sub(" ", text))
    yield from filter(None, re.findall(r'"([^"\n]*)"', text) + re.findall(r"'([^'\n]*)'", text))
    for word in re.findall(r"[^\s\"'`;&|<>()=,\[\]]+", text):
        yield word
        yield from _IMPLIED.get(word, ())
        if re.fullmatch(r"\w+(\.\w+)*", word):  # as `python -m` names it
            yield word.replace(".", "/") + ".py"


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _is_script(entry: Entry) -> bool:
    is_shell = entry.kind == PROGRAM and "." not in posixpath.basename(entry.path)
    return (
        entry.is_file
        and entry.size <= MAX_SCRIPT
        and (is_shell or entry.path.endswith(_LISTS_MORE))
    )
