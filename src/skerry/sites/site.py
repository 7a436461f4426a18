"""What Skerry does at a site, in terms of POSIX `sh` and the usual file tools alone."""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractContextManager,
    contextmanager,
    nullcontext,
)
from functools import cached_property
from math import inf
from shlex import join, quote
from typing import TypeVar

from skerry.sites.channel import Channel
from skerry.sites.shell import printing
from skerry.sites.shells import Shells
from skerry.sites.strands import SecondStrand

PATIENCE = 30.0  # seconds of silence after which a short call's result is unknown
LONG_PATIENCE = 3600.0  # for copying or listing a large tree, which prints nothing meanwhile
MAX_INLINE = 48 * 1024  # more, and bash would take a round trip's time to read the script
AT_ONCE = 32  # hosts
WORTH_TWO_STRANDS = 32 * 1024**2

Item = TypeVar("Item")


class Site(ABC):
    """Paths are relative to the root, where scripts start too. What it returns is not trusted."""

    def __init__(self, name: str, root: str) -> None:
        self.name = name
        self._given_root = root
        self.shells = Shells(self.connect, on_break=self.close)
        self._round_trip = inf  # of the quickest call so far
        self._held: dict[int, list[str]] = {}  # by thread: writes that wait for its next call

    @abstractmethod
    def connect(self) -> Channel:
        """Start one more `sh` there."""

    @abstractmethod
    def terminal_command(self, script: str, tty: bool) -> list[str]:
        """A command that runs the script there, attached to the caller's own terminal."""

    def environment(self) -> Mapping[str, str]:
        """For such a command, when the server runs it. ssh and kubectl do not pass theirs on."""
        return os.environ

    @cached_property
    def root(self) -> str:
        """The folder's absolute path; it is made on first use."""
        given = self._given_root
        folder = '"$HOME"/' + quote(given[2:]) if given.startswith("~/") else quote(given)
        script = f"umask 077; mkdir -p -- {folder} && cd -- {folder} && pwd"
        with self.shells.for_short_call() as shell:
            return os.fsdecode(shell.ask(script, PATIENCE)).removesuffix("\n")

    @property
    def is_held_back(self) -> bool:
        """Whether one stream is slower than the link, for want of room for bytes in flight."""
        return False

    def run(self, script: str, patience: float = PATIENCE) -> str:
        """The script's output. Raises `ScriptError` if it fails, `UnreachableError` if unknown."""
        return os.fsdecode(self._short_call(script, patience))

    def feed(self, script: str, chunks: Iterable[bytes], about: int | None = None) -> str:
        """If they are known to be `about` so few bytes, they go in the script's own round trip."""
        if about is not None and about <= MAX_INLINE:
            return self.run(f"{printing(b''.join(chunks))} | (\n{script}\n)", LONG_PATIENCE)
        with self.shells.for_transfer() as shell, self._second_strand(about or 0) as second:
            if second:
                script, chunks = second.merging(script), second.deal(chunks)
            return os.fsdecode(shell.ask(self._at_root(script), LONG_PATIENCE, chunks))

    def stream(self, script: str, about: int = 0) -> Iterator[bytes]:
        """`about` is how many bytes it will print, if that is known."""
        with self.shells.for_transfer() as shell, self._second_strand(about) as second:
            script = second.splitting(script) if second else script
            chunks = shell.call(self._at_root(script), None, LONG_PATIENCE)
            yield from second.gather(chunks) if second else chunks

    @contextmanager
    def together(self) -> Iterator[None]:
        """Spares round trips: a `write` or `replace` in here travels with the next call.

        If it fails, so does that call, with its own script left out.
        """
        held = self._held[threading.get_ident()] = list[str]()
        try:
            yield
            if held:
                self.run(":")
        finally:
            del self._held[threading.get_ident()]

    def write(self, files: Mapping[str, str], folders: Sequence[str] = ()) -> None:
        """Make the folders, then each file that is not there yet, whole or not at all."""
        steps = [f"mkdir -p {join(folders)}"] if folders else []
        for path, text in files.items():
            steps.append(f"if [ ! -e {quote(path)} ]; then {_write_whole(path, text)}; fi")
        self._run_soon(steps)

    def replace(self, files: Mapping[str, str]) -> None:
        """A reader sees the old text or the new. Files whose folder is gone are left out."""
        steps = []
        for path, text in files.items():
            folder = quote(path.rpartition("/")[0])
            steps.append(f"if [ -d {folder} ]; then {_write_whole(path, text)}; fi")
        self._run_soon(steps)

    def claim(self, path: str, line: str) -> str:
        """Write the line unless someone has been first, and return the line that stands."""
        write = f"(set -C; printf '%s\\n' {quote(line)} >{quote(path)}) 2>/dev/null"
        return self.run(f"{write}; head -c 1000000 {quote(path)}").rstrip("\n")

    def read(self, path: str, offset: int, limit: int) -> bytes:
        """Part of a file; nothing if there is no such file."""
        script = f"[ ! -f {quote(path)} ] || tail -c +{offset + 1} {quote(path)} | head -c {limit}"
        return self._short_call(script, PATIENCE)[:limit]

    def sizes(self, paths: Sequence[str]) -> list[int]:
        """Of many files in one call; 0 for one that is missing."""
        size = '[ -s "$f" ] && wc -c 2>/dev/null <"$f" || echo 0'
        said = self.run(f"for f in {join(paths)}; do {size}; done")
        sizes = [int(word) if word.isdecimal() else 0 for word in said.split()]
        return (sizes + [0] * len(paths))[: len(paths)]

    def download(self, path: str, about: int = 0) -> Iterator[bytes]:
        return self.stream(f"[ ! -f {quote(path)} ] || cat {quote(path)}", about)

    def read_folder(self, path: str) -> dict[str, list[str]]:
        """The finished lines of a folder's small text files, by name, in one call."""
        listing = self.run(
            f"cd {quote(path)} 2>/dev/null || exit 0\n"
            'for name in *; do [ -f "$name" ] || continue\n'
            '  while IFS= read -r line; do printf "%s/%s\\n" "$name" "$line"; done <"$name"\n'
            "done 2>/dev/null; true"
        )
        lines: dict[str, list[str]] = {}
        for name, _, line in (row.partition("/") for row in listing.split("\n")[:-1]):
            lines.setdefault(name, []).append(line)
        return lines

    def has_entries(self, path: str) -> bool | None:
        """None if there is no such folder."""
        said = self.run(
            f"[ -d {quote(path)} ] || exit 0; cd {quote(path)} && echo || exit\n"
            'for f in * .[!.]* ..?*; do [ ! -e "$f" ] && [ ! -L "$f" ] || { echo .; break; }; done'
        )
        return said != "\n" if said else None

    def remove(self, *paths: str) -> None:
        """Folders that a job left read-only go too."""
        named = join(paths)
        unlock = f"find {named} -type d -exec chmod u+rwx {{}} \\; 2>/dev/null"
        self.run(f"rm -rf {named} 2>/dev/null || {{ {unlock}; rm -rf {named}; }}", LONG_PATIENCE)

    def close(self) -> None:
        self.shells.close()

    def _run_soon(self, steps: Sequence[str]) -> None:
        if (held := self._held.get(threading.get_ident())) is None:
            self.run(" && ".join(steps))
        else:
            held += steps

    def _short_call(self, script: str, patience: float) -> bytes:
        script, began_at = self._at_root(script), time.monotonic()
        with self.shells.for_short_call() as shell:
            said = shell.ask(script, patience)
        self._round_trip = min(self._round_trip, time.monotonic() - began_at)
        return said

    def _at_root(self, script: str) -> str:
        """With this thread's held writes before it."""
        root = quote(self.root)
        # The root is made again if scratch space was purged since the last call.
        enter = f"cd {root} 2>/dev/null || {{ mkdir -p {root} && cd {root}; }} || exit"
        if held := self._held.get(threading.get_ident()):
            script = f"{' && '.join(held)} || exit\n{script}"
            held.clear()
        return f"umask 077; {enter}\n{script}"

    def _second_strand(self, size: int) -> AbstractContextManager[SecondStrand | None]:
        is_worth_it = size >= WORTH_TWO_STRANDS and self.is_held_back
        return self.shells.second_strand(LONG_PATIENCE) if is_worth_it else nullcontext()


def try_each(items: Collection[Item], action: Callable[[Item], object]) -> None:
    """Side by side, so that a host which is away keeps no other from hearing. Errors come last."""
    if len(items) == 1:
        action(*items)
        return
    with ThreadPoolExecutor(AT_ONCE) as pool:
        tries = [pool.submit(action, item) for item in items]
    for one in tries:
        one.result()


def _write_whole(path: str, text: str) -> str:
    draft = f"{quote(path)}.draft$$"
    return f"printf %s {quote(text)} >{draft} && mv {draft} {quote(path)}"
