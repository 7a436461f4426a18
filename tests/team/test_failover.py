"""Several servers on one database."""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from queue import SimpleQueue
from threading import Event

import psycopg
import pytest

from skerry import Job
from skerry.control import leadership, schema
from skerry.control.postgres import Postgres
from tests.driver import until
from tests.postgres import PostgresServer


def test_a_standby_serves_the_whole_api(team):
    standby = team.add_server()
    team.use(standby.url, team.token)
    team.write("code/big", "x" * 3_000_000)
    team.run("{name: a/b c, workdir: code, run: cp big $SKERRY_OUTPUT}", "--output", "out")
    assert (team.folder / "out/big").stat().st_size == 3_000_000
    assert team.json("status", "a/b c")["state"] == "succeeded"
    assert standby.request("GET", "/v1/jobs")[0] == 401
    assert standby.request("GET", "/sign-in")[0] == 200


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_a_job_and_its_log_go_on_through_a_change_of_leader(team, how):
    standby, stop = team.add_server(), team.folder / "stop"
    script = f"n=0; until [ -e {stop} ]; do echo $((n += 1)) $KEY; sleep 0.05; done; echo end"
    job = team.submit({"run": script, "secrets": ["KEY"]}, env={"KEY": "hunter2"})
    team.use(standby.url, team.token)
    follower = team.start("logs", "-f", job)
    first = follower.stdout.readline()

    team.server.process.send_signal(how)
    standby.await_role("leader")
    stop.touch()
    *counted, last = (first + follower.stdout.read()).splitlines()
    assert counted == [f"{n} *******" for n in range(1, len(counted) + 1)] and last == "end"
    assert (follower.wait(), team.status(job).attempts) == (0, 1)

    if how == signal.SIGSTOP:
        team.server.process.send_signal(signal.SIGCONT)
        team.server.await_role("standby")
        assert team.server.request("GET", f"/v1/jobs/{job}", team.token)[0] == 200
    else:
        assert team.server.process.wait() == (0 if how == signal.SIGTERM else -how)


def test_a_deposed_leader_commits_nothing(postgres, monkeypatch):
    url, causes = postgres.new_database(), SimpleQueue()

    class DeposedError(Exception):
        pass

    def on_lost(cause):
        causes.put(cause)
        raise DeposedError

    monkeypatch.setattr(leadership.Seat, "_beat", lambda *_: Event().wait())  # it is frozen
    monkeypatch.setattr(leadership, "SILENCE", 0.2)
    with (
        closing(leadership.Seat(Postgres(url))) as old,
        closing(leadership.Seat(Postgres(url))) as new,
    ):
        assert old.take() and not new.take()
        database = old.lead(on_lost)
        with pytest.raises(DeposedError), database.write() as connection:
            connection.execute(schema.tenants.insert().values(name="in the middle"))
            until(lambda: new.watch() or new.take())
        with pytest.raises(Exception, match=r"closed|^$"), database.write() as connection:
            connection.execute(schema.tenants.insert().values(name="afterwards"))
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT name FROM tenants").fetchall() == []


def test_a_launch_that_a_deposed_leader_makes_late_starts_nothing(new_team, tmp_path):
    """The first server stalls inside its launch, and makes it once the job is over and tidied."""
    team = new_team(command=(sys.executable, "-m", "tests.team.stalling", tmp_path))
    team.add_local(root=str(tmp_path / "site"))
    standby = team.add_server()
    job = team.submit({"run": f"echo started >>{tmp_path}/starts"})
    team.use(standby.url, team.token)
    until((tmp_path / "stalled").exists)
    standby.await_role("leader")
    assert team.wait(job).state == "succeeded"
    until(lambda: not list((tmp_path / "site").glob("jobs/*")))

    team.server.process.send_signal(signal.SIGCONT)
    until((tmp_path / "launched").exists)
    until(lambda: not list((tmp_path / "site").glob("[jn]*/*")))
    assert (tmp_path / "starts").read_text() == "started\n"


def test_a_submit_that_is_repeated_counts_once(team):
    def submit(key):
        body = {"key": key, "jobs": [{"spec": {"run": "true"}}] * 2, "hold": True}
        return tuple(
            json.loads(team.server.request("POST", "/v1/jobs", team.token, body)[1])["ids"]
        )

    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(submit, "abcd" * 6))
    assert answers == answers[:4] * 6
    assert sorted(int(one) for ids in answers[:4] for one in ids) == list(range(1, 9))
    team.kill_server()
    assert len(team.client.jobs()) == 8
    assert submit("a") == answers[0]


def test_clients_and_jobs_outlast_a_crash_of_postgresql(new_team):
    with closing(PostgresServer()) as postgres, ThreadPoolExecutor() as pool:
        team = new_team(database=postgres.new_database())
        team.add_local()
        job = team.submit({"run": f"until [ -e {team.folder}/stop ]; do sleep 0.1; done"})
        team.await_state(job, "running")
        postgres.stop()
        until(lambda: "waiting for the database" in team.server.log.read_text())
        assert team.server.request("GET", "/healthz")[0] == 503
        during = pool.submit(team.client.submit, Job(run="true"))
        team.write("stop")
        postgres.start()
        ends = [team.wait(job), during.result().wait(60)]
        assert [(end.state, end.attempts) for end in ends] == [("succeeded", 1)] * 2
        assert team.server.kill(signal.SIGTERM) == 0


def test_text_that_postgresql_refuses_stops_nothing(team):
    assert team.server.request("GET", "/v1/jobs/a%00b", team.token)[0] == 404
    body = {
        "key": "k",
        "files": {"a\0": "\ud800"},
        "jobs": [{"spec": {"run": "true", "name": "🙂"}}],
    }
    assert team.server.request("POST", "/v1/jobs", team.token, body)[0] == 200
    assert team.wait("🙂").state == "succeeded"
