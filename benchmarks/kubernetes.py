"""What Skerry adds to a bare Kubernetes Job, in the lab. KUBERNETES_JOBS sizes the drain."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.harness import Row
from skerry import Job
from skerry.model.cluster import Cluster
from skerry.sites.kubernetes.api import Api
from tests.driver import Skerry
from tests.kubernetes_lab import Kube
from tests.lab import running

RUNS = int(os.environ.get("KUBERNETES_RUNS", 7))
DRAINED = int(os.environ.get("KUBERNETES_JOBS", 30))
PEER = "a bare Job"
CPUS = 0.25  # 16 at a time on the lab's two nodes


def install() -> None:
    with running("kube-up", "kube"):
        pass


def measure() -> Iterator[Row]:
    # A lab of its own, as the network namespace is.
    with running("kube-up", f"bench{os.getpid()}") as lab, TemporaryDirectory() as folder:
        kube, skerry = Kube(lab, Path(folder)), Skerry(Path(folder))
        try:
            skerry.add_clusters(kube.entry)
            yield from compare(skerry, kube)
        finally:
            skerry.close()


def compare(skerry: Skerry, kube: Kube) -> Iterator[Row]:
    bare = Bare(kube)
    ours_once(skerry, kube)  # warms the site
    pairs = [(ours_once(skerry, kube), bare.once()) for _ in range(RUNS)]
    for index, what in enumerate(("Submit to first output", "Script's end to its report")):
        ours, theirs = (median(pair[side][index] for pair in pairs) for side in (0, 1))
        yield Row(what, "s", ours, PEER, theirs)

    kube.await_empty()
    began_at = time.monotonic()
    job = Job(run="true", resources={"cpus": CPUS})
    ids = [one.id for one in skerry.client.submit_many([job] * DRAINED)]
    skerry.client.wait(ids)
    ours = time.monotonic() - began_at
    assert {skerry.status(one).state for one in ids} == {"succeeded"}
    kube.await_empty(600)
    yield Row(f"Drain {DRAINED} short jobs", "s", ours, PEER, bare.drain())


def script(kube: Kube) -> str:
    return f"echo first; sleep 1; touch {kube.entry['host_path']}/ended"


def since_its_end(kube: Kube) -> float:
    file = kube.folder / "ended"
    seconds = time.time() - file.stat().st_mtime
    file.unlink()
    return seconds


def ours_once(skerry: Skerry, kube: Kube) -> tuple[float, float]:
    """Through the stream that `skerry run` reads."""
    kube.await_empty()
    began_at = time.monotonic()
    job = skerry.client.submit(Job(run=script(kube), resources={"cpus": CPUS}))
    stream = skerry.client.stream([job], follow=True)
    next(news for news in stream if b"first" in getattr(news, "data", b""))
    to_output = time.monotonic() - began_at
    assert list(stream)[-1].state == "succeeded"
    return to_output, since_its_end(kube)


class Bare:
    """The best that a script could do: it reads the shared folder itself, and keeps a watch."""

    def __init__(self, kube: Kube) -> None:
        self._kube, self._api = kube, Api(Cluster(**kube.entry))

    def once(self) -> tuple[float, float]:
        self._kube.await_empty()
        log, began_at = self._kube.folder / "log", time.monotonic()
        version = self._create(f"exec >{self._kube.entry['host_path']}/log; {script(self._kube)}")
        spin(lambda: log.exists() and log.read_text())
        to_output = time.monotonic() - began_at
        self._await_ends(version, 1)
        to_report = since_its_end(self._kube)
        log.unlink()
        self._api.delete(self._api.path("jobs"), labelSelector="bare")
        return to_output, to_report

    def drain(self) -> float:
        began_at = time.monotonic()
        versions = [self._create("true") for _ in range(DRAINED)]
        self._await_ends(versions[0], DRAINED)
        return time.monotonic() - began_at

    def _create(self, script: str) -> str:
        entry, metadata = self._kube.entry, {"generateName": "bare-", "labels": {"bare": ""}}
        container = {
            "name": "main",
            "image": entry["default_image"],
            "command": ["sh", "-c", script],
            "resources": {"requests": {"cpu": CPUS}},
            "volumeMounts": [{"name": "shared", "mountPath": entry["host_path"]}],
        }
        volume = {"name": "shared", "hostPath": {"path": entry["host_path"]}}
        pod = {"restartPolicy": "Never", "containers": [container], "volumes": [volume]}
        job = {"metadata": metadata, "spec": {"template": {"metadata": metadata, "spec": pod}}}
        return self._api.create(self._api.path("jobs"), job)["metadata"]["resourceVersion"]

    def _await_ends(self, version: str, count: int) -> None:
        """By the containers' states, which come before the pods' and the Jobs'."""
        ended = set()
        while True:
            for _, pod in self._api.watch(self._api.path("pods"), version, labelSelector="bare"):
                version = pod["metadata"]["resourceVersion"]
                if any(
                    "terminated" in c["state"] for c in pod["status"].get("containerStatuses", ())
                ):
                    ended.add(pod["metadata"]["uid"])
                if len(ended) == count:
                    return


def spin(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.005)
