"""What all of Skerry's pods at a cluster share: the folder, the overlay and the labels. No I/O."""

from collections.abc import Mapping
from typing import Any

from skerry.model.accelerators import VENDORS
from skerry.model.cluster import Cluster
from skerry.model.pods import CONTAINER, mount_of

Object = dict[str, Any]

MANAGED_BY = {"app.kubernetes.io/managed-by": "skerry"}
CHORE = "skerry/chore"
FOLDER_VOLUME = "skerry"
HOSTNAME = "kubernetes.io/hostname"
FALLBACK_IMAGE = "docker.io/library/busybox:1.37"
VENDOR_OF = {resource: v.name for v in VENDORS.values() for resource in v.kubernetes_resources}

_DEFAULTS = {
    "automountServiceAccountToken": False,
    "enableServiceLinks": False,
    "terminationGracePeriodSeconds": 30,
}
_IDENTITY = ("name", "mountPath")  # of an item in a list


def merged(base: Any, change: Any) -> Any:
    """Mappings merge by key. Lists are joined, and items with the same name merge."""
    if isinstance(base, dict) and isinstance(change, dict):
        return base | {key: merged(base.get(key), value) for key, value in change.items()}
    if not (isinstance(base, list) and isinstance(change, list)):
        return change
    items = {_identity(item): item for item in base}
    for item in change:
        items[_identity(item)] = merged(items.get(_identity(item)), item)
    return list(items.values())


def _identity(item: Any) -> str:
    named = isinstance(item, dict) and "name" in item
    return repr([item.get(key) for key in _IDENTITY] if named else item)


def selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def literal(text: str) -> str:
    """Kubernetes expands `$(NAME)` in a container's command."""
    return text.replace("$", "$$")


def overlay(cluster: Cluster) -> Object:
    """The cluster's `pod`, `node_selector` and `tolerations`, as a pod template."""
    given = dict(cluster.pod)
    metadata = given.pop("metadata", None) or {}
    spec = merged(given.pop("spec", None) or {}, given)
    containers = [{"name": CONTAINER} | one for one in spec.pop("containers", None) or ()]
    placing = {"nodeSelector": cluster.node_selector, "tolerations": list(cluster.tolerations)}
    spec = merged(_DEFAULTS | spec, placing)
    return {"metadata": metadata, "spec": spec | {"containers": containers}}


def template(cluster: Cluster, metadata: Object, spec: Object, container: Object) -> Object:
    """The overlay, and on top of it what the pod cannot do without."""
    if cluster.host_path:
        source: Object = {"hostPath": {"path": cluster.host_path, "type": "Directory"}}
    else:
        source = {"persistentVolumeClaim": {"claimName": cluster.volume}}
    main = {
        "name": CONTAINER,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": FOLDER_VOLUME, "mountPath": mount_of(cluster.host_path)}],
    }
    usual = {
        "restartPolicy": "Never",
        "volumes": [{"name": FOLDER_VOLUME, **source}],
        "containers": [merged(main, container)],
    }
    ours = {"metadata": merged(metadata, {"labels": MANAGED_BY}), "spec": merged(usual, spec)}
    return dict(merged(overlay(cluster), ours))


def tolerating(*resources: str) -> list[Object]:
    """Nodes with accelerators are often tainted with the name of their resource."""
    return [{"key": name, "operator": "Exists", "effect": "NoSchedule"} for name in resources]


def chore(cluster: Cluster, what: str, script: str, image: str = "", node: str = "") -> Object:
    """A Job for a small pod of Skerry's own, which takes no room and removes itself."""
    container = {
        "image": image or cluster.default_image or FALLBACK_IMAGE,
        "command": ["/bin/sh", "-c", literal(script)],
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
    }
    spec: Object = {"tolerations": tolerating(*VENDOR_OF)} | ({"nodeName": node} if node else {})
    metadata = {
        "labels": {CHORE: what},
        "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"},
    }
    pod = template(cluster, metadata, spec, container)
    # The overlay's resources and sidecars are meant for jobs.
    main = next(one for one in pod["spec"]["containers"] if one["name"] == CONTAINER)
    small = {"requests": {"cpu": "0", "memory": "32Mi"}, "limits": {"cpu": "2", "memory": "1Gi"}}
    pod["spec"]["containers"] = [main | {"resources": small}]
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"generateName": f"skerry-{what}-", "labels": MANAGED_BY | {CHORE: what}},
        "spec": {"backoffLimit": 0, "ttlSecondsAfterFinished": 60, "template": pod},
    }
