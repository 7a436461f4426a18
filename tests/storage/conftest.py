import os
import subprocess
import sys
import textwrap
import uuid

import pytest

from skerry.storage import Endpoint, Storage
from skerry.storage.s3 import download, service, stream, upload
from tests.storage import servers
from tests.storage.fake_s3 import FakeS3
from tests.storage.servers import ACCESS_KEY, SECRET_KEY


def installed(name):
    return servers.program(name) or pytest.skip(f"{name} cannot be installed here")


@pytest.fixture(scope="session")
def minio_url(tmp_path_factory):
    with servers.minio(installed("minio"), tmp_path_factory.mktemp("minio")) as url:
        yield url


@pytest.fixture
def memcached():
    with servers.memcached(installed("memcached")) as address_and_process:
        yield address_and_process


@pytest.fixture(autouse=True)
def only_our_servers(monkeypatch, tmp_path, minio_url):
    """Whatever a test leaves out comes from here, and never from this machine or a cloud."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "SKERRY_CACHE", "SKERRY_INPUT")) or name in (
            "RANK",
            "count_disp",
        ):
            monkeypatch.delenv(name)
    variables = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": minio_url,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_CONFIG_FILE": str(tmp_path / "aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "aws-credentials"),
        "no_proxy": "*",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def endpoint(minio_url):
    return Endpoint(minio_url, ACCESS_KEY, SECRET_KEY)


@pytest.fixture
def storage(endpoint):
    return Storage(endpoint)


@pytest.fixture
def bucket(storage):
    """The address of a new bucket in MinIO."""
    storage.create_bucket(uri := f"s3://b{uuid.uuid4().hex}")
    return uri


@pytest.fixture
def fake(monkeypatch):
    """A misbehaving server. Parts and pauses shrink, so that small objects take every path."""
    monkeypatch.setattr(service, "_FIRST_PAUSE", 0.0001)
    monkeypatch.setattr(download, "FIRST_PART_SIZE", 1000)
    monkeypatch.setattr(download, "PART_SIZE", 3000)
    monkeypatch.setattr(upload, "PART_SIZE", 3000)
    monkeypatch.setattr(stream, "BLOCK_SIZE", 2000)
    with FakeS3() as server:
        server.endpoint = Endpoint(server.url, ACCESS_KEY, SECRET_KEY, attempts=4)
        server.storage = Storage(server.endpoint)
        yield server


@pytest.fixture
def conf(tmp_path, minio_url):
    path = tmp_path / "petreloss.conf"
    path.write_text(
        "[DEFAULT]\ndefault_cluster = c1\n\n"
        f"[c1]\nhost_base = {minio_url}\naccess_key = {ACCESS_KEY}\nsecret_key = {SECRET_KEY}\n"
    )
    return path


@pytest.fixture
def python(tmp_path):
    """Run a script in a process of its own, whose profile starts from zero."""

    def run(source, *arguments, under=(), status=0, **variables):
        script = tmp_path / f"script_{uuid.uuid4().hex}.py"
        script.write_text(textwrap.dedent(source))
        command = [*under, sys.executable, script, *map(str, arguments)]
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        done = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done

    return run
