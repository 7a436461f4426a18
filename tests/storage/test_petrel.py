import hashlib
import io
import pickle
import urllib.request

import pytest

from petrel_client.client import Client
from petrel_client.common import exception
from petrel_client.common.config import Config
from petrel_client.mixed_client import MixedClient
from tests.storage.servers import ACCESS_KEY, SECRET_KEY


@pytest.fixture
def client(conf):
    return Client(conf, enable_mc=True)


def test_reads_and_writes(client, bucket):
    md5 = hashlib.md5("é".encode()).hexdigest()
    written, info = client.put_with_info(f"{bucket}/k", "é", enable_md5=True, enable_etag=True)
    assert (written.key, info) == ("k", {"md5": md5, "etag": md5})
    assert client.Get(f"c1:{bucket.replace('s3', 'S3', 1)}/k") == "é".encode()
    assert client.get_with_info(f"{bucket}/k", enable_etag=True) == ("é".encode(), {"etag": md5})
    client.put(f"{bucket}/k", io.BytesIO(b"streamed"))
    assert client.get(f"{bucket}/k", enable_stream=True).read(6) == b"stream"
    assert pickle.loads(pickle.dumps(client)).GetAndUpdate(f"{bucket}/k") == b"streamed"
    assert client.delete(f"{bucket}/k") is None
    assert client.get_with_info(f"{bucket}/k") == (None, None)
    assert client.get("s3://no-such-bucket/k") is None
    with pytest.raises(exception.ContentTypeError):
        client.put(f"{bucket}/k", 5)
    with pytest.raises(ValueError, match="contradict"):
        client.get(f"{bucket}/k", no_cache=True, update_cache=True)


def test_listings(client, bucket):
    for key in ("d/a", "d/z/1", "e/"):
        client.put(f"{bucket}/{key}", b"")
    assert list(client.list(f"{bucket}/d")) == ["z/", "a"]
    assert list(client.list(f"{bucket}/e/")) == [""]
    assert [client.isdir(f"{bucket}{key}") for key in ("", "/e", "/d/a")] == [True, True, False]
    assert [client.contains(f"{bucket}{key}") for key in ("", "/d", "/d/a")] == [False, False, True]
    found = {
        f"s3://{path}": info["Size"] for path, info in client.get_file_iterator(f"{bucket}/d/")
    }
    assert found == {f"{bucket}/d/a": 0, f"{bucket}/d/z/1": 0}


def test_buckets_and_forms(client, bucket):
    assert client.create_bucket(f"{bucket}2").name == f"{bucket[5:]}2"
    with pytest.raises(exception.InvalidBucketUriError):
        client.create_bucket(f"{bucket}/key")
    form = client.generate_presigned_post(f"{bucket}2/k")
    fields = [(f'"{name}"', value) for name, value in form["fields"].items()]
    body = "".join(
        f"--X\r\nContent-Disposition: form-data; name={name}\r\n\r\n{value}\r\n"
        for name, value in [*fields, ('"file"; filename="f"', "posted")]
    )
    headers = {"Content-Type": "multipart/form-data; boundary=X"}
    urllib.request.urlopen(urllib.request.Request(form["url"], f"{body}--X--".encode(), headers))
    assert client.get(f"{bucket}2/k") == b"posted"


def test_errors_are_raised_not_read_as_misses(conf, bucket, minio_url):
    conf.write_text(f"{conf.read_text()}[anonymous]\nhost_base = {minio_url}\n")
    client = MixedClient(conf)
    for action in (client.get, client.contains):
        with pytest.raises(exception.AccessDeniedError, match=r"^AccessDeniedError\(anonymous:s3"):
            action(f"anonymous:{bucket}/k")
    with pytest.raises(exception.InvalidClusterNameError, match="only: c1, anonymous"):
        client.get(f"c2:{bucket}/k")
    with pytest.raises(exception.InvalidUriError):
        client.get("s33://bucket/k")


def test_with_no_config_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    client = Client("~/petreloss.conf")
    assert client.put(f"{tmp_path}/f", b"local") == 5
    assert client.get_with_info(f"file://{tmp_path}/f") == (b"local", None)
    assert client.get(f"{tmp_path}/none") is None
    with pytest.raises(
        exception.ConfigFileNotFoundError, match=f"{tmp_path}/petreloss.conf does not"
    ):
        client.get("s3://bucket/k")


def test_a_cache_in_memcached(fake, memcached, tmp_path):
    (tmp_path / "servers").write_text(
        f"# ours\r\n{memcached[0].removeprefix('memcached://')}\r\n\r\n"
    )
    (tmp_path / "conf").write_text(
        f"[DEFAULT]\nhost_base={fake.url}\naccess_key={ACCESS_KEY}\nsecret_key={SECRET_KEY}\n"
        f"[hot]\nenable_mc=yes\n[cold]\n[mc]\nmc_server_list_path={tmp_path}/servers\ncache_max_age=inf"
    )
    client = Client(tmp_path / "conf")
    client.put("hot:s3://b/k", b"1", update_cache=True)
    fake.objects["k"] = b"2"
    assert [client.get("hot:s3://b/k"), client.get("cold:s3://b/k")] == [b"1", b"2"]
    assert client.get("hot:s3://b/k", no_cache=True) == b"2"
    assert [client.get_and_update("hot:s3://b/k"), client.get("hot:s3://b/k")] == [b"2", b"2"]
    client.put("cold:s3://b/k", b"3")
    assert client.get("hot:s3://b/k") == b"3"
    client.put("mc://note", b"kept")
    assert [client.get("mc://note"), client.get("mc://other")] == [b"kept", None]
    with pytest.raises(exception.NoDefaultClusterNameError):
        client.get("s3://b/k")


def test_a_config_as_people_type_it(tmp_path):
    (path := tmp_path / "conf").write_bytes(
        b"\xef\xbb\xbf[Default]\r\nendpoint_url = http://other\r\n# \xd6\xd0\r\n\r\n[ c1 ]\r\n"
        b"Host_Base: 'http://h'  # ours\r\n    secret_key = a%b#c\r\n"
    )
    section = Config(path)["c1"]
    assert [section["endpoint_url"], section["secret_key"]] == ["http://h", "a%b#c"]
    assert section.get_boolean("verify_ssl")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("secret_key = hunter2", "conf:1: expected a section"),
        ("[c1]\nsecret_key hunter2", "conf:2: expected 'key = value'"),
        ("[c1]\nboto=1\nboto=0", "conf:3: boto is set twice"),
        ("[c1]\naccess_key = a", r"\[c1\] has no endpoint_url"),
        ("[c1]\nhost_base = 127.0.0.1:1", "has no scheme"),
        ("[c1]\nhost_base = http://127.0.0.1:1\nsecret_key = hunter2", "both access_key and"),
        ("[c1]\nenable_mc = maybe", "enable_mc is 'maybe'"),
    ],
)
def test_a_bad_config_names_the_cause(tmp_path, text, complaint):
    (tmp_path / "conf").write_text(text)
    with pytest.raises(exception.ConfigError, match=complaint) as caught:
        Client(tmp_path / "conf").get("c1:s3://b/k")
    assert "hunter2" not in str(caught.value)
