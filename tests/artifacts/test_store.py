"""The store, in a folder and in a bucket."""

import shutil

import pytest

from skerry.artifacts.buckets import BucketShelf
from skerry.artifacts.folders import absorb
from skerry.artifacts.manifest import FILE, FOLDER, Entry
from skerry.artifacts.store import DamagedStoreError
from skerry.artifacts.sweeping import sweep
from skerry.artifacts.unpack import unpack
from tests.artifacts.trees import MIB, as_people_have_them, contents, noise, shards, write


@pytest.fixture(params=["folder", "bucket"])
def store(request, store):
    if request.param == "bucket":
        store.shelf = BucketShelf(request.getfixturevalue("bucket").uri)
    return store


def stored(store):
    return sum(size for _, size in store.shelf.listing("packs"))


def members(files):
    return [(Entry(name, FILE, len(data)), [data]) for name, data in files.items()]


def test_a_tree_comes_back_as_it_went_in(store, keep, tmp_path):
    folder = as_people_have_them(tmp_path / "in")
    unpack(store.members(store.manifest(keep(folder).digest)), tmp_path / "out")
    assert contents(tmp_path / "out") == contents(folder)


def test_bytes_are_stored_once(store):
    files = {"small": noise(MIB), "large": noise(9 * MIB)}
    absorb(store, [members(files | {"twin": files["small"], "large twin": files["large"]})])
    size = stored(store)
    absorb(store, [members({f"renamed {name}": data for name, data in files.items()})])
    assert 10 * MIB < size == stored(store) < 10.1 * MIB


@pytest.mark.parametrize("name", ["small", "large"])
@pytest.mark.parametrize("harm", ["flipped", "cut", "gone"])
def test_damage_is_never_read_whole_and_the_next_upload_mends_it(store, keep, tmp_path, name, harm):
    data = noise(9 * MIB if name == "large" else 5000)
    folder = write(tmp_path / "in", {name: data})
    manifest = keep(folder)
    [(pack, _)] = store.shelf.listing("packs")
    whole = store.shelf.get(pack)
    store.shelf.remove(pack)
    if harm != "gone":
        store.shelf.put(
            pack, [whole[:999], b"" if harm == "cut" else bytes([~whole[999] & 255]) + whole[1000:]]
        )
    received = 0
    with pytest.raises(DamagedStoreError, match=f"{name!r} is damaged"):
        for _, chunks in store.members(manifest):
            for chunk in chunks:
                received += len(chunk)
    assert received < len(data)
    assert [b"".join(chunks) for _, chunks in store.members(keep(folder))] == [data]


def test_a_sweep_frees_what_no_wanted_tree_holds(store, keep, tmp_path):
    folder = shards(tmp_path / "in", count=30)
    write(folder, {"large": noise(9 * MIB)})
    old = keep(folder)
    assert sweep(store, lambda: {old.digest}) == 0
    for name in ("part-0", "part-1"):
        shutil.rmtree(folder / name)
    (folder / "large").unlink()
    new = keep(folder)

    assert sweep(store, lambda: {new.digest}) > 14 * MIB
    assert stored(store) < 2.6 * MIB
    assert [name for name, _ in store.shelf.listing("trees")] == [f"trees/{new.digest}"]
    unpack(store.members(new), tmp_path / "out")
    assert contents(tmp_path / "out") == contents(folder)
    assert len(store.add_tree(old)) == 21


def test_a_sweep_spares_a_tree_that_came_while_it_looked(store, keep, tmp_path):
    manifest, answers = keep(shards(tmp_path / "in", count=3)), iter([False, True])
    assert sweep(store, lambda: {manifest.digest} if next(answers) else set()) == 0
    assert not store.damaged(manifest)


def test_what_hosts_wrote_apart_is_merged(store):
    def tree(**files):
        return [(Entry("d", FOLDER), ()), *members({f"d/{k}": v for k, v in files.items()})]

    before = absorb(store, [tree(kept=b"0", edited=b"0", removed=b"0")])
    first = tree(kept=b"0", edited=b"1", removed=b"0", both=b"a", same=b"s")
    second = tree(kept=b"0", edited=b"0", both=b"b", same=b"s")
    merged = store.members(absorb(store, [first, second], before))
    assert {entry.path[2:]: b"".join(data) for entry, data in merged if entry.is_file} == {
        "kept": b"0",
        "edited": b"1",
        "both": b"a",
        "both.rank1": b"b",
        "same": b"s",
    }
