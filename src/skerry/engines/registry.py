"""The engine for each type of cluster. Adding one takes a line here."""

from collections.abc import Callable
from importlib import import_module

from skerry.engines.engine import Engine
from skerry.model.cluster import Cluster

# Loaded on demand: the Kubernetes client alone would double the server's start-up.
_ENGINES = {
    "local": ("skerry.engines.local", "LocalEngine"),
    "ssh": ("skerry.engines.ssh", "SshEngine"),
    "slurm": ("skerry.engines.slurm.engine", "SlurmEngine"),
    "kubernetes": ("skerry.engines.kubernetes.engine", "KubernetesEngine"),
}


def engine_for(cluster: Cluster, wake: Callable[[bool], None]) -> Engine:
    module, name = _ENGINES[cluster.type]
    engine: Engine = getattr(import_module(module), name)(cluster, wake)
    return engine
