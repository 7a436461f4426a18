"""Cancels and failures, in every state."""

import os
import random
import signal

import psutil

from skerry import Job
from tests.driver import is_alive, until
from tests.jobs.clusters import wait_for


def wrapper_of(skerry, rank):
    (report,) = skerry.home.glob(f"sites/*/news/*.{rank}")
    return int(report.read_text().split()[1])


def test_cancel_ends_children_that_detached_or_ignore_sigterm(skerry):
    run = """
        (setsid env -i sleep 300 & echo $!)
        sh -c 'trap "" TERM; echo $$; while :; do sleep 1; done' &
        trap 'echo last words; exit' TERM
        sleep 300 & wait
    """
    job = skerry.submit({"run": run})
    pids = until(lambda: len(found := skerry.logs(job).split()) == 2 and found)
    skerry("cancel", job)
    assert skerry.wait(job).state == "cancelled"
    assert not any(map(is_alive, pids))
    assert "last words" in skerry.logs(job)
    skerry("wait", job, code=130)


def test_a_job_that_ends_leaves_no_process(skerry):
    assert not is_alive(skerry.run("run: setsid sleep 300 & echo $!").stdout)


def test_cancel_at_any_moment_leaves_all_room_free_and_no_file(two_nodes):
    client, chance = two_nodes.client, random.Random(1)
    shapes = [
        Job(run=run, num_nodes=nodes, resources={"accelerators": f"gpu:{gpus}"})
        for run in ("sleep 300", "exit 1", "true")
        for nodes in (1, 2)
        for gpus in (1, 3)
    ]
    jobs = []
    for _ in range(40):
        jobs.append(client.submit(chance.choice(shapes), hold=chance.random() < 0.1))
        if chance.random() < 0.6:
            chance.choice(jobs[-3:]).cancel()
    for job in jobs:
        job.cancel()
    assert all(status.attempts <= 1 for status in client.wait(jobs, 90))
    (cluster,) = client.clusters
    assert cluster["free"] == cluster["total"]
    site = two_nodes.home / "sites/pair"
    until(lambda: not [*site.glob("jobs/*"), *site.glob("news/*"), *site.glob("outputs/*")])
    assert not [
        p for p in psutil.process_iter(["cmdline"]) if str(site) in (p.info["cmdline"] or ())
    ]


def test_one_rank_fails_and_the_others_are_released(two_nodes):
    job = {"num_nodes": 2, "run": "[ $SKERRY_NODE_RANK = 0 ] || exit 5; sleep 300"}
    assert "rank 1: the script exited with code 5" in two_nodes.run(job, code=5).stderr


def test_whichever_rank_exits_first_there_is_one_attempt(two_nodes):
    for slow in (0, 1):
        run = f"[ $SKERRY_NODE_RANK != {slow} ] || sleep 1.5; echo done"
        done = two_nodes.run({"num_nodes": 2, "retries": 1, "run": run})
        assert done.stdout.count("done") == 2
        assert two_nodes.status(slow + 1).attempts == 1


def test_a_killed_launcher_fails_the_job_and_its_children_go(two_nodes):
    job = two_nodes.submit({"num_nodes": 2, "run": "echo $$; exec sleep 300"})
    pids = until(lambda: len(found := two_nodes.logs(job).split()) == 2 and found)
    os.kill(wrapper_of(two_nodes, 1), signal.SIGKILL)
    status = two_nodes.wait(job)
    assert (status.state, status.reason) == ("failed", "the launcher of rank 1 was killed")
    assert not any(map(is_alive, pids))


def test_two_gangs_that_each_need_everything_take_turns(two_nodes):
    gate = two_nodes.folder / "go"
    job = {"num_nodes": 2, "resources": {"accelerators": "A100:4"}, "run": wait_for(gate)}
    first, second = two_nodes.submit(job), two_nodes.submit(job)
    two_nodes.await_state(first, "running")
    waiting = two_nodes.status(second)
    assert (waiting.state, waiting.attempts) == ("queued", 0)
    assert "room" in waiting.reason
    gate.touch()
    two_nodes("wait", first, second)


def test_output_comes_back_after_a_failure_and_a_cancel(skerry):
    skerry.run('run: echo a >"$SKERRY_OUTPUT/f"; exit 1', code=1)
    job = skerry.submit('run: echo b >"$SKERRY_OUTPUT/f"; echo up; sleep 300')
    skerry.await_log(job, "up")
    skerry("cancel", job)
    skerry.wait(job)
    for job, text in (("1", "a\n"), ("2", "b\n")):
        skerry("fetch", job, job)
        assert (skerry.folder / job / "f").read_text() == text


def test_a_job_that_can_never_fit_is_refused_with_each_clusters_reason(two_nodes):
    done = two_nodes.run("run: 'true'\nresources: {accelerators: 'A100:8'}", code=2)
    assert done.stderr.startswith("job.yaml:2: no cluster can fit")
    assert "at most 4 on a node" in done.stderr
    assert two_nodes.json("jobs") == []
