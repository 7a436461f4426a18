"""Room that belongs to an instance of a service, before its first attempt and between two."""

from math import inf

from skerry.scheduler.cluster import Cluster
from skerry.scheduler.nodes import Fit, Gang, Hold


class Seats:
    def __init__(self) -> None:
        self._held: dict[str, tuple[Cluster, Hold]] = {}

    def cluster_of(self, key: str) -> Cluster | None:
        return self._held[key][0] if key in self._held else None

    def keep(self, key: str, cluster: Cluster, gang: Gang, fit: Fit, now: float) -> None:
        hold = Hold(key, gang, fit.portion, now, predicted=inf)
        cluster.ledger.take(hold, fit.nodes)
        self._held[key] = cluster, hold

    def give_up(self, key: str) -> Cluster | None:
        """Returns the cluster that has more room for it."""
        if key not in self._held:
            return None
        cluster, hold = self._held.pop(key)
        cluster.ledger.release(hold)
        return cluster

    def claim(self, key: str, gang: Gang) -> Fit | None:
        """Free the seat for its owner to start in, or keep it if the owner fits nowhere."""
        cluster, hold = self._held[key]
        ledger, portion, nodes = cluster.ledger, hold.portion, hold.nodes
        ledger.release(hold)
        is_whole = hold.gang is gang and len(nodes) == gang.num_nodes
        if is_whole and all(node.fits(portion, past_fence=True) for node in nodes):
            fit: Fit | None = Fit(portion, nodes)
        else:
            fit = ledger.fit(gang, past_fence=True)
        if fit:
            del self._held[key]
        else:
            ledger.take(hold, nodes)
        return fit
