import multiprocessing
import os
import random
import subprocess
import time
from dataclasses import replace
from hashlib import blake2b
from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skerry.storage import AccessDeniedError, Cache, CacheError, ConfigError, NotFoundError, Storage
from skerry.storage.cache import folder
from skerry.storage.cache.store import Lookup
from tests.storage.fake_s3 import FakeS3

MIB = 1 << 20
URI = "s3://b/k"


@pytest.fixture(params=["disk", "memcached"])
def place(request, tmp_path):
    return (
        tmp_path / "cache" if request.param == "disk" else request.getfixturevalue("memcached")[0]
    )


@pytest.fixture
def cached(fake, place):
    fake.objects["k"] = b"old"
    return Storage(fake.endpoint, cache=Cache(place, MIB, max_age="inf"))


def test_hits_do_not_reach_the_server(fake, cached):
    def read_every_way():
        return [
            cached.get(URI),
            cached.get(URI, 1),
            *cached.get_many([URI]),
            cached.open(URI).read(),
        ]

    assert read_every_way() == [b"old", b"ld", b"old", b"old"]
    fake.requests.clear()
    assert read_every_way() == [b"old", b"ld", b"old", b"old"]
    assert [method for method, *_ in fake.requests] == ["HEAD"]


def test_a_write_is_seen_by_other_clients_and_endpoint_names(fake, cached):
    writer = Storage(endpoints={"w": replace(fake.endpoint, session_token="t")}, cache=cached.cache)
    assert [cached.get(URI), cached.get(URI, 1)] == [b"old", b"ld"]
    writer.put(f"w:{URI}", b"new")
    assert [cached.get(URI), cached.get(URI, 1)] == [b"new", b"ew"]
    writer.delete(f"w:{URI}")
    with pytest.raises(NotFoundError):
        cached.get(URI)


def test_a_read_that_races_a_write_does_not_bring_the_old_value_back(fake, cached):
    def write_after_answering(request):
        fake.script()
        answer = request.read()
        cached.put(URI, b"new")
        return answer

    fake.fault = write_after_answering
    assert [cached.get(URI), cached.get(URI)] == [b"old", b"new"]


def test_by_default_someone_elses_change_is_seen_at_once(fake, place):
    storage = Storage(fake.endpoint, cache=place)
    fake.objects["k"] = b"old"
    assert [storage.get(URI), storage.get(URI)] == [b"old", b"old"]
    assert "If-None-Match" in fake.requests[-1][2]
    fake.objects["k"] = b"new"
    assert storage.get(URI) == b"new"


def test_max_age_bounds_how_long_a_change_goes_unseen(fake, place, monkeypatch):
    storage, start = Storage(fake.endpoint, cache=Cache(place, max_age="1m")), time.time()

    def get_at(seconds):
        monkeypatch.setattr(time, "time", lambda: start + seconds)
        return storage.get(URI)

    fake.objects["k"] = b"old"
    assert [get_at(0), get_at(61)] == [b"old", b"old"]
    fake.objects["k"] = b"new"
    assert [get_at(120), get_at(122)] == [b"old", b"new"]


def test_entries_are_kept_apart(fake, cached):
    cached.get(URI)
    with pytest.raises(AccessDeniedError):
        Storage(replace(fake.endpoint, secret_key="guess"), cache=cached.cache).get(URI)
    with FakeS3() as other:
        other.objects["k"] = b"elsewhere"
        assert (
            Storage(replace(fake.endpoint, url=other.url), cache=cached.cache).get(URI)
            == b"elsewhere"
        )


def test_without_memcached_reads_go_on_and_writes_say_what_may_be_stale(fake, memcached):
    address, process = memcached
    storage = Storage(fake.endpoint, cache=Cache(address, max_age="1h"))
    storage.put(URI, b"old")
    process.kill()
    process.wait()
    assert storage.get(URI) == b"old"
    with pytest.raises(CacheError, match="was changed"):
        storage.put(URI, b"new")
    assert fake.objects["k"] == b"new"
    assert Storage(fake.endpoint, cache=address).put(URI, b"newer").size == 5


def key_and_value(number):
    key = blake2b(b"%d" % number, digest_size=16).digest()
    return key, key * (number * 37 % 4000)


def fill(store, number):
    """Return whether it was there, having checked it."""
    key, value = key_and_value(number)
    found = store.read(key, key, inf)
    if isinstance(found, Lookup):
        store.write(key, key, found, "etag", value)
        return False
    assert found == value
    return True


