"""Folders that jobs wrote at a site, on their way to the store or to another site."""

from collections.abc import Iterator, Sequence
from shlex import quote

from skerry.artifacts.archive import Member, read_archive
from skerry.artifacts.manifest import FOLDER, LINK, Entry, Manifest, link_within
from skerry.artifacts.store import Store
from skerry.artifacts.unpack import guarded
from skerry.sites.site import LONG_PATIENCE, Site

# What a job made unreadable is still ours, and the next try gets it.
_UNLOCK = "find . -type d -exec chmod u+rx {} \\; -o -type f ! -perm -400 -exec chmod u+r {} +"


def read_folder(site: Site, path: str) -> Iterator[Member]:
    """Its members, with the links that stay inside it made relative."""
    script = f"cd {quote(path)} || exit; tar -cf - . && exit; {_UNLOCK}; exit 1"
    for entry, chunks in guarded(read_archive(site.stream(script))):
        if entry.kind == LINK:
            target = link_within(f"{site.root}/{path}", entry.path, entry.content)
            entry = entry._replace(content=target or entry.content)
        yield entry, chunks


def folder_size(site: Site, path: str) -> int:
    used = site.run(f"du -sk {quote(path)} 2>/dev/null; true", LONG_PATIENCE).split()
    return int(used[0]) * 1024 if used and used[0].isdecimal() else 0


def absorb(store: Store, sites: Sequence[Site], path: str, before: Sequence[Entry]) -> Manifest:
    """Store the folder that each of the sites has at `path`, as one tree."""
    manifest = Manifest(merge([store.add_files(read_folder(site, path)) for site in sites], before))
    store.add_tree(manifest)
    return manifest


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
