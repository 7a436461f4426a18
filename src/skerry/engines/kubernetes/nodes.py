"""Free room by node, counted as the Kubernetes scheduler counts it. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from skerry.model.quantities import quantity
from skerry.model.room import Devices, Node, Request, Room
from skerry.sites.kubernetes.obstacles import condition
from skerry.sites.kubernetes.specs import VENDOR_OF, Object, tolerating

Amounts = Counter[str]  # by resource; CPUs in thousandths

# The node labels that name an accelerator's model, the most exact first.
MODEL_LABELS = {
    "nvidia": (
        "nvidia.com/gpu.product",
        "cloud.google.com/gke-accelerator",
        "karpenter.k8s.aws/instance-gpu-name",
        "k8s.amazonaws.com/accelerator",
        "gpu.nvidia.com/class",
        "skypilot.co/accelerator",
    ),
    "amd": ("amd.com/gpu.product-name",),
    "ascend": ("node.kubernetes.io/npu.chip.name",),
    "google": ("cloud.google.com/gke-tpu-accelerator",),
}
OWN_MODEL_LABEL = "skerry/accelerator"
# Taints that say how a node is, and not whom it is for.
_PASSING = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "ToBeDeletedByCluster")


class Pool(NamedTuple):
    """One node's accelerators of one resource, and the label that tells their model."""

    resource: str
    model: str
    label: Mapping[str, str]

    @property
    def vendor(self) -> str:
        return VENDOR_OF[self.resource]


@dataclass(frozen=True)
class Machine:
    name: str
    labels: Mapping[str, str]
    taints: tuple[Object, ...]
    amounts: Amounts
    is_open: bool
    images: frozenset[str]

    @classmethod
    def of(cls, node: Object) -> "Machine":
        spec, status = node["spec"], node["status"]
        taints = [t for t in spec.get("taints") or () if t["effect"] != "PreferNoSchedule"]
        is_ailing = any(taint["key"].startswith(_PASSING) for taint in taints)
        return cls(
            node["metadata"]["name"],
            node["metadata"].get("labels") or {},
            tuple(taint for taint in taints if not taint["key"].startswith(_PASSING)),
            amounts(status.get("allocatable")),
            bool(condition(node, "Ready")) and not (spec.get("unschedulable") or is_ailing),
            frozenset(name for one in status.get("images") or () for name in one["names"] or ()),
        )

    @property
    def pools(self) -> list[Pool]:
        return [self._pool(resource) for resource in VENDOR_OF if self.amounts[resource]]

    def admits(self, spec: Object) -> bool:
        """Whether pods with this spec may run here, given that they ask for its accelerators."""
        tolerations = [*(spec.get("tolerations") or ()), *tolerating(*VENDOR_OF)]
        affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
        required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
        return (
            (spec.get("nodeSelector") or {}).items() <= self.labels.items()
            and all(any(_tolerates(one, taint) for one in tolerations) for taint in self.taints)
            and (not required or any(map(self._matches, required["nodeSelectorTerms"])))
        )

    def room(self, left: Amounts) -> Room:
        devices = [
            Devices(pool.vendor, pool.model, tuple(range(left[pool.resource])))
            for pool in self.pools
            if left[pool.resource]
        ]
        return Room(left["cpu"], left["memory"], left["ephemeral-storage"], tuple(devices))

    def _pool(self, resource: str) -> Pool:
        keys = (OWN_MODEL_LABEL, *MODEL_LABELS.get(VENDOR_OF[resource], ()))
        if key := next((key for key in keys if self.labels.get(key)), None):
            model = self.labels[key]
            is_bare = VENDOR_OF[resource] == "ascend" and model[0].isdigit()  # 910B3
            return Pool(resource, f"Ascend{model}" if is_bare else model, {key: model})
        name = resource.partition("/")[2]  # Ascend910 and mlu370 are models; gpu is none
        return Pool(resource, name if any(map(str.isdigit, name)) else "", {})

    def _matches(self, term: Object) -> bool:
        fields = {"metadata.name": self.name}
        return all(_holds(one, self.labels) for one in term.get("matchExpressions") or ()) and all(
            _holds(one, fields) for one in term.get("matchFields") or ()
        )


def amounts(resources: Mapping[str, object] | None) -> Amounts:
    return Counter(
        {
            name: ceil(quantity(amount) * (1000 if name == "cpu" else 1))
            for name, amount in (resources or {}).items()
        }
    )


def requested(spec: Object) -> Amounts:
    """What a pod takes: its containers and sidecars, or else the largest of its first steps."""

    def of(container: Object) -> Amounts:
        resources = container.get("resources") or {}
        return amounts((resources.get("limits") or {}) | (resources.get("requests") or {}))

    running: Amounts = Counter()
    peak: Amounts = Counter()
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            running += of(container)
        else:
            peak |= running + of(container)
    running += sum(map(of, spec["containers"]), Counter())
    whole = Counter(dict(running | peak) | dict(of(spec)))  # a pod may state its own sum
    return whole + amounts(spec.get("overhead")) + Counter(pods=1)


def needs_accelerator_nodes(machines: Iterable[Machine], request: Request, count: int) -> bool:
    """Whether a job with no accelerator can fit only on nodes that are tainted for theirs."""
    wanted = {"cpu": request.millicpus, "memory": request.memory, "ephemeral-storage": request.disk}
    plain = (m for m in machines if not any(taint["key"] in VENDOR_OF for taint in m.taints))
    return sum(Counter(wanted) <= machine.amounts for machine in plain) < count


def occupant(pod: Object) -> tuple[str, Amounts]:
    return pod["spec"].get("nodeName", ""), requested(pod["spec"])


def surveyed(
    machines: Iterable[Machine], occupants: Iterable[tuple[str, Amounts]]
) -> tuple[Node, ...]:
    taken: dict[str, Amounts] = defaultdict(Counter)
    for node, used in occupants:
        taken[node].update(used)

    def node_of(machine: Machine) -> Node:
        left = machine.amounts - taken[machine.name]
        free = machine.room(left) if machine.is_open and left["pods"] else Room()
        return Node(machine.name, machine.room(machine.amounts), free)

    return tuple(map(node_of, sorted(machines, key=lambda machine: machine.name)))


def _tolerates(toleration: Object, taint: Object) -> bool:
    is_any_value = toleration.get("operator") == "Exists"
    return (
        toleration.get("effect") in (None, "", taint["effect"])
        and (toleration.get("key") == taint["key"] or (is_any_value and not toleration.get("key")))
        and (is_any_value or toleration.get("value", "") == taint.get("value", ""))
    )


def _holds(expression: Object, labels: Mapping[str, str]) -> bool:
    value, values = labels.get(expression["key"]), expression.get("values") or []
    match str(expression["operator"]):
        case "In" | "NotIn" as operator:
            return (value in values) == (operator == "In")
        case "Exists" | "DoesNotExist" as operator:
            return (value is not None) == (operator == "Exists")
        case "Gt" | "Lt" as operator if value and value.isdecimal():
            excess = int(value) - int(values[0])
            return excess > 0 if operator == "Gt" else excess < 0
    return False
