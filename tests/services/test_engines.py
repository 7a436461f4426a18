"""Rank tables, services and allocations on real Slurm, sshd and Kubernetes, with declared NPUs."""

import json
import threading
from contextlib import closing, contextmanager, suppress

import pytest

from skerry.engines.engine import Launch
from skerry.engines.registry import engine_for
from skerry.model.cluster import Cluster
from skerry.model.job import Job
from skerry.model.room import Slot
from tests.driver import until
from tests.kubernetes_lab import NPU, PYTHON, kube, kube_lab  # noqa: F401
from tests.services.ascend import devices_of, hccn_conf
from tests.services.small import FIRST, await_healthy, chat, forwarded, tables_validate
from tests.slurm_lab import slurm, slurm_lab  # noqa: F401

pytestmark = pytest.mark.xdist_group("lab")

ANNOTATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"


@contextmanager
def device_plugin(cluster):
    """The lab only counts devices. This picks them and tells each pod, as Ascend's plug-in does."""
    is_over = threading.Event()

    def annotate():
        pods = [pod for pod in cluster.pods() if pod["status"]["phase"] in ("Pending", "Running")]
        notes = [
            json.loads(p["metadata"].get("annotations", {}).get(ANNOTATION, "{}")) for p in pods
        ]
        taken = {device["device_ip"] for note in notes for device in note.get("devices", ())}
        for pod, note in zip(pods, notes, strict=True):
            count = int(pod["spec"]["containers"][0]["resources"].get("limits", {}).get(NPU, 0))
            if count and not note and (node := pod["spec"].get("nodeName")):
                every = [(n, f"192.168.{node[1:]}.{n + 1}") for n in range(4)]
                free = [(n, address) for n, address in every if address not in taken][-count:]
                devices = [{"device_id": str(n), "device_ip": address} for n, address in free]
                text = json.dumps({"server_id": node, "devices": devices})
                cluster.kubectl("annotate", "pod", pod["metadata"]["name"], f"{ANNOTATION}={text}")
                return

    def serve():
        while not is_over.wait(0.3):
            with suppress(AssertionError):  # the pod has just gone
                annotate()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


@pytest.fixture(params=["slurm", "ssh", "kubernetes"])
def ascend(request, skerry):
    """Two nodes of four NPUs."""
    if request.param == "kubernetes":
        cluster = request.getfixturevalue("kube")
        skerry.add_clusters(cluster.entry | {"default_image": PYTHON})
        with device_plugin(cluster):
            yield skerry
        return
    lab = request.getfixturevalue("slurm")
    for node in (1, 2):
        file = lab.host_folder(f"n{node}").with_suffix(".conf")
        file.write_text(hccn_conf(node, devices=4))
    # Left to itself, Slurm would then put the small roles where the large one no longer fits.
    large_last = lab.shims(sbatch='case "$*" in *--nodes=2*) sleep 4 ;; esac; exec $real "$@"')
    entry = lab.cluster(init=large_last)
    if request.param == "ssh":
        entry = lab.hosts(accelerators="Ascend910:4")
    skerry.add_clusters(entry | {"hccn_conf": f"{lab.host_root}.conf"})
    yield skerry
    skerry.close()
    lab.await_clean()


def test_a_gang_gets_the_table_of_its_devices(ascend):
    run = '[ $SKERRY_NODE_RANK = 0 ] || cp "$RANK_TABLE_FILE" "$SKERRY_OUTPUT/table.json"'
    job = {"num_nodes": 2, "resources": {"cpus": 0.1, "accelerators": "npu:3"}, "run": run}
    ascend.run(job, "--output", "out", timeout=240)
    ascend("rank-table", "validate", "out/table.json")
    servers = json.loads((ascend.folder / "out/table.json").read_text())["server_list"]
    assert len({server["server_id"] for server in servers}) == 2
    devices = devices_of(servers)
    assert len(devices) == 6
    assert all(address.endswith(f".{int(number) + 1}") for _, number, address, _ in devices)


@pytest.mark.timeout(600)
def test_killing_a_decode_node_restarts_that_instance_alone(ascend):
    service = chat(ascend, prefill=1, decode=3, rank_table="modelarts-a3", resources={"cpus": 0.1})
    ascend.submit(service)
    await_healthy(ascend, FIRST, patience=240)
    with forwarded(ascend) as ask:
        before = json.loads(ask())
        tables_validate(ascend, before)
        pid = ascend.logs("chat", role="decode", rank=1).split()[1]
        ascend(
            "exec",
            "--role",
            "decode",
            "--rank",
            "1",
            "chat",
            "sh",
            "-c",
            f"kill -KILL {pid}",
            code=None,
        )
        await_healthy(ascend, FIRST | {"decode-0": 2, "router-0": 2}, patience=240)
        after = json.loads(ask())
    tables_validate(ascend, after)
    groups = after["prefill"][0]["global"]["server_group_list"]
    devices = [device[2] for group in groups for device in devices_of(group["server_list"])]
    assert len(devices) == len(set(devices)) == 8
    assert after["decode"][0]["environment"]["SKERRY_ATTEMPT"] == "2"


@pytest.mark.parametrize("node", ["n1", "n2"])
def test_kubernetes_does_not_spread_instances_that_were_planned_together(kube, node):  # noqa: F811
    job = Job(run="sleep 600", resources={"cpus": 0.2})
    with closing(engine_for(Cluster(**kube.entry), lambda _: None)) as engine:
        for name in "abcd":
            launch = Launch(f"skerry-{name}", job, (Slot(node),), prefers_its_slots=True)
            engine.submit(launch, may_exist=False)
        until(lambda: sum("nodeName" in pod["spec"] for pod in kube.pods()) == 4, 60)
    assert {pod["spec"]["nodeName"] for pod in kube.pods()} == {node}


@pytest.mark.parametrize("obstacle", ["taken", "refused"])
def test_slurm_picks_another_node_if_it_must(skerry, slurm, obstacle):  # noqa: F811
    named = (
        'for word; do case $word in --nodelist=*) node=${word#*=} ;; esac; done; [ -z "$node" ] ||'
    )
    squat = "$real -o /dev/null -w $node --exclusive --wrap 'sleep 600' >squatter"
    sbatch = f'{named} {squat if obstacle == "taken" else "exit 1"}; exec $real "$@"'
    skerry.add_clusters(slurm.cluster(init=slurm.shims(sbatch=sbatch)))
    try:
        skerry.await_log(skerry.submit({"kind": "service", "run": "echo up; sleep 600"}), "up", 180)
        assert (slurm.folder / "squatter").exists() == (obstacle == "taken")
    finally:
        slurm.admin(f"scancel $(grep -os '[0-9]*$' {slurm.root}/squatter) || true")
        skerry.close()
    slurm.await_clean()


def test_an_allocation_takes_edits(ascend):
    ascend.write("code/word", "one\n")
    job = {"workdir": "code", "resources": {"cpus": 0.1}, "time_limit": "5m", "run": "cat word"}
    held = ascend("alloc", ascend.job_file(job)).stdout.strip()
    assert ascend.run(job, "--in", held, timeout=240).stdout == "one\n"
    ascend.write("code/word", "two\n")
    assert ascend.run(job | {"run": "cat word; exit 3"}, "--in", held, code=3).stdout == "two\n"
