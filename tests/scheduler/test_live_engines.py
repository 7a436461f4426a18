"""One queue over a real Slurm and a real Kubernetes cluster, each with declared GPUs."""

import pytest

from tests.driver import until
from tests.engines.conftest import kube, kube_lab, labs_outlive_the_server, slurm, slurm_lab

__all__ = ["kube", "kube_lab", "labs_outlive_the_server", "slurm", "slurm_lab"]
pytestmark = pytest.mark.xdist_group("lab")


def job(dataset):
    run = "wc -c $SKERRY_INPUT_DATA/samples"
    return {
        "resources": {"accelerators": "gpu:1"},
        "inputs": {"data": f"dataset:{dataset}"},
        "run": run,
    }


def lay(skerry, slurm, name, size):
    """A dataset that lies at the Slurm cluster, as a sparse file."""
    slurm.user(
        f"mkdir -p {slurm.root}-data/{name} && truncate -s {size} {slurm.root}-data/{name}/samples"
    )
    skerry("data", "add", name, "--at", f"hpc:{slurm.root}-data/{name}")


def has_no_room(skerry, cluster):
    found = next(each for each in skerry.json("clusters") if each["name"] == cluster)
    return not any(found["free"]["accelerators"].values())


def test_a_job_waits_with_its_large_dataset_and_a_small_one_moves(slurm, skerry, kube):
    skerry.add_clusters(slurm.cluster(), kube.entry)
    lay(skerry, slurm, "large", "500G")
    lay(skerry, slurm, "small", "2M")
    with slurm.full():
        until(lambda: has_no_room(skerry, "hpc"), 60)
        large, small = skerry.submit(job("large")), skerry.submit(job("small"))
        assert (skerry.wait(small, 180).state, skerry.status(small).cluster) == (
            "succeeded",
            "kube",
        )
        assert str(2 * 2**20) in skerry.logs(small)
        until(lambda: len(slurm.queue("PD")) == 1, 60)
        verdicts = {each["cluster"]: each for each in skerry.json("explain", large)["verdicts"]}
        assert verdicts["hpc"]["reason"] == "it stands in hpc's queue"
        assert verdicts["kube"]["outlook"] == "now"
        assert verdicts["kube"]["transfers"][0]["bytes_to_move"] == 500 * 2**30
    assert (skerry.wait(large, 180).state, skerry.status(large).cluster) == ("succeeded", "hpc")


def test_a_job_placed_early_is_placed_again_when_its_cluster_fills(slurm, skerry, kube):
    skerry.add_clusters(slurm.cluster(), kube.entry)
    lay(skerry, slurm, "small", "2M")
    early = skerry.submit(job("small"), "--hold")
    skerry.await_state(early, "held", 120)
    assert skerry.status(early).cluster == "hpc"
    with slurm.full():
        until(lambda: has_no_room(skerry, "hpc"), 60)
        skerry("release", early)
        assert (skerry.wait(early, 180).state, skerry.status(early).cluster) == (
            "succeeded",
            "kube",
        )


def test_a_job_that_stands_in_one_queue_is_withdrawn_when_the_other_has_room(slurm, skerry, kube):
    skerry.add_clusters(slurm.cluster(), kube.entry)
    with slurm.full():
        with kube.filled():
            until(lambda: has_no_room(skerry, "hpc") and has_no_room(skerry, "kube"), 60)
            waiting = skerry.submit({"resources": {"accelerators": "gpu:1"}, "run": "echo ran"})
            until(lambda: slurm.queue("PD"), 60, lambda: skerry.status(waiting))
        status = skerry.wait(waiting, 180)
        assert (status.state, status.cluster, status.attempts) == ("succeeded", "kube", 1)
        assert slurm.queue() == []
