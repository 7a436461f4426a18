"""The engine and its site by themselves, on a real cluster."""

import hashlib
import random

import pytest

from skerry.engines.engine import Launch, RefusedError
from skerry.engines.kubernetes.engine import KubernetesEngine
from skerry.model.cluster import Cluster
from skerry.model.errors import UnreachableError
from skerry.model.job import Job
from skerry.model.room import Slot
from skerry.sites.kubernetes import site as site_module
from skerry.sites.shell import ScriptError
from tests.driver import until
from tests.kubernetes_lab import BUSYBOX, GPU

pytestmark = pytest.mark.xdist_group("lab")


@pytest.fixture
def engine(kube):
    engine = KubernetesEngine(Cluster(**kube.entry), lambda poll: None)
    yield engine
    engine.close()


def launch(name, run="sleep 600", cpus=0.01):
    return Launch(name, Job(run=run, resources={"cpus": cpus}), (Slot(""),))


def sightings(engine):
    return engine.poll(engine.sites[0]).sightings


def test_bytes_travel_whole_and_a_cut_stream_is_never_taken_for_an_end(engine, kube):
    (site,), data = engine.sites, random.Random(0).randbytes(20_000_000)
    said = site.feed("cat >big; sha256sum big", [data[:7], data[7:]])
    assert said.split()[0] == hashlib.sha256(data).hexdigest()
    assert b"".join(site.download("big")) == data
    with pytest.raises(ScriptError, match="not found"):
        site.run("no-such-command")
    with pytest.raises(UnreachableError, match="no answer"):
        site.run("sleep 5", patience=0.2)

    stream = site.stream("cat big; sleep 600")
    next(stream)
    kube.kubectl("delete", "pods", "-l", "skerry/chore", "--wait=false")
    with pytest.raises(UnreachableError):
        list(stream)
    assert site.sizes(["big"]) == [len(data)]  # through a new pod


def test_a_repeated_submit_runs_once_and_a_name_can_be_used_again(engine, kube):
    for code in (3, 0):
        short = launch("skerry-again", f"echo >>{kube.entry['host_path']}/starts; exit {code}")
        engine.submit(short, may_exist=True)
        engine.submit(short, may_exist=True)
        assert not sightings(engine)[short.name].ended
        until(lambda name=short.name: sightings(engine)[name].ended, 60)
        assert sightings(engine)[short.name].outcome.exit_code == code
        engine.forget(short.name)
        engine.sites[0].remove(short.folder, f"news/{short.name}.0")
    assert (kube.folder / "starts").read_text() == "\n\n"
    kube.await_empty()


def test_someone_elses_job_of_the_same_name_is_never_touched(engine, kube):
    kube.kubectl("create", "job", "skerry-taken", f"--image={BUSYBOX}", "--", "sleep", "600")
    kube.kubectl("create", "secret", "generic", "skerry-taken")
    until(lambda: kube.get("pods", "job-name=skerry-taken"))
    with pytest.raises(RefusedError, match="someone else"):
        engine.submit(launch("skerry-taken"), may_exist=True)
    engine.stop("skerry-taken", ())
    engine.forget("skerry-taken")
    things = kube.get("jobs,pods,secrets", "!skerry/chore")
    assert [("deletionTimestamp" in thing["metadata"]) for thing in things] == [False] * 3


def test_polls_and_surveys_ask_the_api_nothing_however_many_jobs_there_are(engine, monkeypatch):
    names = {f"skerry-many-{number}" for number in range(10)}
    engine.survey()
    sightings(engine)
    for name in names:
        engine.submit(launch(name, cpus=1000), may_exist=False)
    asked, get = [], engine.api.get
    monkeypatch.setattr(engine.api, "get", lambda path, **q: asked.append(path) or get(path, **q))
    until(lambda: all("Insufficient cpu" in sightings(engine)[name].reason for name in names), 60)
    engine.survey()
    assert asked == []


def test_without_the_right_to_other_namespaces_its_own_pods_are_counted(engine, kube):
    role = "clusterrole", kube.namespace
    kube.kubectl("create", *role, "--verb=list,watch", "--resource=nodes")
    try:
        kube.kubectl("delete", "clusterrolebinding", kube.namespace)
        binding = f"--clusterrole={kube.namespace}", f"--serviceaccount={kube.namespace}:skerry"
        kube.kubectl("create", "clusterrolebinding", kube.namespace, *binding)
        with kube.filled(["n1"], {GPU: 3}):
            free = [len(node.free.devices[0].ids) for node in engine.survey().nodes]
        assert free == [1, 4]
    finally:
        kube.kubectl("delete", *role)


def test_a_pod_that_went_while_the_watch_was_broken_is_lost_and_no_success(engine, kube):
    engine.submit(launch("skerry-unseen"), may_exist=False)
    until(lambda: [pod["status"]["phase"] for pod in kube.pods()] == ["Running"], 60)
    sightings(engine)
    engine.close()  # drops its watches
    kube.kubectl("delete", "pods", "-l", "skerry/submission")
    until(lambda: sightings(engine)["skerry-unseen"].ended, 60)
    assert sightings(engine)["skerry-unseen"].outcome.cause == "lost"


def test_skerrys_own_pod_ends_once_nobody_uses_it(kube, monkeypatch):
    monkeypatch.setattr(site_module, "_STAY", site_module._STAY.replace("sleep 60", "sleep 0.2"))
    engine = KubernetesEngine(Cluster(**kube.entry), lambda poll: None)
    assert engine.sites[0].run("sleep 8; echo still here") == "still here\n"
    engine.close()
    until(lambda: [pod["status"]["phase"] for pod in kube.get("pods")] == ["Succeeded"], 90)


def test_a_job_with_no_accelerator_takes_a_tainted_node_only_if_it_must(engine, kube):
    def tolerates(name):
        engine.submit(launch(name), may_exist=False)
        return GPU in kube.kubectl("get", "job", name, "--output=json")

    taint = f"{GPU}=present:NoSchedule"
    with kube.on_nodes("taint", taint, "n1"):
        assert not tolerates("skerry-plain")
        with kube.on_nodes("taint", taint, "n2"):
            engine.close()  # so that it has seen the taint
            assert tolerates("skerry-anywhere")
