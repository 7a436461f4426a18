"""Where clients of Slurm go wrong, on a real one."""

from itertools import pairwise
from shlex import join

import pytest

from tests.driver import PROJECT, until
from tests.slurm_lab import own_lab

SHOW = "scontrol show job $SLURM_JOB_ID"


def test_a_job_gets_what_it_asked_for_and_the_sites_options(skerry, slurm):
    extra = ["--comment='two #words'", "#SBATCH --nice=5", "--mem 3G"]
    skerry.add_clusters(slurm.cluster(partition="main", account="lab-1", sbatch=extra))
    resources = {"cpus": 3, "memory": "2GiB", "accelerators": "A100:2"}
    script = f"echo devices=$CUDA_VISIBLE_DEVICES; {SHOW}"
    said = skerry.run({"resources": resources, "time_limit": "90s", "run": script}).stdout
    for part in (
        "CPUs/Task=3",
        "MinMemoryNode=2G",
        "gpu:a100:2",
        "TimeLimit=00:03:00",
        "Requeue=0",
    ):
        assert part in said
    assert "Comment=two #words" in said and "Nice=5" in said and "Account=lab-1" in said
    assert said.splitlines()[0].count(",") == 1


def test_with_no_time_limit_slurm_is_given_none_and_the_job_sees_nothing_of_the_server(
    skerry, slurm
):
    skerry.env["OF_THE_CLIENT"] = "leaked"
    noting = slurm.shims(sbatch='echo "$@" >asked; $real "$@"')
    skerry.add_clusters(slurm.cluster(init=f"{noting}; export OF_INIT=yes"))
    said = skerry.run({"run": f"{SHOW}; env"}).stdout
    assert "TimeLimit=1-00:00:00" in said and "--time" not in (slurm.folder / "asked").read_text()
    assert "OF_INIT=yes" in said and "leaked" not in said and "CUDA_VISIBLE_DEVICES=\n" in said


def test_what_could_only_pend_for_ever_is_refused_at_once(skerry, slurm):
    skerry.add_clusters(slurm.cluster())
    for job, why in [
        ({"num_nodes": 3}, "has only 2 such nodes"),
        ({"time_limit": "25h"}, "allows at most 1d"),
        ({"resources": {"accelerators": "A100:5"}}, "at most 4 on a node"),
    ]:
        assert why in skerry.run(job | {"run": "true"}, code=2).stderr
    assert not slurm.leftovers()


def test_a_job_that_slurm_would_keep_pending_for_ever_fails_with_the_reason(skerry, slurm):
    skerry.add_clusters(slurm.cluster(sbatch=["--time=2-0"]))
    said = skerry.run({"run": "true"}, code=1).stderr
    # Which of the two Slurm gives depends on when it is asked.
    assert "for ever: PartitionConfig" in said or "for ever: PartitionTimeLimit" in said
    slurm.await_clean()


def test_a_refusal_of_sbatch_is_shown_and_check_finds_it(skerry, slurm):
    skerry.add_clusters(slurm.cluster(sbatch=["--constraint=nothing"]))
    assert "Invalid feature specification" in skerry.run({"run": "true"}, code=1).stderr
    assert "Invalid feature specification" in skerry("clusters", "check", code=1).stdout


def test_an_unknown_partition_is_named(skerry, slurm):
    (added,) = skerry.add_clusters(slurm.cluster(partition="mian"))
    assert added["state"] == "unreachable" and "did you mean 'main'" in added["reason"]


@pytest.mark.parametrize(
    "sbatch",
    [
        'echo "sbatch: warning: 77 hours left" >&2; echo "Welcome, 2027"; $real "$@"',
        '$real "$@" >/dev/null; echo "sbatch: error: Unspecified error" >&2; exit 1',
        '$real "$@"; kill -KILL $(ps -o ppid= -p $PPID) $PPID',  # the connection drops
        '[ -e tried ] && exec $real "$@"; : >tried; echo "Socket timed out" >&2; exit 1',
    ],
    ids=["warning", "error-after-success", "lost-reply", "busy-controller"],
)
def test_whatever_sbatch_answers_the_job_is_submitted_once(skerry, slurm, sbatch):
    skerry.add_clusters(slurm.cluster(init=slurm.shims(sbatch=sbatch)))
    assert skerry.run({"run": "sleep 1; echo ran"}).stdout == "ran\n"
    assert len(slurm.queue("all")) == 1


