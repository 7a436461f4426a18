"""What goes wrong with one job, or for a moment, stops neither the others nor the server."""

import asyncio
import gc
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import Mock

import pytest
import sqlalchemy as sa

from skerry import Job
from skerry.control import events as ev
from skerry.control.control import Control
from skerry.control.database import open_sqlite
from skerry.control.drafts import Draft
from skerry.control.records import JobRecord, Replica, Submission
from skerry.model.cluster import Cluster
from skerry.model.errors import UnreachableError
from skerry.model.room import Slot
from skerry.model.settings import ServerSettings
from skerry.server.tunnels import open_tunnel
from tests.driver import until
from tests.jobs.clusters import declared, wait_for


@pytest.fixture
def control(tmp_path):
    """A server's inside, with a loop that has not started."""
    control = Control(tmp_path, open_sqlite(tmp_path / "skerry.db"), ServerSettings())
    control.fleet.put([Cluster(name="one", type="local")])
    yield control
    control.fleet.remove("one")


@pytest.mark.parametrize(
    "name", ["a\0b.yaml", os.fsdecode(b"caf\xe9.yaml")], ids=["NUL", "Latin-1"]
)
def test_a_name_taken_from_any_file_can_be_stored_and_read_again(skerry, name):
    sent = {"key": "k", "hold": True, "jobs": [{"spec": {"run": "true"}, "filename": name}]}
    skerry.client.connection.call("POST", "/v1/jobs", sent)
    skerry.kill_server()
    assert skerry.status("1").name in ("a?b", "caf?")


def test_stray_bytes_in_a_report_do_not_stop_the_commits(control):
    control.start()
    draft = Draft(Job(run="sleep 300"))
    [job] = control.submit(control.services.owner, [draft], "k", {}, {}, "", False)
    instance = until(lambda: control.queue.jobs.get(job)).instances[0]
    until(lambda: instance.state == "running")
    arrival = ev.Arrived(instance.submissions[0], os.fsdecode(b"open \xff"))
    control.loop.post(lambda: control.queue.tell(instance, arrival))
    control.cancel([job], None, control.services.owner)
    until(lambda: control.is_idle)


def test_a_job_whose_secrets_cannot_be_read_says_so_and_holds_up_no_other(skerry):
    skerry.add_clusters(declared("one"))
    gate, whole = skerry.folder / "go", {"accelerators": "A100:4"}
    skerry.submit({"run": wait_for(gate), "resources": whole})
    skerry.await_state("1", "running")
    half = {"run": "true", "resources": {"accelerators": "A100:2"}}
    sealed = skerry.submit(half | {"secrets": ["WORD"]}, env={"WORD": "hush"})
    plain = skerry.submit(half)
    skerry("server", "stop")
    (skerry.home / "secrets.key").unlink()
    gate.touch()
    assert skerry.wait(plain, 30).state == "succeeded"
    until(lambda: "secrets.key" in skerry.status(sealed).reason)
    skerry("cancel", sealed)
    assert skerry.wait(sealed).state == "cancelled"


def test_a_cluster_is_surveyed_again_after_a_write_has_failed(control):
    database, driver = control.services.database, control.fleet["one"]
    full = "CREATE TRIGGER full BEFORE UPDATE ON clusters BEGIN SELECT RAISE(FAIL, 'full'); END"
    for statement in (full, "DROP TRIGGER full"):
        with database.write() as connection:
            connection.exec_driver_sql(statement)
        seen_at = driver.seen_at
        until(lambda seen_at=seen_at: driver.ask(max_age=0) or driver.seen_at > seen_at, 10)
        driver.await_answer(10)
    until(lambda: database.rows(sa.text("SELECT nodes FROM clusters"))[0].nodes)