def churn(place, seed, rounds):
    store, dice = Cache(place, MIB).open(), random.Random(seed)
    for _ in range(rounds):
        fill(store, dice.randrange(60))


def test_processes_share_the_disk_and_killed_ones_corrupt_nothing(tmp_path):
    fork, store = multiprocessing.get_context("fork"), Cache(tmp_path, MIB).open()
    hits = 0
    for seed in range(15):
        writers = [fork.Process(target=churn, args=(tmp_path, seed + n, 10**9)) for n in (0, 100)]
        for writer in writers:
            writer.start()
        hits += sum(fill(store, number % 20) for number in range(1500))
        for writer in writers:
            writer.kill()
            writer.join()
            assert writer.exitcode == -9  # and not an assertion of its own
        hits += sum(fill(store, number) for number in range(60))
    assert hits > 1000
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= MIB


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 300_000)), max_size=40))
def test_the_disk_returns_the_last_value_or_none(tmp_path_factory, writes):
    store, latest = Cache(tmp_path_factory.mktemp("ring"), MIB).open(), {}
    for step, (number, size) in enumerate(writes):
        key, value = key_and_value(number)[0], bytes([step]) * size
        store.invalidate(key)
        store.write(key, key, store.read(key, key, 0), "etag", value)
        latest[key] = value
        assert size > 200_000 or store.read(key, key, inf) == value
        for known, expected in latest.items():
            assert isinstance(found := store.read(known, known, inf), Lookup) or found == expected


def test_a_full_disk(storage, bucket, python, tmp_path):
    mount = f'mount -t tmpfs -o size=600k tmpfs {tmp_path}/small && exec "$@"'
    under = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    (tmp_path / "small").mkdir()
    if subprocess.run([*under, "true"], capture_output=True).returncode:
        pytest.skip("cannot mount a small file system")
    script = """
        import os, sys
        from skerry.storage import Cache, Storage

        for name in ("fills-up", "has-no-room"):
            storage = Storage(cache=Cache(f"small/{name}", "8MiB", "inf"))
            for _ in range(2):
                data = {f"{sys.argv[1]}/{n}": os.urandom(70_000) for n in range(15)}
                for uri, value in data.items():
                    storage.put(uri, value)
                for _ in range(2):
                    assert storage.get_many(data) == list(data.values())
            print(os.statvfs("small").f_bavail, storage.profile()["cache:disk", "get_many"].hits)
    """
    done = python(script, bucket, under=under)
    free, hits = map(int, done.stdout.split()[:2])
    assert free == 0
    assert 0 < hits < 15
    assert "is full" in done.stderr


def test_a_new_size_or_a_restart_empties_the_disk_cache(python, tmp_path):
    script = """
        import sys
        from skerry.storage import Cache

        store, key = Cache("cache", sys.argv[1]).open(), bytes(range(16))
        print(store.read(key, key, 1e9) == b"v")
        store.write(key, key, store.read(key, key, 0), "etag", b"v")
    """
    found = [python(script, size).stdout.strip() for size in ("2MiB", "2MiB", "1MiB")]
    with open(next((tmp_path / "cache").iterdir()), "r+b") as file:
        os.pwrite(file.fileno(), b"another boot", 16)
    assert [*found, python(script, "1MiB").stdout.strip()] == ["False", "True", "False", "False"]


def test_a_network_file_system_is_refused(tmp_path, monkeypatch):
    assert folder.file_system_of("/proc") == "proc"
    monkeypatch.setattr(folder, "file_system_of", lambda _: "nfs4")
    with pytest.raises(ConfigError, match="is on nfs4"):
        Cache(tmp_path).open()


def test_settings_from_the_environment(monkeypatch):
    assert Storage().cache is None
    for name, value in {"": "/x", "_SIZE": "1.5 gb", "_MAX_AGE": "2h"}.items():
        monkeypatch.setenv(f"SKERRY_CACHE{name}", value)
    assert Storage().cache == Cache("/x", 1_500_000_000, 7200)
    assert Storage(cache=False).cache is None
    monkeypatch.setenv("SKERRY_CACHE_SIZE", "50")
    with pytest.raises(ConfigError, match="give a unit"):
        Storage()


def test_the_folder_may_be_named_by_a_variable_of_the_node(monkeypatch):
    monkeypatch.setenv("NODE_DISK", "/local")
    assert Cache("$NODE_DISK/cache").place == Cache("${NODE_DISK}/cache").place == "/local/cache"
    monkeypatch.delenv("NODE_DISK")
    with pytest.raises(ConfigError, match=r"\$NODE_DISK is not set"):
        Cache("$NODE_DISK/cache")
