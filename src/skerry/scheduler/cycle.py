"""One round of decisions.

The simple model: go through the waiting jobs in order, and give each the best that is left. The
fast version looks only at what is new. A fresh job (just submitted, or its files have arrived) is
weighed against all clusters, and the rest of the queue is offered only the clusters that changed.
"""

from collections import Counter
from heapq import heappop
from math import inf

from skerry.scheduler import allowance, reservations
from skerry.scheduler.candidates import Profile
from skerry.scheduler.cluster import Cluster
from skerry.scheduler.moves import Moves
from skerry.scheduler.options import LARGE_FLEET, room_for
from skerry.scheduler.queue import Job, Lane
from skerry.scheduler.reservations import may_reserve
from skerry.scheduler.state import State
from skerry.scheduler.turns import Turn, Turns
from skerry.scheduler.values import Decision

MAX_ROUNDS = 4
# How many jobs may weigh all their options and pass up the room, and how many may pass it in all.
LIMITS, LARGE_FLEETS_LIMITS = (50, 10**9), (6, 1000)


def decide(state: State) -> list[Decision]:
    moves = Moves(state)
    state.shares.take_stock(state.now)
    state.queue.take_stock(state.backlog())
    _ring_alarms(state)
    # A job that gives up a promise or a reservation frees room for those that were passed.
    for _ in range(MAX_ROUNDS):
        if not (state.fresh or state.changed):
            break
        changed = [cluster for cluster in state.changed if cluster.usable]
        for cluster in changed:
            cluster.review_at = inf
            reservations.review(state, cluster)
            for job in list(cluster.displaced):
                moves.settle(job)
            if cluster.has_queue:
                _give_room_to_those_standing(state, cluster)
        fresh, state.fresh, state.changed = state.fresh, {}, {}
        _Walk(moves, fresh, changed).run()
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


def _give_room_to_those_standing(state: State, cluster: Cluster) -> None:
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


class _Walk:
    """Down the queue once."""

    def __init__(self, moves: Moves, fresh: dict[Job, None], changed: list[Cluster]) -> None:
        self.state, self.moves, self.fresh, self.changed = moves.state, moves, fresh, changed
        self.refusals = 0  # how many jobs weighed the room and stayed as they were
        self.passed: Counter[Lane] = Counter()
        is_large = len(self.state.clusters) > LARGE_FLEET
        self.max_refusals, self.passes_left = LARGE_FLEETS_LIMITS if is_large else LIMITS

    def run(self) -> None:
        line: list[Turn] = [(job, None) for job in self.fresh]
        for profile, lanes in self.state.queue.lanes.items() if self.changed else ():
            if self._has_anything_for(profile):
                heads = [(lane.jobs[0][2], lane) for lane in lanes.values()]
                if not self._could_take(profile):  # at most they will reserve
                    heads = [turn for turn in heads if turn[0].target in self.changed]
                line += heads
        turns = Turns(self.state.queue, self.state.now, line)
        profiles, fresh_left = {job.profile for job, _ in line}, len(self.fresh)
        for job, lane in turns:
            if lane is None:
                self.moves.settle(job)
                fresh_left -= 1
            elif not self._has_anything_for(job.profile):
                if not fresh_left and not any(map(self._has_anything_for, profiles)):
                    return
            elif (job.lane is not lane or job in self.fresh or self._offer(job, lane)) and (
                following := lane.after(job)
            ):
                turns.add(following, lane)

    def _has_anything_for(self, profile: Profile) -> bool:
        for cluster in self.changed:
            if (gang := profile.gangs.get(cluster)) and cluster.has_anything(gang.devices > 0):
                return True
        return False

    def _could_take(self, profile: Profile) -> bool:
        return any(
            cluster.has_queue or cluster.ledger.fit(profile.gangs[cluster], past_fence=True)
            for cluster in self.changed
            if cluster in profile.gangs
        )

    def _offer(self, job: Job, lane: Lane) -> bool:
        """Offer the changed clusters to a job. Says whether the next in its lane may want them."""
        state, gangs = self.state, job.profile.gangs
        offered = [
            cluster
            for cluster in self.changed
            if cluster in gangs
            and cluster not in job.submissions
            and (
                room_for(state, job, cluster, gangs[cluster], state.now)
                or self.moves.may_stand(job, cluster)
            )
        ]
        target = job.target
        if not offered:
            if target and not job.submissions:
                allowance.claim(state, job, target)
            if target and target in self.changed and may_reserve(state, job, target, gangs[target]):
                self.moves.settle(job)
            return job.lane is not lane
        # When many have passed up the room to stay with their files, ask only those that need not.
        if self.refusals < self.max_refusals or any(
            state.files.ready(job.needs_on(cluster), cluster.name) for cluster in offered
        ):
            self.moves.settle(job)
            if job.lane is not lane:
                return True
            self.refusals += 1
        else:
            self.moves.review_idle_room(job, offered)
        self.passed[lane] += 1
        self.passes_left -= 1
        return self.passes_left > 0 and self.passed[lane] < state.policy.lookahead
