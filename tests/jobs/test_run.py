"""One job, from its file to its output."""

import json
import signal

import pytest

from skerry import Job
from tests.driver import until
from tests.jobs.clusters import wait_for


def test_output_goes_to_stdout_and_our_words_to_stderr(skerry):
    done = skerry.run("run: echo out; echo err >&2; exit 7", code=7)
    assert done.stdout == "out\nerr\n"
    assert "job 1 failed on local" in done.stderr
    assert "\x1b" not in done.stderr
    status = skerry.json("status", "1")
    assert {key: status[key] for key in ("id", "name", "state", "cluster", "exit_code")} == {
        "id": "1",
        "name": "job",
        "state": "failed",
        "cluster": "local",
        "exit_code": 7,
    }
    assert status["attempts"] == 1
    assert [job["id"] for job in skerry.json("jobs")] == ["1"]


def test_code_and_input_go_and_output_comes_back(skerry):
    skerry.write("code/shout.sh", 'tr a-z A-Z <"$1"')
    skerry.write("words.txt", "skerry\n")
    job = {
        "workdir": "code",
        "inputs": {"my-words": "words.txt"},
        "run": 'sh shout.sh "$SKERRY_INPUT_MY_WORDS" >"$SKERRY_OUTPUT/loud"',
    }
    skerry.run(job, "--output", "out")
    assert (skerry.folder / "out/loud").read_text() == "SKERRY\n"


def test_later_edits_do_not_change_a_queued_job(skerry):
    skerry.write("code/word", "before")
    job = skerry.submit({"workdir": "code", "run": "cat word"}, "--hold")
    skerry.write("code/word", "after")
    skerry.await_state(job, "held")
    skerry("release", job)
    skerry("wait", job)
    assert skerry.logs(job) == "before"


def test_values_reach_the_job_as_typed(skerry):
    done = skerry.run(
        """
        envs: {A: 1e-4, B: 3.10, C: 007, D: NO, E: "$(touch pwned) 'a' \\"b\\"\\nc", F: old}
        run: printf '%s|' "$A" "$B" "$C" "$D" "$E" "$F"; ls
        """,
        "-e",
        "F=`id`=x",
    )
    assert done.stdout == "1e-4|3.10|007|NO|$(touch pwned) 'a' \"b\"\nc|`id`=x|"


@pytest.mark.parametrize(
    "setup", ["export A=1; B=2", "set -e; A=1 B=2; cd /", "A=1 B=2; exit 0", "A=1 B=2; set -u"]
)
def test_run_inherits_what_setup_defined(skerry, setup):
    done = skerry.run({"setup": setup, "run": 'false; echo $A$B$UNSET; [ "$PWD" != / ]'})
    assert done.stdout == "12\n"


def test_a_failed_setup_runs_nothing(skerry):
    done = skerry.run({"setup": "exit 4", "run": "echo ran"}, code=4)
    assert done.stdout == ""
    assert "setup exited with code 4" in done.stderr


def test_each_rank_knows_its_place(two_nodes):
    names = "NODE_RANK NUM_NODES NUM_ACCELERATORS CLUSTER JOB_ID ATTEMPT REPLICA NUM_REPLICAS"
    said = " ".join(f"$SKERRY_{name}" for name in names.split())
    job = {
        "num_nodes": 2,
        "resources": {"accelerators": "A100:2"},
        "run": f"echo {said} $CUDA_VISIBLE_DEVICES $SKERRY_NODE_IPS\n"
        'echo $MASTER_ADDR:$MASTER_PORT >"$SKERRY_OUTPUT/$SKERRY_NODE_RANK"',
    }
    lines = sorted(two_nodes.run(job, "--output", "out").stdout.splitlines())
    assert lines == [f"[rank {n}] {n} 2 2 pair 1 1 0 1 0,1 127.0.0.1 127.0.0.1" for n in (0, 1)]
    assert len({(two_nodes.folder / "out" / rank).read_text() for rank in "01"}) == 1
    assert two_nodes("logs", "1", "--rank", "1").stdout.startswith("1 2 2 pair")


