"""What each cluster can offer a job: room now or later, and its files after a while."""

from dataclasses import dataclass
from math import inf

from skerry.scheduler.allowance import fit_for
from skerry.scheduler.cluster import Cluster
from skerry.scheduler.nodes import Fit, Gang
from skerry.scheduler.queue import Job
from skerry.scheduler.state import State

GB = 1e9
SHORTLIST = 8
LARGE_FLEET = 2 * SHORTLIST  # clusters


@dataclass(slots=True)
class Option:
    cluster: Cluster
    gang: Gang
    fit: Fit | None  # the room that it may take now
    ready: bool  # its files are there
    room_in: float = 0.0
    files_in: float = 0.0
    charge: float = 0.0  # for the bytes that would have to be sent for

    @property
    def starts_in(self) -> float:
        return max(self.room_in, self.files_in)

    @property
    def cost(self) -> float:
        """The run time is predicted alike everywhere, so it drops out of the comparison."""
        return max(self.room_in, self.files_in) + self.charge


def room_for(state: State, job: Job, cluster: Cluster, gang: Gang, now: float) -> Fit | None:
    """Room that the job may take now."""
    if cluster.view.max_queued is not None and not cluster.accepts_more(len(gang.members) or 1):
        return None
    if cluster in job.let_down_by:
        return None
    fit = fit_for(state, job, cluster, gang, past_fence=False)
    reservation = cluster.reservation
    if reservation is None or (fit and reservation.job is not job):
        return fit
    past_fence = fit_for(state, job, cluster, gang, past_fence=True)
    if past_fence is None or reservation.job is job:
        return past_fence
    policy, queue = state.policy, state.queue
    if reservation.job.misses < policy.max_misses and not job.demand.keeps_room:
        run_time = min(queue.predict(job) * policy.backfill_margin, job.demand.time_limit or inf)
        if now + run_time <= reservation.at:
            return past_fence
    return past_fence if queue.rank(job, now) < queue.rank(reservation.job, now) else None


def option_at(state: State, job: Job, cluster: Cluster, gang: Gang, now: float) -> Option:
    needs = job.needs_on(cluster)
    fit = room_for(state, job, cluster, gang, now)
    option = Option(cluster, gang, fit, state.files.ready(needs, cluster.name))
    if not option.ready:
        option.files_in, size = state.files.fetch(needs, cluster.name, now)
        option.charge = size / GB * state.policy.charge_per_gb / max(gang.weight, 1)
        inbound = cluster.inbound - (job.inbound if job.target is cluster else 0)
        if (
            fit
            and inbound > 1e-9
            and inbound + cluster.share(gang) > cluster.idle_share(gang) + 1e-9
        ):
            option.fit = None  # others' files are already on their way to that room
    if option.fit is None:
        option.room_in = expected_wait(state, job, cluster, gang, now)
        if option.charge:
            option.charge += option.room_in * (state.policy.doubt - 1)
    return option


def expected_wait(state: State, job: Job, cluster: Cluster, gang: Gang, now: float) -> float:
    """Until running jobs have made room, and those that were placed there earlier have had it."""
    room_in = cluster.ledger.forecast(gang, now).at - now
    if room_in == inf or cluster in job.let_down_by:
        room_in = cluster.engine_wait
    ahead = sum(cluster.backlog[: gang.size_class + 1])
    if job.target is cluster:
        ahead = max(min(ahead - job.work, job.ticket - cluster.work_out), 0)
    if cluster.has_queue:
        submission = job.submissions.get(cluster)
        if submission:
            return max(room_in, now - submission.sent_at)
        ahead += len(cluster.sent) * cluster.share(gang) * state.queue.predict(job)
    return max(room_in, 0) + ahead + 1e-3


def near_files(state: State, job: Job) -> list[tuple[Cluster, Gang]]:
    """Those of `open_to` that have some of its largest need. No other can have all its files."""
    needs, gangs = job.demand.shape.needs, job.profile.gangs
    if len(gangs) <= SHORTLIST or not needs or job.demand.per_cluster:
        return open_to(job)
    names = state.files.places(max(needs, key=lambda need: need.size))
    return [
        (cluster, gangs[cluster])
        for cluster in map(state.clusters.get, names)
        if cluster and cluster in gangs and cluster.usable and cluster not in job.submissions
    ]


def shortlist(state: State, job: Job, all_with_room: bool) -> list[tuple[Cluster, Gang]]:
    """All of `open_to` is too many to weigh in a large fleet.

    There it is a few each of those near its files, of those with room, and of the rest. Different
    jobs look at different ones, and room that any other gets is offered to the job all the same.
    """
    candidates = open_to(job)
    if len(candidates) <= LARGE_FLEET:
        return candidates

    def a_few(pairs: list[tuple[Cluster, Gang]], count: int) -> list[tuple[Cluster, Gang]]:
        first = job.number * count % len(pairs) if pairs else 0
        return (pairs[first:] + pairs[:first])[:count]

    roomy = [pair for pair in candidates if pair[0].ledger.fit(pair[1])]
    near = near_files(state, job)
    chosen = dict(a_few(near, SHORTLIST))
    chosen.update(roomy if all_with_room else a_few(roomy, SHORTLIST // 2))
    chosen.update(a_few(candidates, 2))
    chosen.update(pair for pair in candidates if pair[0] is job.target)
    return list(chosen.items())


def open_to(job: Job) -> list[tuple[Cluster, Gang]]:
    """Its candidates that can be used now, and where it does not stand already."""
    return [
        (cluster, gang)
        for cluster, gang in job.profile.gangs.items()
        if cluster.usable and cluster not in job.submissions
    ]
