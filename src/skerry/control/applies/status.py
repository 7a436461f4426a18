"""How an applied set stands: each object as its cluster has it now, summed over the clusters."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from skerry.control.applies.records import Record
from skerry.model.manifests import Object, shown

View = dict[str, Any]

# The worst comes first, and is the state of the whole.
STATES = ("failed", "missing", "unreachable", "deleting", "pending", "starting", "ready")
_FAILURES = (("Failed", "True"), ("ReplicaFailure", "True"), ("Progressing", "False"))


class Standing(NamedTuple):
    state: str
    reason: str = ""
    ready: int = 0


def unseen(record: Record, why_away: str) -> Standing:
    """By the record alone."""
    if record.problem:
        return Standing("failed", f"{shown(record.key)}: {record.problem}")
    if why_away:
        then = "" if record.is_done else "; it catches up when it is back"
        return Standing("unreachable", why_away + then)
    return Standing("pending" if record.body else "deleting")


def seen(record: Record, there: Object | None) -> Standing:
    if there is None:
        return Standing("missing", f"{shown(record.key)} was deleted there; apply it again")
    if record.replicas is None and not record.key.startswith("batch/Job/"):
        return Standing("ready")
    status = there.get("status") or {}
    ready = status.get("readyReplicas", 0)
    is_current = status.get("observedGeneration") in (None, there["metadata"]["generation"])
    for condition in (status.get("conditions") or ()) if is_current else ():
        if (condition["type"], condition["status"]) in _FAILURES:
            return Standing("failed", f"{shown(record.key)}: {condition.get('message')}", ready)
    if record.replicas is None:
        return Standing("ready")
    counts = {status.get(key, 0) for key in ("replicas", "updatedReplicas", "readyReplicas")}
    is_ready = is_current and counts == {there["spec"]["replicas"]}
    return Standing("ready" if is_ready else "starting", "", ready)


def summary(name: str, standings: Mapping[Record, Standing]) -> View:
    by_object, by_cluster = defaultdict(list), defaultdict(list)
    for pair in standings.items():
        by_object[pair[0].key].append(pair)
        by_cluster[pair[0].cluster].append(pair)
    clusters = [{"name": cluster} | _sum(by_cluster[cluster]) for cluster in sorted(by_cluster)]
    objects = [
        dict(zip(("kind", "name"), shown(key).split("/"), strict=True))
        | _sum(pairs)
        | {"clusters": {pair[0].cluster: _sum([pair]) for pair in pairs}}
        for key, pairs in by_object.items()
    ]
    whole = _sum(list(standings.items())) if standings else {"state": "deleted"}
    reason = "; ".join(f"{one['name']}: {one['reason']}" for one in clusters if one["reason"])
    return {"name": name, **whole, "reason": reason, "clusters": clusters, "objects": objects}


def _sum(pairs: Sequence[tuple[Record, Standing]]) -> View:
    worst = min((standing for _, standing in pairs), key=lambda one: STATES.index(one.state))
    counted = [(record.replicas, one.ready) for record, one in pairs if record.replicas is not None]
    return {
        "state": worst.state,
        "reason": worst.reason,
        "replicas": sum(wanted for wanted, _ in counted) if counted else None,
        "ready": sum(ready for _, ready in counted) if counted else None,
    }
