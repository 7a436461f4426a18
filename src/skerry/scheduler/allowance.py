"""The room that a tenant's quota leaves to one of its jobs.

A job that is over the quota keeps no room from anyone. But the first such job of a tenant has a
claim on the quota, which its later jobs respect: otherwise small ones could starve it.
"""

from skerry.scheduler.bundles import Space
from skerry.scheduler.cluster import Cluster
from skerry.scheduler.forecasts import Forecast, forecast_on
from skerry.scheduler.nodes import Fit, Gang
from skerry.scheduler.queue import Job
from skerry.scheduler.quotas import Amount, total
from skerry.scheduler.state import State


def fit_for(state: State, job: Job, cluster: Cluster, gang: Gang, past_fence: bool) -> Fit | None:
    fit = cluster.ledger.fit(gang, past_fence)
    if fit is None or not state.quotas.limits or allows(state, job, fit):
        return fit
    for portion in () if gang.members else cluster.ledger.portions(gang):
        fit = cluster.ledger.fit_portion(portion, gang.num_nodes, past_fence)
        if fit and allows(state, job, fit):
            return fit
    return None


def forecast_for(state: State, job: Job, cluster: Cluster, gang: Gang) -> Forecast | None:
    ledger = cluster.ledger
    forecast = ledger.forecast(gang, state.now)
    if allows(state, job, forecast.fit):
        return forecast
    for portion in () if gang.members else ledger.portions(gang):
        forecast = forecast_on(ledger.nodes.values(), portion, gang.num_nodes, state.now)
        if allows(state, job, forecast.fit):
            return forecast
    return None


def allows(state: State, job: Job, fit: Fit) -> bool:
    tenant = job.demand.tenant
    return tenant not in state.quotas.limits or not state.quotas.exceeded(
        tenant, _amounts(fit), _spoken_for(state, job)
    )


def why_over(state: State, job: Job, cluster: Cluster, gang: Gang) -> str:
    """Why the quota keeps the job from this cluster; empty if it does not."""
    tenant, quotas = job.demand.tenant, state.quotas
    if tenant not in quotas.limits:
        return ""
    spoken_for = _spoken_for(state, job)
    names = [quotas.exceeded(tenant, way, spoken_for) for way in _ways(cluster, gang)]
    if not (names[0] and all(names)):
        return ""
    held = total(names[0], quotas.held(tenant, job.demand.key))
    claimed = ", and an earlier job waits for more" if total(names[0], spoken_for) > held else ""
    limit = quotas.limits[tenant][names[0]]
    return f"tenant {tenant} holds {held} of its quota of {limit} {names[0]}{claimed}"


def why_always_over(state: State, job: Job) -> str:
    """Why it would break the quota wherever it ran, with no other job."""
    tenant, quotas = job.demand.tenant, state.quotas
    if tenant not in quotas.limits or job.profile.unseen:
        return ""
    ways = [way for pair in job.profile.gangs.items() for way in _ways(*pair)]
    names = [quotas.exceeded(tenant, way, []) for way in ways]
    if not (names and names[0] and all(names)):
        return ""
    wanted, limit = total(names[0], ways[0]), quotas.limits[tenant][names[0]]
    return f"it needs {wanted} {names[0]}, and the quota of tenant {tenant} is {limit}"


def claim(state: State, job: Job, cluster: Cluster) -> None:
    """It waits for this cluster. If it is the first to wait for the quota too, note that."""
    tenant, rank = job.demand.tenant, state.queue.rank
    if tenant not in state.quotas.limits:
        return
    gang, rival = job.profile.gangs[cluster], state.claims.get(tenant)
    if rival and rank(rival[0], state.now) <= rank(job, state.now):
        return
    possible = [way for way in _ways(cluster, gang) if not state.quotas.exceeded(tenant, way, [])]
    if possible and why_over(state, job, cluster, gang):
        state.claims[tenant] = job, possible[0]


def _spoken_for(state: State, job: Job) -> list[Amount]:
    amounts = state.quotas.held(job.demand.tenant, job.demand.key)
    if claimed := state.claims.get(job.demand.tenant):
        rank = state.queue.rank
        if rank(claimed[0], state.now) < rank(job, state.now):
            amounts += claimed[1]
    return amounts


def _ways(cluster: Cluster, gang: Gang) -> list[list[Amount]]:
    if gang.members:
        return [_amounts(fit)] if (fit := cluster.ledger.pack(gang, Space.whole)) else []
    return [[(each.pool, each.devices * gang.num_nodes)] for each in cluster.ledger.portions(gang)]


def _amounts(fit: Fit) -> list[Amount]:
    return [
        (each.portion.pool, each.portion.devices * len(each.nodes)) for each in fit.parts or [fit]
    ]
