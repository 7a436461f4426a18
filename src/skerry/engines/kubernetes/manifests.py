"""The objects of one submission, and what its wrappers are told. No I/O."""

import os
import posixpath
from base64 import b64encode
from math import ceil

from skerry.engines import wrapper
from skerry.engines.engine import GATE_TIMEOUT, Launch
from skerry.engines.kubernetes.nodes import Pool
from skerry.engines.shell_text import assignments
from skerry.model.accelerators import VENDORS
from skerry.model.cluster import Cluster
from skerry.model.pods import mount_of, root_of
from skerry.sites.kubernetes import specs
from skerry.sites.kubernetes.specs import Object

SUBMISSION, ENTRY, RESUMES = "skerry/submission", "skerry/entry", "skerry/resumes"
RANK = "batch.kubernetes.io/job-completion-index"
QUEUE = "kueue.x-k8s.io/queue-name"
KEPT_FOR = 7 * 86400  # a Job that has ended removes itself, should the server never return
FENCE = "fence"  # a file in its folder that ends it, where Kubernetes no longer can
REPLACEMENT = "skerry: this rank has run before"

# A pod that Kubernetes makes in place of an earlier one must not pass for a success.
_SETTINGS = f"""\
if [ "$mode" = run ] && [ -e "$report" ]; then echo "{REPLACEMENT}" >&2; exit 1; fi
[ $$ != 1 ] || [ ! -e /proc/1/task/1/children ] || is_subreaper=1
address=$SKERRY_POD_IP host=$SKERRY_HOST_IP
find_interface
watch_fence() {{ watch_for {FENCE} HUP; }}
on_start="$on_start watch_fence"
"""
# The container numbers its devices from 0. A rank table needs the host's numbers for them.
_ASCEND_SETTINGS = """\
devices=${ASCEND_VISIBLE_DEVICES-}
[ -n "$devices" ] || read -r devices </etc/skerry/ascend-devices || :
devices=$(echo "$devices" | sed 's/[A-Za-z][A-Za-z0-9]*-//g' | grep -x '[0-9][0-9,]*')
[ -n "$devices" ] || devices=$(grep -o '"device_id" *: *"[0-9]*"' /etc/skerry/ascend-configuration |
    tr -cd '0-9\\n' | tr '\\n' , | sed 's/,$//')
"""


def labels_of(name: str) -> dict[str, str]:
    return specs.MANAGED_BY | {SUBMISSION: name}


def settings(launch: Launch, cluster: Cluster) -> str:
    text = _SETTINGS + assignments(own_disk="1" if launch.is_one_of_many else "")
    if launch.gate_timeout == GATE_TIMEOUT or launch.gate_timeout < cluster.gang_timeout:
        text += assignments(gate_timeout=ceil(cluster.gang_timeout))
    if not specs.overlay(cluster)["spec"].get("hostNetwork"):  # every port of a pod is free
        text += assignments(port=wrapper.first_port(launch.name))
    if devices := launch.slots[0].devices:
        variable = VENDORS[devices.vendor].visible_devices
        ids = ",".join(map(str, range(len(devices.ids))))
        text += f'export {variable}="${{{variable}:-{ids}}}"\n'
        text += _ASCEND_SETTINGS if devices.vendor == "ascend" else ""
    return text


def job(
    launch: Launch, cluster: Cluster, command: list[str], pool: Pool | None, spec: Object
) -> Object:
    """`command` lacks only the rank. `spec` has what the engine has found out for its pods."""
    count, labels = len(launch.slots), labels_of(launch.name)
    metadata = {
        "labels": labels | ({ENTRY: launch.entry} if launch.entry else {}),
        "annotations": {
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            "karpenter.sh/do-not-disrupt": "true",
            **({RESUMES: "true"} if launch.job.resume else {}),
        },
    }
    pod = specs.template(
        cluster,
        metadata,
        specs.merged(spec, _pod(launch, pool)),
        _container(launch, cluster, command, pool),
    )
    is_queued = bool(cluster.queue) and not launch.is_aside
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": launch.name,
            "labels": labels | ({QUEUE: cluster.queue} if is_queued else {}),
        },
        "spec": {
            "completionMode": "Indexed",
            "completions": count,
            "parallelism": count,
            "backoffLimit": 0,
            "suspend": is_queued,  # Kueue lifts it
            "ttlSecondsAfterFinished": KEPT_FOR,
            "template": pod,
        },
    }


def secret(launch: Launch, owner: Object | None = None) -> Object:
    data = {name: b64encode(os.fsencode(text)).decode() for name, text in launch.secrets.items()}
    metadata = {"name": launch.name, "labels": labels_of(launch.name)} | _owned_by(owner)
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}


