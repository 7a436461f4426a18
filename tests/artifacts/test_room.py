"""Limits, full disks and eviction."""

import pytest

from tests.artifacts.trees import CHECKSUM, MIB, checksum, shards, staged
from tests.driver import until


@pytest.fixture
def data(skerry):
    """The datasets a to d, of 4 MiB and 16 files each."""
    for name in "abcd":
        skerry.client.data.add(name, shards(skerry.folder / name, count=16, seed=name))
    return skerry.client.data


def there(data):
    return "".join(one["name"] for one in data if one["copies"])


@pytest.mark.parametrize("bound", ["storage", "files", "disk"])
def test_the_least_recently_used_goes_unless_it_is_pinned(skerry, local, small_disk, data, bound):
    limits = {"storage": {"storage": "13MiB"}, "files": {"files": 50}}
    entry = {"limits": limits[bound]} if bound in limits else {"root": str(small_disk("size=14m"))}
    [root] = local(east=entry)
    data.stage("a", "east", pin=True)
    data.stage("b", "east")
    data.stage("c", "east")
    skerry.kill_server()
    skerry.run({"inputs": {"d": "dataset:b"}, "run": "true"})
    data.stage("d", "east")
    assert (there(data), len(staged(root))) == ("abd", 3)

    for name in "bd":
        data.stage(name, "east", pin=True)
    assert "no room" in skerry("data", "stage", "c", "--to", "east", code=1).stderr
    data.stage("a", "east", pin=False)
    data.stage("c", "east")
    assert there(data) == "bcd"


def test_a_job_waits_for_room_that_another_holds(skerry, local, data, tmp_path):
    local(east={"limits": {"storage": "5MiB"}})
    wait = f"echo began; until [ -e {tmp_path}/go ]; do sleep 0.1; done; {CHECKSUM}"
    first = skerry.submit({"inputs": {"d": "dataset:a"}, "run": wait})
    skerry.await_log(first, "began")
    second = skerry.submit({"inputs": {"d": "dataset:b"}, "run": CHECKSUM})
    until(lambda: any("until other jobs there have ended" in one for one in skerry.history(second)))
    assert "a job needs it" in skerry("data", "rm", "a", "--from", "east", code=1).stderr
    assert data.gc(idle_for=0)["clusters"] == {"east": 0}

    (tmp_path / "go").touch()
    for job, name in ((first, "a"), (second, "b")):
        assert skerry.wait(job).state == "succeeded"
        assert skerry.logs(job).endswith(checksum(skerry.folder / name))


def test_jobs_that_each_hold_half_of_what_they_need_take_turns(skerry, local, data):
    local(east={"limits": {"storage": "9MiB"}})
    data.stage("a", "east")
    data.stage("c", "east")
    jobs = skerry.submit("""
        {inputs: {x: 'dataset:a', y: 'dataset:b'}, run: 'true'}
        ---
        {inputs: {x: 'dataset:c', y: 'dataset:d'}, run: 'true'}
    """)
    assert [skerry.wait(job, 120).state for job in jobs] == ["succeeded"] * 2


def test_a_job_that_cannot_fit_goes_elsewhere_or_says_why(skerry, local, data):
    local(small={"limits": {"storage": "5MiB"}}, large={})
    job = {"inputs": {"x": "dataset:a", "y": "dataset:b"}, "run": "echo $SKERRY_CLUSTER"}
    failed = skerry.run(job, "--on", "small", code=None)
    assert failed.returncode and "no room for 4 MiB within the limit of 5 MiB" in failed.stderr
    assert skerry.run(job).stdout == "large\n"


def test_the_only_copy_is_kept(skerry, local, data, tmp_path):
    local(east={}, west={"limits": {"storage": "5MiB"}})
    folder = shards(tmp_path / "theirs", count=16)
    data.add("e", at={"east": str(folder)})
    data.stage("e", "west")
    expected = checksum(folder)
    folder.rename(tmp_path / "purged")
    assert "no room" in skerry("data", "stage", "a", "--to", "west", code=1).stderr
    assert skerry.run({"inputs": {"d": "dataset:e"}, "run": CHECKSUM}).stdout == expected

    (tmp_path / "purged").rename(folder)
    data.stage("a", "west")


def test_gc_takes_old_copies_and_strays_of_ours_and_nothing_else(skerry, local, data):
    [root] = local(east={})
    skerry.run({"workdir": "a", "inputs": {"d": "dataset:b"}, "run": 'echo 1 >"$SKERRY_OUTPUT/o"'})
    data.stage("c", "east", pin=True)
    ours = staged(root)[0].parts[-3]
    strays = [root / f"trees/{ours}/input/{'0' * 64}", root / f"drafts/{ours}/code-{'1' * 64}"]
    others = [root / f"trees/another/input/{'0' * 64}", root / "notes"]
    for folder in strays + others:
        folder.mkdir(parents=True)
    assert data.gc()["bytes_freed"] == 0
    assert [folder.exists() for folder in strays + others] == [False, False, True, True]

    assert data.gc(idle_for=0)["clusters"] == {"east": 8 * MIB}
    assert (there(data), staged(root, "code")) == ("c", [])
    assert skerry.client.job(1).fetch(skerry.folder / "out") == 1


def test_clusters_that_share_a_root_respect_what_the_other_needs(skerry, local, valve, tmp_path):
    local(short={"root": str(tmp_path / "both")}, long={"root": str(tmp_path / "both")})
    folder = shards(skerry.folder / "code", count=8)
    job = {"workdir": "code", "run": f"SKERRY_INPUT_D=.; {CHECKSUM}"}
    valve.shut(after=MIB)
    held, first = skerry.submit(job, "--on", "long", "--hold"), skerry.submit(job, "--on", "short")
    valve.await_reached()
    valve.open()
    assert skerry.wait(first).state == "succeeded"
    skerry.await_state(held, "held")
    assert not any("cannot stage" in line for one in (held, first) for line in skerry.history(one))

    [needed] = staged(tmp_path / "both", "code")
    (folder / "new").touch()
    skerry.run(job, "--on", "short")
    skerry.client.data.gc(idle_for=0)
    assert needed in staged(tmp_path / "both", "code")


def test_gc_takes_a_prepared_folder_once_no_job_anywhere_has_used_it(skerry, local, tmp_path):
    [root] = local(east={})
    job = {"prepare": f"echo >>{tmp_path}/runs; head -c 1M /dev/zero >$SKERRY_PREPARED/f"}
    held = skerry.submit(job | {"run": "true"}, "--hold")
    skerry.await_state(held, "held")
    assert skerry.client.data.gc(idle_for=0)["clusters"] == {"east": 0}
    skerry("cancel", held)
    skerry.wait(held)
    assert skerry.client.data.gc()["clusters"] == {"east": 0}

    until(lambda: skerry.client.data.gc(idle_for=0)["clusters"]["east"] >= MIB)
    assert not any((root / "prepared").iterdir())
    assert skerry.run(job | {"run": "wc -c <$SKERRY_PREPARED/f"}).stdout == f"{MIB}\n"
    assert (tmp_path / "runs").read_text() == "\n\n"
