"""What a work folder or an input takes with it."""

import os
import time
from contextlib import nullcontext

import pytest

from skerry.artifacts import hashes
from skerry.artifacts.snapshot import Snapshot
from skerry.model.errors import InvalidError
from tests.artifacts.trees import write

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nabc\n"


@pytest.fixture
def take(tmp_path):
    return lambda folder, is_work_folder=True: Snapshot(folder, tmp_path / "home", is_work_folder)


def files_of(snapshot):
    return {entry.path for entry in snapshot.manifest if entry.is_file}


@pytest.mark.parametrize("start, end", [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "windows"])
def test_ignore_files_as_git_reads_them(take, tmp_path, start, end):
    folder = write(
        tmp_path / "code",
        dict.fromkeys(["a.log", "keep.log", "build/x", "src/build", "src/top", "top", "w.pt"], "")
        | dict.fromkeys(["src/own.txt", ".git/config", "notes.md"], "")
        | {".gitignore": start + end.join(["*.log", "!keep.log", "build/", "/top", "*.pt", ""])}
        | {"src/.gitignore": "own.txt", ".skerryignore": f"{start}!w.pt{end}*.md{end}"},
    )
    snapshot = take(folder)
    rules = {".gitignore", "src/.gitignore", ".skerryignore"}
    assert files_of(snapshot) - rules == {"keep.log", "src/build", "src/top", "w.pt"}
    assert sorted(snapshot.walk.ignored) == ["a.log", "build/", "notes.md", "src/own.txt", "top"]
    assert len(files_of(take(folder, is_work_folder=False))) == 13


def test_the_rules_of_the_repository_above_count(take, tmp_path):
    files = {".git/info/exclude": "mine", ".gitignore": "*.log\nscratch/"}
    names = ["app/a.log", "app/mine", "app/main.py", "scratch/try.py"]
    repository = write(tmp_path / "repository", files | dict.fromkeys(names, ""))
    assert files_of(take(repository / "app")) == {"main.py"}
    assert files_of(take(repository / "scratch")) == {"try.py"}


def test_secrets_stay_behind_unless_they_are_named(take, tmp_path):
    secrets = {
        **dict.fromkeys([".env", "app/.ENV", ".env.local", "prod.env", ".netrc"], "A=1"),
        "id_ed25519": KEY,
        "deploy": f"\ufeff{KEY}",
        "tls.pem": f"CERTIFICATE\n{KEY}",
        "account.json": '{"private_key": "-----BEGIN PRIVATE KEY-----\\nabc"}',
    }
    plain = {".env.example": "A=", "check.py": f"HEADER = {KEY!r}", "id.pub": "ssh-ed25519 A"}
    folder = write(tmp_path / "code", secrets | plain)
    for _ in range(2):  # the second time from the cache
        assert (files_of(take(folder)), set(take(folder).withheld)) == (set(plain), set(secrets))
    write(folder, {".gitignore": "!.env", ".skerryignore": "!id_ed25519"})
    assert files_of(take(folder)) & set(secrets) == {"id_ed25519"}


def test_only_what_changed_is_read_again(take, tmp_path, monkeypatch):
    monkeypatch.setattr(hashes, "COARSE_TICK_NS", hashes.FINE_TICK_NS)
    folder = write(tmp_path / "code", {f"{n}.py": f"x = {n}" for n in range(10)})
    time.sleep(0.05)
    first = take(folder)
    assert (first.files_read, take(folder).files_read) == (10, 0)

    before = (folder / "3.py").stat()
    write(folder, {"3.py": "x = 4"})
    os.utime(folder / "3.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    second = take(folder)
    assert second.files_read == 1
    assert [entry.path for entry in second.manifest.without(first.manifest)] == ["3.py"]


def test_a_file_hashed_within_the_tick_of_its_edit_is_hashed_again(take, tmp_path, monkeypatch):
    monkeypatch.setattr(hashes, "FINE_TICK_NS", 10**12)
    folder = write(tmp_path / "code", {"a": "1"})
    assert [take(folder).files_read for _ in range(2)] == [1, 1]


def test_a_damaged_cache_is_made_anew(take, tmp_path):
    folder = write(tmp_path / "code", {"a": "1"})
    digest = take(folder).manifest.digest
    for file in (tmp_path / "home/hashes").iterdir():
        file.write_bytes(file.read_bytes()[:1])
    assert take(folder).manifest.digest == digest


def test_links_that_lead_out(take, tmp_path):
    """A Hugging Face cache is such a folder."""
    blobs, folder = write(tmp_path / "blobs", {"1": "weights"}), write(tmp_path / "m", {"a": ""})
    (folder / "model.bin").symlink_to("../blobs/1")
    (folder / "more").symlink_to(blobs)
    (folder / "inside").symlink_to(folder / "a")
    os.mkfifo(folder / "pipe")
    as_input = take(folder, is_work_folder=False)
    assert files_of(as_input) == {"a", "model.bin", "more/1"}
    assert ("inside", "l", 0, "a") in as_input.manifest.entries
    assert as_input.walk.ignored == ["pipe"]
    assert sorted(take(folder).walk.outside_links) == ["model.bin", "more"]

    (folder / "loop").symlink_to(tmp_path)
    with pytest.raises(InvalidError, match="loop is a link to a folder that contains it"):
        take(folder, is_work_folder=False)


def test_a_file_that_changes_or_goes_after_the_listing_is_not_sent_ahead(tmp_path):
    folder, ahead = write(tmp_path / "in", {"edited": "1", "gone": "2", "still": "3"}), []

    def meter(task, size):
        if task.startswith("reading"):
            write(folder, {"edited": "longer"})
            (folder / "gone").unlink()
        return nullcontext(lambda size: None)

    snapshot = Snapshot(
        folder, tmp_path / "home", False, meter, lambda *read: ahead.append(read[1])
    )
    assert {entry.path: entry.size for entry in snapshot.manifest} == {"edited": 6, "still": 1}
    assert ahead == [b"3"]


def test_the_hashes_of_folders_that_are_no_longer_used_are_forgotten(take, tmp_path):
    for name in ("old", "used"):
        take(write(tmp_path / name, {"a": name}))
    for cache in (caches := tmp_path / "home/hashes").iterdir():
        os.utime(cache, (0, 0))
    take(tmp_path / "used")
    take(write(tmp_path / "new", {"a": ""}))
    assert len(list(caches.iterdir())) == 2
