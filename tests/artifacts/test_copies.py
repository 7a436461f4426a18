"""Trees at a site that has GNU's tools, and at one that has busybox alone."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import pytest

from skerry.artifacts import copies, folders, routes
from skerry.artifacts.copies import Base, Tree
from skerry.artifacts.manifest import matching
from skerry.artifacts.room import NoRoomError
from skerry.artifacts.routes import Router
from skerry.artifacts.sharing import shared_check
from skerry.artifacts.sources import peer
from skerry.artifacts.sources.source import SourceChangedError, StoreSource
from skerry.artifacts.unpack import unpack
from skerry.model.errors import UnreachableError
from skerry.sites.local import LocalSite
from tests.artifacts.trees import MIB, as_people_have_them, contents, noise, shards, staged, write
from tests.driver import until


class Trip:
    """One transfer. It is cut once `cut_at` bytes have gone."""

    def __init__(self, site, source, manifest, kind="input", base=None, cut_at=None):
        self.tree, self.sent, self.route = Tree("us", kind, manifest.digest), 0, ""
        self.folder, self._cut_at = os.path.join(site.root, self.tree.path), cut_at
        send = partial(Router().send, [source], self._on_route)
        copies.bring(site, self.tree, manifest, base, send, self._progress)
        assert copies.is_intact(site, self.tree)
        assert not os.listdir(f"{site.root}/drafts/us")

    def _on_route(self, route, size):
        self.route = str(route)

    def _progress(self, size):
        self.sent += size
        if self._cut_at and self.sent > self._cut_at:
            raise UnreachableError("cut")


@pytest.fixture
def bring(site, store):
    return partial(Trip, site, StoreSource(store))


@pytest.mark.parametrize("kind", ["code", "input"])
def test_trees_as_people_have_them_go_there_and_back(site, bring, keep, tmp_path, kind):
    folder = as_people_have_them(tmp_path / "in")
    trip = bring(keep(folder), kind)
    assert contents(trip.folder) == contents(folder)
    assert bool(os.stat(f"{trip.folder}/empty").st_mode & 0o200) == (kind == "code")
    unpack(folders.read_folder(site, trip.tree.path), tmp_path / "back")
    assert contents(tmp_path / "back") == contents(folder)


def test_an_empty_tree(bring, keep, tmp_path):
    (tmp_path / "in").mkdir()
    assert os.listdir(bring(keep(tmp_path / "in")).folder) == []


def edit(folder):
    """Every kind of change, and of change of kind."""
    shutil.rmtree(folder / "odd")
    for name in ("empty", "to-folder", "twin-b"):
        (folder / name).unlink()
    write(folder, {"odd": "now a file", "empty/x": "now a folder", "to-folder/y": "no link now"})
    write(folder, {"run.sh": "echo ho", "new\nfile": "new"})
    (folder / "twin-a").chmod(0o755)


@pytest.mark.parametrize("kind, is_spare", [*product(["input", "code"], [False, True])])
def test_a_new_version_moves_only_its_changes(site, bring, keep, tmp_path, kind, is_spare):
    folder = as_people_have_them(tmp_path / "in")
    old, before = keep(folder), contents(folder)
    first = bring(old, kind)
    edit(folder)
    second = bring(keep(folder), kind, Base(first.tree, old, is_spare))
    assert second.sent < 20_000
    assert contents(second.folder) == contents(folder)
    assert copies.is_intact(site, first.tree) != is_spare
    assert is_spare or contents(first.folder) == before


def test_a_damaged_version_is_not_built_on(bring, keep, tmp_path):
    folder = write(tmp_path / "in", {"a": "1", "b": "2"})
    first = bring(old := keep(folder))
    write(first.folder, {"a": "x"}) if os.geteuid() == 0 else os.unlink(f"{first.folder}/a")
    write(folder, {"b": "3"})
    assert contents(bring(keep(folder), base=Base(first.tree, old, False)).folder) == contents(
        folder
    )


def test_an_update_in_place_leaves_the_users_own_files(site, store, bring, keep, tmp_path):
    folder = as_people_have_them(tmp_path / "in")
    write(folder, {"gone/a": "", "stays/a": ""})
    trip = bring(old := keep(folder), "code")
    edit(folder)
    shutil.rmtree(folder / "gone")
    shutil.rmtree(folder / "stays")
    new = keep(folder)
    for one in (folder, trip.folder):
        write(one, {"stays/own": "made there"})
    copies.update(site, store, trip.tree.path, old.digest, new.digest, lambda size: None)
    assert contents(trip.folder) == contents(folder)


def test_only_what_was_purged_or_written_to_is_brought_again(site, bring, keep, tmp_path):
    folder = as_people_have_them(tmp_path / "in")
    trip = bring(manifest := keep(folder))
    file, untouched = f"{trip.folder}/twin-a", os.stat(f"{trip.folder}/large")
    before = os.stat(file)
    os.chmod(file, 0o644)
    write(trip.folder, {"twin-a": "SAME", "added/by a job": "", "odd/line\nbreak.pyc": ""})
    os.chmod(file, before.st_mode)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    shutil.rmtree(f"{trip.folder}/hollow")
    os.unlink(f"{trip.folder}/odd/line\nbreak")
    os.mkfifo(f"{trip.folder}/pipe")
    assert not copies.is_intact(site, trip.tree)

    assert bring(manifest).sent < 20_000
    assert contents(trip.folder) == contents(folder)
    assert os.stat(f"{trip.folder}/large").st_ino == untouched.st_ino


def test_a_cut_transfer_shows_nothing_and_goes_on_where_it_was(site, bring, keep, tmp_path):
    manifest = keep(folder := shards(tmp_path / "in", count=80))
    with pytest.raises(UnreachableError):
        bring(manifest, cut_at=15 * MIB)
    assert not staged(site.root)
    trip = bring(manifest)
    assert trip.sent < 8 * MIB
    assert contents(trip.folder) == contents(folder)


def test_two_streams_make_one_tree_and_fail_together(site, bring, keep, tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "WORTH_SPLITTING", 0)
    manifest = keep(folder := shards(as_people_have_them(tmp_path / "in")))
    feeds, feed = [], site.feed
    monkeypatch.setattr(site, "feed", lambda *given: feeds.append(1) or feed(*given))
    with pytest.raises(UnreachableError):
        bring(manifest, cut_at=5 * MIB)
    assert len(feeds) == 2 and not staged(site.root)
    assert contents(bring(manifest).folder) == contents(folder)


@pytest.mark.parametrize("is_start_sound", [True, False])
def test_so_does_one_large_file(site, bring, keep, tmp_path, is_start_sound):
    manifest = keep(folder := write(tmp_path / "in", {"big": noise(32 * MIB)}))
    with pytest.raises(UnreachableError):
        bring(manifest, cut_at=24 * MIB)
    if not is_start_sound:
        [begun] = (tmp_path / "site root").glob("drafts/*/*/*/tree/big")
        begun.chmod(0o644)
        with begun.open("r+b") as file:
            file.write(b"wrong")
    trip = bring(manifest)
    assert (trip.sent < 12 * MIB) == is_start_sound
    assert contents(trip.folder) == contents(folder)


@pytest.mark.parametrize("route", ["direct", "relayed"])
def test_from_one_site_to_another(site, tmp_path, route, monkeypatch):
    folder = as_people_have_them(tmp_path / "theirs")
    before = contents(folder)
    manifest, seal = peer.pin(site, str(folder), "edits", "output")
    source = peer.PeerSource("far", site, str(folder), "edits", seal)
    if route == "relayed":
        monkeypatch.setattr(source, "puller", lambda *_: None)
    trip = Trip(site, source, manifest)
    assert trip.route == f"{route} from far"
    assert contents(trip.folder) == contents(folder) == before
    assert not os.stat(f"{trip.folder}/large").st_mode & 0o222


def test_a_registered_folders_links_become_what_they_lead_to(site, tmp_path):
    folder, blobs = write(tmp_path / "theirs", {"a": "1"}), write(tmp_path / "blobs", {"b": "2"})
    for name, target in {"in": "a", "out": blobs / "b", "all": blobs, "none": "x"}.items():
        (folder / name).symlink_to(target)
    manifest, seal = peer.pin(site, str(folder), "targets", "at://x")
    trip = Trip(site, peer.PeerSource("far", site, str(folder), "targets", seal), manifest)
    expected = write(tmp_path / "expected", {"a": "1", "in": "1", "out": "2", "all/b": "2"})
    assert contents(trip.folder) == contents(expected)


def test_a_folder_that_changes_while_it_is_read_leaves_nothing(site, tmp_path):
    folder = write(tmp_path / "theirs", {"a": "1", "b": "2"})
    manifest, seal = peer.pin(site, str(folder), "targets", "at://x")

    class Edited(peer.PeerSource):
        def members(self, entries):
            write(folder, {"b": "3"})
            os.utime(folder / "b", (1, 1))
            return super().members(entries)

    with pytest.raises(SourceChangedError):
        Trip(site, Edited("far", site, str(folder), "targets", seal), manifest)
    assert not staged(site.root) and not os.listdir(f"{site.root}/drafts/us")


@pytest.mark.parametrize(
    "options, lack",
    [("size=4m", r"10\.1 MiB is needed and 4 MiB is free"), ("nr_inodes=30", "43 files")],
)
def test_room_is_checked_before_a_byte_moves(store, keep, small_disk, tmp_path, options, lack):
    site = LocalSite("here", str(disk := small_disk(options)))
    with pytest.raises(NoRoomError, match=lack):
        Trip(site, StoreSource(store), keep(shards(tmp_path / "in")))
    site.close()
    assert not os.listdir(disk)


def test_a_check_answers_only_those_who_asked_before_it_began():
    began, go_on, answers = threading.Event(), threading.Event(), iter([True, False])

    def check():
        began.set()
        go_on.wait()
        return next(answers, False)

    with ThreadPoolExecutor(4) as threads:
        first = threads.submit(shared_check, "tree", check)
        began.wait()
        later = [threads.submit(shared_check, "tree", check) for _ in range(3)]
        until(lambda: all(one.running() for one in later))
        go_on.set()
    assert [one.result() for one in (first, *later)] == [True, False, False, False]


def test_a_little_of_any_bytes_goes_inside_the_script(site):
    data = b"-%s\\n$(x)`x`'\"" + bytes(range(256)) + b"\x001"
    site.feed("cat >got", [data[:5], data[5:]], about=len(data))
    assert b"".join(site.download("got")) == data


@pytest.mark.parametrize("is_live", [False, True])
def test_only_the_chosen_files_of_a_folder_are_read(site, tmp_path, is_live):
    folder = as_people_have_them(tmp_path / "in")
    choose = partial(matching, globs=["odd", "twin-[ac]", "0/hollow/"], prefix="0")
    unpack(folders.read_folder(site, str(folder), is_live, choose), tmp_path / "out")
    starts = "odd", "twin-a", "twin-c", "hollow"
    wanted = {name: one for name, one in contents(folder).items() if name.startswith(starts)}
    assert contents(tmp_path / "out") == wanted
