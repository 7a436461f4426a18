import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from skerry.artifacts.snapshot import Snapshot
from skerry.control.catalogue import Catalogue
from skerry.control.database import open_sqlite
from skerry.control.schema import tenants
from skerry.sites.channel import ProcessChannel
from skerry.sites.local import LocalSite
from skerry.storage import Endpoint, Storage
from tests.driver import until
from tests.kubernetes_lab import kube, kube_lab  # noqa: F401
from tests.lab import require
from tests.slurm_lab import own_slurm, slurm, slurm_lab  # noqa: F401
from tests.storage import servers
from tests.storage.servers import ACCESS_KEY, SECRET_KEY


class BusyboxSite(LocalSite):
    tools = None

    def connect(self):
        return ProcessChannel([f"{self.tools}/sh"], {"PATH": str(self.tools)})


@pytest.fixture(params=["gnu", "busybox"])
def site(request, tmp_path):
    site = LocalSite("here", str(tmp_path / "site root"))
    if request.param == "busybox":
        require(busybox := servers.program("busybox"), "it needs busybox")
        site = BusyboxSite("here", str(tmp_path / "site root"))
        site.tools = tmp_path / "busybox"
        site.tools.mkdir()
        subprocess.run([busybox, "--install", "-s", site.tools], check=True)
    yield site
    site.close()


@pytest.fixture
def catalogue(tmp_path):
    database = open_sqlite(tmp_path / "test.db")
    with database.write() as connection:
        connection.execute(tenants.insert().values(name="ours"))
    yield Catalogue(database, tmp_path / "store")
    database.close()


@pytest.fixture
def store(catalogue):
    return catalogue.store("ours")


@pytest.fixture
def keep(store, tmp_path):
    """Puts a folder into the store, and returns its manifest."""

    def keep(folder):
        snapshot = Snapshot(folder, tmp_path / "home", is_work_folder=False)
        missing = snapshot.manifest.holding(store.add_tree(snapshot.manifest))
        list(store.add_files(snapshot.members(missing), anew=True))
        assert not store.add_tree(snapshot.manifest)
        return snapshot.manifest

    return keep


def set_variables(skerry, monkeypatch, variables):
    """For the server, whether the command or the test's own client starts it."""
    skerry.env |= variables
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def minio_url(tmp_path_factory):
    require(program := servers.program("minio"), "it needs MinIO")
    with servers.minio(program, tmp_path_factory.mktemp("minio")) as url:
        yield url


class Bucket:
    def __init__(self, url, folder):
        self.uri = f"s3://b{uuid.uuid4().hex[:12]}"
        self.client = Storage(Endpoint(url, ACCESS_KEY, SECRET_KEY), cache=False)
        self.client.create_bucket(self.uri)
        self.variables = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_CONFIG_FILE": str(folder / "aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "aws-credentials"),
            "no_proxy": "*",
        }

    def put(self, prefix, folder):
        for file in folder.rglob("*"):
            if file.is_file():
                self.client.put(
                    f"{self.uri}/{prefix}/{file.relative_to(folder)}", file.read_bytes()
                )
        return f"{self.uri}/{prefix}"

    def read(self, prefix):
        names = [one.name for one in self.client.list(f"{self.uri}/{prefix}", recursive=True)]
        return {name: self.client.get(f"{self.uri}/{prefix}/{name}") for name in names}


@pytest.fixture
def bucket(minio_url, skerry, monkeypatch, tmp_path):
    bucket = Bucket(minio_url, tmp_path)
    set_variables(skerry, monkeypatch, bucket.variables)
    return bucket


class Valve:
    """A `tar` for this machine's sites that, while it is shut, stops after so many bytes."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "tar").write_text(f"""#!/bin/sh
real={shutil.which("tar")}
read -r bytes 2>/dev/null <{folder}/shut || exec $real "$@"
pause() {{
    head -c "$bytes"; touch {folder}/reached
    while [ -e {folder}/shut ]; do sleep 0.05; done; cat
}}
case $1 in -x*) pause | $real "$@" ;; *) $real "$@" | pause ;; esac
""")
        (folder / "tar").chmod(0o755)

    def shut(self, after):
        (self.folder / "shut").write_text(f"{after}\n")

    def await_reached(self):
        until((self.folder / "reached").exists, 120)

    def open(self):
        (self.folder / "shut").unlink(missing_ok=True)


@pytest.fixture
def valve(skerry, monkeypatch, tmp_path):
    valve = Valve(tmp_path / "valve")
    set_variables(skerry, monkeypatch, {"PATH": f"{valve.folder}:{skerry.env['PATH']}"})
    yield valve
    valve.open()


@pytest.fixture
def small_disk(tmp_path):
    """Mounts a file system with these options, and returns its folder."""
    folder = tmp_path / "disk"

    def mount(options):
        require(os.geteuid() == 0, "it needs root")
        folder.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], check=True)
        return folder

    yield mount
    if folder.is_mount():
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def local(skerry, tmp_path):
    """Adds clusters on this machine, each with the keys given, and returns their roots."""

    def add(**clusters):
        nodes = [{"name": "n0", "cpus": 8, "accelerators": "A100:4"}]
        entries = [
            {"name": name, "type": "local", "root": str(tmp_path / name), "nodes": nodes} | more
            for name, more in clusters.items()
        ]
        skerry.add_clusters(*entries)
        return [Path(entry["root"]) for entry in entries]

    return add
