import pytest

from tests.kubernetes_lab import Kube, kube_lab  # noqa: F401
from tests.lab import running

ROLES = ("rbac.yaml", "apply-rbac.yaml")


@pytest.fixture(scope="session")
def bare_lab():
    """A second API server, with no nodes."""
    with running("kube-up", "kube-bare", NODES="0") as lab:
        yield lab


@pytest.fixture
def pair(kube_lab, bare_lab, tmp_path):  # noqa: F811
    """Clusters `a`, which runs pods, and `b`."""
    a, b = Kube(kube_lab, tmp_path, ROLES), Kube(bare_lab, tmp_path, ROLES)
    a.entry |= {"name": "a", "labels": {"region": "eu"}}
    b.entry |= {"name": "b", "labels": {"region": "us"}}
    yield a, b
    a.close()
    b.close()
