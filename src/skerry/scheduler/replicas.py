"""Dividing a job's replicas over clusters."""

from collections.abc import Mapping
from fractions import Fraction

from skerry.scheduler.candidates import broken_term
from skerry.scheduler.state import State
from skerry.scheduler.values import Demand


def apportion(total: int, weights: Mapping[str, float]) -> dict[str, int]:
    """By largest remainder. A tie goes to the greater weight, and then to the first named."""
    exact = {name: Fraction(str(weight)) for name, weight in weights.items()}
    whole = sum(exact.values())
    quotas = {name: total * weight / whole for name, weight in exact.items()}
    counts = {name: int(quota) for name, quota in quotas.items()}
    by_remainder = sorted(quotas, key=lambda name: (counts[name] - quotas[name], -exact[name]))
    for name in by_remainder[: total - sum(counts.values())]:
        counts[name] += 1
    return {name: count for name, count in counts.items() if count}


def divide(state: State, demand: Demand, replicas: int) -> dict[str, int] | None:
    if demand.strategy not in ("capacity", "weighted", "replicate"):
        return None
    gangs = state.profile(demand).gangs
    usable = {cluster: gang for cluster, gang in gangs.items() if cluster.usable}
    # A cluster that has not answered yet gets its part: the user asked for it by rule.
    unseen = [
        cluster
        for cluster in state.clusters.values()
        if cluster.view.nodes is None and not broken_term(demand, cluster)
    ]
    names = [cluster.name for cluster in [*usable, *unseen] or gangs]
    if not names:
        return None
    if demand.strategy == "replicate":
        return dict.fromkeys(names, replicas)
    if demand.strategy == "weighted":
        weights = {name: weight for name, weight in demand.weights.items() if name in names}
        return apportion(replicas, weights or dict.fromkeys(names, 1))
    room = {cluster.name: cluster.ledger.copies(gang) for cluster, gang in usable.items()}
    # With no room anywhere there is no proportion: each replica takes the first that comes free.
    return apportion(replicas, room) if any(room.values()) else None
