"""The scheduler's one door: events come in, and `decide` says what to do about them."""

from collections.abc import Mapping, Sequence
from heapq import heappop
from math import inf

from skerry.model.errors import NotFoundError
from skerry.model.room import Node, Slot
from skerry.scheduler import cycle
from skerry.scheduler.allowance import why_always_over
from skerry.scheduler.candidates import gang_on, refusal_text
from skerry.scheduler.cluster import Cluster
from skerry.scheduler.explain import explain
from skerry.scheduler.nodes import Portion
from skerry.scheduler.policy import Policy
from skerry.scheduler.queue import Job, Submission
from skerry.scheduler.replicas import divide
from skerry.scheduler.state import State
from skerry.scheduler.values import ClusterView, Decision, Demand, Explanation

ENGINE_NEWS = 0.3  # the weight of the latest wait in an engine's mean


class Scheduler:
    """For one thread. The same events in the same order always give the same decisions."""

    def __init__(self, race: int = 1, seed: int = 0, policy: Policy | None = None) -> None:
        self._state = State(policy or Policy(), race, seed)

    # Clusters and files.

    def set_cluster(self, view: ClusterView) -> None:
        state = self._state
        is_new = view.name not in state.clusters
        cluster = self._cluster(view.name)
        was_usable = cluster.usable
        reshaped = cluster.see(view) or is_new
        if reshaped:
            state.resurvey()
        if reshaped or cluster.usable != was_usable:
            self._place_afresh(cluster)
        state.changed[cluster] = None

    def remove_cluster(self, name: str) -> None:
        """Jobs that ran or stood there are the caller's to end."""
        if cluster := self._state.clusters.pop(name, None):
            cluster.usable = False
            self._state.files.drop_cluster(name)
            self._state.resurvey()
            self._place_afresh(cluster)

    def _cluster(self, name: str) -> Cluster:
        state = self._state
        if name not in state.clusters:
            state.clusters[name] = Cluster(name, state.policy)
        return state.clusters[name]

    def _place_afresh(self, cluster: Cluster) -> None:
        state = self._state
        if cluster.reservation:
            state.unreserve(cluster.reservation.job)
        for job in list(cluster.placed):
            if not cluster.usable or cluster not in job.profile.gangs:
                state.unclaim(job)
                state.unplace(job)
                state.unpromise(job)
                state.wake(job)
        state.fresh.update(state.unplaced)
        state.fresh.update(cluster.sent)

    def set_copy(self, cluster: str, need_key: str, present_bytes: int, ready: bool) -> None:
        state = self._state
        changed = state.files.set_copy(cluster, need_key, present_bytes, ready)
        if not changed or not (there := state.clusters.get(cluster)):
            return
        if not ready:
            self._lost(there, need_key)
            return
        state.changed[there] = None
        for job in there.awaited.get(need_key, ()):
            if state.files.ready(job.needs_on(there), cluster):
                state.arrived(job, there)
                state.wake(job)

    def drop_copy(self, cluster: str, need_key: str) -> None:
        self._state.files.drop_copy(cluster, need_key)
        if there := self._state.clusters.get(cluster):
            self._lost(there, need_key)

    def _lost(self, cluster: Cluster, need_key: str) -> None:
        for job in list(cluster.awaited.get(need_key, ())):
            self._state.unplace(job)
            self._state.unpromise(job)
            self._state.wake(job)

    def transferred(self, source: str | None, cluster: str, size: int, seconds: float) -> None:
        """Learn a route's speed. The source is a cluster, or None for the server."""
        self._state.files.transferred((source, cluster), size, seconds)

    def set_tenant(self, name: str, weight: float, quota: Mapping[str, int]) -> None:
        """The quota is the most devices that it may hold at once, by model or by kind."""
        state = self._state
        state.shares.set_weight(name, weight)
        state.claims.pop(name, None)
        state.quotas.limits.pop(name, None)
        if quota:
            state.quotas.limits[name] = dict(quota)
        state.offer_all_room()

    # The life of a job.

    def enqueue(self, demand: Demand) -> None:
        self._remove(demand.key)
        self._state.wake(self._state.admit(demand))

    def release(self, key: str) -> None:
        if (job := self._state.jobs.get(key)) and job.held:
            job.held = False
            if job.target:
                self._state.place(job, job.target)
            self._state.wake(job)

    def forget(self, key: str) -> None:
        self._remove(key)
        self._state.unseat(key)

    def _remove(self, key: str, succeeded_at: float | None = None) -> None:
        state = self._state
        if job := state.jobs.pop(key, None):
            state.run_times.ended(job.families, job.number, succeeded_at)
            state.stop_waiting(job)
            for cluster in list(job.submissions):
                state.retract(job, cluster)

    def decide(self, now: float) -> list[Decision]:
        self._state.now = now
        return cycle.decide(self._state)

    def next_decision_at(self) -> float | None:
        """When to call `decide` again if nothing happens. None if there is no need."""
        state = self._state
        if state.fresh or (state.changed and state.queue.lanes):
            return state.now
        while state.alarms and not cycle.is_waiting(state, state.alarms[0][2]):
            heappop(state.alarms)
        at = state.alarms[0][0] if state.alarms else inf
        for cluster in state.clusters.values() if state.queue.lanes else ():
            at = min(at, cluster.review_at)
        return None if at == inf else at

    def started(self, key: str, cluster: str, now: float) -> None:
        state = self._state
        job, there = self._submitted(key, cluster)
        if job is None or there is None or job.running:
            return
        state.stop_waiting(job)
        job.running, submission = there, job.submissions[there]
        del there.sent[job]
        there.running[job] = None
        hold = submission.hold
        there.ledger.begin(hold, now)
        if not job.demand.keeps_room:
            state.run_times.began(job.families, job.number, now)
        if submission.waits:
            there.engine_wait += (now - submission.sent_at - there.engine_wait) * ENGINE_NEWS
        if there.has_queue:
            state.changed[there] = None  # its queue takes one more
            fit = there.ledger.fit_portion(hold.portion, hold.gang.num_nodes, past_fence=True)
            if not hold.nodes:
                there.ledger.take(hold, fit.nodes if fit else ())
        state.charge(job, key, hold.portion, hold.gang.num_nodes)
        if job.demand.resumable and not job.demand.keeps_room:
            there.resumable[job] = None
            state.preemptible += 1
            for head in state.queue.heads():
                if head.demand.priority > job.demand.priority:
                    state.wake(head)

    def left(self, key: str, cluster: str) -> None:
        job, there = self._submitted(key, cluster)
        if job and there:
            self._state.queue.remove(job)
            if job.running is there:
                self._state.run_times.ended(job.families, job.number, None)
            self._state.retract(job, there)
            if not job.running:
                self._state.wake(job)

    def finish(self, key: str, now: float, succeeded: bool) -> None:
        state = self._state
        state.now = max(state.now, now)
        job = state.jobs.get(key)
        # A run that was cut short says little of how long the next will take.
        if job and job.running and succeeded:
            self.learn(job.demand, now - job.submissions[job.running].hold.since)
        self._remove(key, now if succeeded else None)

    def _submitted(self, key: str, name: str) -> tuple[Job | None, Cluster | None]:
        job = self._state.jobs.get(key)
        there = [cluster for cluster in job.submissions if cluster.name == name] if job else []
        return job, there[0] if there else None

    # After a restart.

    def adopt(
        self, demand: Demand, cluster: str, slots: Sequence[Slot], since: float, running: bool
    ) -> None:
        """A job that an engine has already. Call `set_cluster` first, if only with no nodes."""
        state = self._state
        if self._submitted(demand.key, cluster)[1] is None:
            job = state.jobs.get(demand.key) or state.admit(demand)
            job.held = False
            state.unseat(demand.key)
            there, gang = self._cluster(cluster), gang_on(demand.shape_on(cluster))
            request = gang.request
            portion = Portion(request.millicpus, request.memory, request.disk)
            if devices := slots[0].devices if slots else None:
                pool = devices.vendor, devices.model
                portion = portion._replace(pool=pool, devices=len(devices.ids))
            hold = state.new_hold(job, gang, portion, since)
            if not there.has_queue:
                hold.ids = {slot.node: slot.devices.ids if slot.devices else () for slot in slots}
            nodes = there.ledger.nodes
            there.ledger.take(hold, [nodes[name] for name in hold.ids if name in nodes])
            state.submit(job, there, Submission(hold, since))
            if len(job.submissions) > 1:
                for submission in job.submissions.values():
                    submission.races = True
            state.wake(job)
        if running:
            self.started(demand.key, cluster, since)

    def learn(self, demand: Demand, run_time: float) -> None:
        """A past job that succeeded, the oldest first. Its tenant, user, name and shape count."""
        run_times, weight = self._state.run_times, gang_on(demand.shape).weight
        families = run_times.families(demand.tenant, demand.user, demand.name, weight)
        run_times.learn(families, max(run_time, 0))

    # Questions, which change nothing.

    def explain(self, demand_or_key: Demand | str, now: float) -> Explanation:
        state = self._state
        if not isinstance(demand_or_key, str):
            return explain(state, state.draft(demand_or_key), now)
        if demand_or_key not in state.jobs:
            raise NotFoundError(f"job {demand_or_key} is not waiting or running")
        return explain(state, state.jobs[demand_or_key], now)

    def refusal(self, demand: Demand) -> str | None:
        """Why no cluster could ever run it, or None if one could."""
        job = self._state.draft(demand)
        if job.profile.gangs or job.profile.unseen:
            return why_always_over(self._state, job) or None
        return refusal_text(demand, self._state.clusters.values())

    def divide(self, demand: Demand, replicas: int, now: float) -> dict[str, int] | None:
        """Replicas by cluster, or None if each is to be placed by itself."""
        return divide(self._state, demand, replicas)

    def free_room(self, cluster: str) -> tuple[Node, ...]:
        there = self._state.clusters.get(cluster)
        return tuple(node.as_node() for node in there.ledger.nodes.values()) if there else ()
