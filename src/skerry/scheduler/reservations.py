"""Keeping nodes for the first job that does not fit, so that smaller ones cannot starve it.

Others may still use those nodes if they should end in time (see `options.room_for`). Predictions
can be wrong, so a job counts the times that its reservation came due in vain. After a few, nothing
passes and its nodes stay the same: the job then starts when what runs on them has ended.
"""

from math import inf

from skerry.scheduler.allowance import allows, forecast_for, why_over
from skerry.scheduler.cluster import Cluster
from skerry.scheduler.forecasts import fence_clears_at, forecast_on
from skerry.scheduler.nodes import Fit, Gang
from skerry.scheduler.queue import Job
from skerry.scheduler.state import State


def may_reserve(state: State, job: Job, cluster: Cluster, gang: Gang) -> bool:
    """With nothing idle there is nothing to keep. An engine with a queue does this itself."""
    if job.reserved or cluster.has_queue or not cluster.idle_share(gang):
        return False
    holder = cluster.reservation
    rank = state.queue.rank
    is_first = holder is None or rank(job, state.now) < rank(holder.job, state.now)
    return is_first and not why_over(state, job, cluster, gang)


def reserve(state: State, job: Job, cluster: Cluster, gang: Gang) -> None:
    forecast = forecast_for(state, job, cluster, gang)
    # While other people's work is in the way, to keep our part idle would gain nothing.
    if forecast and state.now < forecast.at < inf:
        state.reserve(job, cluster, forecast.fit, forecast.at)
        cluster.review_at = min(cluster.review_at, forecast.at)


def review(state: State, cluster: Cluster) -> None:
    """The cluster's room has changed, or the reservation is due."""
    reservation = cluster.reservation
    if reservation is None:
        return
    job = reservation.job
    missed = reservation.at <= state.now
    if missed:
        job.misses += 1
        if job.misses < state.policy.max_misses:
            state.unreserve(job)
            state.wake(job)  # to choose its cluster and its nodes afresh
            return
    fit, free_at = _updated(cluster, reservation.fit, state.now)
    if free_at == inf or not allows(state, job, fit):
        state.unreserve(job)
        return
    if set(fit.nodes) != set(reservation.fit.nodes):
        cluster.ledger.move_fence(reservation.fit, fit)
        reservation.fit = fit
    at = free_at if missed else min(free_at, reservation.at)
    if at > state.now:
        reservation.at = at
        cluster.review_at = min(cluster.review_at, at)


def _updated(cluster: Cluster, fit: Fit, now: float) -> tuple[Fit, float]:
    if fit.parts:
        return fit, max(fence_clears_at(node, now) for node in fit.nodes)
    # A node that has come free takes the place of the one that would be last.
    pool = dict.fromkeys([*fit.nodes, *cluster.ledger.nodes_with_room(fit.portion)])
    forecast = forecast_on(pool, fit.portion, len(fit.nodes), now)
    return forecast.fit, forecast.at
