"""Against a server that misbehaves, a result is right or there is an error."""

import io
import os
import random
import ssl
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from skerry.storage import (
    ConfigError,
    Endpoint,
    NetworkError,
    NotFoundError,
    ObjectChangedError,
    Storage,
    StorageError,
    TransientError,
)
from tests.storage.fake_s3 import FakeS3, error
from tests.storage.servers import ACCESS_KEY, SECRET_KEY

BUSY = error(503, "SlowDown")
LARGE = random.Random(0).randbytes(10_000)
WRONG_RANGE = 206, {"Content-Range": "bytes 5-7/100"}, b"abc"
FAULTS = ["drop", "cut", "unframed", BUSY, WRONG_RANGE]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried_and_a_lasting_one_raised(fake, fault):
    fake.objects["k"] = b"0123456789"
    fake.script(fault, fault, None, fault, fault)
    assert fake.storage.get("s3://b/k") == b"0123456789"
    assert fake.storage.get_many(["s3://b/k"]) == [b"0123456789"]
    fake.fault = lambda request: fault
    with pytest.raises(TransientError, match=r"s3://b/k.*attempt 4"):
        fake.storage.get("s3://b/k")


@pytest.mark.parametrize("seed", range(4))
def test_every_operation_in_a_storm(fake, seed):
    dice = random.Random(seed)
    fake.page_size = 2
    fake.fault = lambda request: dice.choice([*FAULTS, "whole", *[None] * 12])
    storage = Storage(replace(fake.endpoint, attempts=15))
    data = {
        f"d/{n} &+é": LARGE[: dice.choice([0, 1, 999, 1000, 1001, 4000, 10_000])] for n in range(12)
    }
    for key, value in data.items():
        try:
            storage.put(f"s3://b/{key}", value)
        except StorageError as failure:  # the answer to the last step was lost
            assert failure.code == "NoSuchUpload"
    assert fake.objects == data
    assert storage.get_many(f"s3://b/{key}" for key in data) == list(data.values())
    assert [storage.get(f"s3://b/{key}", 5, -5) for key in data] == [v[5:-5] for v in data.values()]
    assert [storage.open(f"s3://b/{key}").read() for key in data] == list(data.values())
    assert [f"d/{entry.name}" for entry in storage.list("s3://b/d")] == sorted(data)


def test_dots_in_keys_are_not_paths(fake):
    keys = ["a/../b", "b", "../up", "./here", "x/..", "x//y", "/rooted", "a/.hidden", "é +%/../z"]
    for key in keys:
        fake.storage.put(f"s3://b/{key}", key)
    fake.storage.put("s3://b/../large", LARGE)
    assert fake.objects == {key: key.encode() for key in keys} | {"../large": LARGE}
    assert fake.storage.get_many(f"s3://b/{key}" for key in fake.objects) == [
        *fake.objects.values()
    ]
    fake.storage.delete("s3://b/a/../b")
    assert fake.storage.exists("s3://b/b")
    assert not fake.storage.exists("s3://b/a/../b")


@pytest.mark.parametrize("old", [False, True])
def test_listings_are_paged(fake, old):
    fake.objects = dict.fromkeys(["a/1", "a/2", "b c", "d/1", "e+", "f"], b"")
    fake.page_size, fake.old_listings = 2, old
    assert [entry.name for entry in fake.storage.list("s3://b")] == ["a/", "b c", "d/", "e+", "f"]


def test_a_listing_that_never_ends(fake):
    page = b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"
    fake.fault = lambda request: (200, {}, page)
    with pytest.raises(StorageError, match="circle"):
        list(fake.storage.list("s3://b"))


def test_versions_are_never_mixed(fake):
    fake.objects["k"], newer = LARGE, LARGE[::-1]
    fake.fault = lambda request: (
        fake.objects.update(k=newer) if "If-Match" in request.headers else None
    )
    assert fake.storage.get("s3://b/k") == newer
    fake.objects["k"] = LARGE
    with pytest.raises(ObjectChangedError):
        fake.storage.open("s3://b/k").read()


@pytest.mark.parametrize(
    ("step", "fault"),
    [("PUT", error(403, "AccessDenied")), ("PUT", BUSY), ("POST", error(200, "InternalError"))],
)
def test_a_failed_upload_is_aborted(fake, step, fault):
    fake.fault = lambda request: (
        fault if request.command == step and "uploadId" in request.query else None
    )
    with pytest.raises(StorageError):
        fake.storage.put("s3://b/k", LARGE)
    assert (fake.objects, fake.uploads) == ({}, {})


