"""Images, `prepare`, services, rank tables and the commands that set a cluster up."""

import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.driver import until
from tests.kubernetes_lab import GPU, PYTHON
from tests.lab import TOOLS
from tests.services.small import await_healthy, chat, forwarded

pytestmark = pytest.mark.xdist_group("lab")

SMALL = {"cpus": 0.1}


def test_an_image_is_pulled_and_prepare_runs_while_no_accelerator_is_free(skerry, kube):
    pushed = f"docker://{kube.lab.variables['LAB_REGISTRY']}/{kube.namespace}:1"
    source = f"docker-archive:{TOOLS}/busybox.tar"
    subprocess.run(["skopeo", "copy", "-q", "--dest-tls-verify=false", source, pushed], check=True)
    skerry.add_clusters(kube.entry | {"registry": f"http://{kube.lab.variables['LAB_REGISTRY']}"})
    job = {
        "image": pushed.removeprefix("docker://"),
        "resources": SMALL | {"accelerators": "gpu:1"},
        "prepare": "echo built >$SKERRY_PREPARED/env",
        "run": "cat $SKERRY_PREPARED/env; touch $SKERRY_PREPARED/x 2>/dev/null || echo read-only",
    }
    with kube.filled():
        job = skerry.submit(job)
        until(lambda: GPU in skerry.status(job).reason, 120, lambda: skerry.status(job))
        pulls = [one for one in kube.get("events") if one["reason"] == "Pulled"]
        pullers = [one for one in pulls if one["involvedObject"]["name"].startswith("skerry-pull")]
        assert {one["source"]["host"] for one in pullers} == {"n1", "n2"}
    assert skerry.wait(job).state == "succeeded"
    assert skerry.logs(job).endswith("built\nread-only\n")
    kube.await_empty()


def test_a_service_has_a_service_and_is_forwarded(skerry, kube):
    skerry.add_clusters(kube.entry | {"default_image": PYTHON})
    service = {key: value for key, value in chat(skerry).items() if key != "roles"}
    skerry.submit(service | {"resources": SMALL})
    await_healthy(skerry, {"main-0": 1})
    bodies = [random.Random(size).randbytes(size) for size in (1, 2, 3, 70_000, 5_000_000)]
    with forwarded(skerry) as ask, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, bodies)) == bodies
    (entry,) = kube.get("services")
    client = f"until wget -qO- http://{entry['metadata']['name']}/; do sleep 1; done"
    assert '"SKERRY_ROLE": "main"' in skerry.run({"resources": SMALL, "run": client}).stdout
    skerry("cancel", "chat")
    kube.await_empty()


def test_a_rank_table_has_the_hosts_and_what_the_device_plug_in_wrote(skerry, kube):
    """The lab has no Ascend plug-in, so the test annotates the pods as that does."""
    skerry.add_clusters(kube.entry)
    script = "[ $SKERRY_NODE_RANK = 1 ] || cp $RANK_TABLE_FILE $SKERRY_OUTPUT/table.json"
    resources = SMALL | {"accelerators": "Ascend910:2"}
    job = skerry.submit({"resources": resources, "num_nodes": 2, "run": script})
    until(lambda: [pod["status"]["phase"] for pod in kube.pods()] == ["Running"] * 2, 60)
    expected = []
    for rank, pod in enumerate(kube.pods()):
        host, ids = pod["status"]["hostIP"], (rank + 2, 7)
        devices = [{"device_id": str(n), "device_ip": f"192.168.{rank}.{n}"} for n in ids]
        said = json.dumps({"pod_name": "p", "server_id": host, "devices": devices})
        key = "ascend.kubectl.kubernetes.io/ascend-910-configuration"
        kube.kubectl("annotate", "pod", pod["metadata"]["name"], f"{key}={said}")
        expected += [(host, one["device_id"], one["device_ip"]) for one in devices]
    assert skerry.wait(job, 120).state == "succeeded", skerry.status(job)
    skerry("fetch", job, "out")
    servers = json.loads((skerry.folder / "out/table.json").read_text())["server_list"]
    found = [(s["server_id"], d["device_id"], d["device_ip"]) for s in servers for d in s["device"]]
    assert found == expected


def test_an_entry_is_made_from_a_kubeconfig_and_checked(skerry, kube):
    where = "--host-path", kube.entry["host_path"], "--default-image", kube.entry["default_image"]
    env = {"KUBECONFIG": str(kube.kubeconfig)}
    (view,) = skerry.json("clusters", "add", "--from-kubeconfig", *where, env=env)
    assert (view["state"], view["entry"]["namespace"]) == ("ready", kube.namespace)
    assert "rights in the cluster" in skerry("clusters", "check", view["name"]).stdout

    kube.kubectl(
        "patch", "role", "skerry", "--type=json", "-p", '[{"op": "remove", "path": "/rules/3"}]'
    )
    skerry.add_clusters(view["entry"] | {"queue": "team-a"})
    said = skerry("clusters", "check", view["name"], code=1).stdout
    assert "may not list events, watch events" in said and "Kueue is not installed" in said
