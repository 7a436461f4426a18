"""What `skerry clusters check` tries at a Kubernetes cluster."""

import secrets
from collections.abc import Iterator, Sequence
from shlex import quote

from skerry.engines.engine import Finding
from skerry.engines.kubernetes.nodes import OWN_MODEL_LABEL, Machine
from skerry.model.cluster import Cluster
from skerry.model.errors import SkerryError
from skerry.sites.kubernetes import specs
from skerry.sites.kubernetes.api import Api, ApiError
from skerry.sites.kubernetes.chores import await_pod, has_succeeded, started
from skerry.sites.kubernetes.site import KubernetesSite

# deploy/kubernetes/rbac.yaml grants these, and a test holds the two together.
NAMESPACE_RIGHTS = {
    ("batch", "jobs"): "create delete deletecollection get list watch",
    ("", "pods"): "deletecollection get list watch",
    ("", "pods/exec"): "create get",
    ("", "pods/portforward"): "create get",
    ("", "events"): "list watch",
    ("", "secrets"): "create deletecollection patch",
    ("", "services"): "create get patch",
}
CLUSTER_RIGHTS = {("", "nodes"): "list watch", ("", "pods"): "list watch"}
PATIENCE = 120.0


def rights(api: Api) -> Iterator[Finding]:
    for where, needed in ((api.namespace, NAMESPACE_RIGHTS), ("the cluster", CLUSTER_RIGHTS)):
        missing = [
            f"{verb} {resource}"
            for (group, resource), verbs in needed.items()
            for verb in verbs.split()
            if not api.may(verb, resource, group, needed is NAMESPACE_RIGHTS)
        ]
        problem = f"it may not {', '.join(missing)}" if missing else ""
        advice = "ask an admin for the roles in Skerry's deploy/kubernetes/rbac.yaml"
        yield _finding(f"rights in {where}", problem, advice)


def nodes(machines: Sequence[Machine]) -> Iterator[Finding]:
    problem = "" if any(machine.is_open for machine in machines) else "none is ready for its pods"
    yield _finding("nodes", problem, "see node_selector and tolerations in the cluster file")
    unnamed = [m.name for m in machines if any(not pool.model for pool in m.pools)]
    if unnamed:  # no fault: such nodes still serve jobs that name no model
        advice = f"to ask for one by model: kubectl label node {unnamed[0]} {OWN_MODEL_LABEL}=A100"
        yield Finding(f"accelerators of no known model on {len(unnamed)} of its nodes", "", advice)


def shared_folder(
    api: Api, cluster: Cluster, site: KubernetesSite, machines: Sequence[Machine]
) -> Finding:
    """A file that Skerry's own pod writes must show on another node."""
    own = api.get(api.path("pods", site.pod))["spec"]["nodeName"]
    node = next((m.name for m in machines if m.is_open and m.name != own), own)
    path, problem = f"check-{secrets.token_hex(8)}", ""
    script = (
        f"ls {quote(site.root)} >/dev/null 2>&1; [ -e {quote(f'{site.root}/{path}')} ] ||"
        " { echo it does not see what another node has written; exit 1; }"
    )
    site.write({path: ""})
    try:
        with started(api, specs.chore(cluster, "check", script, node=node)) as job:
            await_pod(api, job, has_succeeded, PATIENCE, grace=15)
    except SkerryError as error:
        problem = str(error)
    site.remove(path)
    advice = "give a ReadWriteMany claim as volume, or a network file system as host_path"
    return _finding(f"the folder on {node}", problem, advice)


def queue(api: Api, name: str) -> Finding:
    try:
        version = api.get("/apis/kueue.x-k8s.io")["preferredVersion"]["groupVersion"]
    except ApiError:
        return Finding("the queue", "Kueue is not installed", "remove queue from the cluster file")
    try:
        api.get(f"/apis/{version}/namespaces/{api.namespace}/localqueues/{name}")
    except ApiError as error:
        return Finding("the queue", str(error), "`kubectl get localqueues` lists the queues")
    return Finding("the queue")


def _finding(what: str, problem: str, advice: str) -> Finding:
    return Finding(what, problem, advice if problem else "")
