"""What a server tells of itself and keeps: metrics, logs, audit, usage, the webhook, and limits."""

import csv
import hmac
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from skerry import Job
from skerry.control import usage
from skerry.control.database import open_sqlite
from skerry.control.schema.accounts import usage as usage_table
from skerry.model.errors import ForbiddenError, InvalidError
from skerry.model.limits import MAX_REQUEST_BYTES
from tests.driver import until


def test_metrics_show_the_queue_the_clusters_and_the_requests(new_team):
    team = new_team()
    team.add_local(accelerators="A100:4")
    team.wait(team.submit("run: exit 3"))
    running, _ = team.client.submit_many(
        [Job(run="sleep 600", resources={"accelerators": "A100:3"})] * 2
    )
    team.await_state(running.id, "running")

    scraper = team.json("tokens", "add", "prometheus", "--role", "viewer")["token"]
    families = text_string_to_metric_families(
        team.server.request("GET", "/metrics", scraper)[1].decode()
    )
    found = {
        (sample.name, *(sample.labels[key] for key in sorted(sample.labels))): sample.value
        for family in families
        for sample in family.samples
    }
    expected = {
        ("skerry_jobs", "running", "default"): 1,
        ("skerry_jobs", "queued", "default"): 1,
        ("skerry_replicas_ended_total", "failed", "default"): 1,
        ("skerry_accelerators", "local", "A100"): 4,
        ("skerry_accelerators_in_use", "local", "A100", "default"): 3,
        ("skerry_cluster_up", "local"): 1,
        ("skerry_request_seconds_count", "POST /v1/jobs", "200"): 2,
        ("skerry_standbys",): 0,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert team.server.request("GET", "/metrics", team.add_user("trainer").token)[0] == 403


def test_the_audit_trail_and_the_log_say_who_did_what(team):
    trainer = team.add_user("trainer")
    job = trainer.submit("{run: 'true', secrets: [KEY]}", "--hold", env={"KEY": "hunter2"})
    trainer.client.job(job).cancel()
    with pytest.raises(ForbiddenError):
        trainer.client.clusters.remove("local")
    team.kill_server()

    trail = [(one["action"], one["status"]) for one in team.json("audit", "--user", "trainer")]
    expected = [("DELETE /v1/clusters/local", 403), ("POST /v1/jobs/1/cancel", 200)]
    assert trail == [*expected, ("POST /v1/jobs", 200)]
    assert "member of default" in team("audit", "--since", "1h").stdout

    text = team.server.log.read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    [cancel] = [line for line in lines if line["message"] == "POST /v1/jobs/1/cancel"]
    assert (cancel["user"], cancel["status"], cancel["address"]) == ("trainer", 200, "127.0.0.1")
    assert "hunter2" not in text and trainer.token not in text


def test_usage_is_priced_as_it_was_and_shown_to_its_own_tenant(new_team):
    team = new_team()
    trainer, outsider = team.add_user("trainer", "vision"), team.add_user("outsider", "speech")
    box = {"accelerators": "A100:4", "tenants": ["vision", "speech"]}
    team.add_local(price=2.5, **box)
    job = Job(run="sleep 0.5", resources={"accelerators": "A100:2"})
    ends = [user.client.submit(job).wait(60) for user in (trainer, outsider)]
    team.add_local(price=100, **box)

    [row] = trainer.json("usage")
    hours = 2 * (ends[0].ended_at - ends[0].started_at) / 3600
    assert (row["tenant"], row["user"], row["cluster"]) == ("vision", "trainer", "local")
    assert (row["accelerator_hours"], row["cost"]) == pytest.approx((hours, 2.5 * hours))
    rows = csv.DictReader(team("usage", "--by", "tenant,model", "--csv").stdout.splitlines())
    assert [(r["tenant"], r["model"]) for r in rows] == [("speech", "A100"), ("vision", "A100")]
    assert team.json("usage", "--until", "2020-01-01") == []
    assert "an age such as" in team("usage", "--since", "lately", code=2).stderr


def test_an_attempt_counts_for_its_part_of_the_period(tmp_path):
    database = open_sqlite(tmp_path / "skerry.db")
    spans = [(0, 2), (1, 5), (3, 4), (3, None), (7, 8)]  # hours
    same = {
        "instance": 0,
        "attempt": 1,
        "tenant": "t",
        "user": "u",
        "cluster": "c",
        "model": "A100",
    }
    with database.write() as connection:
        for job, (start, end) in enumerate(spans):
            times = {"started_at": start * 3600, "ended_at": end and end * 3600}
            row = same | times | {"job": job, "accelerators": 8, "cpus": 1, "price": 0.5}
            connection.execute(usage_table.insert(), row)
    [row] = usage.report(database, ["user"], 2 * 3600, 6 * 3600, None)
    assert row == {"user": "u", "attempts": 3, "accelerator_hours": 56, "cpu_hours": 7, "cost": 28}


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["Content-Length"])), server.status
            self.send_response(status)
            self.end_headers()
            server.calls.put((status, self.headers, body))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.calls = 500, SimpleQueue()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_webhook_is_called_until_it_answers_also_after_a_restart(new_team, receiver):
    webhook = {"url": f"http://127.0.0.1:{receiver.server_port}/ended", "secret": "key"}
    team = new_team(settings={"webhook": webhook})
    team.add_local()
    team.submit("{name: sweep, replicas: 3, run: exit $SKERRY_REPLICA}")
    refused = receiver.calls.get(timeout=60)[1]
    team.server.kill()
    receiver.status = 204
    team.server.start()
    while (call := receiver.calls.get(timeout=60))[0] != 204:
        pass
    _, headers, body = call
    assert headers["Skerry-Signature"] == "sha256=" + hmac.new(b"key", body, "sha256").hexdigest()
    assert headers["Skerry-Delivery"] == refused["Skerry-Delivery"]
    assert json.loads(body)["job"].items() >= {"name": "sweep", "state": "failed"}.items()
    scrape = lambda: team.server.request("GET", "/metrics", team.token)[1]  # noqa: E731
    until(lambda: b"skerry_webhook_backlog 0" in scrape())
    assert receiver.calls.empty()  # one call for the job, and none for its replicas


