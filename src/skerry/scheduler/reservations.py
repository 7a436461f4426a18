"""Keeping nodes for the first job that does not fit, so that smaller ones cannot starve it.

Others may still use those nodes if they should end in time (see `options.room_for`). Predictions
can be wrong, so a job counts the times that its reservation came due in vain. After a few, nothing
passes and its nodes stay the same: the job then starts when what runs on them has ended.
"""

from math import inf

from skerry.scheduler.cluster import Cluster
from skerry.scheduler.ledger import forecast_on
from skerry.scheduler.nodes import Gang
from skerry.scheduler.queue import Job
from skerry.scheduler.state import State


def may_reserve(state: State, job: Job, cluster: Cluster, gang: Gang) -> bool:
    """With nothing idle there is nothing to keep. An engine with a queue does this itself."""
    if job.reserved or cluster.has_queue or not cluster.idle_share(gang):
        return False
    holder = cluster.reservation
    rank = state.queue.rank
    return holder is None or rank(job, state.now) < rank(holder.job, state.now)


def reserve(state: State, job: Job, cluster: Cluster, gang: Gang) -> None:
    forecast = cluster.ledger.forecast(gang, state.now)
    # While other people's work is in the way, to keep our part idle would gain nothing.
    if state.now < forecast.at < inf:
        state.reserve(job, cluster, forecast.fit, forecast.at)
        cluster.review_at = min(cluster.review_at, forecast.at)


def review(state: State, cluster: Cluster) -> None:
    """The cluster's room has changed, or the reservation is due."""
    reservation = cluster.reservation
    if reservation is None:
        return
    job, (portion, nodes, _) = reservation.job, reservation.fit
    missed = reservation.at <= state.now
    if missed:
        job.misses += 1
        if job.misses < state.policy.max_misses:
            state.unreserve(job)
            state.wake(job)  # to choose its cluster and its nodes afresh
            return
    # A node that has come free takes the place of the one that would be last.
    pool = dict.fromkeys(nodes) | dict.fromkeys(cluster.ledger.nodes_with_room(portion))
    forecast = forecast_on(pool, portion, len(nodes), state.now)
    if forecast.at == inf:
        state.unreserve(job)
        return
    at = forecast.at if missed else min(forecast.at, reservation.at)
    if set(forecast.fit.nodes) != set(nodes):
        cluster.ledger.fence(nodes, None)
        cluster.ledger.fence(forecast.fit.nodes, portion)
        reservation.fit = forecast.fit
    if at > state.now:
        reservation.at = at
        cluster.review_at = min(cluster.review_at, at)
