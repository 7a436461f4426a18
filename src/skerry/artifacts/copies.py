"""Trees at a site: brought there whole or not at all, checked before each use, and mended.

    trees/OWNER/code/DIGEST     jobs get a copy, so versions may share their files
    trees/OWNER/input/DIGEST    jobs read it in place, so it has files of its own, read-only
    ...DIGEST.list, .seal       its listing as it arrived, and the checksum of that

The seal shows a purge of scratch space and, for an input, any write by a job that got round the
read-only bits. The listing then shows which files to bring again.
"""

import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from shlex import quote
from typing import Literal, NamedTuple

from skerry.artifacts import listings
from skerry.artifacts.archive import PACKED_EXTRA, TAR, Member, write_archive
from skerry.artifacts.drafts import FILE_WORTH, Draft, Progress, counted, removal
from skerry.artifacts.manifest import FILE, FOLDER, Entry, Manifest, Totals
from skerry.artifacts.room import DISK, Disk
from skerry.artifacts.store import Store
from skerry.model.errors import SkerryError, UnreachableError
from skerry.sites.site import LONG_PATIENCE, Site

COSTLY_TO_COPY = 128 * 1024**2

Send = Callable[[Draft, Manifest], None]  # puts these entries into the draft


@dataclass(frozen=True)
class Tree:
    owner: str  # the installation, since two may share a site and each removes what it likes
    kind: Literal["code", "input"]
    digest: str

    @classmethod
    def at(cls, path: str) -> "Tree":
        _, owner, kind, digest = path.split("/")
        return cls(owner, "code" if kind == "code" else "input", digest)

    @property
    def path(self) -> str:
        return f"trees/{self.owner}/{self.kind}/{self.digest}"

    @property
    def draft_name(self) -> str:
        return f"{self.owner}/{self.kind}-{self.digest}"

    def listing(self, folder: str = "") -> str:
        return listings.command(folder or self.path, "edits" if self.kind == "code" else "writes")

    def matches_seal(self, folder: str = "") -> str:
        """A shell condition."""
        found = f"$( {self.listing(folder)} 2>&1 | {listings.SEAL})"
        return f'{{ read -r sealed <{self.path}.seal && [ "{found}" = "$sealed" ]; }} 2>/dev/null'

    def has_all_entries(self) -> str:
        """A weaker condition, which any `find` answers alike."""
        found = f"$(cd {self.path} && find . -mindepth 1 | wc -l)"
        return f"[ -f {self.path}.list ] && [ $(({found} + 0)) -ge $(wc -l <{self.path}.list) ]"


class Base(NamedTuple):
    """An earlier version at the site, to start from."""

    tree: Tree
    manifest: Manifest
    is_spare: bool  # nothing needs it, so it is turned into the new one


def is_worth_giving_up(old: Manifest, new: Manifest) -> bool:
    """Whether copying the old version costs far more than bringing it back one day would."""
    whole, lost = old.totals.weight(FILE_WORTH), old.without(new).totals.weight(FILE_WORTH)
    return whole >= max(COSTLY_TO_COPY, 4 * lost)


def is_intact(site: Site, tree: Tree) -> bool:
    return listings.holds(site, tree.matches_seal())


def bring(
    site: Site, tree: Tree, manifest: Manifest, base: Base | None, send: Send, progress: Progress
) -> None:
    """Send what the site lacks, and then put the tree in place."""
    draft = Draft(site, tree.draft_name, tree.kind == "code", progress)
    found, *disk = site.run(
        f"[ ! -f {tree.path}.list ] || [ ! -d {tree.path} ] || printf 'damaged '\n"
        f'for one in {draft.home}/*/tree; do [ ! -d "$one" ] || printf begun; done; echo; {DISK}'
    ).split("\n")
    wanted, kept = _weed(site, tree, manifest) if "damaged" in found else (manifest, None)
    if "begun" in found:
        missing = draft.resume(wanted)
    elif base and kept is None:
        missing = _start_from(base, draft, manifest, Disk.parse(site, disk))
    else:
        missing = wanted
    Disk.parse(site, disk).require(missing.totals, less=sum(draft.begun.values()))
    send(draft, missing)
    if kept is None:
        _publish(draft, tree, manifest.totals)
    else:
        _mend(draft, tree, manifest.totals, wanted, kept)


def bring_members(site: Site, tree: Tree, members: Iterable[Member], progress: Progress) -> None:
    """The same for a tree of which there is no manifest. After a cut it starts afresh."""
    draft = Draft(site, tree.draft_name, tree.kind == "code", progress)
    draft.discard()
    draft.unpack(members)
    _publish(draft, tree, None)


def restore(site: Site, members: Iterable[Member], path: str) -> None:
    """Put a writable tree at `path`, in place of what is there."""
    draft = Draft(site, secrets.token_hex(8), writable=True)
    try:
        draft.unpack(members)
        site.run(_swap(draft, path))
    finally:
        with suppress(SkerryError):
            draft.discard()


