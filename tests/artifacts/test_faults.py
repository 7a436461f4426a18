"""Whatever breaks in mid-transfer, a job sees the whole dataset or does not start."""

import json
from contextlib import suppress

import pytest

from tests.artifacts.trees import CHECKSUM, MIB, checksum, shards, staged
from tests.driver import until

JOB = {"inputs": {"d": "dataset:d"}, "run": CHECKSUM}


@pytest.fixture
def folder(skerry, valve):
    """The dataset d, of 48 MiB. Its transfer stops after 12."""
    skerry.client.data.add("d", folder := shards(skerry.folder / "d", count=192))
    valve.shut(after=12 * MIB)
    return folder


def assert_ran_once_on(skerry, job, folder):
    status = skerry.wait(job, 120)
    assert (status.state, status.attempts, skerry.logs(job)) == ("succeeded", 1, checksum(folder))


def test_jobs_share_one_transfer_and_a_cancel_stops_it_for_none_of_the_others(
    skerry, valve, folder
):
    jobs = [skerry.submit(JOB) for _ in range(3)]
    valve.await_reached()
    [transfer] = skerry.client.data.versions("d")[0]["transfers"]
    assert 0 < transfer["sent"] < transfer["size"] == 48 * MIB
    assert " left)" in skerry("data", "ls").stdout
    skerry("cancel", jobs[0])
    staging = skerry.start("data", "stage", "d", "--to", "local", "--json")
    until(lambda: skerry.status(jobs[0]).state == "cancelled")
    valve.open()
    assert json.loads(staging.communicate(timeout=120)[0])["bytes_sent"] < 49 * MIB
    for job in jobs[1:]:
        assert_ran_once_on(skerry, job, folder)


def test_the_server_is_killed(skerry, valve, folder):
    job = skerry.submit(JOB)
    valve.await_reached()
    root = skerry.home / "sites/local"
    until(lambda: len(list(root.glob("drafts/**/*.bin"))) > 40)
    skerry.kill_server()
    assert not staged(root)

    (valve.folder / "reached").unlink()
    assert skerry.status(job).state == "staging"
    valve.await_reached()  # by a second tar, while the first is still there
    [transfer] = skerry.client.data.versions("d")[0]["transfers"]
    assert transfer["size"] < 39 * MIB
    valve.open()
    assert_ran_once_on(skerry, job, folder)


def test_the_disk_fills(skerry, local, small_disk, valve, folder):
    [disk] = local(east={"root": str(small_disk("size=64m"))})
    job = skerry.submit(JOB)
    valve.await_reached()
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(64 * MIB))
    valve.open()
    status = skerry.wait(job, 120)
    assert (status.state, status.attempts) == ("failed", 0)
    assert "no room in" in status.reason
    assert not staged(disk) and not any(disk.glob("drafts/*/*"))

    (disk / "filler").unlink()
    skerry("retry", job)
    assert_ran_once_on(skerry, job, folder)


def test_a_pack_is_corrupted(skerry, valve, folder):
    job = skerry.submit(JOB)
    valve.await_reached()
    last = min(skerry.home.glob("artifacts/*/packs/*"), key=lambda pack: pack.stat().st_size)
    with last.open("r+b") as file:
        file.seek(-100_000, 2)
        file.write(b"rot")
    valve.open()
    status = skerry.wait(job, 120)
    assert (status.state, status.attempts) == ("failed", 0)
    assert "is damaged" in status.reason and not staged(skerry.home / "sites/local")
    assert "is lost" in skerry("data", "verify", "d", code=1).stdout

    added = skerry("data", "add", "d", "d")
    assert (added.stdout, "stored d: 1 file" in added.stderr) == ("d@1\n", True)
    skerry("retry", job)
    assert_ran_once_on(skerry, job, folder)
