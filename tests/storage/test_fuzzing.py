"""Whatever a setting, an address or a server says, the outcome is a value or an error of ours.

No connection is made. SKERRY_FUZZ_EXAMPLES=20000 makes a longer search, with a fresh seed.
"""

import os
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from petrel_client import clusters
from petrel_client.common import exception
from petrel_client.common.config import Config
from skerry.storage import Cache, ConfigError, Endpoint, Storage, StorageError
from skerry.storage.cache.memcached import Memcached
from skerry.storage.s3 import exchange
from skerry.storage.s3.curl import Handle, Response

EXAMPLES = os.environ.get("SKERRY_FUZZ_EXAMPLES")
fuzzed = settings(
    max_examples=int(EXAMPLES or 100),
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=7).map("".join)


values = made_of(
    *("http://", "memcached://", "h", ":", "9000", "9" * 400, ".", "/", "[", "]", ",", "'", " #"),
    *("true", "inf", "GiB", "s", "-", "~", "$", "é", "\udcff", "us-east-1", "path"),
)
KEYS = (
    *("host_base", "endpoint_url", "access_key", "secret_key", "verify_ssl", "region_name"),
    *("addressing_style", "get_retry_max", "enable_mc", "default_cluster", "fake"),
    *("cache_path", "cache_size", "cache_max_age"),
)
USUAL = {"host_base": "http://h", "default_cluster": "c", "enable_mc": "on", "cache_path": "/c"}


@pytest.fixture
def answers(monkeypatch):
    """Each request is handed to libcurl but not sent, and gets the next of these."""
    waiting, handle = [], Handle()

    def perform(request):
        handle.prepare(request)
        handle.response()
        return waiting.pop() if waiting else Response(403, b"", b"")

    monkeypatch.setattr(exchange, "perform", perform)
    monkeypatch.setattr("skerry.storage.s3.download.perform", perform)
    monkeypatch.setattr(exchange._Batch, "work", lambda *_, **__: pytest.fail("it would connect"))
    return waiting


@fuzzed
@given(st.dictionaries(st.sampled_from(KEYS), values, max_size=3), made_of("[", "]", "\n", "="))
@example({"region_name": "é", "access_key": "a", "secret_key": "b"}, "")
@example({"cache_size": "9" * 400}, "")
def test_petreloss_conf(tmp_path, answers, changes, tail):
    lines = "".join(f"{key} = {value}\n" for key, value in (USUAL | changes).items())
    text = f"[DEFAULT]\n{lines}[c]\n{tail}"
    (tmp_path / "conf").write_bytes(text.encode(errors="surrogateescape"))
    with suppress(exception.Error, StorageError):
        config = Config(tmp_path / "conf")
        clusters.cache_of(config)
        cluster = clusters.cluster_named(config, "")
        clusters.route_to(cluster, None).direct.get(f"{cluster.name}:s3://b/k")


@fuzzed
@given(values, values | st.just("1GiB"), values | st.just("0"))
@example("a..b", "1GiB", "0")
def test_cache_settings(place, size, max_age):
    with suppress(ConfigError):
        cache = Cache(place, size, max_age)
        assert 2**20 <= cache.size < 2**63 and cache.max_age >= 0
    with suppress(ConfigError):
        for server in Memcached(place)._servers:
            assert server.address[0].encode("idna")  # as a connection would


@fuzzed
@given(made_of("s3://", "b", "/", "k", "..", "%", "?", "#", "\0", "\n", "\udcff"))
def test_addresses(answers, path):
    with pytest.raises(StorageError):
        Storage(Endpoint("http://h", "a", "b")).get(f"s3://{path}")


heads = st.dictionaries(
    st.sampled_from(["content-length", "content-range", "etag", "last-modified"]),
    made_of("bytes ", "0", "3", "-", "/", "9" * 5000, '"', "é", "4 Jan ", "2027 ", "10:00 GMT"),
)
entries = st.dictionaries(
    st.sampled_from(["Key", "Size", "LastModified", "ETag"]),
    made_of("k", "%ff", "1", "-", "2027-01-04T00:00:00Z", "0001-01-01", "&#0;"),
).map(lambda fields: "".join(f"<{tag}>{text}</{tag}>" for tag, text in fields.items()))
bodies = st.one_of(
    entries.map("<ListBucketResult><Contents>{}</Contents></ListBucketResult>".format),
    made_of("<Error>", "<Code>", "</Code>", "<Region>", "</Region>", "abcd", "&#" + "9" * 5000),
)


@fuzzed
@given(
    st.sampled_from(["get", "stat", "is_folder", "delete"]),
    st.sampled_from([200, 206, 301, 304, 404, 416]),
    heads,
    bodies,
)
@example("stat", 200, {"content-length": "3", "last-modified": "4 Jan 99999 10:00 GMT"}, "")
def test_a_servers_answers(answers, method, status, head, body):
    lines = "".join(f"{name}: {value}\r\n" for name, value in head.items())
    head = f"HTTP/1.1 {status}\r\n{lines}\r\n"
    answers[:] = [Response(status, head.encode(errors="replace"), body.encode(errors="replace"))]
    with suppress(StorageError):
        getattr(Storage(Endpoint("http://h", "a", "b", attempts=1)), method)("s3://b/k")
