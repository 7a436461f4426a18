"""Backups, restoring them, and a personal server's move to PostgreSQL."""

import itertools
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from skerry import Job
from skerry.control import schema
from skerry.control.database import sqlite_engine
from skerry.control.postgres import Postgres
from tests.driver import PROJECT, until


def test_a_backup_taken_under_load_restores_to_a_working_server(team, new_team, skerry, postgres):
    trainer, starts, is_enough = team.add_user("trainer"), team.folder / "starts", Event()
    held = trainer.submit(
        "{run: echo $KEY | rev, secrets: [KEY]}", "--hold", env={"KEY": "hunter2"}
    )

    def keep_submitting():
        for number in itertools.takewhile(lambda _: not is_enough.is_set(), itertools.count()):
            code = trainer.write("code/number", str(number)).parent
            script = f"echo $SKERRY_JOB_ID >>{starts}; sleep 0.3; tee $SKERRY_OUTPUT/n <number"
            last = trainer.client.submit(Job(run=script, name=str(number), workdir=str(code)))
            if number % 12 == 11:
                last.wait(120)

    backup, old = skerry.folder / "backup", {"SKERRY_HOME": str(team.server_home)}
    with ThreadPoolExecutor() as pool:
        load = pool.submit(keep_submitting)
        try:
            until(lambda: len(trainer.client.jobs(["succeeded"])) >= 5, 120)
            counts = skerry.json("server", "backup", backup, "--database", team.database, env=old)
        finally:
            is_enough.set()
        load.result()
    last_id = int(trainer.client.jobs()[0].id)
    trainer.client.wait([job.id for job in trainer.client.jobs(limit=None) if job.id != held], 120)
    team.server.kill()
    shutil.rmtree(team.server_home)

    database = postgres.new_database()
    skerry("server", "restore", backup, "--database", database)
    restored = new_team(database=database, home=skerry.home)
    trainer.use(restored.server.url, trainer.token)
    until(lambda: not trainer.client.jobs(["queued", "staging", "starting", "running"]), 120)
    jobs = trainer.client.jobs(limit=None)
    assert len(jobs) == counts["jobs"]
    assert len(set(started := starts.read_text().split())) == len(started)

    was_live = {job.id for job in jobs if "restored from a backup" in str(trainer.history(job.id))}
    complete = [job for job in jobs if job.id not in was_live]
    assert len(complete) >= 5
    for job in complete:
        trainer.client.job(job.id).fetch(trainer.folder / job.id)
        assert (trainer.folder / job.id / "n").read_text() == trainer.logs(job.id) == job.name
    trainer("release", held)
    assert trainer.wait(held).state == "succeeded" and trainer.logs(held) == "2retnuh\n"
    assert int(new := trainer.submit("{workdir: code, run: cat number}")) > last_id
    assert trainer.wait(new).state == "succeeded"

    elsewhere = {"SKERRY_HOME": str(skerry.folder / "other")}
    said = skerry("server", "restore", backup, "--database", database, env=elsewhere, code=1).stderr
    assert "a server is using" in said
    assert "restore into a new home" in skerry("server", "restore", backup, code=2).stderr


def test_a_personal_server_is_backed_up_and_restored_too(skerry):
    skerry.run("run: echo kept")
    skerry("server", "backup", "backup")
    assert "name a new folder" in skerry("server", "backup", "backup", code=2).stderr
    assert "is not a backup" in skerry("server", "restore", ".", code=2).stderr
    new = {"SKERRY_HOME": str(skerry.folder / "new")}
    skerry("server", "restore", "backup", env=new)
    try:
        assert skerry("logs", "1", env=new).stdout == "kept\n"
    finally:
        skerry("server", "stop", env=new)


def test_a_personal_servers_database_moves_to_postgresql_whole(skerry, new_team, postgres):
    skerry.write("code/file", "content")
    skerry("data", "add", "set", "code")
    skerry.run("{name: first, workdir: code, sweep: {A: [1, 2]}, run: cp file $SKERRY_OUTPUT}")
    script = f"until [ -e {skerry.folder}/go ]; do sleep 0.1; done; echo $KEY | rev"
    running = skerry.submit({"run": script, "secrets": ["KEY"]}, env={"KEY": "hunter2"})
    skerry.await_state(running, "running")
    before, database = skerry.json("status", "first"), postgres.new_database()

    skerry("server", "migrate", "--database", database)
    engines = sqlite_engine(skerry.home / "skerry.db.moved", False), Postgres(database).engine()
    with engines[0].connect() as old, engines[1].connect() as new:
        for table in schema.metadata.sorted_tables:
            query = table.select().order_by(*table.primary_key)
            assert new.execute(query).all() == old.execute(query).all(), table.name
    assert "the home of a team's server" in skerry("jobs", code=1).stderr

    team = new_team(database=database, home=skerry.home)
    assert team.json("status", "first")["events"] == before["events"]
    skerry.write("go")
    assert team.wait(running).attempts == 1 and team.logs(running) == "2retnuh\n"
    inputs = {"a": "job:first", "b": "dataset:set"}
    reading = {"inputs": inputs, "run": "cat $SKERRY_INPUT_A/1/* $SKERRY_INPUT_B/*"}
    assert team.run(reading).stdout == "contentcontent"
    # `local` was one person's own account, and does not become everyone's.
    assert team.add_user("trainer").json("clusters") == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="it needs systemd")
def test_systemd_accepts_the_unit(tmp_path):
    unit = (PROJECT / "deploy/systemd/skerry.service").read_text()
    (tmp_path / "skerry.service").write_text(unit.replace("/opt/skerry", sys.prefix))
    done = subprocess.run(
        ["systemd-analyze", "verify", tmp_path / "skerry.service"], capture_output=True
    )
    assert (done.returncode, b"skerry.service" in done.stderr) == (0, False), done.stderr
