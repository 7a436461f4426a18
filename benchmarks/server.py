"""One team server on PostgreSQL, with 100,000 queued, 10,000 running and a million finished jobs.

The clusters are those of server_engine.py. PostgreSQL, with its default settings, and the clients
share the machine with the server. SKERRY_BENCHMARK_SCALE=0.1 makes every number a tenth.
"""

import asyncio
import json
import os
import random
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import quantiles

import psutil
import psycopg

from benchmarks.harness import Row
from benchmarks.server_engine import CPUS_PER_NODE
from skerry.control import schema
from tests.driver import until
from tests.postgres import PostgresServer
from tests.team_driver import Team

SCALE = float(os.environ.get("SKERRY_BENCHMARK_SCALE", "1"))
FINISHED, QUEUED, RUNNING = (round(SCALE * count) for count in (1_000_000, 100_000, 10_000))
SINGLES, IN_BATCHES, BATCH = round(5000 * SCALE), round(20_000 * SCALE), 500
CLUSTERS, CLIENTS, QUESTIONS = 10, 32, max(round(500 * SCALE), 10)
COMMAND = (sys.executable, "-m", "benchmarks.server_engine")


def measure():
    with closing(PostgresServer()) as postgres, tempfile.TemporaryDirectory() as folder:
        settings = {"rate_limit": 1_000_000}
        team = Team(Path(folder), postgres.new_database(), settings, command=COMMAND)
        try:
            prepare(team)
            yield from loaded(team)
        finally:
            for server in team.servers:
                server.kill()


def prepare(team):
    nodes = [{"name": f"n{n}"} for n in range(max(RUNNING // CLUSTERS // CPUS_PER_NODE, 1))]
    team.client.clusters.add(
        {"name": f"c{n}", "type": "local", "nodes": nodes} for n in range(CLUSTERS)
    )
    team.wait(team.submit("run: 'true'"))
    until(lambda: team.status(1).instances[0]["attempts"][0]["submissions"][0]["phase"] == "tidied")
    copy_first_job(team.database.replace("skerry@", "admin@"), FINISHED)
    submit(team, QUEUED + RUNNING - IN_BATCHES, BATCH, clients=2)
    until(lambda: len(team.client.jobs(["running"], limit=None)) >= RUNNING or time.sleep(2), 600)


def loaded(team):
    """The rates are those of the last submits, up to the full size and past it."""
    seconds = submit(team, IN_BATCHES, BATCH, clients=2)
    yield Row(
        f"submits in batches of {BATCH}", "jobs/s", IN_BATCHES / seconds, higher_is_better=True
    )
    seconds = submit(team, SINGLES, 1, CLIENTS)
    yield Row(
        f"single submits from {CLIENTS} clients", "jobs/s", SINGLES / seconds, higher_is_better=True
    )

    pick, first = random.Random(0).randint, FINISHED + 2
    questions = {
        "listing": lambda: "/v1/jobs",
        "listing of running jobs": lambda: "/v1/jobs?state=running",
        "listing of failed jobs": lambda: "/v1/jobs?state=failed&state=cancelled",
        "status of a finished job": lambda: f"/v1/jobs/{pick(1, FINISHED)}",
        "status of a running job": lambda: f"/v1/jobs/{first + pick(0, RUNNING - 1)}",
        "status of a queued job": lambda: f"/v1/jobs/{first + RUNNING + pick(0, QUEUED - 1)}",
    }
    for what, path in questions.items():
        times = [timed(lambda path=path: team.call("GET", path())) for _ in range(QUESTIONS)]
        yield Row(f"{what}, 99th percentile", "ms", 1000 * quantiles(times, n=100)[98])

    process = psutil.Process(team.server.process.pid)
    status = Path(f"/proc/{process.pid}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    yield Row(f"peak memory, {QUEUED + SINGLES:,} queued and {RUNNING:,} running", "MiB", peak)
    yield Row("CPU while nothing changes", "% of a core", process.cpu_percent(5))
    standby = team.add_server()
    team.server.kill()
    seconds = timed(lambda: standby.await_role("leader"))
    yield Row("until a standby has taken them all up", "s", seconds)
    team.server = standby
    yield Row("until it has taken a submit", "s", seconds + submit(team, 1, 1, clients=1))


def timed(action):
    began_at = time.perf_counter()
    action()
    return time.perf_counter() - began_at


def copy_first_job(url, count):
    """With its rows in every table, as running a million for real would take too long."""
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("SET session_replication_role = replica")  # skips the foreign keys' checks
        for table in schema.metadata.sorted_tables:
            key = "id" if table is schema.jobs else "job"
            if key in table.c:
                names = [c.name for c in table.c if c is not table.autoincrement_column]
                special = {key: "n", "name": "name || n % 1000"}
                values = ", ".join(special.get(name, f'"{name}"') for name in names)
                columns = ", ".join(f'"{name}"' for name in names)
                database.execute(
                    f"INSERT INTO {table.name} ({columns}) SELECT {values}"
                    f" FROM generate_series(2, {count + 1}) n, {table.name}"
                    f" WHERE {key} = 1 ORDER BY n"
                )
        database.execute(f"UPDATE installation SET last_job = {count + 1}")
        database.execute("VACUUM ANALYZE")
        database.execute("CHECKPOINT")


def submit(team, jobs, size, clients):
    """Seconds until all are accepted. Bare sockets leave the most of the machine to the server."""
    left = iter(range(0, jobs, size))
    start_of_request = (
        "POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Authorization: Bearer {team.token}\r\n"
    )

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", team.server.port)
        for start in left:
            specs = [
                {"name": f"train-{n % 1000}", "run": "python train.py", "envs": {"SEED": str(n)}}
                for n in range(start, min(start + size, jobs))
            ]
            body = json.dumps({"key": os.urandom(16).hex(), "jobs": [{"spec": s} for s in specs]})
            writer.write(f"{start_of_request}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            reply = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            assert len(json.loads(reply).get("ids", ())) == len(specs), reply
        writer.close()

    async def together():
        await asyncio.gather(*(client() for _ in range(clients)))

    return timed(lambda: asyncio.run(together()))
