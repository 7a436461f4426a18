from tests.kubernetes_lab import kube, kube_lab  # noqa: F401
