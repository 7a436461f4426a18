"""Which resumable jobs to stop for one with a higher priority."""

from skerry.scheduler.cluster import Cluster
from skerry.scheduler.nodes import Fit, Gang, Hold, NodeRoom, Portion
from skerry.scheduler.queue import Job


def victims_for(job: Job, cluster: Cluster, gang: Gang) -> tuple[Fit, list[Job]] | None:
    """The room that stopping the least would make, and who has to leave it."""
    owners = {
        other.submissions[cluster].hold: other
        for other in cluster.resumable
        if other.demand.priority < job.demand.priority
    }

    def harm(hold: Hold) -> float:
        return 0.0 if owners[hold].makes_way_for is not None else hold.gang.weight

    def order(hold: Hold) -> tuple[bool, int, float]:
        """Those that are leaving anyway, then the lowest priority, then the last to start."""
        return harm(hold) > 0, owners[hold].demand.priority, -hold.since

    nodes = dict.fromkeys(node for hold in owners for node in hold.nodes)
    for portion in cluster.ledger.portions(gang) if nodes else ():
        ways = []
        for node in cluster.ledger.nodes.values():
            holds = sorted((hold for hold in node.holds if hold in owners), key=order)
            if (leaving := _fewest(node, portion, holds)) is not None:
                worst = max((order(hold)[:2] for hold in leaving), default=(False, 0))
                ways.append(((worst, sum(map(harm, leaving))), node, leaving))
        chosen = sorted(ways, key=lambda way: way[0])[: gang.num_nodes]
        victims = dict.fromkeys(owners[hold] for _, _, leaving in chosen for hold in leaving)
        if len(chosen) == gang.num_nodes and victims:
            return Fit(portion, [node for _, node, _ in chosen]), list(victims)
    return None


def _fewest(node: NodeRoom, portion: Portion, holds: list[Hold]) -> list[Hold] | None:
    leaving = node.must_leave(portion, holds)
    for hold in reversed(leaving or ()):
        rest = [other for other in leaving or () if other is not hold]
        if node.must_leave(portion, rest) is not None:
            leaving = rest
    return leaving
