"""`skerry apply` on two real API servers."""

import pytest

from skerry.engines.kubernetes.objects import Objects
from skerry.model.cluster import Cluster
from skerry.model.errors import SkerryError
from skerry.sites.kubernetes.api import Api
from tests.applies.samples import SERVICE, SETTINGS, deployment, joined
from tests.driver import until

pytestmark = pytest.mark.xdist_group("lab")

WEIGHTS = "--weights", "a=3,b=2"
KINDS = "deployments,configmaps,services,secrets,persistentvolumeclaims"


@pytest.fixture
def added(skerry, pair):
    skerry.add_clusters(*(one.entry for one in pair))
    return pair


def contents(kube):
    return {
        f"{one['kind']}/{one['metadata']['name']}": one.get("spec", {}).get("replicas")
        for one in kube.get(KINDS)
        if one["metadata"]["name"] != "kube-root-ca.crt"
        and "deletionTimestamp" not in one["metadata"]
    }


def app(replicas):
    return {"Deployment/web": replicas, "ConfigMap/settings": None, "Service/web": None}


def test_ten_replicas_at_three_to_two_then_a_change_then_delete(skerry, added):
    a, b = added
    skerry.write("web.yaml", joined(deployment(), SETTINGS, SERVICE))
    plan = skerry("apply", "web.yaml", *WEIGHTS, "--dry-run")
    assert "a 0/6, b 0/4" in plan.stdout
    assert contents(a) == contents(b) == {} and skerry.json("applied") == []

    skerry("apply", "web.yaml", *WEIGHTS)
    assert (contents(a), contents(b)) == (app(6), app(4))
    assert b.get("configmaps", "skerry/applied")[0]["data"] == {
        "greeting": "it's $(x) 😀",
        "version": "1.10",
    }
    until(lambda: skerry.client.applies.status("web")["ready"] == 6, 90)
    status = skerry.json("status", "web")
    assert (status["state"], status["replicas"]) == ("starting", 10)
    assert [one["state"] for one in status["clusters"]] == ["ready", "starting"]

    # The weights hold, and what the file no longer has goes: an object, or a field.
    skerry.write("web.yaml", joined(deployment(5), SETTINGS.replace(', version: "1.10"', "")))
    skerry("apply", "web.yaml")
    assert contents(a) == {"Deployment/web": 3, "ConfigMap/settings": None}
    assert list(b.get("configmaps", "skerry/applied")[0]["data"]) == ["greeting"]

    assert skerry.json("apply", "web.yaml", "--label", "region=eu", "--wait")["ready"] == 5
    assert contents(b) == {}
    a.kubectl("delete", "configmap", "settings")
    assert skerry.json("applied", "web")["state"] == "missing"

    assert skerry.json("delete", "web")["state"] == "deleted"
    assert contents(a) == {} and skerry.json("applied") == []
    until(lambda: not a.get("pods", "app=web"), 60)


def test_a_cluster_that_is_away_catches_up_even_after_a_server_kill(skerry, added):
    a, b = added
    skerry.write("web.yaml", joined(deployment(), SETTINGS, SERVICE))
    skerry.write("old.yaml", SETTINGS.replace("settings", "old"))
    skerry("apply", "old.yaml")
    with b.lab.cut_off():
        view = skerry.json("apply", "web.yaml", *WEIGHTS)
        assert view["state"] == "unreachable" and "b: " in view["reason"]
        assert "catches up when it is back" in view["reason"]
        assert skerry.json("delete", "old")["state"] == "unreachable"
        assert contents(a) == app(6)
        skerry.kill_server()
        until(lambda: "b 0/4 (unreachable)" in skerry("applied").stdout, 60)
    until(lambda: contents(b) == app(4), 90, lambda: contents(b))
    until(lambda: [view["name"] for view in skerry.client.applies] == ["web"])


