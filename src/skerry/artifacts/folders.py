"""Folders that jobs wrote at a site, on their way to the store or to another site."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from shlex import join, quote

from skerry.artifacts import listings
from skerry.artifacts.archive import TAR, HardLink, Member, read_archive
from skerry.artifacts.drafts import batches
from skerry.artifacts.manifest import FOLDER, LINK, Entry, Manifest, link_within
from skerry.artifacts.store import Store
from skerry.artifacts.unpack import guarded
from skerry.sites.site import LONG_PATIENCE, Site

Choice = Callable[[Iterable[Entry]], Iterable[Entry]]

# What a job made unreadable is still ours.
_UNLOCK = (
    "find . -type d ! -perm -500 -exec chmod u+rx {} \\;"
    " -o -type f ! -perm -400 -exec chmod u+r {} + 2>/dev/null"
)


def read_folder(
    site: Site, path: str, is_live: bool = False, choose: Choice | None = None, size: int = 0
) -> Iterator[Member]:
    """In a folder that a job is still writing to, a file may change as it is read: status 1."""
    unlock = f"cd {quote(path)} || exit; {_UNLOCK}"

    def packed(start: str, names: Iterable[str], about: int) -> Iterator[Member]:
        script = f"{start}; {TAR} -cf - {join(names)} || [ $? -le {is_live:d} ]"
        return read_archive(site.stream(script, about))

    def chosen(choose: Choice) -> Iterator[Member]:
        site.run(f"{unlock}; true", LONG_PATIENCE)
        entries = list(choose(listings.entries(site, path, "edits", is_live)))
        yield from ((entry, ()) for entry in entries if entry.kind == FOLDER)
        for batch in batches(entry for entry in entries if entry.kind != FOLDER):
            names, about = (f"./{entry.path}" for entry in batch), sum(e.size for e in batch)
            yield from packed(f"cd {quote(path)} || exit", names, about)

    members = chosen(choose) if choose else packed(unlock, ["."], size)
    return with_relative_links(guarded(members), f"{site.root}/{path}")


def with_relative_links(members: Iterable[Member], root: str) -> Iterator[Member]:
    """Links that stay inside the folder must still do so when it has moved."""
    for entry, chunks in members:
        if entry.kind == LINK:
            target = link_within(root, entry.path, entry.content)
            entry = entry._replace(content=target or entry.content)
        yield entry, chunks


def folder_size(site: Site, path: str) -> int:
    """As it would travel: a sparse or compressed file takes less room than that."""
    used = site.run(
        f"cd {quote(path)} || exit; {_UNLOCK}\n"
        f"{listings.command('.', 'edits')} 2>/dev/null | {listings.TOTALS}",
        LONG_PATIENCE,
    ).split()
    return int(used[0]) if used and used[0].isdecimal() else 0


def absorb(
    store: Store, trees: Iterable[Iterable[Member]], before: Iterable[Entry] = (), origin: str = ""
) -> Manifest:
    """Store the folders, which several hosts wrote, as one tree."""
    with store.adding():
        stored = [_resolved(store.add_files(members)) for members in trees]
        manifest = Manifest.of(stored[0] if len(stored) == 1 else merge(stored, list(before)))
        store.add_tree(manifest, origin)
    return manifest


def _resolved(entries: Iterable[Entry]) -> list[Entry]:
    """With each hard link as a file of its own."""
    found: dict[str, Entry] = {}
    for entry in entries:
        is_link = isinstance(entry, HardLink)
        found[entry.path] = found[entry.content]._replace(path=entry.path) if is_link else entry
    return list(found.values())


def merge(trees: Sequence[Sequence[Entry]], before: Sequence[Entry]) -> list[Entry]:
    """What one shared folder would hold, had each host made its changes to `before` there.

    Where two hosts wrote different things at one path, the later host's gets a suffix.
    """
    untouched = set(before).intersection(*trees)
    was = set(before)
    merged: dict[str, Entry] = {}
    for host, tree in enumerate(trees):
        moved = {"": ""}
        for entry in sorted(tree):
            parent, slash, name = entry.path.rpartition("/")
            if entry in was and entry not in untouched and not _holds_news(entry, tree, was):
                continue  # another host changed or removed it
            placed = entry._replace(path=moved[parent] + slash + name)
            while merged.setdefault(placed.path, placed) != placed:
                placed = placed._replace(path=f"{placed.path}.rank{host}")
            moved[entry.path] = placed.path
    return list(merged.values())


def _holds_news(entry: Entry, tree: Sequence[Entry], was: set[Entry]) -> bool:
    inside = f"{entry.path}/"
    return entry.kind == FOLDER and any(e.path.startswith(inside) and e not in was for e in tree)
