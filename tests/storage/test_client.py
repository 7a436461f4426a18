"""The client against MinIO and the local disk."""

import io
import os
import pickle
import random
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import pytest

from skerry.storage import (
    AccessDeniedError,
    ConfigError,
    Endpoint,
    InvalidUriError,
    NotFoundError,
    Storage,
)
from skerry.storage.s3.backend import S3Objects
from skerry.storage.s3.endpoint import Account
from tests.storage.servers import ACCESS_KEY, SECRET_KEY

AWKWARD = ["a b", "a+b", "100%", "%41", "a..b", "é/naïve 数据", "q?x=1&y#z", "k=v/~'(*)", " lead"]


@pytest.fixture(params=["s3", "local"])
def root(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "s3" else f"{tmp_path}/files"


def names(entries):
    return [entry.name for entry in entries]


def test_awkward_names_go_and_come_back(storage, root):
    for name in AWKWARD:
        storage.put(f"{root}/{name}", name)
    uris = [f"{root}/{name}" for name in AWKWARD]
    assert [storage.get(uri).decode() for uri in uris] == AWKWARD
    assert [data.decode() for data in storage.get_many(uris)] == AWKWARD
    assert names(storage.list(root, recursive=True, page_size=2)) == sorted(AWKWARD)
    assert names(storage.list(f"{root}/é")) == ["naïve 数据"]
    for uri in uris:
        assert storage.exists(uri)
        storage.delete(uri)
        assert not storage.exists(uri)


@pytest.mark.parametrize("data", [b"", b"0123456789"])
def test_ranges_are_slices(storage, root, data):
    storage.put(f"{root}/k", data)
    for start in (0, 3, 9, 10, 50, -1, -4, -50):
        for stop in (None, 0, 3, 10, 50, -2, -50):
            assert storage.get(f"{root}/k", start, stop) == data[start:stop], (start, stop)


def test_a_large_object_in_parts(storage, root):
    data = random.Random(1).randbytes((19 << 20) + 5)
    assert storage.put(f"{root}/big", io.BytesIO(data)).size == len(data)
    assert storage.get(f"{root}/big") == data
    assert storage.get(f"{root}/big", 7, -7) == data[7:-7]
    with storage.open(f"{root}/big") as file:
        assert file.read(10) == data[:10]
        file.seek(-3_000_001, os.SEEK_END)
        assert file.read(2_000_000) == data[-3_000_001:-1_000_001]
        file.seek(5)
        assert file.read() == data[5:]


def test_listing_one_level(storage, root):
    for name in ("d/x", "d/sub/y", "d/z", "d2/other"):
        storage.put(f"{root}/{name}", b"abc")
    found = [(entry.name, entry.size, entry.is_folder) for entry in storage.list(f"{root}/d")]
    assert found == [("sub/", 0, True), ("x", 3, False), ("z", 3, False)]
    assert names(storage.list(root, prefix="d2", recursive=True)) == ["d2/other"]
    assert names(storage.list(f"{root}/none")) == []
    assert storage.is_folder(f"{root}/d")
    assert not storage.is_folder(f"{root}/d/x")
    assert not storage.exists(f"{root}/d")


def test_a_miss(storage, root):
    for action in (storage.get, storage.open, storage.stat):
        with pytest.raises(FileNotFoundError, match="/nothing"):
            action(f"{root}/nothing")
    storage.delete(f"{root}/nothing")


def test_a_put_that_fails_leaves_the_old_value(storage, root):
    class Breaks:
        left = 18 << 20

        def read(self, size):
            self.left -= size
            if self.left < 0:
                raise RuntimeError("source broke")
            return bytes(size)

    storage.put(f"{root}/k", b"old")
    with pytest.raises(RuntimeError, match="source broke"):
        storage.put(f"{root}/k", Breaks())
    for wrong in (None, 5, io.StringIO("text")):
        with pytest.raises(TypeError):
            storage.put(f"{root}/k", wrong)
    assert storage.get(f"{root}/k") == b"old"
    assert names(storage.list(root)) == ["k"]


def test_a_denial_is_never_a_miss(endpoint, bucket):
    for stranger in (replace(endpoint, secret_key="wrong"), replace(endpoint, anonymous=True)):
        storage = Storage(stranger)
        for action in (storage.get, storage.exists, storage.is_folder, storage.delete):
            with pytest.raises(AccessDeniedError):
                action(f"{bucket}/k")


def test_a_bucket_is_not_an_object(storage, bucket):
    for action in (storage.get, storage.delete, lambda uri: storage.put(uri, b"")):
        with pytest.raises(InvalidUriError, match="names no object"):
            action(f"{bucket}/")
    assert names(storage.list(bucket)) == []
    with pytest.raises(NotFoundError, match="NoSuchBucket"):
        names(storage.list("s3://no-such-bucket"))


@pytest.mark.parametrize(
    "uri",
    ["s4://b/k", "http://b/k", "s3:/b/k", "s3//b/k", Path("s3://b/k"), "s3://b@c/k", "s3:///k"],
)
def test_a_mistyped_address_is_not_a_missing_file(storage, uri):
    with pytest.raises(InvalidUriError):
        storage.get(uri)


def test_prefetch_is_lazy_ordered_and_fails_in_turn(storage, bucket):
    for number in range(20):
        storage.put(f"{bucket}/{number}", str(number))
    asked = count()
    results = storage.prefetch((f"{bucket}/{number}" for number in asked), depth=4)
    assert [int(data) for data in islice(results, 10)] == list(range(10))
    assert next(asked) == 13
    assert [int(next(results)) for _ in range(9)] == [10, 11, 12, *range(14, 20)]
    with pytest.raises(NotFoundError, match="/20"):
        next(results)
    assert storage.get_many([f"{bucket}/3", __file__]) == [b"3", Path(__file__).read_bytes()]


def test_threads_share_a_pickled_client(storage, bucket):
    storage.put(f"{bucket}/first", b"")
    shared = pickle.loads(pickle.dumps(storage))

    def round_trip(number):
        shared.put(uri := f"{bucket}/{number}", str(number))
        return [shared.get(uri), *shared.get_many([uri, uri])]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(round_trip, range(100))) == [[b"%d" % n] * 3 for n in range(100)]


