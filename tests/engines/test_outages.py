"""A server that is off, a link that is cut, a node that dies, and a login that lapses."""

import os
import pty
import subprocess
from pathlib import Path

import pytest

from tests.driver import BIN, until
from tests.slurm_lab import own_lab

COUNTED = 'echo "$SKERRY_ATTEMPT" >>$SKERRY_OUTPUT/runs.$SKERRY_NODE_RANK; echo began'
WAITING = COUNTED + "; until [ -e /mnt/shared/go ]; do sleep 0.1; done"
PREEMPTING = """\
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=urgent Nodes=ALL PriorityTier=9"""
URGENT = "sbatch -p urgent -N2 --exclusive -D /tmp -o /dev/null --wrap true"


def runs(skerry, job):
    skerry("fetch", job, "out")
    return [file.read_text().split() for file in sorted((skerry.folder / "out").iterdir())]


def await_ranks(skerry, job, count):
    until(lambda: skerry.logs(job).count("began") == count, 90, lambda: skerry.status(job))


def state_of(skerry, name):
    return skerry.client.clusters.refresh(name)["state"]


def test_a_pending_gang_runs_with_the_server_off_and_is_reported_after_slurm_forgot_it(skerry):
    with own_lab("MinJobAge=2") as slurm:
        skerry.add_clusters(slurm.cluster())
        with slurm.full():
            script = COUNTED + "; sleep 2; exit $((SKERRY_NODE_RANK * 3))"
            submitted = skerry("submit", skerry.job_file({"num_nodes": 2, "run": script}))
            assert "safe to disconnect" in submitted.stderr
            assert [state for _, state, _ in slurm.queue()] == ["PENDING"]
            skerry("server", "stop")
        until(lambda: not slurm.queue("all"), 200)
        assert not skerry.client.connection.personal.is_running()
        status = skerry.wait(1)
        assert (status.state, status.exit_code, status.attempts) == ("failed", 3, 1)
        assert runs(skerry, 1) == [["1"], ["1"]] and skerry.logs(1).count("began") == 2
        slurm.await_clean()


@pytest.mark.parametrize("kind", ["cluster", "hosts"])
def test_behind_a_cut_link_one_job_runs_on_and_another_stays_cancelling(skerry, own_slurm, kind):
    skerry.add_clusters(getattr(own_slurm, kind)("far"), keep_local=True)
    small = {"num_nodes": 2, "resources": {"cpus": 0.1}}
    kept = skerry.submit(small | {"run": WAITING})
    doomed = skerry.submit(small | {"run": "echo began; sleep 600"})
    await_ranks(skerry, kept, 2)
    await_ranks(skerry, doomed, 2)
    with own_slurm.lab.cut_off():
        skerry.client.job(doomed).cancel()
        until(lambda: "out of reach" in skerry.status(kept).reason, 90)
        (own_slurm.lab.shared / "go").touch()
        assert skerry.run({"run": "echo elsewhere"}).stdout == "elsewhere\n"
        assert [skerry.status(job).state for job in (kept, doomed)] == ["running", "cancelling"]
    assert [skerry.wait(job, 120).state for job in (kept, doomed)] == ["succeeded", "cancelled"]
    assert runs(skerry, kept) == [["1"], ["1"]]
    own_slurm.await_clean()


def test_a_controller_that_is_down_changes_nothing(skerry, own_slurm):
    skerry.add_clusters(own_slurm.cluster())
    job = skerry.submit({"run": WAITING})
    await_ranks(skerry, job, 1)
    controller = own_slurm.admin("cat /run/slurmctld.pid").strip()
    own_slurm.admin(f"kill -STOP {controller}")
    try:
        until(lambda: state_of(skerry, "hpc") == "unreachable", 90)
        assert skerry.status(job).state == "running"
        (own_slurm.lab.shared / "go").touch()
        assert skerry.wait(job, 120).state == "succeeded"  # by the wrapper's word
    finally:
        own_slurm.admin(f"kill -CONT {controller}")


@pytest.mark.parametrize("num_nodes", [1, 2])
def test_a_dead_node_costs_no_retry_and_the_next_attempt_has_the_output(skerry, num_nodes):
    with own_lab(NODES="3") as slurm:
        skerry.add_clusters(slurm.cluster())
        script = COUNTED + " on $(hostname); [ $SKERRY_ATTEMPT = 2 ] || sleep 600"
        job = skerry.submit({"num_nodes": num_nodes, "run": script})
        await_ranks(skerry, job, num_nodes)
        slurm.kill(skerry.logs(job).split()[-1])
        status = skerry.wait(job, 240)
        assert (status.state, status.attempts) == ("succeeded", 2), skerry.history(job)
        assert runs(skerry, job) == [["1", "2"]] * num_nodes


