"""Slurm and Kubernetes under one queue."""

from contextlib import ExitStack

import pytest

from tests.driver import until

pytestmark = pytest.mark.xdist_group("lab")

JOB = {
    "resources": {"accelerators": "gpu:1", "cpus": 0.1},
    "run": "echo $SKERRY_CLUSTER | tee -a /mnt/shared/ran 2>/dev/null; true",
}


@pytest.fixture
def both(skerry, own_slurm, kube):
    """Fills a cluster with the work of others, until the stack that it returns is closed."""
    fillers = {"hpc": own_slurm.full, "kube": kube.filled}

    def fill(name):
        stack = outer.enter_context(ExitStack())
        stack.enter_context(fillers[name]())
        return stack

    with ExitStack() as outer:
        yield fill
        skerry.close()


def queues_with_it(own_slurm, kube):
    return [name for name, has in (("hpc", own_slurm.queue()), ("kube", kube.pods())) if has]


def assert_ran_once_on(name, skerry, job, own_slurm, kube):
    status = skerry.wait(job, 180)
    assert (status.state, status.cluster, status.attempts) == ("succeeded", name, 1)
    own_slurm.await_clean()
    kube.await_empty()
    assert skerry.logs(job) == f"{name}\n"
    assert (own_slurm.lab.shared / "ran").exists() == (name == "hpc")


@pytest.mark.parametrize(("full", "free"), [("hpc", "kube"), ("kube", "hpc")])
def test_with_one_full_of_others_work_it_goes_to_the_other(
    skerry, own_slurm, kube, both, full, free
):
    both(full)
    skerry.add_clusters(own_slurm.cluster(), kube.entry)
    job = skerry.submit(JOB)
    assert_ran_once_on(free, skerry, job, own_slurm, kube)
    assert not any(f"on {full}" in line for line in skerry.history(job))


@pytest.mark.parametrize("race", [1, 2])
@pytest.mark.parametrize("first", ["hpc", "kube"])
def test_with_both_full_it_runs_once_on_the_first_to_come_free(
    skerry, own_slurm, kube, both, first, race
):
    skerry.client.home.create()
    (skerry.home / "server.yaml").write_text(f"race: {race}")
    others = {name: both(name) for name in ("hpc", "kube")}
    skerry.add_clusters(own_slurm.cluster(), kube.entry)
    job = skerry.submit(JOB)
    until(lambda: len(queues_with_it(own_slurm, kube)) == race, 60, lambda: skerry.history(job))
    others[first].close()
    assert_ran_once_on(first, skerry, job, own_slurm, kube)


PIPELINE = """\
    name: prepare
    placement: {clusters: [kube]}
    resources: {cpus: 0.1}
    run: seq 1 100 >$SKERRY_OUTPUT/numbers
    ---
    name: train
    placement: {clusters: [hpc]}
    inputs: {data: "job:prepare"}
    run: |
      echo began; until [ -e /mnt/shared/go ]; do sleep 0.1; done
      awk '{ sum += $1 } END { print sum }' $SKERRY_INPUT_DATA/numbers >$SKERRY_OUTPUT/model
    ---
    name: evaluate
    placement: {clusters: [kube]}
    resources: {cpus: 0.1}
    inputs: {model: "job:train/model"}
    run: echo "score $(cat $SKERRY_INPUT_MODEL)"
"""


def test_a_pipeline_crosses_both_and_survives_a_server_kill_between_steps(skerry, own_slurm, kube):
    skerry.add_clusters(own_slurm.cluster(), kube.entry)
    jobs = skerry.submit(PIPELINE)
    skerry.wait(jobs[0], 120)
    skerry.kill_server()
    skerry.await_log(jobs[1], "began", 120)
    skerry.kill_server()
    (own_slurm.lab.shared / "go").touch()
    until(lambda: not own_slurm.queue())
    ends = [skerry.wait(job, 120) for job in jobs]
    assert [(end.state, end.cluster, end.attempts) for end in ends] == [
        ("succeeded", cluster, 1) for cluster in ("kube", "hpc", "kube")
    ]
    assert skerry.logs(jobs[2]) == "score 5050\n"
