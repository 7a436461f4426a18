"""What needs no cluster: counting room, reading states, entries and the roles that we ship."""

from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from skerry.client import kubeconfig
from skerry.engines.kubernetes import checks, sightings
from skerry.engines.kubernetes.nodes import Machine, requested, surveyed
from skerry.model.cluster import Cluster
from skerry.model.documents import parse_file
from skerry.model.errors import InvalidError
from skerry.model.quantities import quantity
from skerry.model.room import Room
from skerry.model.states import Cause
from skerry.sites.kubernetes.obstacles import standing_warnings
from tests.driver import PROJECT


def machine(labels=None, ready="True", resources=None, **spec):
    allocatable = {"cpu": "7500m", "memory": "16Gi", "pods": "2"} | (resources or {})
    status = {"allocatable": allocatable, "conditions": [{"type": "Ready", "status": ready}]}
    return Machine.of({"metadata": {"name": "n", "labels": labels}, "spec": spec, "status": status})


@pytest.mark.parametrize(
    ("text", "value"),
    [("500m", 0.5), ("1.5Gi", 1.5 * 2**30), ("2k", 2000), ("1e3", 1000), ("1E", 10**18), (2, 2)],
)
def test_quantities(text, value):
    assert quantity(text) == value


@given(st.text("0123456789.eE+-mKGi ", max_size=12))
def test_any_text_is_a_quantity_or_refused(text):
    with suppress(ValueError):
        assert quantity(text) == quantity(f" {text} ")


def test_a_pod_takes_its_sidecars_its_largest_first_step_and_its_overhead():
    def asking(cpu, memory, **more):
        return {"resources": {"requests": {"cpu": cpu}, "limits": {"memory": memory}}, **more}

    spec = {
        "initContainers": [asking(1, 10, restartPolicy="Always"), asking(8, 1)],
        "containers": [asking(2, 100), asking("500m", 100)],
        "overhead": {"cpu": "250m"},
    }
    assert requested(spec) == {"cpu": 9250, "memory": 210, "pods": 1}


@pytest.mark.parametrize(
    ("resource", "labels", "shown"),
    [
        ("nvidia.com/gpu", {"nvidia.com/gpu.product": "NVIDIA-H200"}, "nvidia NVIDIA-H200:8"),
        ("nvidia.com/gpu", {"skerry/accelerator": "A100"}, "nvidia A100:8"),
        ("amd.com/gpu", {}, "amd gpu:8"),
        ("huawei.com/Ascend910", {}, "ascend Ascend910:8"),
        ("huawei.com/npu", {"node.kubernetes.io/npu.chip.name": "910B3"}, "ascend Ascend910B3:8"),
        ("cambricon.com/mlu370", {}, "cambricon mlu370:8"),
    ],
)
def test_accelerators_by_vendor_and_model(resource, labels, shown):
    (node,) = surveyed([machine(labels, resources={resource: "8"})], [])
    assert [f"{one.vendor} {one}" for one in node.total.devices] == [shown]


