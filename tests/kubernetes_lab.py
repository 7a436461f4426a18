"""A real Kubernetes cluster. Each test has its own namespace, and only the rights that we ship."""

import json
import secrets
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.driver import PROJECT, until
from tests.lab import TOOLS, running

BUSYBOX, PYTHON = "lab.invalid/busybox:1", "lab.invalid/python:1"
KUBECTL = TOOLS / "kube/bin/kubectl"
GPU, NPU = "nvidia.com/gpu", "huawei.com/Ascend910"  # each of its two nodes has 4 of each


class Kube:
    """`entry` is for the cluster file; `kubectl` is the admin's, in the test's namespace."""

    def __init__(self, lab, folder, roles=("rbac.yaml",)):
        self.lab, self.namespace = lab, f"test-{secrets.token_hex(4)}"
        self.kubeconfig = folder / f"kubeconfig-{lab.folder.name}"
        self.folder = lab.shared / self.namespace  # the host_path, as this machine sees it
        self.root = self.folder / "skerry"
        self.entry = {
            "name": "kube",
            "type": "kubernetes",
            "kubeconfig": str(self.kubeconfig),
            "namespace": self.namespace,
            "host_path": f"/mnt/shared/{self.namespace}",
            "default_image": BUSYBOX,
        }
        self.folder.mkdir()
        self.folder.chmod(0o1777)
        self.kubectl("create", "namespace", self.namespace)
        self.kubectl("apply", *(f"--filename={PROJECT}/deploy/kubernetes/{one}" for one in roles))
        binding = "--clusterrole=skerry-survey", f"--serviceaccount={self.namespace}:skerry"
        self.kubectl("create", "clusterrolebinding", self.namespace, *binding)
        self.sign_in(self.kubectl("create", "token", "skerry", "--duration=6h").strip())
        until(lambda: self.kubectl("get", "serviceaccount", "default", "--ignore-not-found"))

    def sign_in(self, token):
        config = json.loads(self.kubectl("config", "view", "--raw", "--output=json"))
        config["users"][0]["user"] = {"token": token}
        config["contexts"][0]["context"]["namespace"] = self.namespace
        self.kubeconfig.write_text(json.dumps(config))

    def kubectl(self, *args, input=None):
        admin = f"--kubeconfig={self.lab.variables['KUBECONFIG']}"
        cache = f"--cache-dir={self.lab.folder}/head/cache"
        command = [KUBECTL, admin, cache, f"--namespace={self.namespace}", *args]
        done = subprocess.run(command, input=input, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def create(self, *objects):
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("create", "--filename=-", input=json.dumps(listed))

    def get(self, kinds, selector=""):
        return json.loads(self.kubectl("get", kinds, "-l", selector, "--output=json"))["items"]

    def pods(self):
        """Of Skerry's jobs."""
        return self.get("pods", "skerry/submission")

    def leftovers(self):
        things = self.get("jobs,pods,secrets,services", "app.kubernetes.io/managed-by=skerry")
        names = [f"{thing['kind']}/{thing['metadata']['name']}" for thing in things]
        files = [str(path) for kind in ("jobs", "news") for path in self.root.glob(f"{kind}/*")]
        return [name for name in names if "/skerry-site-" not in name] + files

    def await_empty(self, patience=60):
        until(lambda: not self.leftovers(), patience, self.leftovers)

    @contextmanager
    def filled(self, nodes=("n1", "n2"), resources=None):
        """Someone else's pods take all the accelerators of these nodes."""
        limits = resources or {GPU: 4, NPU: 4}
        container = {
            "name": "main",
            "image": "lab.invalid/pause:1",
            "resources": {"limits": limits},
        }
        metadata = {"generateName": "other-", "labels": {"owner": "other"}}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
        spec = {"containers": [container], "terminationGracePeriodSeconds": 1}
        self.create(*(pod | {"spec": spec | {"nodeName": node}} for node in nodes))
        try:
            yield
        finally:
            self.kubectl("delete", "pods", "-l", "owner=other")

    @contextmanager
    def on_nodes(self, verb, mark, *nodes):
        """A `label` or a `taint`, for a while."""
        self.kubectl(verb, "nodes", *nodes, mark, "--overwrite")
        try:
            yield
        finally:
            self.kubectl(verb, "nodes", *nodes, mark.partition("=")[0] + "-")

    def close(self):
        """Its pods go at once, so that the next test finds the room free."""
        self.kubectl("delete", "jobs,deployments,statefulsets", "--all", "--wait=false")
        self.kubectl("delete", "pods", "--all", "--force", "--grace-period=0", "--wait=false")
        named = f"namespace/{self.namespace}", f"clusterrolebinding/{self.namespace}"
        self.kubectl("delete", *named, "--wait=false", "--ignore-not-found")
        shutil.rmtree(self.folder, ignore_errors=True)


@pytest.fixture(scope="session")
def kube_lab():
    with running("kube-up", "kube") as lab:
        yield lab


@pytest.fixture
def kube(kube_lab, tmp_path, skerry):
    """It is not added yet: `skerry.add_clusters(kube.entry)`."""
    kube = Kube(kube_lab, tmp_path)
    skerry.env["PATH"] += f":{KUBECTL.parent}"
    try:
        yield kube
        skerry.close()  # while the cluster is still there to end its jobs
    finally:
        kube.close()
