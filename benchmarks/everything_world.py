"""A server as it is after some weeks of use, for the `everything` suite."""

import json
from dataclasses import dataclass

from benchmarks.dashboard import make_history
from benchmarks.rank_tables import nodes_with
from skerry import Job
from skerry.model.states import State
from skerry.ranktable import generate
from tests.driver import until
from tests.services.ascend import hccn_conf

LINE = "step 12345  loss 2.3456  lr 3.0e-04  tokens/s 41234"
WAITER = {"resources": {"accelerators": "H100:1"}, "run": "true"}
FILE_SIZE = 1000
WRITE_FILES = f"""
import os, sys
for n in range(int(sys.argv[2])):
    os.makedirs(folder := f"{{sys.argv[1]}}/{{n // 500}}", exist_ok=True)
    open(f"{{folder}}/{{n}}.txt", "w").write(str(n).ljust({FILE_SIZE}))
"""


@dataclass(frozen=True)
class Sizes:
    finished: int = 2_000
    queued: int = 100
    replicas: int = 50
    nodes: int = 64
    log: int = 10_000_000
    outputs: int = 1_000
    code: int = 200  # files in the work folder
    datasets: int = 5
    manifests: int = 5

    def times(self, factor):
        return Sizes(*(factor * value for value in vars(self).values()))


def found(skerry, sizes):
    """The clusters `big`, `full` and `npu`, and the finished jobs."""
    big = [{"name": f"n{n}", "cpus": 64, "accelerators": "A100:8"} for n in range(sizes.nodes)]
    full = {"name": "f0", "cpus": 8, "accelerators": "H100:1"}
    npu = {"name": "a0", "cpus": 8, "accelerators": "Ascend910B:8"}
    npu["hccn_conf"] = str(skerry.write("hccn.conf", hccn_conf(0)))
    nodes = {"big": big, "full": [full], "npu": [npu]}
    skerry.add_clusters(*({"name": n, "type": "local", "nodes": nodes[n]} for n in nodes))
    skerry.write("big.yaml", json.dumps({"name": "big", "type": "local", "nodes": big}))
    make_history(skerry, sizes.finished)


def populate(skerry, sizes):
    """Jobs that go by name: `sweep`, `chatty` and `fruitful` have ended, `queued` and `grid` wait,
    and the rest run. `live`, `debug` and `web` are at the site `box`, which is there already."""
    client, at_box = skerry.client, {"placement": {"clusters": ["box"]}}
    box = client.clusters.entry("box") | {"nodes": [{"name": "box", "cpus": 64}]}
    client.clusters.add([box])
    skerry.write("box.yaml", json.dumps(box))
    skerry.write("code/files.py", WRITE_FILES)
    for number in range(sizes.code):
        skerry.write(f"code/{number // 50}/{number}.py", str(number).ljust(FILE_SIZE))
    skerry.job_file({"workdir": "code", "run": "true"} | at_box, "code.yaml")
    skerry.job_file({"run": "true"} | at_box, "bare.yaml")
    skerry.job_file({"sweep": {"N": list(range(sizes.replicas))}} | WAITER, "grid.yaml")

    here, log = {"placement": {"clusters": ["big"]}}, f"yes {LINE} | head -c {sizes.log}"
    serve = {"entry": True, "run": "python3 -m http.server $SKERRY_PORT", "health": "/"}
    jobs = {
        "blocker": WAITER | {"run": "sleep 999"},
        "ascend": {"resources": {"accelerators": "npu:8"}, "run": "sleep 999"},
        "chatty": {"run": log} | here,
        "fruitful": {"workdir": "code", "run": f"python3 files.py $SKERRY_OUTPUT {sizes.outputs}"}
        | here,
        "live": {"run": f"{log}; echo; echo the end; sleep 999"} | at_box,
        "web": {"kind": "service", "roles": {"web": serve}} | at_box,
        "sweep": {"replicas": sizes.replicas, "max_parallel": 20, "run": "echo done"} | here,
    }
    client.submit_files(
        skerry.folder / skerry.job_file({"name": name} | job, f"{name}.yaml")
        for name, job in jobs.items()
    )
    client.allocate(
        skerry.folder
        / skerry.job_file(
            {"name": "debug", "workdir": "code", "run": "true"} | at_box, "debug.yaml"
        )
    )
    for name in ("blocker", "ascend", "debug", "live"):
        skerry.await_state(name, "running", 120)
    client.submit_many([Job(name="queued", **WAITER)] * sizes.queued)
    client.submit(Job(name="grid", replicas=sizes.replicas, **WAITER))
    for number in range(sizes.datasets):
        client.data.add(f"set{number}", skerry.write(f"sets/{number}", str(number)))
    for name in ("chatty", "fruitful", "sweep"):
        assert skerry.wait(name, 120).state == "succeeded", skerry.history(name)
    until(lambda: "the end" in skerry("logs", "live", "-n1").stdout)
    until(lambda: skerry.status("web").instances[0]["health"] == "healthy", 60)


def write_rank_tables(skerry, sizes):
    """`table.json`, its halves, and the files that it is made from, whose names are returned."""
    nodes = nodes_with(8 * sizes.nodes)
    for name, part in {"table": nodes, "half1": nodes[::2], "half2": nodes[1::2]}.items():
        skerry.write(f"{name}.json", generate(part))
    return [skerry.write(f"{node.server_id}.conf", node.facts).name for node in nodes]


def end_jobs(client):
    live = [job.id for job in client.jobs([one for one in State if not one.is_final], limit=None)]
    client.cancel(live)
    client.wait(live, 60)
