"""What goes wrong around a job: pods, nodes, the link, the server, and what only Events tell."""

import json
import signal
from contextlib import contextmanager

import psutil
import pytest

from tests.driver import until
from tests.kubernetes_lab import GPU

pytestmark = pytest.mark.xdist_group("lab")

SMALL = {"cpus": 0.1}
TWICE = """echo attempt $SKERRY_ATTEMPT found $(ls $SKERRY_OUTPUT); touch $SKERRY_OUTPUT/checkpoint
[ $SKERRY_ATTEMPT = 2 ] || sleep 600"""


def gated(kube):
    """A script that counts its starts, and ends when the file `go` is there."""
    there = kube.entry["host_path"]
    return f"echo >>{there}/starts; echo up; until [ -e {there}/go ]; do sleep 0.1; done; echo done"


def quota(kube, hard):
    metadata = {"name": "quota"}
    kube.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}}
    )
    until(lambda: kube.get("resourcequota")[0]["status"])


@pytest.mark.parametrize("how", ["deleted", "evicted"])
def test_a_pod_that_is_taken_away_costs_no_retry_and_keeps_the_output(skerry, kube, how):
    skerry.add_clusters(kube.entry)
    job = skerry.submit({"resources": SMALL, "num_nodes": 2, "run": TWICE})
    until(lambda: skerry.logs(job).count("attempt 1") == 2)
    name = kube.pods()[1]["metadata"]["name"]
    if how == "deleted":
        kube.kubectl("delete", "pod", name, "--wait=false")
    else:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{kube.namespace}/pods/{name}/eviction"
        kube.kubectl("create", "--raw", path, "-f", "-", input=json.dumps(eviction))
    status = skerry.wait(job)
    assert (status.state, status.attempts) == ("succeeded", 2)
    assert "attempt 2 found checkpoint" in skerry.logs(job)
    assert {"deleted": "was deleted", "evicted": "Eviction API"}[how] in "".join(
        skerry.history(job)
    )
    kube.await_empty()


def test_an_evicted_job_with_resume_gets_to_write_its_checkpoint(skerry, kube):
    skerry.add_clusters(kube.entry)
    script = """[ $SKERRY_ATTEMPT = 1 ] || exec ls $SKERRY_OUTPUT
        trap 'sleep 3; touch $SKERRY_OUTPUT/checkpoint; exit 1' USR1; echo up; sleep 600 & wait"""
    job = skerry.submit({"resources": SMALL, "resume": {"before": "60s"}, "run": script})
    skerry.await_log(job, "up")
    kube.kubectl("delete", "pods", "-l", "skerry/submission", "--wait=false")
    assert skerry.wait(job).state == "succeeded"
    assert "checkpoint" in skerry.logs(job)


def test_deleting_its_job_by_hand_cancels_it(skerry, kube):
    skerry.add_clusters(kube.entry)
    job = skerry.submit({"resources": SMALL, "run": TWICE})
    skerry.await_log(job, "attempt 1")
    kube.kubectl("delete", "jobs", "-l", "skerry/submission")
    status = skerry.wait(job)
    assert (status.state, status.attempts) == ("cancelled", 1)


@contextmanager
def silenced(kube, node):
    """Its pods run on and see the folder, but the API hears nothing of them."""
    config = f"--config={kube.lab.folder}/{node}/kubelet.yaml"
    machine = psutil.Process(int((kube.lab.folder / "pid" / node).read_text().split()[0]))
    (kubelet,) = (one for one in machine.children() if config in one.cmdline())
    kubelet.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        kubelet.send_signal(signal.SIGCONT)