def test_failed_polls_and_strange_states_end_nothing(skerry, slurm):
    squeue = """echo >>polls
        case $(wc -l <polls) in
        1) echo "squeue: error: Unable to contact slurm controller" >&2; exit 1 ;;
        *) $real "$@" | sed 's/RUNNING/HIBERNATING/; s/PENDING/HIBERNATING/' ;;
        esac"""
    skerry.add_clusters(slurm.cluster(init=slurm.shims(squeue=squeue)))
    job = skerry.submit({"run": f"until [ -e {slurm.root}/go ]; do sleep 0.1; done"})
    polls = slurm.folder / "polls"
    until(lambda: polls.exists() and len(polls.read_text()) >= 2, 60)
    (slurm.folder / "go").touch()
    status = skerry.wait(job)
    assert (status.state, status.attempts) == ("succeeded", 1)


def test_polls_are_one_squeue_in_ten_seconds_however_many_jobs(skerry, slurm):
    skerry.add_clusters(slurm.cluster(init=slurm.shims(squeue='date +%s >>polls; $real "$@"')))
    job = skerry.submit({"replicas": 12, "run": "sleep 11; pwd"})
    assert skerry.wait(job, 120).state == "succeeded"
    times = list(map(int, (slurm.folder / "polls").read_text().split()))
    assert len(times) >= 2 and all(b - a >= 9 for a, b in pairwise(times))
    assert slurm.root not in skerry.logs(job)  # replicas work on their nodes' own disks


def test_a_users_own_defaults_change_no_job_and_hide_none_from_a_poll(skerry, slurm):
    defaults = "SQUEUE_ACCOUNT=x SBATCH_PARTITION=x SBATCH_ACCOUNT=x SBATCH_TIMELIMIT=9"
    slurm.user(
        f"echo '[ ! -e {slurm.root}/filter ] || export {defaults}' >>home/.bashrc;"
        f" mkdir -m 700 {slurm.root}; : >{slurm.root}/filter"
    )
    skerry.add_clusters(slurm.cluster(account="lab-1"))
    job = skerry.submit({"time_limit": "1h", "run": f"{SHOW}; sleep 13"})
    (slurm.folder / "filter").unlink()
    assert skerry.wait(job).state == "succeeded"
    assert "TimeLimit=01:01:00" in skerry.logs(job) and "Account=lab-1" in skerry.logs(job)


def test_room_is_counted_on_the_nodes_that_slurm_would_choose_from(skerry, own_slurm):
    own_slurm.admin(
        "scontrol update NodeName=n1 AvailableFeatures=a ActiveFeatures=a &&"
        " scontrol update NodeName=n2 AvailableFeatures=b,c ActiveFeatures=b,c"
    )
    counts = {"-C a": 1, "-C a|b": 2, "-C a|b&c": 1, "-C a|(b&c)": 2, "--exclude=n[2]": 1}
    entries = [own_slurm.cluster(f"c{n}", sbatch=[option]) for n, option in enumerate(counts)]
    for added, (option, count) in zip(skerry.add_clusters(*entries), counts.items(), strict=True):
        trial = f"sbatch --test-only -N2 {join(option.split())} --wrap true 2>&1 || true"
        assert ("to start at" in own_slurm.admin(trial)) == (count == 2), option
        assert added["total"]["accelerators"]["a100"] == 4 * count, option


def test_someone_elses_job_of_the_same_name_is_left_alone(skerry, slurm):
    skerry.add_clusters(slurm.cluster())
    job = skerry.submit({"run": "echo name $SLURM_JOB_NAME; sleep 600"})
    name = skerry.await_log(job, "\n").split()[1]
    other = slurm.admin(f"sbatch --parsable -H -J {name} -D /tmp --wrap true").strip()
    try:
        skerry("cancel", job)
        assert skerry.wait(job).state == "cancelled"
        assert slurm.admin(f"squeue -h -j {other} -o %T") == "PENDING\n"
    finally:
        slurm.admin(f"scancel {other}")


def test_cancel_in_the_middle_of_a_submit_leaves_slurm_empty(skerry, slurm):
    sbatch = ': >began; until [ -e go ]; do sleep 0.1; done; $real --hold "$@"'
    skerry.add_clusters(slurm.cluster(init=slurm.shims(sbatch=sbatch)))
    job = skerry.submit({"run": "true"})
    until((slurm.folder / "began").exists)
    skerry.client.job(job).cancel()
    (slurm.folder / "go").touch()
    assert skerry.wait(job).state == "cancelled"
    slurm.await_clean()
    assert [state for _, state, _ in slurm.queue("all")] == ["CANCELLED"]


def test_slurms_reason_is_shown_and_a_scancel_is_noticed(skerry, slurm):
    skerry.add_clusters(slurm.cluster(sbatch=["--hold"]))
    job = skerry.submit({"run": "true"})
    until(lambda: "JobHeldUser" in skerry.status(job).reason, 40, lambda: skerry.status(job))
    assert skerry.status(job).state == "queued"
    slurm.close()
    status = skerry.wait(job)
    assert (status.state, status.reason) == ("cancelled", "it was cancelled in Slurm")


