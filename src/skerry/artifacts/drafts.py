"""A tree on its way to a site. Each file in it is right, or too short, so a cut loses little.

drafts/NAME/TRY/tree    each try moves the tree to a new folder, out of reach of a `tar` that
                        an earlier try left running
"""

import hashlib
import os
import secrets
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain
from shlex import quote

from skerry.artifacts import listings
from skerry.artifacts.archive import CHUNK, PACKED_EXTRA, TAR, HardLink, Member, write_archive
from skerry.artifacts.manifest import FILE, FOLDER, Entry, Manifest, Totals
from skerry.sites.site import LONG_PATIENCE, Site

Progress = Callable[[int], None]  # told of each chunk's size; it raises to stop the transfer

WORTH_EXTENDING = 16 * CHUNK  # a shorter start of a file is simply sent again
FILE_WORTH = 32 * 1024  # the bytes that take about as long as making a file


class Draft:
    def __init__(
        self, site: Site, name: str, writable: bool, progress: Progress = lambda size: None
    ) -> None:
        self.site, self.writable, self.progress = site, writable, progress
        self.home = f"drafts/{name}"
        self.folder = f"{self.home}/{secrets.token_hex(4)}"
        self.tree = f"{self.folder}/tree"
        self.begun: dict[str, int] = {}  # large files of which the start has arrived

    def resume(self, wanted: Manifest) -> Manifest:
        """Take over what an earlier try left; returns what is still missing."""
        self.site.run(
            f'mkdir -p {self.folder} && for old in {self.home}/*/tree; do mv "$old" {self.tree};'
            f" break; done\nmkdir -p {self.tree} &&"
            f' for old in {self.home}/*; do [ "$old" = {self.folder} ] || rm -rf "$old"; done',
            LONG_PATIENCE,
        )
        found = set(map(listings.shape, listings.entries(self.site, self.tree, "edits")))
        large = {}

        def missing() -> Iterator[Entry]:
            for entry in wanted:
                if (shape := listings.shape(entry)) in found:
                    found.remove(shape)
                else:
                    large.update({entry.path: entry.size} if entry.size > WORTH_EXTENDING else {})
                    yield entry

        left, wrong = Manifest.of(missing(), wanted.source), []
        for shape in found:
            size, _, path = shape[1:].partition(" ")
            if WORTH_EXTENDING <= int(size) < large.get(path, 0):
                self.begun[path] = int(size)
            elif not shape.startswith(FOLDER):
                wrong.append(path)
        self.site.run(removal(self.tree, wrong), LONG_PATIENCE)
        return left

    def unpack(self, members: Iterable[Member], totals: Totals | None = None) -> None:
        def inside(entry: Entry) -> Entry:
            if isinstance(entry, HardLink):
                return entry._replace(path=f"tree/{entry.path}", content=f"tree/{entry.content}")
            return Entry(f"tree/{entry.path}", entry.kind, entry.size, entry.content)

        # tar is content with a stream cut between two members, so a last one proves the end.
        mark = f"whole-{secrets.token_hex(4)}"
        last: list[Member] = [(Entry(mark, FILE), ())]
        archive = write_archive(chain(((inside(e), d) for e, d in members), last), self.writable)
        script = f"mkdir -p {self.tree} && cd {self.folder} && umask 022 && {TAR} -xof -"
        try:
            about = totals and totals.weight(PACKED_EXTRA)
            self.site.feed(f"{script} && [ -e {mark} ]", counted(archive, self.progress), about)
        finally:
            if isinstance(members, Generator):
                members.close()  # it may hold one of another site's few streams

    def extend(self, entry: Entry, chunks: Iterable[bytes]) -> bool:
        """Send the rest of a file that was begun, if its start is right; else remove it."""
        file, left = quote(f"{self.tree}/{entry.path}"), self.begun[entry.path]
        theirs = self.site.run(f"md5sum <{file} 2>/dev/null; true", LONG_PATIENCE).split()[:1]
        ours, rest, chunk = hashlib.md5(usedforsecurity=False), iter(chunks), b""
        while theirs and left and (chunk := next(rest, b"")):
            ours.update(chunk[:left])
            left, chunk = max(left - len(chunk), 0), chunk[left:]
            self.progress(0)
        if theirs != [ours.hexdigest()]:
            self.site.run(f"rm -f {file}")
            return False
        mode = (0o644 if entry.kind == FILE else 0o755) & (0o777 if self.writable else 0o555)
        rest = counted(chain([chunk], rest), self.progress)
        self.site.feed(
            f"chmod u+w {file} && cat >>{file}", rest, entry.size - self.begun[entry.path]
        )
        self.site.run(f"chmod {mode:o} {file}")
        return True

    def pull(self, script: str, files: Sequence[Entry]) -> None:
        """Run a script that fetches these files into the current folder."""
        # Its beat keeps the call from falling silent, and tells how far one large file has got.
        first = quote(f"./{files[0].path}")
        beat = f"while sleep 2 >/dev/null; do {{ wc -c <{first} || echo 0; }} || exit; done"
        told = 0
        for chunk in self.site.stream(
            f"mkdir -p {self.tree} && cd {self.tree} && umask 022 || exit\n"
            f"({beat}) 2>/dev/null &\n({script}) >/dev/null; status=$?; kill $!; exit $status"
        ):
            sizes = [int(word) for word in chunk.split() if word.isdigit() and len(word) < 20]
            reached = min(max([told, *sizes]), files[0].size)
            self.progress(reached - told)
            told = reached
        self.progress(sum(entry.size for entry in files) - told)

    def discard(self) -> None:
        self.site.remove(self.home)


def counted(chunks: Iterable[bytes], progress: Progress) -> Iterator[bytes]:
    for chunk in chunks:
        progress(len(chunk))
        yield chunk


def removal(folder: str, paths: Iterable[str]) -> str:
    """A script that removes these from the folder. `printf` is built in, so any number fits."""
    names = " ".join(quote(f"./{path}") for path in paths)
    return f"(cd {folder} && printf '%s\\0' {names} | xargs -0 rm -rf)" if names else "true"


def batches(files: Iterable[Entry], most_bytes: int = 256 * CHUNK) -> Iterator[list[Entry]]:
    """Few enough for their names to fit one command line. A large file goes alone."""
    batch: list[Entry] = []
    size = names = 0
    for entry in files:
        length = len(os.fsencode(entry.path)) + 16
        if batch and (size + entry.size > most_bytes or names + length > 100_000):
            yield batch
            batch, size, names = [], 0, 0
        batch.append(entry)
        size, names = size + entry.size, names + length
    if batch:
        yield batch
