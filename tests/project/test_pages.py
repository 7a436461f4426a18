"""Each page of the manual, followed from top to bottom on this machine."""

import gzip
import json
import socket
import subprocess

import pytest

from skerry.model.documents import parse_file
from skerry.model.job import Job
from skerry.storage import Endpoint, Storage
from tests.driver import until
from tests.lab import require
from tests.ranktable import tables
from tests.services import small
from tests.storage import servers
from tests.team_driver import free_port


def local(name, accelerators, nodes=1):
    declared = [{"name": f"n{n}", "cpus": 16, "accelerators": accelerators} for n in range(nodes)]
    return {"name": name, "type": "local", "nodes": declared}


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("name", ["first-steps", "daily-work", "data"])
def test_pages_that_need_nothing(read, name):
    read(name).follow()


def test_skypilot(read):
    reader = read("skypilot")
    reader.follow()
    theirs, ours = reader.block("file_mounts").split("---\n")
    converted = reader.skerry("convert", "-", input=theirs).stdout
    assert parse_file(Job, converted, "")[0][0] == parse_file(Job, ours, "")[0][0]


def test_scheduling(skerry, read):
    skerry.add_clusters(local("busy", "A100:4"), local("off", "A100:4"), local("small", "A100:2"))
    skerry("clusters", "drain", "off")
    wish = {"resources": {"accelerators": "A100:4"}, "run": "sleep 600"}
    skerry.write("data/part", "x" * 3 * 2**20)
    skerry.job_file(wish | {"inputs": {"data": "./data"}}, "train.yaml")
    rows = [f"2017-10-03 0{n}:00:00,{3600 * n},{n},team{n % 2}\n" for n in range(1, 9)]
    trace = "timestamp,duration,num_gpus,cluster\n" + "".join(rows)
    (skerry.folder / "philly.csv.gz").write_bytes(gzip.compress(trace.encode()))
    reader = read("scheduling")
    job = skerry.submit(wish | {"time_limit": "2h"})
    skerry.await_state(job, "running")
    reader.follow(until="skerry explain")
    reader.take(varying=r"\b\d+[hm]\b")
    skerry("cancel", job)
    skerry.run(wish | {"run": "sleep 1"})
    reader.follow()


def test_services(skerry, read):
    """With a service that needs no model; tests/services runs the example itself."""
    skerry.add_clusters(local("pair", "npu:8", nodes=2))
    service, port = small.chat(skerry), free_port()
    for role in service["roles"].values():
        role.pop("resources", None)
    stand_ins = {"examples/chat/service.yaml": skerry.job_file(service), "8000": port}
    reader = read("services", stand_ins)
    reader.follow(until="skerry forward")
    small.await_healthy(skerry, small.FIRST)
    reader.start()
    until(lambda: listens(port))
    assert "skerry" in json.loads(reader.take())["prompt"]
    reader.follow()


def test_dashboard(skerry, read):
    skerry.run({"name": "finetune", "run": "true"})
    skerry.env["BROWSER"] = "true"
    reader = read("dashboard", {"8751": (port := free_port())}, without=("ssh",))
    reader.follow(until="--port")
    skerry("server", "stop")  # the reader has moved to a login node
    link = reader.take().strip()
    assert link.startswith(f"http://127.0.0.1:{port}/")
    reader.follow()


def test_rank_tables(skerry, read):
    for host in (1, 2):
        skerry.write(f"n{host}.conf", tables.hccn_conf(host))
        skerry("rank-table", "generate", f"n{host}.conf", "-o", f"n{host}.json")
    spoiled = tables.hccl() | {"server_count": 2}
    spoiled["server_list"][1]["device"][1]["rank_id"] = "7"
    skerry.write("hccl.json", json.dumps(spoiled))
    platform = skerry.write("global.json", json.dumps(tables.platform()))
    key = "ascend.kubectl.kubernetes.io/ascend-910-configuration"
    pod = {"kind": "Pod", "metadata": {"annotations": {key: tables.annotation(1, [0, 1])}}}
    skerry.write("pods.json", json.dumps({"kind": "List", "items": [pod]}))
    skerry.env |= {
        "RANK_TABLE_FILE": "hccl.json",
        "START_UP_GLOBAL_RANK_TABLE_FILE_PATH": str(platform),
    }
    stand_ins = {"kubectl get pods -l job=train -o json": "cat pods.json"}
    on_ascend = ("msrun", "skerry rank-table generate  ")  # with no file, it reads /etc/hccn.conf
    reader = read("rank-tables", stand_ins, without=on_ascend)
    reader.follow(until="validate")
    reader.take(code=1)
    reader.follow()