def service(launch: Launch, owner: Object | None = None) -> Object:
    """Every launch with this entry is one of its owners, so it goes with the last of them."""
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": launch.entry, "labels": _entry_labels(launch)} | _owned_by(owner),
        "spec": {
            "selector": _entry_labels(launch) | {RANK: "0"},
            "ports": [{"name": "entry", "port": 80, "targetPort": "entry"}],
        },
    }


def _entry_labels(launch: Launch) -> dict[str, str]:
    return specs.MANAGED_BY | {ENTRY: launch.entry}


def _owned_by(job: Object | None) -> Object:
    if job is None:
        return {}
    identity = {key: job["metadata"][key] for key in ("name", "uid")}
    return {"ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", **identity}]}


def _pod(launch: Launch, pool: Pool | None) -> Object:
    volumes: list[Object] = [{"name": "skerry-shm", "emptyDir": {"medium": "Memory"}}]
    spec: Object = {"volumes": volumes}
    if resume := launch.job.resume:  # SIGTERM is its warning
        spec["terminationGracePeriodSeconds"] = ceil(resume.before) + 30
    if pool:
        spec |= {"nodeSelector": dict(pool.label), "tolerations": specs.tolerating(pool.resource)}
    if pool and pool.vendor == "ascend":
        chip = "npu" if pool.resource.endswith("/npu") else "910"
        annotations = {
            "ascend-configuration": f"ascend.kubectl.kubernetes.io/ascend-{chip}-configuration",
            "ascend-devices": "huawei.com/AscendReal",
        }
        items = [
            {"path": path, "fieldRef": {"fieldPath": f"metadata.annotations['{key}']"}}
            for path, key in annotations.items()
        ]
        volumes.append({"name": "skerry-ascend", "downwardAPI": {"items": items}})
    return spec | ({"affinity": affinity} if (affinity := _affinity(launch)) else {})


def _affinity(launch: Launch) -> Object:
    affinity: Object = {}
    if len(launch.slots) > 1:
        apart = {
            "labelSelector": {"matchLabels": {SUBMISSION: launch.name}},
            "topologyKey": specs.HOSTNAME,
        }
        affinity["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
    if launch.prefers_its_slots:
        names = (
            {"key": "metadata.name", "operator": "In", "values": [s.node]} for s in launch.slots
        )
        terms = [{"weight": 100, "preference": {"matchFields": [name]}} for name in names]
        affinity["nodeAffinity"] = {"preferredDuringSchedulingIgnoredDuringExecution": terms}
    return affinity


def _container(launch: Launch, cluster: Cluster, command: list[str], pool: Pool | None) -> Object:
    fields = {"SKERRY_POD_IP": "status.podIP", "SKERRY_HOST_IP": "status.hostIP"}
    env: list[Object] = [
        {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
        for name, path in fields.items()
    ]
    mounts = [{"name": "skerry-shm", "mountPath": "/dev/shm"}, *_read_only(launch, cluster)]
    container = {
        "image": launch.image or cluster.default_image,
        "command": [*map(specs.literal, command), "$(JOB_COMPLETION_INDEX)"],
        "env": env,
        "resources": _resources(launch, pool),
        "volumeMounts": mounts,
    }
    if not pool or pool.vendor != "nvidia":  # CUDA images ask for all of a node's GPUs
        env.append({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})
    if pool and pool.vendor == "ascend":
        mounts.append({"name": "skerry-ascend", "mountPath": "/etc/skerry"})
    if launch.secrets:
        container["envFrom"] = [{"secretRef": {"name": launch.name}}]
    if launch.entry:
        port = wrapper.first_port(launch.name) + 1
        container["ports"] = [{"name": "entry", "containerPort": port}]
    return container


def _resources(launch: Launch, pool: Pool | None) -> Object:
    """CPUs have no limit, which would throttle a data loader while cores are idle."""
    request = launch.job.resources.request()
    limits = {"memory": str(request.memory)} if request.memory else {}
    if pool and (devices := launch.slots[0].devices):
        limits[pool.resource] = str(len(devices.ids))
    requests = {"cpu": f"{request.millicpus}m"} | limits
    if request.disk:
        requests["ephemeral-storage"] = str(request.disk)
    return {"requests": {"cpu": "0"} if launch.is_aside else requests, "limits": limits}


def _read_only(launch: Launch, cluster: Cluster) -> list[Object]:
    """Other jobs use the same copies, and no file mode stops a job that runs as their owner."""
    shared = [
        path
        for variable, path in launch.paths.items()
        if variable.startswith("SKERRY_INPUT_")
        or (variable == "SKERRY_PREPARED" and not launch.is_aside)
    ]
    mount, root = mount_of(cluster.host_path), root_of(cluster.host_path, cluster.root)
    paths = sorted({posixpath.normpath(posixpath.join(root, path)) for path in shared})
    return [
        {
            "name": specs.FOLDER_VOLUME,
            "mountPath": path,
            "subPath": posixpath.relpath(path, mount),
            "readOnly": True,
        }
        for path in paths
        if path.startswith(f"{mount}/")
    ]
