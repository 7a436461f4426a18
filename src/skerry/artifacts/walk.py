"""What a work folder or an input on the submitter's machine holds, without reading any file."""

import os
import stat
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

from skerry.artifacts.hashes import stamp
from skerry.artifacts.ignore import Rules
from skerry.artifacts.manifest import FILE, FOLDER, LINK, PROGRAM, Entry, link_within
from skerry.model.errors import InvalidError
from skerry.model.limits import MAX_TREE_ENTRIES


class Walk:
    """A work folder is filtered and keeps its links. An input goes whole, with whatever its
    links lead to outside it, as in a Hugging Face cache. A single file is a tree of one.
    """

    def __init__(self, source: Path, home: Path, is_work_folder: bool) -> None:
        self.ignored: list[str] = []
        self.outside_links: list[str] = []
        self.file_name = "" if source.is_dir() else source.name
        self.root = str(source.parent if self.file_name else source.resolve())
        self._home, self._is_work_folder = str(home.resolve()), is_work_folder
        self._rules: dict[str, Rules | None] = {}  # by folder

    def __iter__(self) -> Iterator[Entry]:
        """A file's content is its stamp."""
        if not self.file_name:
            yield from self._folders()
        elif entry := self._file(self.file_name, os.stat(f"{self.root}/{self.file_name}")):
            yield entry
        else:
            raise InvalidError(f"{self.root}/{self.file_name} is neither a file nor a folder")

    def may_send_secret(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        rules = self._rules.get(path.removesuffix(name))
        return not rules or rules.names(f"{self.root}/{path}", name)

    def _folders(self) -> Iterator[Entry]:
        rules = Rules.above(Path(self.root)) if self._is_work_folder else None
        folders: list[tuple[str, Rules | None, tuple[str, ...]]] = [("", rules, (self.root,))]
        count = 0
        while folders:
            prefix, rules, real_folders = folders.pop()
            folder, inner = f"{self.root}/{prefix}", []
            rules = self._rules[prefix] = rules and rules.entering(folder[:-1])
            for child in _children(folder):
                path = prefix + child.name
                if child.path == self._home or (rules and self._is_left_out(child, path, rules)):
                    continue
                if (count := count + 1) > MAX_TREE_ENTRIES:
                    raise InvalidError(f"{self.root} has more than {MAX_TREE_ENTRIES:,} entries")
                try:
                    if child.is_symlink() and (link := self._link(child, path)):
                        yield link
                    elif child.is_dir():
                        real = _real_folder(child, real_folders)
                        inner.append((f"{path}/", rules, (*real_folders, real)))
                        yield Entry(path, FOLDER)
                    elif entry := self._file(path, child.stat()):
                        yield entry
                except FileNotFoundError:
                    continue  # an editor's scratch file, gone since the listing
            folders += reversed(inner)

    def _is_left_out(self, child: os.DirEntry[str], path: str, rules: Rules) -> bool:
        slash = "/" if child.is_dir(follow_symlinks=False) else ""
        if child.name == ".git":
            return not rules.names(child.path + slash, child.name + slash)
        if rules.ignores(child.path + slash, child.name + slash):
            self.ignored.append(path + slash)
            return True
        return False

    def _link(self, child: os.DirEntry[str], path: str) -> Entry | None:
        """None for one that is to be followed."""
        target = os.readlink(child.path)
        if within := link_within(self.root, path, target):
            return Entry(path, LINK, 0, within)
        if not self._is_work_folder and os.path.exists(child.path):
            return None
        self.outside_links.append(path)
        return Entry(path, LINK, 0, target)

    def _file(self, path: str, status: os.stat_result) -> Entry | None:
        if not stat.S_ISREG(status.st_mode):
            self.ignored.append(path)  # a socket, a pipe or a device
            return None
        kind = PROGRAM if status.st_mode & stat.S_IXUSR else FILE
        return Entry(path, kind, status.st_size, stamp(status))


def _children(folder: str) -> Iterator[os.DirEntry[str]]:
    """By name, so that files lie in the store's packs in the order in which they are staged."""
    try:
        with os.scandir(folder) as listing:
            children = sorted(listing, key=attrgetter("name"), reverse=True)
    except FileNotFoundError:
        return
    while children:
        yield children.pop()  # each keeps its status, which is large, until it is let go


def _real_folder(child: os.DirEntry[str], above: tuple[str, ...]) -> str:
    real = os.path.realpath(child.path) if child.is_symlink() else f"{above[-1]}/{child.name}"
    if any(f"{folder}/".startswith(f"{real.rstrip('/')}/") for folder in above):
        raise InvalidError(f"{child.path} is a link to a folder that contains it")
    return real
