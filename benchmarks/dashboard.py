"""The dashboard of a personal server with 100,000 finished jobs, and then 100,000 queued as well.

A page's figure is the slowest of its requests, the first included. What says "in Chromium" is timed
until the words are on the screen. SKERRY_BENCHMARK_SCALE=0.1 makes the sizes a tenth.
"""

import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.harness import Row, median_seconds
from skerry import Job
from skerry.control import schema
from tests.dashboard.visitor import FLAGS, Visitor, link_for
from tests.driver import Skerry, until

SCALE = float(os.environ.get("SKERRY_BENCHMARK_SCALE", "1"))
JOBS, LOG_BYTES = round(100_000 * SCALE), round(1024**3 * SCALE)
BATCH, REQUESTS, CHANGES = 5000, 5, 8
GANG = {"name": "train", "resources": {"accelerators": "A100:1"}, "run": "true"}


def install():
    subprocess.run(["lab/install"], check=True)


def measure():
    with tempfile.TemporaryDirectory() as folder:
        skerry = Skerry(Path(folder))
        try:
            prepare(skerry)
            yield from pages(skerry, f"{JOBS:,} finished", 1)
            yield from in_browser(skerry)
            last = fill_queue(skerry)
            yield from pages(skerry, f"and {JOBS:,} queued", last)
        finally:
            skerry.kill_server()  # cancelling the queue would take longer than all the rest


def prepare(skerry):
    nodes = [{"name": f"n{n}", "cpus": 64, "accelerators": "A100:8"} for n in range(64)]
    skerry.add_clusters(*({"name": f"c{n}", "type": "local", "nodes": nodes} for n in range(4)))
    make_history(skerry, JOBS)


def make_history(skerry, count):
    """A new server's first job, and copies of it."""
    skerry.wait(skerry.submit(GANG))
    until(
        lambda: skerry.status(1).instances[0]["attempts"][0]["submissions"][0]["phase"] == "tidied"
    )
    skerry("server", "stop")
    copy_first_job(skerry.home / "skerry.db", count)


def copy_first_job(file, count):
    """With its rows in every table. They all ran in the last day, which the Overview has to sum."""
    began = f"{time.time()} - 86000 + n * {86000 / count}"
    special = {
        **dict.fromkeys(("id", "job", "key", "first_job", "last_job"), "n"),
        **dict.fromkeys(("submitted_at", "started_at"), began),
        "ended_at": f"min({began} + n * 7919 % 800, {time.time()})",
        "name": "name || '-' || n",
    }
    numbers = f"WITH RECURSIVE s(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM s WHERE n < {count})"
    with closing(sqlite3.connect(file)) as database, database:
        for table in schema.metadata.sorted_tables:
            if "job" in table.c or table in (schema.jobs, schema.batches):
                names = [c.name for c in table.c if c is not table.autoincrement_column]
                values = ", ".join(special.get(name, f'"{name}"') for name in names)
                columns = ", ".join(f'"{name}"' for name in names)
                database.execute(
                    f"{numbers} INSERT INTO {table.name} ({columns})"
                    f" SELECT {values} FROM s, {table.name}"
                )
        database.execute(f"UPDATE jobs SET submitted_at = {time.time() - 86400} WHERE id = 1")
        database.execute(f"UPDATE installation SET last_job = {count}")


def fill_queue(skerry):
    """Real submits. They wait, since every cluster is drained."""
    for cluster in list(skerry.client.clusters):
        skerry("clusters", "drain", cluster["name"])
    for start in range(0, JOBS, BATCH):
        handles = skerry.client.submit_many([Job(**GANG)] * min(BATCH, JOBS - start))
    handles[-1].explain()  # which waits until the server has taken them all on
    return handles[-1].id


def pages(skerry, size, job):
    visitor, half = Visitor.signed_in(skerry), JOBS // 2
    paths = {
        "Overview": ["/", "/?period=30d"],
        "a cluster": ["/clusters/c0"],
        "Jobs": ["/jobs", f"/jobs?before={half}"],
        "Jobs by state": [f"/jobs?state={one}" for one in ("waiting", "succeeded", "failed")],
        "Jobs, searched in vain": ["/jobs?q=nothing", "/jobs?cluster=nowhere", "/jobs?user=nobody"],
        "a job": [f"/jobs/{job}?tab={tab}" for tab in ("log", "output", "profile", "history")],
        "Data": ["/data"],
    }
    for name, its_paths in paths.items():
        times = [median_seconds(lambda p=p: visitor.get(p), 1) for p in its_paths * REQUESTS]
        yield Row(f"{name} ({size})", "ms", 1000 * max(times))


def in_browser(skerry):
    line = "step 12345  loss 2.3456  lr 3.0e-04  tokens/s 41234"
    big = skerry.submit({"run": f"yes {line} | head -c {LOG_BYTES - 9}; echo; echo the end"})
    skerry.wait(big, 170)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(base_url=(link := link_for(skerry)).partition("/sign-in")[0])
        page.goto(link)

        def until_shown(selector, words):
            shown = f"document.querySelector('{selector}')?.textContent.includes('{words}')"
            page.wait_for_function(f"() => {shown}")

        def open_log():
            page.goto(f"/jobs/{big}", wait_until="commit")
            until_shown("[role=log] > :last-child", "the end")

        size = f"{LOG_BYTES / 1024**3:.2g} GiB"
        yield Row(f"a {size} log at its end, in Chromium", "ms", 1000 * median_seconds(open_log))

        def cancel(job):
            job.cancel()
            until_shown(f"#job-{job.id}", "cancelled")

        held = skerry.client.submit_many([Job(**GANG)] * CHANGES, hold=True)
        page.goto("/jobs")
        times = [median_seconds(lambda job=job: cancel(job), 1) for job in held]
        yield Row("from a cancel to its showing in Chromium, at worst", "ms", 1000 * max(times))
