"""Pulls an image onto nodes ahead of the job, with pods that hold no accelerator."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress

from skerry.engines.engine import RefusedError
from skerry.engines.kubernetes.nodes import Machine
from skerry.model.cluster import Cluster
from skerry.model.room import Node
from skerry.sites.kubernetes import specs
from skerry.sites.kubernetes.api import Api, ApiError
from skerry.sites.kubernetes.chores import StuckError, await_pod, has_succeeded, started
from skerry.sites.shell import ScriptError

MAX_PULLS = 16  # the Kubernetes scheduler prefers nodes that have the image
PATIENCE, GRACE = 3600.0, 5.0


def likely_nodes(machines: Sequence[Machine], nodes: Sequence[Node], image: str) -> list[str]:
    """Those with the most free accelerators, and of them the ones that lack the image."""
    by_name = {machine.name: machine for machine in machines}

    def room(node: Node) -> tuple[int, int, int]:
        free, total = (sum(len(d.ids) for d in r.devices) for r in (node.free, node.total))
        return free, total, node.free.millicpus

    best = sorted((n for n in nodes if by_name[n.name].is_open), key=room, reverse=True)
    return [node.name for node in best[:MAX_PULLS] if image not in by_name[node.name].images]


def pull(api: Api, cluster: Cluster, image: str, nodes: Sequence[str]) -> None:
    """It fails only if the image does on every node. Any other trouble is the job's to meet."""
    faults = []
    with ExitStack() as stack, suppress(ApiError):
        chores = [specs.chore(cluster, "pull", ":", image, node) for node in nodes]
        for job in [stack.enter_context(started(api, chore)) for chore in chores]:
            try:
                await_pod(api, job, has_succeeded, PATIENCE, GRACE)
            except StuckError as error:
                faults.append(error.obstacle)
    faults = [one for one in faults if one.is_lasting or one.kind == "image"]
    if faults and len(faults) == len(nodes):
        error_kind = RefusedError if any(one.is_lasting for one in faults) else ScriptError
        raise error_kind(faults[0].text)