def test_two_jobs_never_share_a_device(two_nodes):
    gate = two_nodes.folder / "go"
    job = Job(
        resources={"accelerators": "gpu:3"}, run=f"echo $CUDA_VISIBLE_DEVICES; {wait_for(gate)}"
    )
    small = job.model_copy(
        update={"resources": Job(run="x", resources={"accelerators": "gpu:1"}).resources}
    )
    jobs = two_nodes.client.submit_many([job, job, small, small, small])
    until(lambda: sum(bool(one.logs()) for one in jobs) == 4)
    taken = [
        (one.status().instances[0]["attempts"][0]["submissions"][0]["slots"][0]["node"], device)
        for one in jobs
        if one.logs()
        for device in one.logs().strip().split(",")
    ]
    assert len(taken) == len(set(taken))
    gate.touch()
    assert {status.state for status in two_nodes.client.wait(jobs, 60)} == {"succeeded"}


def test_logs_come_while_it_runs(skerry):
    gate = skerry.folder / "go"
    process = skerry.start("run", skerry.job_file({"run": f"echo one; {wait_for(gate)}; echo two"}))
    assert process.stdout.readline() == "one\n"
    gate.touch()
    assert process.communicate(timeout=60)[0] == "two\n"
    assert skerry("logs", "1", "-n", "1").stdout == "two\n"


def test_a_large_binary_log_arrives_whole(skerry):
    done = skerry.run({"run": "seq 3000000; printf '\\377\\0end'"})
    assert done.stdout == "".join(f"{n}\n" for n in range(1, 3_000_001)) + "\udcff\0end"


def test_ctrl_c_leaves_the_job_running_and_says_so(skerry):
    process = skerry.start("run", skerry.job_file("run: echo up; sleep 300"))
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert "job 1 will go on" in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert skerry.status("1").state == "running"


def test_time_limit(skerry):
    done = skerry.run({"run": "echo up; sleep 300", "time_limit": "1s"}, code=124)
    assert "it reached its time limit" in done.stderr


def test_a_retry_finds_what_the_last_attempt_left(skerry):
    run = 'echo $SKERRY_ATTEMPT >>"$SKERRY_OUTPUT/n"; [ $SKERRY_ATTEMPT = 3 ]'
    skerry.run({"run": run, "retries": 2}, "--output", "out")
    assert (skerry.folder / "out/n").read_text() == "1\n2\n3\n"
    skerry.run({"run": run, "retries": 1}, code=1)
    assert skerry.status("2").attempts == 2


def test_wait_gives_up_at_its_timeout(skerry):
    job = skerry.submit("run: sleep 300")
    for timeout in ("0", "0.2s"):
        assert "is still" in skerry("wait", job, "--timeout", timeout, code=124).stderr


def test_exec_joins_a_running_job(skerry):
    job = skerry.submit({"envs": {"A": "b"}, "run": "touch mine; echo up; sleep 300"})
    skerry.await_log(job, "up")
    assert skerry("exec", job, "sh", "-c", "echo $A $SKERRY_NODE_RANK; ls").stdout == "b 0\nmine\n"


def test_the_python_api(skerry):
    job = skerry.client.submit(Job(run="echo $A", envs={"A": 3}))
    assert job.wait().state == "succeeded"
    assert job.logs() == "3\n"
    many = skerry.client.submit_many([Job(run=f"exit {n % 2}") for n in range(40)])
    assert [status.exit_code for status in skerry.client.wait(many, 120)] == [0, 1] * 20


def test_a_hostile_name_stays_text(skerry):
    name = "a'b\"; $(id) \x1b[31m\n#SBATCH"
    job = skerry.submit(json.dumps({"name": name, "run": "true"}))
    assert skerry.wait(job).name == name
    assert "\x1b" not in skerry("jobs").stdout + skerry("status", job).stdout


def test_completion_offers_commands_and_jobs(skerry):
    skerry.run("run: 'true'")

    def offered(*words):
        typed = {"COMP_WORDS": " ".join(("skerry", *words)), "COMP_CWORD": str(len(words))}
        return skerry(env=typed | {"_SKERRY_COMPLETE": "bash_complete"}).stdout.split()

    assert offered("sta") == ["plain,status"]
    assert offered("logs", "") == ["plain,1"]
    assert "_SKERRY_COMPLETE" in skerry("completion", "bash").stdout
