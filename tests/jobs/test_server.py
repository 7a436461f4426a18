"""The personal server comes and goes, and jobs do not notice."""

import os
import random
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from skerry import Job
from tests.driver import is_alive, until
from tests.jobs.clusters import declared, wait_for


def test_racing_clients_start_one_server(skerry):
    file = skerry.job_file("run: 'true'")
    with ThreadPoolExecutor(6) as pool:
        ids = list(pool.map(lambda _: skerry("submit", file).stdout.strip(), range(6)))
    assert sorted(ids) == list("123456")
    skerry("wait", *ids)


def test_kills_at_random_steps_lose_no_job_and_run_none_twice(two_nodes):
    client, chance, starts = two_nodes.client, random.Random(2), two_nodes.folder / "starts"
    two_nodes.write("code/word", "kept")
    run = f"""
        echo $SKERRY_JOB_ID.$SKERRY_NODE_RANK >>{starts}
        sleep 0.$((SKERRY_JOB_ID % 4)); cat word; cat word >"$SKERRY_OUTPUT/word"
    """
    shapes = [
        Job(run=run, workdir=str(two_nodes.folder / "code"), num_nodes=nodes, resources={"cpus": 4})
        for nodes in (1, 2)
    ]
    jobs = []
    for _ in range(12):
        pid = two_nodes.server_pid()
        jobs += client.submit_many(chance.choices(shapes, k=4))
        time.sleep(chance.choice((0, 0.003, 0.01, 0.03, 0.1, 0.3)))
        os.kill(pid, signal.SIGKILL)
    statuses = client.wait(jobs, 120)
    assert {(status.state, status.attempts) for status in statuses} == {("succeeded", 1)}
    expected = [f"{one.id}.{rank}" for one in statuses for rank in range(one.num_nodes)]
    assert Counter(starts.read_text().split()) == Counter(expected)
    for job, status in zip(jobs, statuses, strict=True):
        assert job.logs() == "kept" * status.num_nodes
        assert job.fetch(two_nodes.folder / "out" / job.id) == 1


def test_a_running_job_runs_on_and_its_watcher_misses_nothing(skerry):
    first, second = skerry.folder / "first", skerry.folder / "second"
    run = f"echo $$; {wait_for(first)}; echo two; {wait_for(second)}; exit 3"
    process = skerry.start("run", skerry.job_file({"run": run}))
    pid = process.stdout.readline()
    skerry.kill_server()
    assert is_alive(pid)
    first.touch()
    assert process.stdout.readline() == "two\n"
    second.touch()
    assert process.communicate(timeout=60)[0] == ""
    assert process.returncode == 3


def test_a_job_that_ended_meanwhile_has_its_true_times(skerry):
    gate = skerry.folder / "go"
    job = skerry.submit({"run": f"echo $$; {wait_for(gate)}"})
    pid = skerry.await_log(job, "\n")
    skerry.kill_server()
    gate.touch()
    until(lambda: not is_alive(pid))
    time.sleep(4)
    asked_at = time.time()
    status = skerry.wait(job)
    assert status.state == "succeeded"
    assert status.ended_at < asked_at - 1


def test_a_cancel_is_not_lost(skerry):
    job = skerry.submit("run: echo $$; exec sleep 300")
    pid, server = skerry.await_log(job, "\n"), skerry.server_pid()
    skerry.client.job(job).cancel()
    os.kill(server, signal.SIGKILL)
    assert skerry.wait(job).state == "cancelled"
    assert not is_alive(pid)


def test_it_exits_when_idle_but_not_under_a_job(skerry):
    skerry.home.mkdir(mode=0o700)
    (skerry.home / "server.yaml").write_text("idle_exit: 1s")
    gate = skerry.folder / "go"
    skerry.submit({"run": wait_for(gate)})
    pid = skerry.server_pid()
    time.sleep(3)
    assert is_alive(pid)
    gate.touch()
    until(lambda: not is_alive(pid))
    assert skerry.json("server", "status", code=None)["running"] is False
    assert skerry.status("1").state == "succeeded"


def test_it_gives_way_to_a_newer_version(skerry):
    old = skerry.server_pid()
    with socket.socket(socket.AF_UNIX) as newer:
        newer.connect(str(skerry.client.home.runtime_folder() / "socket"))
        newer.sendall(b"GET /v1/jobs HTTP/1.1\r\nHost: skerry\r\nSkerry-Version: 999.0\r\n\r\n")
        assert b" 503 " in newer.recv(100)
    until(lambda: not is_alive(old))
    assert skerry.json("jobs") == []


def test_another_host_with_the_same_home_says_so_and_stops(skerry):
    skerry("jobs")
    skerry("server", "stop")
    (skerry.home / "host").symlink_to("login2")
    assert "runs on login2" in skerry("jobs", code=1).stderr
    skerry("server", "start", "--take-over")
    skerry("jobs")


def test_a_bad_settings_file_is_named(skerry):
    skerry.home.mkdir(mode=0o700)
    (skerry.home / "server.yaml").write_text("idle_exti: 1s")
    assert "server.yaml:1: unknown key 'idle_exti'" in skerry("jobs", code=1).stderr


def test_of_jobs_that_are_cancelled_together_none_starts_in_anothers_room(skerry):
    skerry.add_clusters(declared("one"))
    jobs = skerry.client.submit_many([Job(run="sleep 300", resources={"cpus": 16})] * 20)
    ids = [job.id for job in jobs]
    skerry.await_state(ids[0], "running")
    skerry.client.connection.call("POST", "/v1/cancel", {"jobs": ids})
    ends = [(status.state, status.attempts) for status in skerry.client.wait(ids, 60)]
    assert ends == [("cancelled", 1)] + [("cancelled", 0)] * 19


def test_a_chain_is_queued_between_its_segments_and_not_charged_for_that(skerry):
    """The test writes the lines that the wrapper writes on Slurm."""
    job = skerry.submit("run: sleep 300")
    skerry.await_state(job, "running")
    [report] = (skerry.home / "sites/local/news").iterdir()
    began_at = int(report.read_text().split()[-1])
    for line, state in (("paused 1 60", "queued"), (f"running {began_at + 61}", "running")):
        with report.open("a") as file:
            print(line, file=file)
        skerry.await_state(job, state)
        skerry.kill_server()
        assert ("next segment" in skerry.client.job(job).explain()["reason"]) == (state == "queued")
    assert skerry.history(job)[-2:] == [
        "waiting at local for its next segment",
        "running on local again",
    ]
    skerry("cancel", job)
    [attempt] = skerry.wait(job).instances[0]["attempts"]
    assert attempt["waited"] == 1
    seconds = max(attempt["ended_at"] - attempt["started_at"] - 1, 0)
    assert 3600 * skerry.json("usage")[0]["cpu_hours"] == pytest.approx(seconds, abs=0.001)


def test_a_variable_from_the_command_line_outranks_that_of_a_role(skerry):
    text = "{kind: service, run: x, roles: {a: {envs: {X: role, Y: kept}}}}"
    sent = {"name": "job.yaml", "text": text, "envs": {"X": "given"}}
    [job] = skerry.client.connection.call("POST", "/v1/job-files", sent)
    assert Job(**job["spec"]).as_role("a").envs == {"X": "given", "Y": "kept"}
