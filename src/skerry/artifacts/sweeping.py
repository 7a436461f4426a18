"""Takes out of a store what no wanted tree holds."""

from collections.abc import Callable
from contextlib import suppress

from skerry.artifacts.archive import PACKED_EXTRA
from skerry.artifacts.manifest import FILE, Entry
from skerry.artifacts.store import DamagedStoreError, Store, pack_name
from skerry.model.errors import NotFoundError

PATIENCE = 20.0  # for uploads and collections to finish


def sweep(store: Store, wanted: Callable[[], set[str]]) -> int:
    """Returns the bytes freed. `wanted` is asked again once the store stands still."""
    before = _sizes(store)
    trees = wanted()
    live = _digests(store, trees)
    sparse = []
    with store.standing_still(PATIENCE):
        newer = wanted() - trees
        live |= _digests(store, newer)
        store.index.drop((), store.index.trees() - trees - newer)
        for pack in store.index.packs():
            places = store.index.in_pack(pack)
            store.index.drop([digest for digest in places if hash(digest) not in live], ())
            used = sum(p.size + PACKED_EXTRA for key, p in places.items() if hash(key) in live)
            if 0 < used < before.get(pack_name(pack), 0) / 2:
                sparse.append(pack)
    for pack in sparse:
        places = store.index.in_pack(pack)
        files = (Entry(digest, FILE, place.size, digest) for digest, place in places.items())
        with store.adding(), suppress(DamagedStoreError):
            for _ in store.add_files(store.members(files), anew=True):
                pass
    with store.standing_still(PATIENCE):
        named = {*map(pack_name, store.index.packs()), *(f"trees/{t}" for t in store.index.trees())}
        after = _sizes(store)
        for name in after.keys() - named:
            store.shelf.remove(name)
    return max(sum(before.values()) - sum(after[name] for name in after.keys() & named), 0)


def _digests(store: Store, trees: set[str]) -> set[int]:
    """As hashes, for their size. A clash only keeps a file for longer.

    A damaged manifest stops the sweep, since what it named could be the only copy.
    """
    found: set[int] = set()
    for tree in trees:
        with suppress(NotFoundError):
            found.update(hash(entry.content) for entry in store.manifest(tree))
    return found


def _sizes(store: Store) -> dict[str, int]:
    return {name: size for part in ("packs", "trees") for name, size in store.shelf.listing(part)}