def test_a_job_on_a_lost_node_is_ended_there_before_it_starts_elsewhere(skerry, kube):
    skerry.add_clusters(kube.entry | {"pod": {"terminationGracePeriodSeconds": 1}})
    (site,) = kube.get("pods")
    other, trail = ({"n1", "n2"} - {site["spec"]["nodeName"]}).pop(), kube.folder / "trail"
    script = f"""while echo $SKERRY_ATTEMPT >>{kube.entry["host_path"]}/trail
        do echo up; sleep 1; [ $SKERRY_ATTEMPT = 1 ] || exit 0; done"""
    with kube.filled([site["spec"]["nodeName"]]):
        job = skerry.submit({"resources": SMALL | {"accelerators": "gpu:1"}, "run": script})
        skerry.await_log(job, "up")
    # The taint stands for the one that a silent node gets, whose pods are evicted minutes later.
    with silenced(kube, other), kube.on_nodes("taint", "lost=yes:NoExecute", other):
        status = skerry.wait(job, 120)
    assert (status.state, status.attempts) == ("succeeded", 2)
    assert trail.read_text().split() == sorted(trail.read_text().split())


def test_a_queued_gang_starts_and_ends_while_the_server_is_dead(skerry, kube):
    skerry.add_clusters(kube.entry)
    resources = SMALL | {"accelerators": "gpu:4"}
    with kube.filled():
        job = skerry.submit({"resources": resources, "num_nodes": 2, "run": gated(kube)})
        until(lambda: len(kube.pods()) == 2)
        skerry.kill_server()
    (kube.folder / "go").touch()
    until(lambda: [pod["status"]["phase"] for pod in kube.pods()] == ["Succeeded"] * 2, 60)
    status = skerry.wait(job)
    assert (status.state, status.attempts) == ("succeeded", 1)
    assert skerry.logs(job).count("done") == 2
    assert (kube.folder / "starts").read_text() == "\n\n"
    kube.await_empty()


def test_a_pod_deleted_while_the_server_is_dead_is_a_loss(skerry, kube):
    skerry.add_clusters(kube.entry)
    job = skerry.submit({"resources": SMALL, "run": TWICE})
    skerry.await_log(job, "attempt 1")
    skerry.kill_server()
    kube.kubectl("delete", "pods", "-l", "skerry/submission")
    status = skerry.wait(job)
    assert (status.state, status.attempts) == ("succeeded", 2)


def test_a_cut_link_and_the_loss_of_skerrys_own_pod_change_nothing(skerry, kube):
    skerry.add_clusters(kube.entry)
    job, other = (skerry.submit({"resources": SMALL, "run": gated(kube)}) for _ in range(2))
    for one in (job, other):
        skerry.await_log(one, "up")
    kube.kubectl("delete", "pods", "-l", "skerry/chore")
    with kube.lab.cut_off():
        skerry.client.job(other).cancel()
        until(lambda: next(iter(skerry.client.clusters))["state"] == "unreachable", 90)
        assert [skerry.status(one).state for one in (job, other)] == ["running", "cancelling"]
    assert skerry.wait(other, 120).state == "cancelled"
    (kube.folder / "go").touch()
    status = skerry.wait(job)
    assert (status.state, status.attempts) == ("succeeded", 1)
    assert (kube.folder / "starts").read_text() == "\n\n"


def test_half_a_gang_is_withdrawn_and_never_runs(skerry, kube):
    """Kubernetes starts the pods that fit, and they would hold their GPUs for ever."""
    skerry.add_clusters(kube.entry | {"gang_timeout": "2s"})
    resources = SMALL | {"accelerators": "gpu:4"}
    (kube.folder / "go").touch()
    with kube.filled(["n1"]):
        job = skerry.submit({"resources": resources, "num_nodes": 2, "run": gated(kube)})
        first = until(lambda: {pod["metadata"]["uid"] for pod in kube.pods()})
        until(lambda: not first & {pod["metadata"]["uid"] for pod in kube.pods()}, 60)
        assert not (kube.folder / "starts").exists()
    status = skerry.wait(job, 120)
    assert (status.state, status.attempts) == ("succeeded", 1)