def test_a_bad_document_stops_the_whole_apply_and_is_named(skerry, added):
    cluster_wide = "apiVersion: storage.k8s.io/v1\nkind: CSIDriver\nmetadata: {name: x}\n"
    for document, cause in [
        (deployment(pod="restartPolcy: Always"), "restartPolcy"),
        (deployment(pod="restartPolicy: Never"), "Unsupported value"),
        (SERVICE.replace("80", '"80"'), "expected numeric"),
        (SERVICE.replace("kind: Service", "kind: Servise"), "knows no kind Servise"),
        (SERVICE.replace("{name: web}", "{name: web, namespace: kube-system}"), "kube-system"),
        (cluster_wide, "cluster-wide"),
    ]:
        skerry.write("app.yaml", joined(SETTINGS, document))
        said = skerry("apply", "app.yaml", *WEIGHTS, code=2).stderr
        assert said.startswith(("app.yaml:6: ", "app.yaml:8: ")) and cause in said, said
    assert [contents(one) for one in added] == [{}, {}] and skerry.json("applied") == []


def test_objects_of_others_are_never_touched(skerry, added):
    a, b = added
    skerry.write("web.yaml", joined(deployment(2), SETTINGS))
    theirs = "create", "configmap", "settings", "--from-literal=owner=them"
    b.kubectl(*theirs)
    assert "someone else made it" in skerry("apply", "web.yaml", *WEIGHTS, code=2).stderr
    assert contents(a) == {}

    skerry("apply", "web.yaml", "--cluster", "a")
    skerry.write("other.yaml", SETTINGS)
    assert "another apply made it" in skerry("apply", "other.yaml", "--cluster=a", code=2).stderr
    skerry.write("elsewhere/web.yaml", SERVICE)
    assert "--name" in skerry("apply", "elsewhere/web.yaml", code=2).stderr

    a.kubectl("delete", "configmap", "settings")
    a.kubectl(*theirs)
    skerry("delete", "web.yaml")
    assert contents(a) == contents(b) == {"ConfigMap/settings": None}


def test_an_object_that_appears_between_the_look_and_the_apply_is_not_taken(pair, monkeypatch):
    _, b = pair
    api = Api(Cluster(**b.entry))
    objects = Objects(api)
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "first", "labels": {}}}
    objects.put(body, "us")
    b.kubectl("create", "configmap", "second")
    monkeypatch.setattr(api, "find", lambda path: None)
    with pytest.raises(SkerryError, match="has been modified"):
        objects.put(body | {"metadata": {"name": "second", "labels": {}}}, "us")


def test_a_cluster_that_loses_its_share_keeps_its_claims(skerry, added):
    a, b = added
    claim = """\
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""
    secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\nstringData: {key: hunter2}\n"
    account = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: own}\n"
    pod = "spec: {serviceAccountName: own, containers: [{name: a, image: lab.invalid/pause:1}]}"
    skerry.write("app/claim.yml", claim)
    skerry.write(
        "app/pod.yaml", joined(account.replace("ServiceAccount", "Pod") + pod + "\n", account)
    )
    skerry.write("app/more/web.yaml", joined(deployment(1), secret))
    skerry("apply", "app", "--cluster", "b")
    skerry("apply", "app", "--cluster", "a")
    assert contents(b) == {"PersistentVolumeClaim/data": None}
    assert not [f for f in skerry.home.rglob("*") if f.is_file() and b"hunter2" in f.read_bytes()]
    skerry("delete", "app")
    assert contents(a) == contents(b) == {}


def test_a_tenant_keeps_to_its_own_clusters_and_sets(team, pair):
    a, b = pair
    team.add_clusters(a.entry | {"tenants": ["red"]}, b.entry | {"tenants": ["blue"]})
    ann, bob = team.add_user("ann", "blue"), team.add_user("bob", "blue")
    rex = team.add_user("rex", "red")
    ann.write("web.yaml", joined(deployment(2), SETTINGS, SERVICE))
    assert "no cluster 'a'" in ann("apply", "web.yaml", "--cluster", "a", code=2).stderr
    ann("apply", "web.yaml")
    assert (contents(a), contents(b)) == ({}, app(2))
    assert "nothing is applied" in rex("delete", "web", code=2).stderr
    assert "ann's" in bob("delete", "web", code=None).stderr
    ann.write("web.yaml", deployment(2, pod="serviceAccountName: skerry"))
    assert "ServiceAccount 'skerry'" in ann("apply", "web.yaml", code=2).stderr
    assert contents(b) == app(2)