def update(site: Site, store: Store, folder: str, old: str, new: str, progress: Progress) -> None:
    """Turn a writable copy of one stored tree into another, in place. Other files in it stay."""
    before, after = store.manifest(old) if old else Manifest.of(()), store.manifest(new)
    gone, fresh = before.without(after).entries, after.without(before)
    replaced = {entry.path for entry in fresh}
    # A folder that the user's own files keep from being empty stays.
    emptied = [quote(f"./{e.path}") for e in reversed(gone) if e.kind == FOLDER]
    unwanted = [e.path for e in gone if e.kind != FOLDER or e.path in replaced]
    mark = f".skerry-{secrets.token_hex(8)}"  # proves that the stream was not cut
    archive = write_archive(chain(store.members(fresh), [(Entry(mark, FILE), ())]))
    site.feed(
        f"cd {quote(folder)} && {removal('.', unwanted)} || exit\n"
        f'for one in {" ".join(emptied)}; do rmdir "$one" 2>/dev/null; done\n'
        f"umask 022 && {TAR} -xof - && rm {mark}",
        counted(archive, progress),
        about=fresh.totals.weight(PACKED_EXTRA),
    )


def free_disk(site: Site) -> int | None:
    return Disk.parse(site, site.run(DISK).split("\n")).size


def remove(site: Site, trees: Iterable[Tree]) -> None:
    """The seal goes first, so that what a cut leaves never passes for the tree."""
    for tree in trees:
        site.remove(
            f"{tree.path}.seal", f"{tree.path}.list", tree.path, f"drafts/{tree.draft_name}"
        )


def _start_from(base: Base, draft: Draft, manifest: Manifest, disk: Disk) -> Manifest:
    """Returns what is still missing. The draft gets its tree only once nothing in it is wrong."""
    old, seed = base.tree, f"{draft.folder}/seed"
    copy = f"{{ rm -rf {seed} && cp -pRP {old.path} {seed}; }}"
    if base.is_spare:
        take = f"mv {old.path} {seed} && {old.matches_seal(seed)}"
    elif old.kind == "code":
        take = f"{{ cp -al {old.path} {seed} || {copy}; }} && {old.matches_seal()}"
    else:
        disk.require(manifest.totals)
        take = f"{{ cp -a --reflink=auto {old.path} {seed} || {copy}; }} && {old.matches_seal()}"
    unwanted = removal(seed, (entry.path for entry in base.manifest.without(manifest)))
    said = draft.site.run(
        f"mkdir -p {draft.folder} && {{ {take}; }} 2>/dev/null && {unwanted} &&"
        f" mv {seed} {draft.tree} && echo begun\n"
        f"rm -rf {seed} {f'{old.path}.seal {old.path}.list' if base.is_spare else ''}",
        LONG_PATIENCE,
    )
    return manifest.without(base.manifest) if said else manifest


def _weed(site: Site, tree: Tree, manifest: Manifest) -> tuple[Manifest, set[int]]:
    """Remove whatever is not as it arrived. Returns what that leaves missing, and what it kept."""
    arrived = set(map(hash, listings.records(site.download(f"{tree.path}.list"))))
    unlock = f"find {tree.path} -type d ! -perm -700 -exec chmod u+rwx {{}} \\;"
    kept, shapes, unwanted = set(), set(), []
    for record in listings.records(site.stream(f"{unlock}; {tree.listing()}")):
        entry = listings.entry_of(record)
        if entry and hash(record) in arrived:
            kept.add(hash(record))
            shapes.add(hash(listings.shape(entry)))
        else:
            unwanted.append(listings.path_of(record))
    site.run(removal(tree.path, unwanted), LONG_PATIENCE)
    missing = (entry for entry in manifest if hash(listings.shape(entry)) not in shapes)
    return Manifest.of(missing, manifest.source), kept


def _mend(draft: Draft, tree: Tree, totals: Totals, brought: Manifest, kept: set[int]) -> None:
    """In place, since jobs may be reading its other files."""
    site, listing = draft.site, f"{draft.folder}/list"
    merge = f"{draft.tree}/. {tree.path}"
    new = {entry.path for entry in brought}
    for record in listings.records(
        site.stream(
            f"mkdir -p {draft.tree} && {{ cp -al {merge} 2>/dev/null || cp -pRPf {merge}; }} &&"
            f" rm -rf {draft.tree} && {tree.listing()} >{listing} && cat {listing}"
        )
    ):
        if hash(record) not in kept and listings.path_of(record) not in new:
            raise UnreachableError(f"something keeps writing to {listings.path_of(record)!r}")
    _seal(draft, tree, totals, "true", "true")


def _publish(draft: Draft, tree: Tree, totals: Totals | None) -> None:
    listing = f"mkdir -p {draft.tree} && {tree.listing(draft.tree)} >{draft.folder}/list"
    swap = f"rm -f {tree.path}.seal {tree.path}.list && {_swap(draft, tree.path)}"
    _seal(draft, tree, totals, listing, swap)


def _seal(draft: Draft, tree: Tree, totals: Totals | None, listing: str, placing: str) -> None:
    folder, expected = draft.folder, f"{totals.size} {totals.entries}" if totals else "$found"
    draft.site.run(
        f"{listing} && found=$({listings.TOTALS} <{folder}/list) || exit\n"
        f'if [ "$found" != "{expected}" ]; then\n'
        f'  echo "the bytes and entries that arrived are $found, and not {expected}" >&2; exit 1\n'
        f"fi\n({listings.SEAL}) <{folder}/list >{folder}/seal && {placing} &&"
        f" mv {folder}/list {tree.path}.list && mv {folder}/seal {tree.path}.seal || exit\n"
        f"rm -rf {draft.home} 2>/dev/null; true",
        LONG_PATIENCE,
    )


def _swap(draft: Draft, path: str) -> str:
    folder, path = quote(path.rpartition("/")[0]), quote(path)
    return (
        f"mkdir -p {folder} && {{ [ ! -e {path} ] || mv {path} {draft.folder}/old; }}"
        f" && mv {draft.tree} {path}"
    )