@pytest.fixture
def s3(skerry, tmp_path):
    """The address of a MinIO with the pages' buckets, which the AWS variables lead to."""
    require(program := servers.program("minio"), "it needs MinIO")
    with servers.minio(program, tmp_path) as url:
        storage = Storage(Endpoint(url, servers.ACCESS_KEY, servers.SECRET_KEY))
        for bucket in ("s3://data", "s3://runs"):
            storage.create_bucket(bucket)
        storage.put("s3://data/train/0001.jpg", b"a picture")
        skerry.env = {k: v for k, v in skerry.env.items() if not k.startswith("AWS_")} | {
            "HOME": str(skerry.folder),
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": servers.ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": servers.SECRET_KEY,
            "AWS_EC2_METADATA_DISABLED": "true",
            "HF_HUB_OFFLINE": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        }
        yield url, storage


def test_storage(skerry, read, s3):
    import pandas

    url, storage = s3
    storage.put("s3://data/table.parquet", pandas.DataFrame({"n": [1, 2]}).to_parquet())
    skerry.write("model.pt", "weights")
    hosts = dict.fromkeys(("https://minio.example.org", "https://ceph.example.org"), url)
    keys = f"access_key, secret_key = {servers.ACCESS_KEY!r}, {servers.SECRET_KEY!r}"
    reader = read(
        "storage",
        hosts | {"/local/cache": skerry.folder / "cache"},
        without=("pip",),  # test_install.py does that
        given=f"names = ['0001.jpg']; {keys}",
    )
    reader.follow()
    assert storage.get("s3://runs/model.pt") == b"weights"
    script = "python -c 'from skerry.storage import Storage; Storage().get(\"s3://runs/model.pt\")'"
    aws = " ".join(f"{k}={v}" for k, v in skerry.env.items() if k.startswith("AWS_"))
    skerry.run(reader.block("SKERRY_CACHE:") + f"run: |\n  {aws} {script}")
    assert "cache:disk" in skerry("profile", "job").stdout


def test_petrel(skerry, read, s3):
    stand_ins = {
        "https://ceph.example.org": s3[0],
        "access_key = ...": f"access_key = {servers.ACCESS_KEY}",
        "secret_key = ...": f"secret_key = {servers.SECRET_KEY}",
    }
    reader = read("petrel", stand_ins)
    skerry.write("petreloss.conf", reader.block("[DEFAULT]"))
    reader.follow()


def test_team_server(skerry, read, postgres, tmp_path):
    port, database, home = free_port(), postgres.new_database(), tmp_path / "server"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(request.split(), cwd=skerry.folder, check=True, capture_output=True)
    skerry.job_file({"name": "hpc", "type": "local", "tenants": ["vision"]}, "clusters.yaml")
    stand_ins = {
        "--database postgresql://skerry@db.example.org/skerry": (
            f"--database {postgres.new_database()}"
        ),
        "postgresql://skerry@db.example.org/skerry": database,
        "/var/lib/skerry": home,
        "--host 0.0.0.0": f"--host 127.0.0.1 --port {port}",
        "skerry.example.org:8750": f"127.0.0.1:{port}",
        "/backups": tmp_path,
    }
    reader = read("team-server", stand_ins, without=("cp deploy/systemd",))
    laptop = reader.env | {"SSL_CERT_FILE": "cert.pem"}
    reader.follow(until="server start")
    server, host = reader.start(), reader.env
    until(lambda: (home / "admin.token").exists() or server.poll() is not None, 90)
    skerry.write("admin.token", (home / "admin.token").read_text())
    reader.env = laptop | {"SKERRY_HOME": str(tmp_path / "laptop")}
    reader.follow(until="server backup")
    reader.env = host
    reader.follow(until="server restore")
    new = {"SKERRY_HOME": str(tmp_path / "new"), "SKERRY_DATABASE": postgres.new_database()}
    reader.env = host | new
    reader.follow(until="server migrate")
    skerry.run({"run": "true"})
    reader.env = laptop
    reader.follow()