def test_parts_go_up_while_python_exits_and_with_no_thread_to_spare(python, storage, bucket):
    script = """
        import atexit, sys, threading
        from skerry.storage import Storage

        def refuse(thread):
            raise RuntimeError("can't start new thread")

        @atexit.register
        def save():
            Storage().put(f"{sys.argv[1]}/late", bytes(range(256)) * 70_000)
            threading.Thread.start = refuse
            Storage().put(f"{sys.argv[1]}/alone", bytes(range(256)) * 70_000)
    """
    python(script, bucket)
    found = storage.get_many([f"{bucket}/late", f"{bucket}/alone"])
    assert all(data == bytes(range(256)) * 70_000 for data in found)


def test_a_buffer_is_put_from_where_it_stands_and_is_free_afterwards(fake):
    (source := io.BytesIO()).write(b"header" + LARGE)
    source.seek(6)
    assert fake.storage.put("s3://b/k", source).size == len(LARGE)
    assert fake.objects["k"] == LARGE and source.tell() == 6 + len(LARGE)
    source.truncate(0)


def test_a_region_is_trimmed_and_checked(fake, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1\r")
    assert "%2Feu-west-1%2Fs3%2F" in Storage(fake.endpoint).presign("s3://b/k")
    with pytest.raises(ConfigError, match="'Europe \\(Paris\\)' is not a region"):
        Storage(replace(fake.endpoint, region="Europe (Paris)")).get("s3://b/k")


@pytest.mark.parametrize("status", [304, 416])
def test_an_answer_that_only_a_read_can_get_is_no_success_for_a_write(fake, status):
    fake.fault = lambda request: (status, {}, b"")
    with pytest.raises(StorageError):
        fake.storage.put("s3://b/k", b"v")
    with pytest.raises(StorageError):
        fake.storage.delete("s3://b/k")


def test_what_cannot_pass_is_asked_once(fake):
    fake.script(error(403, "AccessDenied"), (404, {}, b"<html>Not Found</html>"))
    with pytest.raises(PermissionError):
        fake.storage.get("s3://b/k")
    with pytest.raises(StorageError) as caught:
        fake.storage.get("s3://b/k")
    assert not isinstance(caught.value, NotFoundError)
    assert len(fake.requests) == 2


def test_a_server_that_has_gone():
    with FakeS3() as server:
        storage = Storage(Endpoint(server.url, ACCESS_KEY, SECRET_KEY, attempts=2))
    with pytest.raises(NetworkError, match=server.url):
        storage.get_many(["s3://b/k"])


def test_a_buckets_region_is_learnt_once(fake):
    fake.region, fake.objects["k"] = "eu-west-3", b"v"
    assert [fake.storage.get("s3://b/k"), fake.storage.get("s3://b/k")] == [b"v", b"v"]
    assert len(fake.requests) == 3


def test_expired_keys_are_read_again(fake, monkeypatch):
    def write_keys(token):
        Path(os.environ["AWS_SHARED_CREDENTIALS_FILE"]).write_text(
            f"[default]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"
            f"aws_session_token = {token}\n"
        )

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    write_keys("first")
    (storage := Storage(fake.url)).put("s3://b/k", b"v")
    write_keys("second")
    fake.script(error(400, "ExpiredToken"))
    assert storage.get("s3://b/k") == b"v"
    assert [sent["x-amz-security-token"] for *_, sent in fake.requests] == [
        "first",
        "first",
        "second",
    ]


@pytest.fixture
def secure(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with FakeS3(tls) as server:
        server.objects["k"], server.certificate = b"v", str(certificate)
        yield server


def test_tls_is_checked(secure):
    endpoint = Endpoint(secure.url, ACCESS_KEY, SECRET_KEY)
    assert Storage(replace(endpoint, verify=False)).get("s3://b/k") == b"v"
    for usual in (True, None, ""):
        with pytest.raises(ConfigError, match="AWS_CA_BUNDLE"):
            Storage(replace(endpoint, verify=usual)).get("s3://b/k")
    for bundle in (str(secure.certificate), Path(secure.certificate)):
        assert Storage(replace(endpoint, verify=bundle)).get("s3://b/k") == b"v"


def test_a_forked_child_leaves_its_parents_tls_sessions_alone(secure, python):
    script = """
        import os, sys
        from skerry.storage import Storage

        storage = Storage()
        for _ in range(3):
            assert [storage.get("s3://b/k"), *storage.get_many(["s3://b/k"])] == [b"v", b"v"]
            if not os.fork():
                sys.exit()  # with a full shutdown, which frees all that it can
            os.wait()
    """
    python(script, AWS_ENDPOINT_URL=secure.url, AWS_CA_BUNDLE=secure.certificate)
    assert secure.connections == 2
