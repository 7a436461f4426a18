"""One round of decisions.

The simple model: go through the waiting jobs in order, and give each the best that is left. The
fast version looks only at what is new. A fresh job (just submitted, or its files have arrived) is
weighed against all clusters, and the rest of the queue is offered only the clusters that changed.
"""

from heapq import heapify, heappop, heappush, heapreplace
from math import inf

from skerry.scheduler import reservations
from skerry.scheduler.cluster import Cluster
from skerry.scheduler.moves import Moves
from skerry.scheduler.nodes import Gang
from skerry.scheduler.options import room_for
from skerry.scheduler.queue import Job, Lane, Rank
from skerry.scheduler.state import State
from skerry.scheduler.values import Decision

MAX_ROUNDS = 4


def decide(state: State) -> list[Decision]:
    moves = Moves(state)
    _ring_alarms(state)
    # A job that gives up a promise or a reservation frees room for those that were passed.
    for _ in range(MAX_ROUNDS):
        if not (state.fresh or state.changed):
            break
        changed = [cluster for cluster in state.changed if cluster.usable]
        for cluster in changed:
            cluster.review_at = inf
            reservations.review(state, cluster)
            if cluster.has_queue:
                _seat_those_standing(state, cluster)
        fresh, state.fresh, state.changed = state.fresh, {}, {}
        _walk(state, moves, fresh, changed)
    return moves.decisions


def _ring_alarms(state: State) -> None:
    while state.alarms and state.alarms[0][0] <= state.now:
        job = heappop(state.alarms)[2]
        if is_waiting(state, job):
            state.wake(job)
    for cluster in state.clusters.values():
        if cluster.review_at <= state.now:
            cluster.review_at = inf
            state.changed[cluster] = None


def is_waiting(state: State, job: Job) -> bool:
    return state.jobs.get(job.demand.key) is job and not job.running


def _seat_those_standing(state: State, cluster: Cluster) -> None:
    """Room that comes free at an engine goes to our jobs that stand in its queue."""
    for job in cluster.sent if cluster.ledger.idle_millicpus else ():
        submission = job.submissions[cluster]
        hold = submission.hold
        if hold.nodes or submission.withdrawn or job.running or cluster in job.let_down_by:
            continue
        if (fit := cluster.ledger.fit(hold.gang)) and fit.portion == hold.portion:
            hold.since = state.now
            cluster.ledger.take(hold, fit.nodes)
            state.queue.remove(job)
            state.wake_at(job, state.now + state.policy.engine_patience)
            if not cluster.ledger.idle_millicpus:
                return


def _walk(state: State, moves: Moves, fresh: dict[Job, None], changed: list[Cluster]) -> None:
    queue, now = state.queue, state.now
    turns: list[tuple[Rank, bool, Job, Lane | None]] = [
        (queue.rank(job, now), False, job, None) for job in fresh
    ]
    if changed:
        for profile, lanes in queue.lanes.items():
            if _has_anything_for(profile.gangs, changed):
                for each in lanes.values():
                    head = each.jobs[0][2]
                    turns.append((queue.rank(head, now), True, head, each))
    heapify(turns)
    declined: dict[Lane, list[object]] = {}
    while turns:
        rank, _, job, lane = turns[0]
        # A tenant's share grows with each start, which can put another's job first.
        if moves.decisions and len(turns) > 1 and (latest := queue.rank(job, now)) > rank:
            heapreplace(turns, (latest, lane is not None, job, lane))
            if turns[0][2] is not job:
                continue
        _, _, job, lane = heappop(turns)
        if lane is None:
            moves.settle(job)
            continue
        if job.lane is lane and job not in fresh:
            passed = declined.setdefault(lane, [])
            if not _offer(state, moves, job, changed, passed):
                continue
        elif not _has_anything_for(job.profile.gangs, changed):
            continue
        if following := lane.after(job):
            heappush(turns, (queue.rank(following, now), True, following, lane))


def _has_anything_for(gangs: dict[Cluster, Gang], changed: list[Cluster]) -> bool:
    for cluster in changed:
        if gang := gangs.get(cluster):
            ledger = cluster.ledger
            if ledger.idle_devices if gang.devices else ledger.idle_millicpus:
                return True
            if cluster.has_queue and cluster.accepts_more(to_wait=True):
                return True
    return False


def _offer(
    state: State, moves: Moves, job: Job, changed: list[Cluster], passed: list[object]
) -> bool:
    """Offer the changed clusters to a job. Says whether the next in its lane may want them."""
    offered = []
    worth_a_look = False
    for cluster in changed:
        gang = job.profile.gangs.get(cluster)
        if gang is None or cluster in job.submissions:
            continue
        if room_for(state, job, cluster, gang, state.now) or moves.may_stand(job, cluster):
            offered.append(cluster)
        elif not (passed or worth_a_look):
            worth_a_look = reservations.may_reserve(state, job, cluster, gang)
    if not offered:
        if worth_a_look:
            moves.settle(job)
        return job.lane is None
    files = job.demand.shape.needs, job.demand.per_cluster
    if files not in passed[-8:]:
        lane = job.lane
        moves.settle(job)
        if job.lane is not lane:
            return True
    passed.append(files)
    return len(passed) < state.policy.lookahead
