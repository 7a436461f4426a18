"""A shell in a small pod that mounts the folder. It is made when needed, and leaves when idle."""

import json
import threading
import zlib
from collections.abc import Sequence
from contextlib import suppress

from skerry.model.cluster import Cluster
from skerry.model.errors import UnreachableError
from skerry.model.pods import CONTAINER, root_of
from skerry.sites.channel import Channel
from skerry.sites.kubernetes import obstacles, specs
from skerry.sites.kubernetes.api import Api, ApiError
from skerry.sites.kubernetes.chores import StuckError, await_pod, owner_of
from skerry.sites.kubernetes.specs import Object
from skerry.sites.kubernetes.streams import Exec
from skerry.sites.site import Site

START_PATIENCE, START_GRACE = 120.0, 8.0

# It ends after half an hour in which it was the only process in its pod.
_STAY = """trap exit TERM; idle=0
while [ $idle -lt 30 ]; do
    sleep 60 & wait
    set -- /proc/[0-9]*; idle=$(($# > 1 ? 0 : idle + 1))
done"""


class KubernetesSite(Site):
    def __init__(self, cluster: Cluster, api: Api) -> None:
        super().__init__(cluster.name, root_of(cluster.host_path, cluster.root))
        self._cluster, self._api = cluster, api
        # Named by content, so that a changed cluster file gets a new pod.
        content = json.dumps(specs.chore(cluster, "site", _STAY), sort_keys=True)
        self._what = f"site-{zlib.crc32(content.encode()):08x}"
        self._pod = ""
        self._finding = threading.Lock()

    @property
    def pod(self) -> str:
        with self._finding:
            try:
                pod = self._pod = self._pod or self._find()["metadata"]["name"]
            except (StuckError, ApiError) as error:
                raise UnreachableError(f"Skerry's own pod cannot start: {error}") from None
            return pod

    def connect(self) -> Channel:
        if known := self._pod:
            with suppress(UnreachableError):
                return Exec(self._api, known, CONTAINER, ["/bin/sh"])
        self._pod = ""
        return Exec(self._api, self.pod, CONTAINER, ["/bin/sh"])

    def close(self) -> None:
        self._pod = ""  # it is called when a shell breaks too, which may be the pod's end
        super().close()

    def terminal_command(self, script: str, tty: bool) -> list[str]:
        return kubectl_exec(self._cluster, self.pod, ["/bin/sh", "-c", script], tty)

    def _find(self) -> Object:
        api, ours = self._api, specs.selector({specs.CHORE: self._what})
        pods = api.items(api.path("pods"), labelSelector=ours)
        if ready := next(filter(_is_ready, pods), None):
            return ready
        # One that is still on its way is waited for: its image may take minutes to pull.
        spent = {owner_of(pod) for pod in pods if not _is_coming(pod)}
        jobs = api.items(api.path("jobs"), labelSelector=ours)
        job = next((j for j in jobs if j["metadata"]["uid"] not in spent and _is_live(j)), None)
        job = job or api.create(api.path("jobs"), specs.chore(self._cluster, self._what, _STAY))
        try:
            return await_pod(api, job, _is_ready, START_PATIENCE, START_GRACE)
        except StuckError as error:
            if error.obstacle.kind != "room":  # for which an autoscaler may be adding a node
                api.delete(api.path("jobs", job["metadata"]["name"]))
            raise


def kubectl_exec(cluster: Cluster, pod: str, command: Sequence[str], tty: bool) -> list[str]:
    """For a terminal, whose size and keys kubectl already knows how to carry."""
    start = ["env", f"KUBECONFIG={cluster.kubeconfig}"] if cluster.kubeconfig else []
    options = [f"--context={cluster.context}"] if cluster.context else []
    options += [f"--namespace={cluster.namespace or 'default'}", "-it" if tty else "-i"]
    return [*start, "kubectl", "exec", *options, pod, "-c", CONTAINER, "--", *command]


def _is_ready(pod: Object) -> bool:
    return bool(obstacles.condition(pod, "Ready")) and "deletionTimestamp" not in pod["metadata"]


def _is_coming(pod: Object) -> bool:
    return pod["status"]["phase"] == "Pending" and "deletionTimestamp" not in pod["metadata"]


def _is_live(job: Object) -> bool:
    return not any(job["status"].get(key) for key in ("failed", "succeeded", "ready"))
