import pytest

from tests.kubernetes_lab import kube, kube_lab
from tests.slurm_lab import own_slurm, slurm, slurm_lab

__all__ = ["kube", "kube_lab", "own_slurm", "slurm", "slurm_lab"]


@pytest.fixture(autouse=True)
def labs_outlive_the_server(request):
    """Fixtures end in reverse order, and a server's last act is to cancel its jobs at a lab."""
    for name in ("slurm", "own_slurm", "place"):
        if name in request.fixturenames:
            request.getfixturevalue(name)
