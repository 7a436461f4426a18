"""Jobs that are longer than Slurm's time limit."""

import pytest

from tests.driver import PROJECT, until

DIGITS = PROJECT / "examples/digits/job.yaml"


@pytest.mark.timeout(1800)
def test_three_minutes_of_training_under_a_limit_of_one_with_the_server_off(skerry, own_slurm):
    import torch

    own_slurm.admin("scontrol update PartitionName=main MaxTime=1")
    own_slurm.admin("scontrol create PartitionName=long Nodes=ALL MaxTime=60")
    init = own_slurm.python()
    skerry.add_clusters(
        own_slurm.cluster(init=init), own_slurm.cluster("long", init=init, partition="long")
    )
    skerry("run", DIGITS, "--on", "long", "-e", "EPOCHS=45", "--output", "straight", timeout=280)

    job = skerry("submit", DIGITS, "--on", "hpc", "-e", "EPOCHS=45", "-e", "REST=4").stdout.strip()
    until(own_slurm.queue)
    skerry("server", "stop")
    until(lambda: not own_slurm.queue(), 1400)
    assert not skerry.client.connection.personal.is_running()

    assert skerry.wait(job).state == "succeeded", skerry.logs(job)
    assert skerry.logs(job).count("process 0 of 2") >= 3
    skerry("fetch", job, "chained")
    straight, chained = (
        torch.load(skerry.folder / name / "checkpoint.pt") for name in ("straight", "chained")
    )
    assert chained["epoch"] == 45
    assert all(torch.equal(chained["model"][key], one) for key, one in straight["model"].items())


def test_cancel_ends_a_chain_and_a_segment_has_nothing_of_the_one_before(skerry, own_slurm):
    skerry.add_clusters(own_slurm.cluster(limits={"time": "6s"}))
    script = """trap 'echo saved; exit' USR1
        echo "segment $SLURM_JOB_ID $CUDA_VISIBLE_DEVICES $(ls | wc -l)"; touch litter
        sleep 600 & wait"""
    resources = {"accelerators": "A100:1"}
    job = skerry.submit({"resume": {"before": "3s"}, "resources": resources, "run": script})
    until(lambda: skerry.logs(job).count("segment") >= 3, 120, lambda: skerry.logs(job))
    skerry("cancel", job)
    assert skerry.wait(job).state == "cancelled"
    own_slurm.await_clean()
    segments = [line.split() for line in skerry.logs(job).splitlines() if "segment" in line]
    assert len({words[1] for words in segments}) == len(segments)
    assert {tuple(words[2:]) for words in segments} == {("0", "0")}


def test_a_job_that_slurm_itself_ends_at_a_limit_goes_on(skerry, own_slurm):
    skerry.add_clusters(own_slurm.cluster())
    script = """[ ! -e $SKERRY_OUTPUT/saved ] || exit 0
        trap 'touch $SKERRY_OUTPUT/saved; exit' USR1 TERM
        echo began; sleep 600 & wait"""
    job = skerry.submit({"resume": {"before": "3s"}, "run": script})
    skerry.await_log(job, "began")
    ((number, _, _),) = own_slurm.queue()
    own_slurm.admin(f"scontrol update JobId={number} EndTime=now+2")
    status = skerry.wait(job, 150)
    assert (status.state, status.attempts) == ("succeeded", 2)
    assert own_slurm.queue("all")[0][1] == "TIMEOUT"
