"""Scratch space that is purged while a job stands in Slurm's queue."""

import pytest

from tests.driver import until

HOLD_ONCE = '[ -e held ] && exec $real "$@"; $real --hold "$@" && : >held'


@pytest.fixture
def wait_a_day(skerry, slurm):
    """Runs a job; the script runs at the root while it waits. Returns the job's last status."""
    skerry.add_clusters(slurm.cluster(init=slurm.shims(sbatch=HOLD_ONCE), registry=slurm.plain))

    def run(job, script):
        submitted = skerry.submit(job)
        until((slurm.folder / "held").exists, 120)
        slurm.admin(f"cd {slurm.root} && {script} && touch -d yesterday jobs/*/settings")
        slurm.admin(f"scontrol release {slurm.queue()[0][0]}")
        return skerry.wait(submitted, 120)

    return run


def was_noticed(skerry, status):
    return "purged while it waited" in "".join(skerry.history(status.id))


@pytest.fixture
def registered(skerry, slurm, wait_a_day):
    folder = f"{slurm.root}-it's"
    slurm.user(f'mkdir "{folder}" && cd "{folder}" && touch a "b\nc" && ln -s a link')
    skerry("data", "add", "d", "--at", f"hpc:{folder}")
    return folder


@pytest.mark.parametrize("num_nodes", [1, 2])
def test_an_input_is_brought_again(skerry, wait_a_day, num_nodes):
    skerry.write("data/a")
    skerry.write("data/b")
    run = '[ $SKERRY_NODE_RANK = 1 ] || ls "$SKERRY_INPUT_DATA"'
    job = {"inputs": {"data": "data"}, "num_nodes": num_nodes, "run": run}
    status = wait_a_day(job, "rm trees/*/input/*/a")
    assert (status.state, skerry.logs(status.id, rank=0)) == ("succeeded", "a\nb\n")
    assert was_noticed(skerry, status)


@pytest.mark.parametrize("purge", ["rm prepared/*/a", "rm images/*/image"])
def test_a_prepared_folder_or_an_image_is_made_again(skerry, slurm, wait_a_day, purge):
    job = {"image": slurm.busybox, "prepare": "touch $SKERRY_PREPARED/a"}
    status = wait_a_day(job | {"run": "ls -1 $SKERRY_PREPARED"}, purge)
    assert (status.state, skerry.logs(status.id)) == ("succeeded", "a\n")
    assert was_noticed(skerry, status)


def test_a_job_never_starts_on_part_of_a_registered_folder(skerry, wait_a_day, registered):
    job = {"inputs": {"d": "dataset:d"}, "run": "echo ran"}
    status = wait_a_day(job, f'rm "{registered}/link"')
    assert (status.state, skerry.logs(status.id)) == ("failed", "")
    assert "is not as it was when d@1 was added" in status.reason


def test_a_long_wait_with_no_purge_costs_nothing(skerry, slurm, wait_a_day, registered):
    skerry.write("code/a")
    job = {"workdir": "code", "inputs": {"d": "dataset:d"}, "image": slurm.busybox}
    status = wait_a_day(job | {"prepare": "touch $SKERRY_PREPARED/a", "run": "true"}, "true")
    assert status.state == "succeeded" and not was_noticed(skerry, status)
