"""Which clusters get which objects. The scheduler decides, on a copy of what it knows. No I/O."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from skerry.engines.kubernetes.nodes import requested
from skerry.model.accelerators import VENDORS, Accelerators
from skerry.model.job import Placement
from skerry.model.manifests import SCALED, Manifest, shown
from skerry.model.room import Node, Request, Room
from skerry.scheduler import ClusterView, Demand, Scheduler, Shape, Start
from skerry.scheduler.replicas import apportion
from skerry.sites.kubernetes.specs import VENDOR_OF

Shares = dict[str, int]  # replicas by cluster
MAX_PLACED = 2000  # replicas that are placed one by one; more go in the same proportion


class Division:
    def __init__(
        self, views: Sequence[ClusterView], asker: Demand, placement: Placement, now: float
    ) -> None:
        """`views` are of Kubernetes clusters that are not draining; `asker` says who asks."""
        self._views, self._now = views, now
        self._demand = replace(
            asker,
            clusters=frozenset(placement.clusters) or None,
            labels=placement.labels,
            strategy=placement.strategy,
            weights=placement.weights,
        )

    def plan(
        self, manifests: Sequence[Manifest], before: Mapping[str, Shares]
    ) -> dict[str, Shares]:
        """By each object's key. `before` is the last plan, if its placement was the same."""
        leaders = [one for one in manifests if one.type in SCALED]
        # Without those, what runs to an end must still run only once.
        leaders = leaders or [m for m in manifests if m.pod_spec and m.type != "apps/DaemonSet"][:1]
        plan: dict[str, Shares] = {}
        used: set[str] = set()
        for leader in leaders:
            plan[leader.key] = self._shares(leader, before.get(leader.key, {}), used)
            used.update(plan[leader.key])
        clusters = sorted(used or self._candidates(manifests[0]))
        return {one.key: plan.get(one.key) or dict.fromkeys(clusters, 1) for one in manifests}

    def _shares(self, workload: Manifest, before: Shares, used: set[str]) -> Shares:
        count, candidates = workload.replicas, self._candidates(workload)
        kept = {name: share for name, share in before.items() if name in candidates}
        if count == 0:
            return dict.fromkeys(kept or used or candidates[:1], 0)
        if self._demand.strategy in ("weighted", "replicate"):
            # A rule holds for a cluster that is away too: it catches up.
            scheduler, demand = self._scheduler(workload, all_are_well=True)
            return scheduler.divide(demand, count, self._now) or {}
        # Its own pods now take room, so asking afresh would move them for nothing.
        if (extra := count - sum(kept.values())) <= 0:
            return apportion(count, kept)
        added = self._by_room(workload, extra, used | set(kept)) or {candidates[0]: 1}
        return dict(Counter(kept) + Counter(apportion(extra, added)))

    def _by_room(self, workload: Manifest, count: int, used: set[str]) -> Shares:
        scheduler, demand = self._scheduler(workload)
        if shares := scheduler.divide(demand, count, self._now):
            return shares
        count = min(count, MAX_PLACED)
        if used:  # the parts of one application call one another, so they stay together if they fit
            together = self._started(workload, count, frozenset(used))
            if together.total() == count:
                return together
        if started := self._started(workload, count, demand.clusters):
            return started
        likely = scheduler.explain(demand, self._now).cluster
        return {likely: 1} if likely else {}

    def _started(
        self, workload: Manifest, count: int, among: frozenset[str] | None
    ) -> Counter[str]:
        scheduler, demand = self._scheduler(workload)
        for replica in range(count):
            scheduler.enqueue(replace(demand, key=str(replica), clusters=among))
        return Counter(d.cluster for d in scheduler.decide(self._now) if isinstance(d, Start))

    def _candidates(self, manifest: Manifest) -> list[str]:
        scheduler, demand = self._scheduler(manifest, all_are_well=True)
        if refusal := scheduler.refusal(demand):
            raise manifest.fault(refusal.replace("this job", "it").replace("the job's", "its"))
        found = scheduler.divide(replace(demand, strategy="replicate"), 1, self._now) or {}
        away = {view.name for view in self._views if view.unavailable}
        weighted = [name for name in found if not demand.weights or demand.weights.get(name)]
        return sorted(weighted, key=away.__contains__)

    def _scheduler(
        self, manifest: Manifest, all_are_well: bool = False
    ) -> tuple[Scheduler, Demand]:
        request, vendor = _request(manifest)
        scheduler = Scheduler()
        for view in self._views:
            nodes = tuple(_with_only(vendor, node) for node in view.nodes or ())
            scheduler.set_cluster(
                replace(
                    view,
                    nodes=nodes or None,  # one that has none may grow some for these pods
                    unavailable="" if all_are_well else view.unavailable,
                    has_queue=False,
                    needs_image=False,
                    max_queued=None,
                )
            )
        return scheduler, replace(self._demand, shape=Shape(request))


def gaps(manifests: Sequence[Manifest], plan: Mapping[str, Shares]) -> list[str]:
    """Where a Service will have nothing behind it."""
    clusters = {name for shares in plan.values() for name in shares}
    return [
        f"{shown(one.key)} has no replica on {', '.join(lacking)}, where no Service reaches it"
        for one in manifests
        if (lacking := sorted(clusters - plan[one.key].keys()))
    ]


def _request(manifest: Manifest) -> tuple[Request, str]:
    """What one of its pods takes, and whose accelerators."""
    try:
        amounts = requested(manifest.pod_spec or {"containers": []})
    except ValueError as error:
        raise manifest.fault(error) from None
    request = Request(max(amounts["cpu"], 1), amounts["memory"], amounts["ephemeral-storage"])
    for resource, vendor in VENDOR_OF.items():
        if count := amounts[resource]:
            wanted = Accelerators(VENDORS[vendor].kind, "", count)
            return replace(request, accelerators=(wanted,)), vendor
    return request, ""


def _with_only(vendor: str, node: Node) -> Node:
    def narrowed(room: Room) -> Room:
        return replace(room, devices=tuple(d for d in room.devices if d.vendor == vendor))

    return Node(node.name, narrowed(node.total), narrowed(node.free)) if vendor else node
