"""Commands and the personal server beside dstack's, and many small jobs beside HyperQueue."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from urllib.request import urlopen

import psutil

from benchmarks.harness import Row, median_seconds
from skerry import Client, Job

PEERS = Path(__file__).parent.parent / ".tools"
DSTACK, HYPERQUEUE = PEERS / "dstack/bin/dstack", PEERS / "hyperqueue/bin/python"
SKERRY = Path(sys.executable).with_name("skerry")
JOBS = int(os.environ.get("JOBS", "1000"))
IDLE_SECONDS = 10
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


# Its server and a worker with every core are up before the clock starts, as ours is.
IN_HYPERQUEUE = """
import sys, time
from hyperqueue import Job, LocalCluster
with LocalCluster() as cluster:
    cluster.start_worker()
    client = cluster.client()
    time.sleep(1)
    began, job = time.perf_counter(), Job()
    for _ in range(int(sys.argv[1])):
        job.program(["true"])
    client.wait_for_jobs([client.submit(job)])
    print(time.perf_counter() - began)
"""


def install() -> None:
    for name, package in (("dstack", "dstack[server]"), ("hyperqueue", "hyperqueue")):
        if not (PEERS / name).exists():
            subprocess.run([sys.executable, "-m", "venv", PEERS / name], check=True)
            subprocess.run([PEERS / name / "bin/pip", "install", "-q", package], check=True)


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"HOME": folder, "SKERRY_HOME": f"{folder}/skerry"}
        os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "DSTACK_DEFAULT_CREDS_DISABLED": "1"}
        Path("job.yaml").write_text("run: 'true'")
        try:
            yield from _beside_dstack()
            yield _beside_hyperqueue()
        finally:
            call(SKERRY, "server", "stop")


def call(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, **QUIET)


@contextmanager
def started(*command: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(list(map(str, command)), **QUIET) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def dstack_server() -> Iterator[tuple[int, float]]:
    """Its process, and how long it took to answer."""
    began = time.perf_counter()
    with started(DSTACK, "server", "--port", 3000, "--yes") as server:
        while server.poll() is None:
            try:
                urlopen("http://127.0.0.1:3000/healthcheck").close()
                break
            except OSError:
                time.sleep(0.05)
        yield server.pid, time.perf_counter() - began


def _cold_run() -> float:
    call(SKERRY, "server", "stop")
    return median_seconds(lambda: call(SKERRY, "run", "job.yaml"), runs=1)


def _idle(pid: int) -> tuple[float, float]:
    """MiB with its children, and per cent of a core."""
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    before = sum(sum(one.cpu_times()[:2]) for one in family)
    time.sleep(IDLE_SECONDS)
    used = sum(sum(one.cpu_times()[:2]) for one in family) - before
    return sum(one.memory_full_info().pss for one in family) / 2**20, 100 * used / IDLE_SECONDS


def _beside_dstack() -> Iterator[Row]:
    starts = []
    for _ in range(4):  # the first makes its database
        with dstack_server() as (_, seconds):
            starts.append(seconds)
    with dstack_server() as (pid, _):
        ps = median_seconds(lambda: call(DSTACK, "ps"))
        memory, cpu = _idle(pid)
    cold = median(_cold_run() for _ in range(5))
    listing = median_seconds(lambda: call(SKERRY, "jobs"), runs=11)
    warm = median_seconds(lambda: call(SKERRY, "run", "job.yaml"), runs=11)
    ours = _idle(Client().connection.call("GET", "/v1/server")["pid"])
    yield Row("`skerry jobs`", "s", listing, "`dstack ps`", ps)
    yield Row("`skerry run` of `true`, warm", "s", warm, "`dstack ps`", ps)
    yield Row("the same, with no server", "s", cold, "dstack's server start", median(starts[1:]))
    yield Row("idle server's memory (PSS)", "MiB", ours[0], "dstack", memory)
    yield Row("idle server's CPU", "% of a core", max(ours[1], 0.1), "dstack", cpu)


def _beside_hyperqueue() -> Row:
    client, jobs = Client(), [Job(run="true")] * JOBS

    def ours() -> None:
        assert all(status.state == "succeeded" for status in client.wait(client.submit_many(jobs)))

    def hyperqueue() -> float:
        command = [HYPERQUEUE, "-c", IN_HYPERQUEUE, str(JOBS)]
        return float(subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1])

    times = [(median_seconds(ours, runs=1), hyperqueue()) for _ in range(3)]
    mine, theirs = map(median, zip(*times, strict=True))
    return Row(f"{JOBS:,} `true` jobs by `submit_many`", "s", mine, "HyperQueue", theirs)