def test_a_job_waits_until_the_end_of_the_one_that_it_reads_is_on_record(control):
    """Its input is looked up in the database, a moment behind the records in memory."""
    first = JobRecord(1, "default", "user", Job(run="true"), 0)
    second = JobRecord(2, "default", "user", Job(run="true", after=["1"]), 0)
    for job in (first, second):
        job.add_replica(Replica(0, {}), is_held=False)
    control.queue.take_on(first)
    control.queue.tell(first.instances[0], ev.Cancelled(""))
    control.queue.take_on(second)
    assert control.queue.waits_for(second.instances[0]) == "it waits for job 1"


def test_a_cancel_in_the_queue_is_not_dated_by_an_earlier_attempt(skerry):
    skerry.run("run: exit 1", code=1)
    failed_at = skerry.status("1").ended_at
    skerry("clusters", "drain", "local")
    skerry.client.connection.call("POST", "/v1/jobs/1/retry", {})
    skerry("cancel", "1")
    assert skerry.wait("1").ended_at > failed_at


def test_a_cluster_stays_drained_when_its_entry_changes(skerry):
    skerry.add_clusters(declared("one"))
    skerry("clusters", "drain", "one")
    skerry.add_clusters(declared("one", labels={"region": "eu"}))
    assert skerry.json("clusters")[0]["state"] == "draining"
    skerry.kill_server()
    assert skerry.json("clusters")[0]["state"] == "draining"


def test_a_job_whose_input_is_gone_fails_and_the_next_is_taken_on(control):
    specs = Job(run="true", inputs={"data": "dataset:gone@1"}), Job(run="true")
    jobs = [JobRecord(number, "default", "user", spec, 0) for number, spec in enumerate(specs, 1)]
    for job in jobs:
        job.add_replica(Replica(0, {}), is_held=False)
        control.queue.take_on(job)
    assert [job.state for job in jobs] == ["failed", "queued"]


def test_a_submit_that_cannot_be_stored_fails_alone(control):
    control.start()
    submit = partial(control.submit, control.services.owner, [Draft(Job(run="true"))])
    keys = [key for n in range(40) for key in (f"{n}", f"{n}\udcff")]
    with ThreadPoolExecutor(len(keys)) as pool:  # so that they share transactions
        answers = [pool.submit(submit, key, {}, {}, "", True) for key in keys]
    assert [bool(answer.exception()) for answer in answers] == [False, True] * 40


def test_a_tunnel_is_closed_when_its_client_leaves_before_the_reply():
    closed = threading.Event()
    call = Mock(**{"control.running.dial.return_value.close": closed.set})

    async def receive():
        return {"type": "http.disconnect"}

    async def send(message):
        await asyncio.sleep(60)

    asyncio.run(open_tunnel(call, "1")({"type": "http"}, receive, send))
    assert closed.wait(30)


def test_a_settled_job_leaves_memory_without_the_collector(control, monkeypatch, request):
    def records():
        return sum(type(one) is JobRecord and one.spec.name == "brief" for one in gc.get_objects())

    monkeypatch.setattr("skerry.control.queue.LINGER", 0)
    gc.disable()
    request.addfinalizer(gc.enable)
    control.start()
    drafts = [Draft(Job(name="brief", run=f"exit {n % 2}", retries=1)) for n in range(60)]
    ids = control.submit(control.services.owner, drafts, "k", {}, {}, "", True)
    assert records() == 60
    for job in ids:
        control.release(job)
    until(lambda: records() <= 20, 60)  # each idle thread still has the last one that it saw


def test_a_site_that_has_gone_away_offers_no_room_until_it_is_surveyed(control, monkeypatch):
    driver, answer = control.fleet["one"], threading.Event()
    control.fleet.refresh(0, patience=30)
    assert not driver.view(time.time()).unavailable
    monkeypatch.setattr(driver.engine, "survey", lambda: answer.wait() and driver.survey)
    monkeypatch.setattr(driver.engine.sites[0], "read_folder", Mock(side_effect=UnreachableError))
    driver.watcher.watch(Submission("gone", "one", (Slot(""),)), Mock(), is_running=True)
    until(lambda: driver.view(time.time()).unavailable, 10)
    answer.set()