@pytest.mark.parametrize("on_postgresql", [True, False])
def test_old_jobs_go_unless_another_needs_them_and_their_usage_stays(new_team, on_postgresql):
    team = new_team(**{} if on_postgresql else {"database": None})
    team.add_local()
    for name in ("needed", "plain"):
        team.wait(team.submit({"name": name, "run": "echo made | tee $SKERRY_OUTPUT/file"}))
    reader = team.submit("{inputs: {x: 'job:needed'}, run: cat $SKERRY_INPUT_X/file}", "--hold")
    (team.server_home / "server.yaml").write_text("{keep_jobs: 2s, keep_logs: 1s}")
    team.kill_server()
    until(lambda: [job.id for job in team.client.jobs()] == [reader, "1"], 60)
    until(lambda: not list((team.server_home / "logs").iterdir()))
    assert team.history(1)[-1] == "its logs were removed for their age"

    team("release", reader)
    until(lambda: not team.client.jobs(), 60)
    assert [row["attempts"] for row in team.json("usage")] == [3]
    if on_postgresql:
        with psycopg.connect(team.database) as database:  # which has the text of the job files
            assert database.execute("SELECT * FROM batches").fetchall() == []


def test_a_long_log_keeps_its_start_and_its_end(skerry):
    skerry.client.home.create()
    (skerry.home / "server.yaml").write_text("log_limit: 2000B")
    script = (
        "echo first; printf %0990d 0; echo $KEY; seq 9999; echo $KEY; printf %0990d 0; echo last"
    )
    job = skerry.submit({"run": script, "secrets": ["KEY"]}, env={"KEY": "SECRETWORD"})
    skerry.wait(job)
    head, note, tail = re.split(r"\n(skerry: .*)\n", skerry.logs(job))
    assert head == "first\n" + "0" * 990 + "****" and tail == "****\n" + "0" * 990 + "last\n"
    assert "the server's log_limit is 2 KiB" in note


def test_requests_past_a_limit_get_a_clear_refusal(new_team):
    team = new_team(settings={"rate_limit": 2})
    trainer = team.add_user("trainer")
    with pytest.raises(InvalidError, match="a request may be at most 64 MiB"):
        trainer.client.connection.call("POST", "/v1/job-files", {"text": "x" * MAX_REQUEST_BYTES})
    replies = (team.server.request("GET", "/v1/me", trainer.token) for _ in range(1000))
    assert b"at most 2 requests a second" in next(body for status, body in replies if status == 429)
    assert team.server.request("GET", "/v1/me", team.token)[0] == 200
    assert trainer.client.jobs() == []  # a client waits for its turn


def test_usage_counts_the_cpus_of_each_role(team):
    team.add_local()
    roles = {"front": {"resources": {"cpus": 3}}}
    service = team.submit({"kind": "service", "run": "sleep 600", "roles": roles})
    team.await_state(service, "running")
    with psycopg.connect(team.database) as database:
        assert database.execute("SELECT cpus FROM usage").fetchall() == [(3,)]
