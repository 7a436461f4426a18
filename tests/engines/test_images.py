"""Images with apptainer and podman, as an ordinary user, from real registries."""

import subprocess
from contextlib import ExitStack

import pytest

from tests.driver import until
from tests.slurm_lab import own_lab

WHICH = "[ -e /usr/bin/python3 ] && echo python || echo busybox"


def sifs(*roots):
    return [file for root in roots for file in root.glob("images/*/*")]


@pytest.fixture(params=["apptainer-cluster", "apptainer-hosts", "podman-cluster", "podman-hosts"])
def place(request):
    """A lab, and the entry for it."""
    runtime, kind = request.param.split("-")
    with ExitStack() as stack:
        if runtime == "podman":
            slurm = stack.enter_context(own_lab(PODMAN="1"))
        else:
            slurm = request.getfixturevalue("slurm")
        yield slurm, getattr(slurm, kind)(registry=slurm.plain)


def test_a_gang_runs_in_its_image_with_its_inputs_read_only(skerry, place):
    slurm, entry = place
    skerry.add_clusters(entry)
    skerry.write("data/a,b/file", "inside\n")
    skerry.write("code/note", "code\n")
    script = """exec >$SKERRY_OUTPUT/$SKERRY_NODE_RANK 2>&1
        readlink /bin/sh; cat note $SKERRY_INPUT_D/a,b/file $SKERRY_PREPARED/shell
        chmod u+w $SKERRY_INPUT_D/a,b/file 2>&1 | grep -o Read-only
        echo $FROM_SETUP $TOKEN $SKERRY_NUM_NODES; touch written"""
    job = {"image": slurm.busybox, "num_nodes": 2, "workdir": "code", "inputs": {"d": "./data"}}
    job |= {"prepare": "readlink /bin/sh >$SKERRY_PREPARED/shell", "setup": "FROM_SETUP=set"}
    job |= {"resources": {"cpus": 0.1}, "secrets": ["TOKEN"], "run": script}
    skerry.run(job, "--output", "out", env={"TOKEN": "hush"})
    for rank in "01":
        lines = (skerry.folder / "out" / rank).read_text().splitlines()
        assert lines == ["busybox", "code", "inside", "busybox", "Read-only", "set hush 2"]
    slurm.await_clean()


def test_a_container_gets_the_infiniband_devices_that_its_user_may_use(skerry):
    own_devices = """mkdir /mnt/dev && mount -t tmpfs -o mode=755 none /mnt/dev && cd /mnt/dev &&
        cp -ax /dev/. . && mount --rbind /dev/pts pts && mount --rbind /dev/shm shm &&
        mkdir infiniband && mknod -m 666 infiniband/uverbs0 c 1 3 &&
        mknod -m 600 infiniband/umad0 c 1 3 && mount --rbind /mnt/dev /dev"""
    with own_lab(PODMAN="1") as slurm:
        slurm.lab.on("n1", own_devices)
        skerry.add_clusters(slurm.hosts(hosts=["n1"], registry=slurm.plain))
        done = skerry.run({"image": slurm.busybox, "run": "ls -1 /dev/infiniband"})
        assert done.stdout == "uverbs0\n"


def test_a_tag_is_pinned_at_submit_and_the_image_is_there_before_any_node_is_held(skerry, slurm):
    skerry.add_clusters(slurm.cluster(registry=slurm.plain))
    held = skerry.submit({"image": slurm.busybox, "run": WHICH}, "--hold")
    skerry.await_state(held, "held", 90)
    assert [file.name for file in sifs(slurm.folder)] == ["image"] and not slurm.queue("all")

    slurm.push("python", f"{slurm.name}/busybox:1")  # the tag moves
    for file in sifs(slurm.folder):  # and scratch space is purged
        file.unlink()
    skerry("release", held)
    assert skerry.wait(held, 120).state == "succeeded" and skerry.logs(held) == "busybox\n"
    assert skerry.run({"image": slurm.busybox, "run": WHICH}).stdout == "python\n"


def test_gc_takes_an_image_file_unless_a_job_needs_it(skerry, slurm):
    skerry.add_clusters(slurm.cluster(registry=slurm.plain))
    job = {"image": slurm.busybox, "run": WHICH}
    skerry.await_state(held := skerry.submit(job, "--hold"), "held", 90)
    skerry.client.data.gc(idle_for=0)
    assert sifs(slurm.folder)
    skerry("cancel", held)
    until(lambda: skerry.client.data.gc(idle_for=0)["bytes_freed"])
    assert not sifs(slurm.folder)
    assert skerry.run(job).stdout == "busybox\n"


def test_exec_enters_the_container_and_cancel_ends_it(skerry, place):
    slurm, entry = place
    skerry.add_clusters(entry)
    script = "echo mine >note; trap 'echo goodbye; exit' TERM; echo ready; sleep 6543 & wait"
    job = skerry.submit({"image": slurm.busybox, "run": script})
    until(lambda: "ready" in skerry.logs(job) or skerry.status(job).state.is_final, 120)
    assert skerry("exec", job, "sh", "-c", f"{WHICH}; cat note").stdout.endswith("busybox\nmine\n")
    skerry("cancel", job)
    assert skerry.wait(job).state == "cancelled" and "goodbye" in skerry.logs(job)
    until(lambda: all("sleep 6543" not in slurm.lab.on(n, "ps -eo args") for n in ("n1", "n2")))


def test_a_job_in_an_image_is_told_its_devices(skerry, slurm):
    skerry.add_clusters(slurm.cluster(registry=slurm.plain))
    job = {"image": slurm.busybox, "resources": {"accelerators": "A100:4"}}
    assert skerry.run(job | {"run": "echo $CUDA_VISIBLE_DEVICES"}).stdout.endswith("0,1,2,3\n")


def test_an_image_is_copied_to_the_registry_of_a_cluster_that_cannot_reach_its_own(
    skerry, slurm, own_slurm
):
    far = own_slurm.cluster("far", registry=own_slurm.plain)
    skerry.add_clusters(slurm.cluster(registry=f"{slurm.plain}/{slurm.name}-copies"), far)
    image = own_slurm.busybox  # labs cannot reach one another
    assert skerry.run({"image": image, "run": WHICH}).stdout == "busybox\n"

    def digest(name):
        ask = [
            "skopeo",
            "inspect",
            "--tls-verify=false",
            "--format={{.Digest}}",
            f"docker://{name}",
        ]
        return subprocess.check_output(ask, text=True).strip()

    copy = f"{slurm.registry}/{slurm.name}-copies/{own_slurm.name}/busybox@{digest(image)}"
    assert digest(copy) == digest(image)
    refused = skerry.run({"image": image, "run": "true"}, "--on", "far", code=2)
    assert "cannot run images" in refused.stderr


def test_an_image_that_is_not_there_is_refused_with_its_line(skerry, slurm):
    skerry.add_clusters(slurm.cluster(registry=slurm.plain))
    said = skerry.run(f"run: date\nimage: {slurm.registry}/typo:1\n", code=2).stderr
    assert f"job.yaml:2: there is no image {slurm.registry}/typo:1" in said


def test_an_image_that_a_site_cannot_pull_fails_the_job_before_slurm_sees_it(skerry, slurm):
    skerry.add_clusters(slurm.cluster(registry=slurm.plain))
    image = f"{slurm.registry}/gone@sha256:{'0' * 64}"
    assert "cannot stage its image" in skerry.run({"image": image, "run": "true"}, code=1).stderr
    until(lambda: not sifs(slurm.folder))
    assert not slurm.queue("all")