def test_presigned_urls(storage, bucket):
    uri = f"{bucket}/a b+é"
    upload = urllib.request.Request(storage.presign(uri, "PUT"), b"sent", method="PUT")
    urllib.request.urlopen(upload).close()
    with urllib.request.urlopen(storage.presign(uri)) as answer:
        assert answer.read() == b"sent"


def test_the_aws_variables_and_profiles(storage, bucket, minio_url, fake, monkeypatch):
    storage.put(f"{bucket}/k", b"v")
    assert Storage().get(f"{bucket}/k") == b"v"
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(ConfigError, match="no credentials"):
        Storage().get(f"{bucket}/k")
    with pytest.raises(ConfigError, match="no endpoint 'lab'"):
        Storage().get(f"lab:{bucket}/k")
    Path(os.environ["AWS_CONFIG_FILE"]).write_text(
        f"[profile lab]\nendpoint_url = {minio_url}\n"
        f"aws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"
    )
    monkeypatch.setenv("AWS_ENDPOINT_URL", fake.url)
    assert Storage().get(f"lab:{bucket}/k") == b"v"


@pytest.mark.parametrize(
    ("options", "bucket_name", "expected"),
    [
        ({"url": "https://s3.amazonaws.com"}, "data", "https://data.s3.eu-west-1.amazonaws.com"),
        ({"url": "https://s3.amazonaws.com"}, "a.b", "https://s3.eu-west-1.amazonaws.com/a.b"),
        ({"url": "https://s3.invalid:9000/"}, "data", "https://s3.invalid:9000/data"),
        ({"url": "https://s3.invalid", "addressing": "virtual"}, "data", "https://data.s3.invalid"),
    ],
)
def test_where_a_bucket_is(endpoint, options, bucket_name, expected):
    """Only the address is worked out; nothing is sent."""
    account = Account(replace(endpoint, region="eu-west-1", **options))
    assert S3Objects("", account).service.place(bucket_name).url == expected


def test_secrets_stay_out_of_messages(endpoint):
    assert SECRET_KEY not in repr(endpoint)
    with pytest.raises(ConfigError) as caught:
        Endpoint("http://me:hunter2@127.0.0.1")
    assert "hunter2" not in str(caught.value)


def test_job_inputs(storage, tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("A")
    monkeypatch.setenv("SKERRY_INPUT_MY_DATA", str(tmp_path))
    monkeypatch.setenv("SKERRY_INPUT_LABELS", str(tmp_path / "a.txt"))
    assert storage.get_many(["input://my-data/a.txt", "input://labels"]) == [b"A", b"A"]
    assert names(storage.list("input://my_data")) == ["a.txt"]
    with pytest.raises(AccessDeniedError, match="read-only"):
        storage.put("input://my_data/a.txt", b"B")
    with pytest.raises(InvalidUriError, match="it has: labels, my_data"):
        storage.get("input://train/a.txt")
    with pytest.raises(InvalidUriError, match="lead out"):
        storage.get("input://my_data/../x")


def test_a_local_put_keeps_links_and_permissions(storage, tmp_path):
    (file := tmp_path / "file").touch(0o600)
    (link := tmp_path / "link").symlink_to(file)
    storage.put(link, b"new")
    assert (link.is_symlink(), file.read_bytes(), file.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o600,
    )


def test_a_file_is_on_disk_before_it_replaces_another(storage, tmp_path, monkeypatch):
    (file := tmp_path / "checkpoint").write_bytes(b"old")
    flushed = []
    monkeypatch.setattr(
        os, "fsync", lambda new: flushed.append((os.fstat(new).st_size, file.read_bytes()))
    )
    storage.put(file, b"newer")
    assert flushed == [(5, b"old")]


def test_importing_loads_nothing_heavy(python):
    loaded = python("import sys, skerry.storage; print(*sys.modules)").stdout.split()
    assert not {"botocore", "pycurl", "fsspec", "numpy", "logging"} & set(loaded)
    assert all(name.startswith("skerry.storage") for name in loaded if name.startswith("skerry."))
