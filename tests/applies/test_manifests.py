"""Reading manifests, what they may not hold, and how replicas are divided."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.control.applies.division import Division, gaps
from skerry.model.errors import InvalidError
from skerry.model.job import Placement
from skerry.model.manifests import read_manifests
from skerry.model.privileges import check_privileges
from skerry.model.room import Devices, Node, Request, Room
from skerry.scheduler import ClusterView, Demand, Shape
from tests.applies.samples import SERVICE, SETTINGS, deployment, joined

WEB = "apps/Deployment/web"


def read(text, name="app.yaml"):
    return read_manifests([(name, text)])


def bodies(text, name="app.yaml"):
    return [one.body for one in read(text, name)]


def test_every_form_gives_the_same_objects():
    text = joined(deployment(), SETTINGS)
    expected = bodies(text)
    listed = {"apiVersion": "v1", "kind": "List", "items": expected}
    exported = [
        one | {"status": {}, "metadata": one["metadata"] | {"uid": "1"}} for one in expected
    ]
    for form in (
        "---\n# nothing\n---\n" + text.replace("\n", "\r\n") + "---\n",
        json.dumps(listed, indent="\t"),
        json.dumps(expected),
        "\n".join(map(json.dumps, exported)),
        joined(*(json.dumps(one, ensure_ascii=False) + "\n" for one in expected)),
    ):
        assert bodies(form) == expected


def test_scalars_have_the_types_that_kubectl_gives_them():
    values = (
        "[0644, 0x10, 1_000, 1.5, 1e3, yes, Off, '1', \"on\", !!str 2, 1.2.3, 500m, ~, 2027-01-04]"
    )
    (body,) = bodies(f"{SERVICE}x: {values}")
    expected = [420, 16, 1000, 1.5, 1000, True, False, "1", "on", "2", "1.2.3", "500m", None]
    assert json.dumps(body["x"]) == json.dumps([*expected, "2027-01-04"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# empty", "app.yaml: there is no object to apply"),
        (joined(SERVICE, "- 1"), "app.yaml:8: this document must be a mapping"),
        ("run: python train.py", "app.yaml:1: .* a job file is for `skerry run`"),
        (SERVICE.replace("name: web", "name: ../pods/x"), "yaml:3: .* not a valid metadata.name"),
        ('{"x": 1e999}', "a number that is too large"),
        (SERVICE.replace("v1", "v1/../x"), "not a valid apiVersion"),
        (joined(SERVICE, SERVICE), "app.yaml:8: Service/web: it is also at app.yaml:1"),
        (deployment("'3'"), "Deployment/web: spec.replicas must be a whole number"),
        (deployment(-1), "spec.replicas must be 0 to"),
        (deployment(requests="[]"), r"containers\[0\].resources.requests must be a mapping"),
        ('{"a":' * 5000 + "1" + "}" * 5000, "nested more than"),
        (joined(*(SERVICE.replace("web", f"s{n}") for n in range(1001))), "at most 1,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_document_is_named(text, message):
    with pytest.raises(InvalidError, match=message):
        read(text)


@pytest.mark.parametrize(
    "pod",
    [
        "hostNetwork: true",
        "hostPID: yes",
        "volumes: [{name: root, hostPath: {path: /}}]",
        "initContainers: [{name: x, securityContext: {privileged: true}}]",
        "initContainers: [{name: x, securityContext: {capabilities: {add: [SYS_ADMIN]}}}]",
        "initContainers: [{name: x, ports: [{hostPort: 22}]}]",
        "securityContext: {seccompProfile: {type: Unconfined}}",
        "priorityClassName: system-node-critical",
        "serviceAccountName: skerry",
    ],
)
@pytest.mark.parametrize("kind", ["Deployment", "RayCluster"])
def test_privileged_pods_are_refused_on_their_line(pod, kind):
    with pytest.raises(InvalidError, match=rf"app\.yaml:15: {kind}/web: "):
        check_privileges(read(deployment(pod=pod).replace("Deployment", kind)), False)


@pytest.mark.parametrize(
    "text",
    [
        SETTINGS.replace("ConfigMap", "Namespace"),
        SETTINGS.replace("ConfigMap", "RoleBinding"),
        SETTINGS.replace("ConfigMap", "Secret") + "type: kubernetes.io/service-account-token",
        SERVICE + "  externalIPs: [192.0.2.1]",
        deployment().replace("{labels: {app", "{labels: {skerry/chore: x, app"),
    ],
)
def test_what_reaches_beyond_the_namespace_is_refused(text):
    with pytest.raises(InvalidError):
        check_privileges(read(text), True)


def test_ordinary_objects_pass():
    account = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: own}\n"
    words = SETTINGS.replace("greeting", "hostPath")
    pod = "hostNetwork: false\n      serviceAccountName: own"
    check_privileges(read(joined(account, words, deployment(pod=pod))), False)


def cluster(name, cpus=0, gpus=0, vendor="nvidia", **facts):
    devices = (Devices(vendor, "", tuple(range(gpus))),) if gpus else ()
    node = Node("n", Room(64_000, 2**40, 2**40, devices), Room(cpus * 1000, 2**40, 2**40, devices))
    return ClusterView(name, (node,), has_queue=True, needs_image=True, **facts)


def plan(text, views, before=None, **placement):
    division = Division(views, Demand("", Shape(Request()), 0), Placement(**placement), 0)
    return division.plan(read(text), before or {})


def of_cpus(replicas, name="web"):
    return deployment(replicas, name, requests="{cpu: 1}")


@pytest.mark.parametrize(
    ("placement", "shares"),
    [
        ({"strategy": "weighted", "weights": {"a": 3, "b": 2}}, {"a": 6, "b": 4}),
        ({"strategy": "weighted", "weights": {"a": 1, "away": 1}}, {"a": 5, "away": 5}),
        ({"strategy": "capacity"}, {"a": 2, "b": 8}),
        ({"strategy": "replicate", "clusters": ["a", "b"]}, {"a": 10, "b": 10}),
        ({"strategy": "cheapest"}, {"a": 10}),
        ({"labels": {"region": "us"}}, {"b": 10}),
    ],
)
def test_the_strategy_divides_replicas_and_the_rest_follows(placement, shares):
    views = [
        cluster("a", 10, price=1),
        cluster("b", 40, price=2, labels={"region": "us"}),
        cluster("away", 64, unavailable="unreachable"),
    ]
    found = plan(joined(of_cpus(10), SERVICE), views, **placement)
    assert found[WEB] == shares and found["/Service/web"].keys() == shares.keys()


def test_replicas_go_where_there_is_room_and_then_stay():
    assert plan(of_cpus(10), [cluster("a", 4), cluster("b", 6)])[WEB] == {"a": 4, "b": 6}
    views, before = [cluster("a", 0), cluster("b", 60)], {WEB: {"a": 4, "b": 6}}
    assert plan(of_cpus(10), views, before) == before
    assert plan(of_cpus(12), views, before)[WEB] == {"a": 4, "b": 8}
    assert plan(of_cpus(5), views, before)[WEB] == {"a": 2, "b": 3}
    assert plan(of_cpus(0), views, before)[WEB] == {"a": 0, "b": 0}
    assert sum(plan(of_cpus(3), [cluster("a"), cluster("b")])[WEB].values()) == 3


def test_pods_go_only_where_their_accelerators_are():
    text = deployment(2, requests="{amd.com/gpu: 1}")
    views = [cluster("a", 8, gpus=8), cluster("b", 8, gpus=2, vendor="amd")]
    assert plan(text, views)[WEB] == {"b": 2}
    with pytest.raises(InvalidError, match=r"app\.yaml:1: Deployment/web: no cluster can fit"):
        plan(text, views[:1])


def test_workloads_stay_together_or_the_gap_is_told():
    text, views = joined(of_cpus(8), of_cpus(1, "db")), [cluster("a", 10), cluster("b", 9)]
    assert len({name for shares in plan(text, views).values() for name in shares}) == 1
    split = plan(text, views, strategy="capacity")
    assert "Deployment/db has no replica on b" in gaps(read(text), split)[0]


def test_a_job_runs_once_and_settings_alone_go_everywhere():
    views = [cluster("a", 10), cluster("b", 9)]
    job = deployment().replace("apps/v1", "batch/v1").replace("Deployment", "Job")
    assert len(plan(job, views)["batch/Job/web"]) == 1
    assert list(plan(SETTINGS, views)["/ConfigMap/settings"]) == ["a", "b"]


def damaged(value, data):
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 7)):
        at = data.draw(
            st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))
        )
        value[at] = damaged(value[at], data)
        return value
    return data.draw(
        st.sampled_from([None, True, -1, 1.5, "", "x", "\ud800", [], [1], {}, {"a": []}])
    )


@given(st.data())
def test_a_damaged_manifest_is_planned_or_refused(data):
    text = json.dumps(damaged(bodies(deployment())[0], data))
    with suppress(InvalidError):
        check_privileges(read(text), False)
        assert plan(text, [cluster("a", 10)])