def test_a_preempted_job_runs_again(skerry):
    with own_lab(PREEMPTING) as slurm:
        skerry.add_clusters(slurm.cluster())
        job = skerry.submit({"run": COUNTED + "; [ $SKERRY_ATTEMPT = 2 ] || sleep 600"})
        await_ranks(skerry, job, 1)
        slurm.admin(URGENT)
        assert skerry.wait(job, 120).state == "succeeded", skerry.history(job)
        assert runs(skerry, job) == [["1", "2"]]
        assert any("preempted" in line for line in skerry.history(job))


@pytest.mark.parametrize(
    ("fate", "state", "attempts"),
    [("preempted", "succeeded", 2), ("node-lost", "succeeded", 2), ("scancel", "cancelled", 1)],
)
def test_what_befell_a_job_is_known_even_after_slurm_forgot_it(skerry, fate, state, attempts):
    with own_lab(f"{PREEMPTING}\nMinJobAge=2") as slurm:
        skerry.add_clusters(slurm.cluster())
        job = skerry.submit({"run": COUNTED + " $(hostname); [ $SKERRY_ATTEMPT = 2 ] || sleep 600"})
        node = skerry.await_log(job, "\n", 60).split()[-1]
        skerry("server", "stop")
        {
            "preempted": lambda: slurm.admin(URGENT),
            "node-lost": lambda: slurm.kill(node),
            "scancel": slurm.close,
        }[fate]()
        until(lambda: not slurm.queue("all"), 240)
        status = skerry.wait(job, 120)
        assert (status.state, status.attempts) == (state, attempts), skerry.history(job)


def test_a_dead_host_leaves_the_others_usable_and_its_job_alone(skerry, own_slurm):
    skerry.add_clusters(own_slurm.hosts(accelerators="A100:1"))
    gpu = {"resources": {"accelerators": "A100:1"}}
    script = "echo began on $(hostname); [ $SKERRY_ATTEMPT = 2 ] || sleep 600"
    job = skerry.submit(gpu | {"run": script, "retry_unreachable_after": "5s"})
    dead = skerry.await_log(job, "\n").split()[-1]
    own_slurm.kill(dead)
    status = skerry.wait(job, 120)
    assert (status.state, status.attempts) == ("succeeded", 2)
    (view,) = skerry.client.clusters
    assert view["state"] == "ready" and view["reason"].startswith(f"{dead}: ")
    assert skerry.run(gpu | {"run": "hostname"}).stdout.strip() != dead


def test_a_second_factor_is_asked_of_a_person_and_never_tried_again(skerry, own_slurm):
    key, log = skerry.folder / "key", own_slurm.lab.folder / "log/head-sshd.log"
    key.write_bytes((own_slurm.lab.folder / "ssh/id").read_bytes())
    key.chmod(0o600)
    subprocess.run(["ssh-keygen", "-qp", "-P", "", "-N", "open sesame", "-f", key], check=True)
    usual = Path(own_slurm.ssh_config).read_text()
    locked = usual.replace(f"{own_slurm.lab.folder}/ssh/id", str(key)).replace("BatchMode yes", "")
    skerry.env.pop("SSH_AUTH_SOCK", None)

    def log_in():
        terminal, theirs = pty.openpty()
        command = ["setsid", "--ctty", BIN / "skerry", "clusters", "login"]
        with subprocess.Popen(command, env=skerry.env, stdin=theirs, stdout=theirs, stderr=theirs):
            os.close(theirs)
            said = b""
            while b"passphrase" not in said:
                said += os.read(terminal, 1024)
            os.write(terminal, b"open sesame\n")
        os.close(terminal)

    def knocks():
        return log.read_text().count("[preauth]")

    (added,) = skerry.add_clusters(
        own_slurm.cluster(ssh_config=str(skerry.write("config", locked)))
    )
    assert added["state"] == "needs-login" and "skerry clusters login hpc" in added["reason"]
    job = skerry.submit({"run": WAITING})
    skerry("server", "stop")
    assert "clusters login" in skerry("clusters", "check", code=1).stdout
    assert knocks() == 1

    log_in()
    await_ranks(skerry, job, 1)
    (connection,) = skerry.client.home.runtime_folder().glob("ssh-*")
    subprocess.run(["ssh", "-S", connection, "-O", "exit", "login"], check=True)  # it lapses
    until(lambda: state_of(skerry, "hpc") == "needs-login")
    (own_slurm.lab.shared / "go").touch()
    until(lambda: not own_slurm.queue())
    assert (state_of(skerry, "hpc"), skerry.status(job).state) == ("needs-login", "running")
    assert knocks() == 2

    log_in()
    assert skerry.wait(job).state == "succeeded" and runs(skerry, job) == [["1"]]
    subprocess.run(["ssh", "-S", connection, "-O", "exit", "login"], check=True)