def test_a_node_that_takes_no_pods_keeps_its_size_and_has_no_room():
    pressure = [{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]
    for closed in (machine(ready="Unknown"), machine(unschedulable=True), machine(taints=pressure)):
        (node,) = surveyed([closed], [])
        assert closed.admits({}) and (node.total.millicpus, node.free) == (7500, Room())
    assert surveyed([machine()], [("n", Counter(pods=1))] * 2)[0].free == Room()


def affinity(*expression):
    terms = [
        {"matchExpressions": [dict(zip(("key", "operator", "values"), expression, strict=False))]}
    ]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


@pytest.mark.parametrize(
    ("taint", "spec", "is_admitted"),
    [
        ("team", {}, False),
        ("nvidia.com/gpu", {}, True),
        ("team", {"tolerations": [{"key": "team", "value": "a"}]}, True),
        ("team", {"tolerations": [{"key": "team", "value": "b"}]}, False),
        ("team", {"tolerations": [{"operator": "Exists"}]}, True),
        ("team", {"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}, False),
        ("", {"nodeSelector": {"zone": "2"}}, True),
        ("", {"nodeSelector": {"zone": "3"}}, False),
        ("", affinity("zone", "In", ["1", "2"]), True),
        ("", affinity("zone", "NotIn", ["2"]), False),
        ("", affinity("spot", "DoesNotExist"), True),
        ("", affinity("zone", "Gt", ["2"]), False),
    ],
)
def test_which_nodes_count(taint, spec, is_admitted):
    taints = [{"key": taint, "value": "a", "effect": "NoSchedule"}] if taint else []
    assert machine({"zone": "2"}, taints=taints).admits(spec) == is_admitted


def pod(end=None, is_leaving=False, **status):
    state = {"terminated": end} if end else {"running": {}}
    status = {"phase": "Running", "containerStatuses": [{"name": "main", "state": state}]} | status
    return {
        "metadata": {"deletionTimestamp": "now"} if is_leaving else {},
        "spec": {},
        "status": status,
    }


PREEMPTED = [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]
FULL = "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."


@pytest.mark.parametrize(
    ("pods", "cause"),
    [
        ([pod(), pod({"exitCode": 0}, is_leaving=True)], None),
        ([pod(is_leaving=True), pod({"exitCode": 3})], Cause.EXIT),
        ([pod(is_leaving=True), pod({"exitCode": 137, "reason": "OOMKilled"})], Cause.CRASH),
        ([pod({"exitCode": 1}), pod(is_leaving=True, conditions=PREEMPTED)], Cause.LOST),
        ([pod(phase="Failed", reason="UnexpectedAdmissionError")], Cause.LOST),
        ([pod(phase="Failed", reason="Evicted", message=FULL)], Cause.CRASH),
    ],
)
def test_the_cause_is_told_from_its_effects(pods, cause):
    outcome = sightings.fault({"metadata": {}, "spec": {}, "status": {}}, pods)
    assert (outcome and outcome.cause) == cause


def test_a_later_event_ends_a_warning():
    def event(version, kind, second):
        facts = {"type": kind, "lastTimestamp": f"2027-01-01T00:00:0{second}Z"}
        return facts | {"metadata": {"resourceVersion": version}, "involvedObject": {"uid": "pod"}}

    mount, pulling = event("99", "Warning", 1), event("100", "Normal", 1)
    assert standing_warnings([mount, event("101", "Normal", 0)]) == {"pod": mount}
    assert standing_warnings([pulling, mount]) == {}


def test_the_roles_that_we_ship_grant_what_is_checked_and_no_more():
    roles = {one["kind"]: one for one in YAML().load_all(PROJECT / "deploy/kubernetes/rbac.yaml")}
    for kind, needed in (("Role", checks.NAMESPACE_RIGHTS), ("ClusterRole", checks.CLUSTER_RIGHTS)):
        granted = {
            (rule["apiGroups"][0], resource): " ".join(rule["verbs"])
            for rule in roles[kind]["rules"]
            for resource in rule["resources"]
            if resource != "localqueues"
        }
        assert granted == needed


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("host_path: shared", "3: host_path is a folder's full path"),
        ("host_path: /mnt/a\nroot: /mnt/ab", "4: pods share only /mnt/a"),
        ("volume: claim\nroot: ../x", "4: pods share only /volume"),
        ("volume: claim\npod: {containers: {name: main}}", "4: pod: containers must be a list"),
        ("volume: claim\npod: {containers: [{args: [x]}]}", "4: pod: the args of a job's own"),
    ],
)
def test_a_bad_entry_is_refused_on_its_line(lines, message):
    with pytest.raises(InvalidError, match=f"c.yaml:{message}"):
        parse_file(Cluster, f"name: k\ntype: kubernetes\n{lines}", "c.yaml")


def test_an_entry_is_pinned_to_the_context_that_is_current_when_it_is_added(tmp_path, monkeypatch):
    eks = "arn:aws:eks:eu-west-1:1:cluster/prod"
    (first := tmp_path / "a").write_text(f"current-context: {eks}\ncontexts: null")
    (second := tmp_path / "b").write_text(
        f"current-context: dev\ncontexts:\n- {{name: '{eks}', context: {{namespace: ml}}}}\n"
        "- {name: dev, context: {}}"
    )
    monkeypatch.setenv("KUBECONFIG", f"{first}:{tmp_path}/missing:{second}")
    pins = {"kubeconfig": f"{first}:{second}", "context": eks, "namespace": "ml"}
    assert kubeconfig.pinned({"type": "kubernetes"}) == {"type": "kubernetes"} | pins
    made = kubeconfig.entries(None, [eks, "dev"], {"volume": "shared"})
    assert [(one["name"], one["namespace"]) for one in made] == [("prod", "ml"), ("dev", "default")]
    with pytest.raises(InvalidError, match="did you mean 'dev'"):
        kubeconfig.entries(None, ["dve"], {"volume": "shared"})
    with pytest.raises(InvalidError, match="--volume"):
        kubeconfig.entries(None, [], {})
