"""`skerry alloc` and `skerry run --in`."""

import os
import pty
import signal
import subprocess

import pytest

from tests.driver import BIN, is_alive, until
from tests.jobs.clusters import pair

JOB = {"workdir": "code", "resources": {"accelerators": "A100:4"}, "run": "sh main.sh"}


@pytest.fixture(params=["personal", "team"])
def two_nodes(request):
    if request.param == "personal":
        user = request.getfixturevalue("skerry")
        user.add_clusters(pair())
        return user
    (team := request.getfixturevalue("new_team")()).add_clusters(pair())
    return team.add_user("trainer")


@pytest.fixture
def allocate(two_nodes):
    two_nodes.write("code/main.sh", "echo first")

    def allocate(job, *options):
        return two_nodes("alloc", two_nodes.job_file(job), *options).stdout.strip()

    return allocate


def test_each_run_sees_the_edits_and_keeps_what_the_last_one_made(two_nodes, allocate):
    two_nodes.write("code/old.txt")
    held = allocate(JOB | {"resume": {"before": "1m"}})
    assert two_nodes.run(JOB, "--in", held).stdout == "first\n"
    two_nodes.write("code/main.sh", "touch made; echo $A $CUDA_VISIBLE_DEVICES; exit 3")
    assert two_nodes.run(JOB, "--in", held, "-e", "A=b", code=3).stdout == "b 0,1,2,3\n"
    (two_nodes.folder / "code/old.txt").unlink()
    done = two_nodes.run(JOB | {"setup": "B=c", "run": "echo $B; ls"}, "--in", held)
    assert done.stdout == "c\nmade\nmain.sh\n"
    assert [job["state"] for job in two_nodes.json("jobs")] == ["running"]
    assert two_nodes.logs(held) == ""


def test_a_first_update_that_failed_is_made_again(two_nodes, allocate):
    held = allocate({"resources": JOB["resources"], "run": "true"})
    two_nodes.run({"run": "mkdir -p main.sh/in-the-way"}, "--in", held)
    two_nodes.run(JOB, "--in", held, code=1)
    two_nodes.run({"run": "rm -r main.sh"}, "--in", held)
    assert two_nodes.run(JOB, "--in", held).stdout == "first\n"


def test_output_comes_back(two_nodes, allocate):
    job = JOB | {"run": 'echo 1 >"$SKERRY_OUTPUT/loss"'}
    two_nodes.run(job, "--in", allocate(JOB), "--output", "out")
    assert (two_nodes.folder / "out/loss").read_text() == "1\n"


def test_a_debugger_gets_the_terminal(two_nodes, allocate):
    job = JOB | {"run": f"{BIN}/python -c 'answer = 21; breakpoint(); pass'"}
    ours, theirs = pty.openpty()
    command = [BIN / "skerry", "run", "job.yaml", "--in", allocate(job)]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command, cwd=two_nodes.folder, env=two_nodes.env, **streams) as process:
        os.write(ours, b"p answer * 2, __import__('os').isatty(1)\nc\n")
        assert process.wait(60) == 0
    assert b"(42, True)" in os.read(ours, 10_000)


def test_a_failed_rank_or_ctrl_c_ends_the_others(two_nodes, allocate):
    pid = two_nodes.folder / "pid"
    run = f"[ $SKERRY_NODE_RANK = 1 ] || {{ echo $$ >{pid}; exec sleep 300; }}"
    job = JOB | {"num_nodes": 2, "run": f"{run}; until [ -s {pid} ]; do :; done; echo bye; exit 4"}
    held = allocate(job)
    assert two_nodes.run(job, "--in", held, code=4).stdout == "[rank 1] bye\n"
    until(lambda: not is_alive(pid.read_text()))

    file = two_nodes.job_file(JOB | {"run": "setsid sleep 300 & echo $!; wait"})
    process = two_nodes.start("run", file, "--in", held)
    child = process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    until(lambda: not is_alive(child))


def test_it_lets_go_when_idle_but_not_under_a_run(two_nodes, allocate):
    held = allocate(JOB, "--idle", "6s")
    assert two_nodes.run(JOB | {"run": "sleep 9; echo kept"}, "--in", held).stdout == "kept\n"
    assert two_nodes.wait(held).state == "succeeded"
    assert "nobody has used this allocation" in two_nodes.logs(held)
    assert "the allocation is over" in two_nodes.run(JOB, "--in", held, code=1).stderr


def test_it_ends_at_its_time_limit(two_nodes, allocate):
    assert two_nodes.wait(allocate(JOB | {"time_limit": "2s"})).state == "succeeded"


def test_what_it_was_not_made_for_is_refused(two_nodes, allocate):
    two_nodes.write("data/a")
    held = allocate(JOB)
    refusals = {
        "too few nodes": {"num_nodes": 2},
        "has A100:4": {"resources": {"accelerators": "H100:1"}},
        "other inputs": {"inputs": {"data": "data"}},
        "a plain job": {"replicas": 2},
    }
    for message, change in refusals.items():
        assert message in two_nodes.run(JOB | change, "--in", held, code=2).stderr
    plain = two_nodes.submit("run: sleep 300")
    assert "is not an allocation" in two_nodes.run(JOB, "--in", plain, code=2).stderr
