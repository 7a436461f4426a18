"""A dataset's next version at a cluster that has the last one."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.artifacts.trees import CHECKSUM, MIB, checksum, noise, shards, staged, write

SMALL = 2 * MIB  # more than any difference here, and far less than the whole


@pytest.fixture
def folder(skerry):
    """Large enough that a copy of it is worth avoiding."""
    return write(shards(skerry.folder / "d", count=4200, size=100), {"large": noise(4 * MIB)})


def add_next(skerry, folder, **where):
    write(folder, {"part-0/0000.bin": "edited", "new": "added"})
    (folder / "part-1/0001.bin").unlink()
    skerry.client.data.add("d", *([] if where else [folder]), **where)


def versions_at(skerry, cluster):
    views = skerry.client.data.versions("d")
    return [v["version"] for v in views if any(c["cluster"] == cluster for c in v["copies"])]


def read(skerry, source):
    return skerry.run({"inputs": {"d": source}, "run": CHECKSUM}).stdout


def test_an_idle_copy_becomes_the_next_version_and_comes_back_as_cheaply(skerry, local, folder):
    [root] = local(east={"limits": {"storage": "6MiB"}})  # which has no room for two
    data, first = skerry.client.data, checksum(folder)
    data.add("d", folder)
    data.stage("d", "east")
    inode = (staged(root)[0] / "large").stat().st_ino
    add_next(skerry, folder)
    for version, expected in ((2, checksum(folder)), (1, first)):
        assert data.stage(f"d@{version}", "east")["bytes_sent"] < SMALL
        [tree] = staged(root)
        assert ((tree / "large").stat().st_ino, versions_at(skerry, "east")) == (inode, [version])
        assert read(skerry, f"dataset:d@{version}") == expected


@pytest.mark.parametrize("why", ["pinned", "needed", "the only copy", "very different"])
def test_the_older_copy_stays_if_it_is(skerry, local, folder, why):
    local(east={}, west={})
    data, first = skerry.client.data, checksum(folder)
    where = {"at": {"west": str(folder)}} if why == "the only copy" else {}
    data.add("d", *([] if where else [folder]), **where)
    data.stage("d", "east", pin=why == "pinned")
    if why == "needed":
        job = {"inputs": {"d": "dataset:d"}, "run": "true"}
        skerry.await_state(skerry.submit(job, "--on", "east", "--hold"), "held")
    if why == "very different":
        (folder / "part-2").rename(folder / "part-3")
    add_next(skerry, folder, **where)
    assert data.stage("d", "east")["bytes_sent"] < SMALL
    assert versions_at(skerry, "east") == [1, 2]
    assert read(skerry, "dataset:d@1") == first


def test_two_clusters_do_not_both_give_up_the_last_copies(skerry, local, folder):
    local(home={}, east={}, west={})
    data, first = skerry.client.data, checksum(folder)
    data.add("d", at={"home": str(folder)})
    with ThreadPoolExecutor() as threads:
        list(threads.map(partial(data.stage, "d"), ["east", "west"]))
        add_next(skerry, folder, at={"home": str(folder)})
        list(threads.map(partial(data.stage, "d"), ["east", "west"]))
    assert read(skerry, "dataset:d@1") == first


def test_a_version_that_fails_to_arrive_does_not_cost_the_last_one(skerry, folder):
    data, first = skerry.client.data, checksum(folder)
    data.add("d", folder)
    data.stage("d", "local")
    packs = set(skerry.home.glob("artifacts/*/packs/*"))
    add_next(skerry, folder)
    for new in set(skerry.home.glob("artifacts/*/packs/*")) - packs:
        new.unlink()
    assert "is damaged" in skerry("data", "stage", "d", "--to", "local", code=1).stderr
    assert read(skerry, "dataset:d@1") == first


def test_a_job_goes_where_an_earlier_version_lies(skerry, local):
    local(east={}, north={}, west={})
    folder = write(shards(skerry.folder / "d", count=6), {"large": noise(70 * MIB)})
    skerry.client.data.add("d", folder)
    skerry.client.data.stage("d", "north")
    add_next(skerry, folder)
    job = {"inputs": {"d": "dataset:d"}, "run": "echo $SKERRY_CLUSTER"}
    verdicts = skerry.json("explain", skerry.job_file(job))["verdicts"]
    moves = {one["cluster"]: one["transfers"][0]["bytes_to_move"] for one in verdicts}
    assert moves["north"] == len("edited" + "added") and moves["east"] > 70 * MIB
    assert skerry.run(job).stdout == "north\n"
