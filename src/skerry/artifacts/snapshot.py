"""A work folder or an input on the submitter's machine, as a manifest."""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from skerry.artifacts.archive import CHUNK, Member
from skerry.artifacts.hashes import HashCache
from skerry.artifacts.ignore import Rules
from skerry.artifacts.manifest import FILE, FOLDER, LINK, PROGRAM, Entry, Manifest, link_within
from skerry.model.errors import InvalidError
from skerry.model.limits import MAX_TREE_ENTRIES


class Snapshot:
    """A work folder is filtered and keeps its links. An input goes whole, with whatever its
    links lead to outside it, as in a Hugging Face cache. A single file is a tree of one.
    """

    def __init__(
        self,
        source: Path,
        home: Path,
        is_work_folder: bool,
        on_file: Callable[[int], None] = lambda size: None,
    ) -> None:
        self.ignored: list[str] = []
        self.withheld: list[str] = []  # secrets
        self.outside_links: list[str] = []
        self.file_name = "" if source.is_dir() else source.name
        self._root = str(source.parent if self.file_name else source.resolve())
        self._home = str(home.resolve())
        self._on_file = on_file
        self._hashes = HashCache(home / "hashes", source.resolve(), self._root)
        try:
            if self.file_name:
                if not (entry := self._file(self.file_name, source.stat(), None)):
                    raise InvalidError(f"{source} is neither a file nor a folder")
                self._hashes.save()
                self.manifest = Manifest.of([entry])
            else:
                rules = Rules.above(Path(self._root)) if is_work_folder else None
                self.manifest = Manifest.of(self._walk(rules))
        except OSError as error:
            raise InvalidError(f"cannot read {error.filename}: {error.strerror}") from None
        self.files_read = self._hashes.files_read

    def holding(self, digests: Collection[str]) -> Manifest:
        """One file for each digest."""
        wanted = set(digests)

        def is_first(entry: Entry) -> bool:
            if found := entry.content in wanted and entry.is_file:
                wanted.remove(entry.content)
            return found

        return self.manifest.where(is_first) if wanted else Manifest.of(())

    def members(self, files: Iterable[Entry]) -> Iterator[Member]:
        """One that has changed since will not match its digest at the server."""
        return ((entry, _bytes_of(f"{self._root}/{entry.path}", entry.size)) for entry in files)

    def _walk(self, rules: Rules | None) -> Iterator[Entry]:
        folders: list[tuple[str, Rules | None, tuple[str, ...]]] = [("", rules, (self._root,))]
        count = 0
        while folders:
            prefix, rules, real_folders = folders.pop()
            folder = f"{self._root}/{prefix}"
            rules = rules and rules.entering(folder[:-1])
            for child in _children(folder):
                path = prefix + child.name
                if self._is_left_out(child, path, rules):
                    continue
                if (count := count + 1) > MAX_TREE_ENTRIES:
                    raise InvalidError(f"{self._root} has more than {MAX_TREE_ENTRIES:,} entries")
                try:
                    if child.is_symlink() and (link := self._link(child, path, rules is None)):
                        yield link
                    elif child.is_dir():
                        real = self._real_folder(child, real_folders)
                        folders.append((f"{path}/", rules, (*real_folders, real)))
                        yield Entry(path, FOLDER)
                    elif entry := self._file(path, child.stat(), rules):
                        yield entry
                except FileNotFoundError:
                    continue  # an editor's scratch file, gone since the listing
        self._hashes.save()  # which frees its memory for the manifest

    def _is_left_out(self, child: os.DirEntry[str], path: str, rules: Rules | None) -> bool:
        if child.path == self._home:
            return True
        if rules is None:
            return False
        slash = "/" if child.is_dir(follow_symlinks=False) else ""
        if child.name == ".git":
            return not rules.names(child.path + slash, child.name + slash)
        if rules.ignores(child.path + slash, child.name + slash):
            self.ignored.append(path + slash)
            return True
        return False

    def _link(self, child: os.DirEntry[str], path: str, follows: bool) -> Entry | None:
        target = os.readlink(child.path)
        if within := link_within(self._root, path, target):
            return Entry(path, LINK, 0, within)
        if follows and os.path.exists(child.path):
            return None
        self.outside_links.append(path)
        return Entry(path, LINK, 0, target)

    @staticmethod
    def _real_folder(child: os.DirEntry[str], above: tuple[str, ...]) -> str:
        real = os.path.realpath(child.path) if child.is_symlink() else f"{above[-1]}/{child.name}"
        if any(f"{folder}/".startswith(f"{real.rstrip('/')}/") for folder in above):
            raise InvalidError(f"{child.path} is a link to a folder that contains it")
        return real

    def _file(self, path: str, status: os.stat_result, rules: Rules | None) -> Entry | None:
        if not stat.S_ISREG(status.st_mode):
            self.ignored.append(path)  # a socket, a pipe or a device
            return None
        digest, size, is_secret = self._hashes.hash(path, status)
        self._on_file(size)
        if is_secret and rules and not rules.names(f"{self._root}/{path}", os.path.basename(path)):
            self.withheld.append(path)
            return None
        return Entry(path, PROGRAM if status.st_mode & stat.S_IXUSR else FILE, size, digest)


def _children(folder: str) -> Iterator[os.DirEntry[str]]:
    with suppress(FileNotFoundError), os.scandir(folder) as children:
        yield from children


def _bytes_of(path: str, size: int) -> Iterator[bytes]:
    """Exactly `size` bytes, as the tar header promised, whatever has become of the file."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        while size and (chunk := file.read(min(size, CHUNK))):
            size -= len(chunk)
            yield chunk
    for start in range(0, size, CHUNK):
        yield bytes(min(CHUNK, size - start))