def test_a_quota_delays_what_fits_in_it_and_refuses_what_never_will(skerry, kube):
    skerry.add_clusters(kube.entry)
    quota(kube, {f"requests.{GPU}": 2})
    one_gpu = SMALL | {"accelerators": "gpu:1"}
    with kube.filled(["n1"], {GPU: 2}):
        job = skerry.submit({"resources": one_gpu, "run": "true"})
        too_large = skerry.submit({"resources": SMALL | {"accelerators": "gpu:3"}, "run": "true"})
        until(
            lambda: "exceeded quota" in skerry.status(job).reason, what=lambda: skerry.status(job)
        )
        status = skerry.wait(too_large)
        assert status.state == "failed" and "limited: requests.nvidia.com/gpu=2" in status.reason
    assert skerry.wait(job, 120).state == "succeeded"


def test_a_default_cpu_limit_below_the_request_fails_the_job_with_what_to_do(skerry, kube):
    spec = {"limits": [{"type": "Container", "default": {"cpu": "200m"}}]}
    kube.create({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "a"}, "spec": spec})
    skerry.add_clusters(kube.entry)
    job = {"resources": SMALL | {"cpus": 0.5}, "run": "true"}
    assert "a higher one under the cluster's `pod`" in skerry.wait(skerry.submit(job)).reason
    higher = {"containers": [{"resources": {"limits": {"cpu": 1}}}]}
    skerry.add_clusters(kube.entry | {"pod": higher})
    skerry.run(job)


def test_a_folder_that_a_node_lacks_is_named(skerry, kube):
    (kube.lab.folder / "n1/local" / kube.namespace).mkdir()
    local = kube.entry | {"host_path": f"/mnt/local/{kube.namespace}"}
    with kube.on_nodes("taint", "away=yes:NoSchedule", "n2"):
        skerry.add_clusters(local)
    until(lambda: len(next(iter(skerry.client.clusters))["nodes"]) == 2)
    status = skerry.wait(skerry.submit({"resources": SMALL, "num_nodes": 2, "run": "true"}))
    assert status.state == "failed"
    assert "on n2" in status.reason and f"{local['host_path']} is not a directory" in status.reason
    until(lambda: not kube.pods(), 60)
    assert "the folder on n2" in skerry("clusters", "check", "kube", code=1).stdout


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"host_path": "/mnt/shared/typo"}, "/mnt/shared/typo is not a directory"),
        ({"default_image": "head:5000/missing:1"}, "cannot pull the image"),
        ({"pod": {"hostNetwrok": True}}, 'unknown field "spec.template.spec.hostNetwrok"'),
        ({"pod": {"serviceAccountName": "nobody"}}, 'serviceaccount "nobody" not found'),
        ({"namespace": "elsewhere"}, 'forbidden: User "system:serviceaccount:'),
    ],
)
def test_a_wrong_entry_shows_its_cause(skerry, kube, change, cause):
    (view,) = skerry.add_clusters(kube.entry | change)
    assert view["state"] == "unreachable" and cause in view["reason"]


def test_an_image_that_does_not_exist_fails_the_job_before_it_holds_anything(skerry, kube):
    skerry.add_clusters(kube.entry)
    job = {"image": "head:5000/missing:1", "resources": {"accelerators": "gpu:1"}, "run": "true"}
    status = skerry.wait(skerry.submit(job), 120)
    assert status.state == "failed" and "cannot pull the image" in status.reason
    assert not any(text.startswith("starting") for text in skerry.history(status.id))
    kube.await_empty()


def test_renewed_credentials_are_picked_up(skerry, kube):
    good = kube.kubeconfig.read_text()
    kube.sign_in("expired")
    assert skerry.add_clusters(kube.entry)[0]["state"] == "needs-login"
    kube.kubeconfig.write_text(good)
    assert skerry.run({"resources": SMALL, "run": "echo hello"}).stdout == "hello\n"