def test_a_killed_launcher_fails_the_job_with_the_signal(skerry, slurm):
    skerry.add_clusters(slurm.cluster())
    script = "read -r _ wrapper _ <../../../news/$SLURM_JOB_NAME.0; kill -KILL $wrapper"
    assert "was killed: Slurm reports signal 9" in skerry.run({"run": script}, code=1).stderr


def test_a_root_that_the_nodes_do_not_see_is_found_by_check_and_by_a_job(skerry, slurm):
    skerry.add_clusters(slurm.cluster(root=slurm.host_root))
    assert "a file system that the nodes share" in skerry("clusters", "check", code=1).stdout
    assert "do the compute nodes see" in skerry.run({"run": "true"}, code=1).stderr


def test_an_npu_job_is_told_the_devices_that_slurm_gave_it_on_each_node(skerry, own_slurm):
    own_slurm.admin("sbatch -w n2 --gres=npu:1 -D /tmp -o /dev/null --wrap 'sleep 600'")
    until(lambda: own_slurm.admin("squeue -h -t R"))
    for number, node in enumerate(("n1", "n2")):
        addresses = "".join(f"address_{device}=10.9.{number}.{device + 1}\n" for device in range(4))
        (own_slurm.lab.folder / node / "local/hccn.conf").write_text(addresses)
    skerry.add_clusters(own_slurm.cluster(hccn_conf="/mnt/local/hccn.conf"))
    script = "echo $(hostname) $ASCEND_RT_VISIBLE_DEVICES"
    said = skerry.run(
        {"num_nodes": 2, "resources": {"accelerators": "npu:3"}, "run": script}
    ).stdout
    assert "n1 0,1,2\n" in said and "n2 1,2,3\n" in said


def test_two_gangs_that_each_need_every_gpu_take_turns_and_leave_all_free(skerry, own_slurm):
    skerry.add_clusters(own_slurm.cluster())
    gang = {"num_nodes": 2, "resources": {"accelerators": "A100:4"}}
    first = skerry.submit(gang | {"run": "echo began; sleep 600"})
    skerry.await_log(first, "began")
    second = skerry.submit(gang | {"run": "exit 1"})
    until(lambda: "Resources" in skerry.status(second).reason, 40)
    assert [state for _, state, _ in own_slurm.queue()] == ["RUNNING", "PENDING"]
    skerry("cancel", first)
    assert skerry.wait(second).exit_code == 1
    until(lambda: all(view["free"] == view["total"] for view in skerry.client.clusters))


def test_the_limits_of_partition_account_and_qos_are_discovered(skerry):
    with own_lab("AccountingStorageEnforce=limits,qos", ACCOUNTING="1") as slurm:
        slurm.admin(
            "sacctmgr -i add qos short MaxWall=90 && sacctmgr -i add account physics &&"
            " sacctmgr -i add qos long MaxWall=7-0 Flags=PartitionTimeLimit &&"
            " sacctmgr -i add user lab account=physics qos=short,long DefaultQOS=short MaxSubmit=2"
            " && scontrol update PartitionName=main MaxNodes=1"
        )
        until(lambda: "physics" in slurm.admin("scontrol show assoc_mgr users=lab flags=assoc"))
        skerry.add_clusters(slurm.cluster())
        refused = skerry.run({"run": "true", "time_limit": "2h"}, code=2, timeout=40)
        assert "allows at most 1h 30m" in refused.stderr
        assert "at most 1 node" in skerry.run({"run": "true", "num_nodes": 2}, code=1).stderr
        skerry.run({"run": "true", "replicas": 5, "time_limit": "90m"})
        skerry.add_clusters(slurm.cluster(qos="long"))
        skerry.run({"run": "true", "time_limit": "3d"})  # the partition allows one


def test_a_sweep_keeps_within_the_limit_on_queued_jobs(skerry, own_slurm):
    sbatch = '$real "$@" && /usr/bin/squeue -h -t PD,R,CF | wc -l >>depths'
    init = own_slurm.shims(sbatch=sbatch)
    skerry.add_clusters(own_slurm.cluster(limits={"queued": 20}, init=init))
    job = skerry.submit({"sweep": {"N": list(range(200))}, "run": "sleep 0.3"})
    assert skerry.wait(job, 280).state == "succeeded"
    depths = list(map(int, (own_slurm.folder / "depths").read_text().split()))
    assert len(depths) == 200 and 10 <= max(depths) <= 20


def test_the_torchrun_example_runs_across_two_nodes(skerry, slurm):
    skerry.add_clusters(slurm.cluster(init=slurm.python()))
    said = skerry("run", PROJECT / "examples/digits/job.yaml", "-e", "EPOCHS=5", timeout=280).stdout
    assert "process 0 of 2" in said and "process 1 of 2" in said
    assert float(said.split("accuracy ")[1].split()[0]) > 0.9
