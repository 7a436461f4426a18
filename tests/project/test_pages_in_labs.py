"""The pages of the manual that need a real Slurm or Kubernetes."""

import re
from pathlib import Path

import pytest

from tests.applies import samples
from tests.driver import PROJECT
from tests.kubernetes_lab import BUSYBOX, KUBECTL, Kube, kube, kube_lab  # noqa: F401
from tests.slurm_lab import slurm, slurm_lab  # noqa: F401

pytestmark = pytest.mark.xdist_group("lab")


@pytest.fixture
def login_node(skerry, slurm):  # noqa: F811
    """Stand-ins under which the pages' hosts are the lab's, with the names that they had."""
    config = Path(slurm.ssh_config).read_text()
    config = re.sub(r"Host n(\d)", r"Host a\1", config)
    config = skerry.write("ssh_config", config.replace("Host login", "Host login.hpc.lab.invalid"))
    return {
        "hpc.example.org": "hpc.lab.invalid",
        "add --ssh": f"add --ssh-config {config} --root {slurm.root} --ssh",
        "type: slurm": f"type: slurm\nssh_config: {config}",
        "type: ssh,": f"type: ssh, ssh_config: {config},",
        "/scratch/me/skerry": slurm.root,
        "/data/skerry": slurm.host_root,
        "partition: gpu": "partition: main",
        "module load cuda": "umask 077",
    }


def test_readme(skerry, read, slurm, login_node):  # noqa: F811
    """tests/jobs/test_examples.py has a real torchrun, and test_install.py the installs."""
    slurm.user(f"mkdir -p {slurm.root}/imagenet && echo cat >{slurm.root}/imagenet/1.txt")
    skerry.write("train.py", 'cp "$2/1.txt" "$4/rank-$SKERRY_NODE_RANK"')
    skerry.env["BROWSER"] = "true"
    stand_ins = login_node | {"/scratch/imagenet": f"{slurm.root}/imagenet", "torchrun": "sh"}
    read("README", stand_ins, without=("python3 -m venv", "pip", "make")).follow()
    assert sorted(file.name for file in skerry.folder.glob("results/*")) == ["rank-0", "rank-1"]


def test_clusters(skerry, read, login_node):
    reader = read("clusters", login_node)
    skerry.write("clusters.yaml", reader.block("type: slurm"))
    reader.follow()
    states = {one["name"]: (one["type"], one["state"]) for one in skerry.json("clusters")}
    assert (states["hpc"], states["boxes"]) == (("slurm", "ready"), ("ssh", "ready"))


def test_kubernetes(skerry, read, kube):  # noqa: F811
    skerry.env["KUBECONFIG"] = str(kube.kubeconfig)
    admin = f"--kubeconfig={kube.lab.variables['KUBECONFIG']} --cache-dir=cache --dry-run=server"
    stand_ins = {
        "--volume shared-pvc": f"--host-path {kube.entry['host_path']} --default-image {BUSYBOX}",
        "kubectl apply": f"{KUBECTL} apply {admin}",
        "kubectl create clusterrolebinding": f"{KUBECTL} create clusterrolebinding {admin}",
        "kubectl label node gpu-1": f"{KUBECTL} label {admin} node n1",
        "-n ml": f"-n {kube.namespace}",
        "deploy/": f"{PROJECT}/deploy/",
    }
    read("kubernetes", stand_ins).follow()


def test_apply(skerry, read, kube_lab, tmp_path):  # noqa: F811
    roles = ("rbac.yaml", "apply-rbac.yaml")
    east, west = (Kube(kube_lab, folder, roles) for folder in (tmp_path, skerry.folder))
    try:
        skerry.add_clusters(east.entry | {"name": "east"}, west.entry | {"name": "west"})
        web = samples.joined(samples.SETTINGS, samples.SERVICE, samples.deployment(replicas=5))
        skerry.write("web.yaml", web)
        reader = read("apply")
        reader.follow(until="skerry delete")
        assert [one.get("deployments")[0]["spec"]["replicas"] for one in (east, west)] == [3, 2]
        reader.follow()
        skerry.close()
    finally:
        east.close()
        west.close()
