"""Datasets between real Slurm, Kubernetes, ssh hosts and S3."""

import json
import subprocess

import pytest

from tests.artifacts.conftest import Bucket, set_variables
from tests.artifacts.trees import (
    CHECKSUM,
    MIB,
    as_people_have_them,
    checksum,
    contents,
    shards,
    staged,
)
from tests.driver import until
from tests.storage import servers

pytestmark = pytest.mark.xdist_group("lab")

JOB = {
    "inputs": {"d": "dataset:d"},
    "resources": {"cpus": 0.1, "accelerators": "gpu:1"},
    "run": f"echo $SKERRY_CLUSTER; {CHECKSUM}",
}


def test_a_job_goes_to_its_data_and_else_holds_nothing_while_it_comes(
    skerry, slurm, kube, local, valve, tmp_path
):
    local(here={})
    skerry.add_clusters(slurm.cluster(), kube.entry)
    folder = shards(tmp_path / "theirs")
    skerry("data", "add", "d", "--at", f"here:{folder}")
    for cluster, holdings in (("hpc", lambda: slurm.queue("all")), ("kube", kube.pods)):
        valve.shut(after=3 * MIB)
        (valve.folder / "reached").unlink(missing_ok=True)
        job = skerry.submit(JOB, "--on", cluster)
        valve.await_reached()
        assert (skerry.status(job).state, holdings()) == ("staging", [])
        assert skerry.status(job).moving[0]["route"] == "relayed from here"
        valve.open()
        assert (skerry.wait(job, 180).state, skerry.logs(job)) == (
            "succeeded",
            f"{cluster}\n{checksum(folder)}",
        )
    assert len(slurm.queue("all")) == 1

    skerry("clusters", "rm", "here")
    for cluster, seen_here, seen_there in (
        ("hpc", slurm.lab.shared / f"{slurm.name}-data", f"/mnt/shared/{slurm.name}-data"),
        ("kube", kube.folder / "data", f"{kube.entry['host_path']}/data"),
    ):
        folder = shards(seen_here, seed=cluster)
        skerry("data", "add", cluster, "--at", f"{cluster}:{seen_there}")
        done = skerry.run(JOB | {"inputs": {"d": f"dataset:{cluster}"}}, timeout=180)
        assert done.stdout == f"{cluster}\n{checksum(folder)}"


def test_an_odd_tree_goes_from_slurm_to_kubernetes_to_hosts(skerry, slurm, kube):
    skerry.home.mkdir()
    (skerry.home / "server.yaml").write_text("collect_limit: 1KiB")
    skerry.add_clusters(slurm.cluster(), kube.entry, slurm.hosts())
    folder = as_people_have_them(skerry.folder / "in")
    copy = {"resources": {"cpus": 0.1}, "run": 'cp -RP "$SKERRY_INPUT_D/." "$SKERRY_OUTPUT"'}
    steps = [("hpc", "./in"), ("kube", "job:hpc"), ("boxes", "job:kube")]
    jobs = [
        copy | {"name": name, "inputs": {"d": source}, "placement": {"clusters": [name]}}
        for name, source in steps
    ]
    skerry.run("\n---\n".join(map(json.dumps, jobs)), timeout=240)
    skerry("fetch", "boxes", "out")
    assert contents(skerry.folder / "out") == contents(folder)


def test_sites_pull_from_a_bucket_and_from_each_other_where_they_can(
    skerry, own_slurm, tmp_path, monkeypatch
):
    slurm, folder = own_slurm, shards(tmp_path / "d")
    this_host = slurm.registry.rpartition(".")[0] + ".254"
    with servers.minio(servers.program("minio"), tmp_path, this_host) as url:
        set_variables(skerry, monkeypatch, (bucket := Bucket(url, tmp_path)).variables)
        skerry.add_clusters(slurm.hosts("one", hosts=["n1"]), slurm.hosts("two", hosts=["n2"]))
        skerry("data", "add", "d", uri := bucket.put("d", folder))
        assert skerry.client.data.stage("d", "one")["route"] == f"direct from {uri}"

    keys = slurm.lab.folder / "ssh"  # the user sets up ssh between the lab's machines
    slurm.admin(
        "cd /mnt/shared/home && install -d -o lab .ssh && install -m 600 -o lab"
        f" {keys}/id .ssh/id_ed25519 && install -o lab {keys}/known_hosts .ssh"
    )
    assert skerry.client.data.stage("d", "two")["route"] == "direct from one"
    assert contents(staged(slurm.host_folder("n2"))[0] / "d") == contents(folder)


def test_the_link_is_cut(skerry, own_slurm):
    skerry.add_clusters(own_slurm.cluster())
    skerry.client.data.add("d", folder := shards(skerry.folder / "d", count=160))
    shaping = ["tc", "qdisc", "add", "dev", own_slurm.lab.namespace, "root"]
    subprocess.run(
        [*shaping, "tbf", "rate", "40mbit", "burst", "64k", "latency", "100ms"], check=True
    )
    job = skerry.submit(JOB)
    until(lambda: len(list(own_slurm.folder.glob("drafts/**/*.bin"))) > 40, 120)
    with own_slurm.lab.cut_off():
        until(lambda: any("cannot stage" in line for line in skerry.history(job)), 120)
        assert not staged(own_slurm.folder) and not own_slurm.queue("all")
    assert skerry.wait(job, 180).state == "succeeded"
    assert skerry.logs(job) == f"hpc\n{checksum(folder)}"
