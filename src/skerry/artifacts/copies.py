"""Trees at a site: brought there whole or not at all, and checked before each use.

    trees/code/DIGEST     jobs get a copy, so versions share their files through hard links
    trees/input/DIGEST    jobs read it in place, so it has files of its own, read-only
    trees/KIND/DIGEST.seal

A seal is a checksum of the tree's listing. It shows a purge of scratch space and, since an input's
includes ctime, any write by a job that got round the read-only bits.
"""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from shlex import quote
from typing import Literal

from skerry.artifacts.archive import HardLink, Member, write_archive
from skerry.artifacts.manifest import FILE, Entry
from skerry.artifacts.store import Store
from skerry.model.errors import SkerryError
from skerry.model.units import format_size
from skerry.sites.site import LONG_PATIENCE, Site

Progress = Callable[[int], None]  # told of each chunk's size

_LISTING = {"code": ("%n %s %Y", "%N %z %m"), "input": ("%n %s %y %z", "%N %z %Fm %Fc")}


@dataclass(frozen=True)
class Tree:
    kind: Literal["code", "input"]
    digest: str

    @classmethod
    def at(cls, path: str) -> "Tree":
        _, kind, digest = path.split("/")
        return cls("code" if kind == "code" else "input", digest)

    @property
    def path(self) -> str:
        return f"trees/{self.kind}/{self.digest}"

    def seal_command(self) -> str:
        gnu, bsd = _LISTING[self.kind]
        # A folder's size and times change as copies of it are made and removed beside it.
        only = "! -type d" if self.kind == "code" else "-mindepth 1"
        return (
            f"if stat -c %n / >/dev/null 2>&1; then set -- -c {quote(gnu)};"
            f" else set -- -f {quote(bsd)}; fi\n"
            f'(cd {self.path} && find . {only} -exec env TZ=UTC0 stat "$@" {{}} +'
            " | LC_ALL=C sort | (md5sum 2>/dev/null || cksum))"
        )


def is_intact(site: Site, tree: Tree) -> bool:
    script = (
        f"[ -d {tree.path} ] && read -r sealed 2>/dev/null <{tree.path}.seal || exit 0\n"
        f'found=$({tree.seal_command()}); [ "$found" != "$sealed" ] || echo intact'
    )
    return site.run(script, LONG_PATIENCE) == "intact\n"


def bring(site: Site, store: Store, tree: Tree, base: Tree | None, progress: Progress) -> None:
    """Send what `base`, an earlier version at the site, lacks, and then put the tree in place."""
    entries = store.manifest(tree.digest).entries
    with _draft(site) as draft:
        if base and is_intact(site, base):
            old = store.manifest(base.digest).entries
            _start_from(site, base, draft, unwanted=set(old).difference(entries))
            kept = set(old)
            entries = [entry for entry in entries if entry not in kept]
        _check_room(site, entries)
        _unpack(site, draft, store.members(entries), tree.kind == "code", progress)
        _publish(site, draft, tree)


def bring_members(site: Site, members: Iterable[Member], tree: Tree, progress: Progress) -> None:
    """The same for a tree that is not in the store, such as another site's folder."""
    with _draft(site) as draft:
        _unpack(site, draft, members, tree.kind == "code", progress)
        _publish(site, draft, tree)


def duplicate(site: Site, path: str, tree: Tree) -> None:
    """The same for a folder that is at this very site."""
    with _draft(site) as draft:
        lock = f"find {draft}/tree -type f -exec chmod a-w {{}} +"
        site.run(f"mkdir -p {draft} && cp -pRP {quote(path)} {draft}/tree && {lock}", LONG_PATIENCE)
        _publish(site, draft, tree)


def restore(site: Site, members: Iterable[Member], path: str) -> None:
    """Put a writable tree at `path`, in place of what is there."""
    with _draft(site) as draft:
        _unpack(site, draft, members, True, lambda size: None)
        site.run(_swap(draft, path))


def free_disk(site: Site) -> int | None:
    columns = site.run("df -Pk . | tail -n 1").split()
    return int(columns[3]) * 1024 if len(columns) > 3 and columns[3].isdecimal() else None


@contextmanager
def _draft(site: Site) -> Iterator[str]:
    draft = f"drafts/{secrets.token_hex(8)}"
    try:
        yield draft
    finally:
        with suppress(SkerryError):
            site.remove(draft)


def _start_from(site: Site, base: Tree, draft: str, unwanted: Iterable[Entry]) -> None:
    how = "-al" if base.kind == "code" else "-a"
    copy = f"cp {how} {base.path} {draft}/tree 2>/dev/null"
    fresh_copy = f"rm -rf {draft}/tree && cp -pRP {base.path} {draft}/tree"
    site.feed(
        f"mkdir -p {draft} && {{ {copy} || {{ {fresh_copy}; }}; }} &&"
        f" cd {draft}/tree && xargs -0 rm -rf --",
        [b"".join(os.fsencode(entry.path) + b"\0" for entry in unwanted)],
    )


def _check_room(site: Site, entries: list[Entry]) -> None:
    size = sum(entry.size for entry in entries)
    if size > 64 * 1024**2 and (free := free_disk(site)) is not None and free < size:
        sizes = f"{format_size(size)} is needed and {format_size(free)} is free"
        raise SkerryError(f"no room in {site.root} at {site.name}: {sizes}")


def _unpack(
    site: Site, draft: str, members: Iterable[Member], writable: bool, progress: Progress
) -> None:
    def inside(entry: Entry) -> Entry:
        content = f"tree/{entry.content}" if isinstance(entry, HardLink) else entry.content
        return entry._replace(path=f"tree/{entry.path}", content=content)

    def counted(chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            progress(len(chunk))
            yield chunk

    # tar is content with a stream that was cut between two members, so a last one proves the end.
    last: list[Member] = [(Entry("whole", FILE), ())]
    archive = write_archive(chain(((inside(e), data) for e, data in members), last), writable)
    site.feed(
        f"mkdir -p {draft}/tree && cd {draft} && umask 022 && tar -xof - && [ -e whole ]",
        counted(archive),
    )


def _publish(site: Site, draft: str, tree: Tree) -> None:
    site.run(
        f"rm -f {tree.path}.seal && {_swap(draft, tree.path)} || exit\n"
        f"{tree.seal_command()} >{draft}/seal && mv {draft}/seal {tree.path}.seal",
        LONG_PATIENCE,
    )


def _swap(draft: str, path: str) -> str:
    folder, path = quote(path.rpartition("/")[0]), quote(path)
    return (
        f"mkdir -p {folder} && {{ [ ! -e {path} ] || mv {path} {draft}/old; }}"
        f" && mv {draft}/tree {path}"
    )
