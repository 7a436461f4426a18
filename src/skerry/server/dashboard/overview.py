"""The Overview, and a page for each cluster."""

import time
from collections import Counter
from math import ceil, log2
from typing import Annotated, NamedTuple

import sqlalchemy as sa
from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from skerry.control import views
from skerry.control.driver import Driver
from skerry.control.schema import jobs, tenants
from skerry.model.errors import InvalidError
from skerry.server.context import Call
from skerry.server.dashboard import usage
from skerry.server.dashboard.access import Visiting
from skerry.server.dashboard.job_list import ACTIVE, WAITING, count_unfinished, with_reasons
from skerry.server.dashboard.node_map import ClusterMap, cluster_maps
from skerry.server.dashboard.rendering import render

LISTED_JOBS = 6
NODES_ON_PAGE = 240

router = APIRouter()


class TenantQueue(NamedTuple):
    name: str
    active: int
    waiting: int
    accelerators: int
    oldest_at: float | None  # when the first of the waiting jobs was submitted


class Chart(NamedTuple):
    values: list[float]
    capacity: float
    unit: str

    @property
    def top(self) -> float:
        """A small share of a large cluster gets a scale of its own."""
        peak = max(self.values)
        if 0 < peak < self.capacity / 4:
            return float(2 ** max(ceil(log2(peak)), 1))
        return max(self.capacity, peak, 1)


@router.get("/")
def page(call: Visiting, request: Request, period: str = "") -> Response:
    database, caller = call.services.database, call.caller
    maps, period = cluster_maps(call, _drivers(call)), _period(call, period)
    history = _history(call, period)
    return render(
        request,
        "overview",
        clusters=[(one, _chart([one], history)) for one in maps],
        chart=_chart(maps, history),
        period=period,
        periods=usage.PERIODS,
        queues=_queues(call, maps),
        active=views.listing(database, caller, ACTIVE, limit=LISTED_JOBS),
        waiting=with_reasons(call, views.listing(database, caller, WAITING, limit=LISTED_JOBS)),
        has_jobs=bool(views.listing(database, caller, limit=1)),
    )


@router.get("/clusters/{name}")
def cluster(
    call: Visiting,
    request: Request,
    name: str,
    period: str = "",
    first: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    fleet, period = call.services.fleet, _period(call, period)
    maps = cluster_maps(
        call, [fleet[name] if call.caller.is_admin else fleet.named(name, call.caller)]
    )
    return render(
        request,
        "cluster",
        cluster=maps[0],
        chart=_chart(maps, _history(call, period)),
        period=period,
        periods=usage.PERIODS,
        first=first,
        step=NODES_ON_PAGE,
    )


def _drivers(call: Call) -> list[Driver]:
    fleet = call.services.fleet
    drivers = fleet if call.caller.is_admin else fleet.seen_by(call.caller).values()
    return sorted(drivers, key=lambda driver: driver.name)


def _period(call: Call, asked: str) -> str:
    """Unless one is asked for: a day, or less on a server that has had jobs for less."""
    if asked:
        if asked not in usage.PERIODS:
            raise InvalidError(f"the period is one of {', '.join(usage.PERIODS)}")
        return asked
    first = call.services.database.rows(sa.select(jobs.c.submitted_at).order_by(jobs.c.id).limit(1))
    age = time.time() - first[0].submitted_at if first else 0
    return next((name for name in ("1h", "6h") if age < usage.PERIODS[name]), "24h")


def _history(call: Call, period: str) -> dict[str, usage.Series]:
    tenant = None if call.caller.is_admin else call.caller.tenant
    return usage.history(call.services.database, tenant, usage.PERIODS[period])


def _chart(maps: list[ClusterMap], history: dict[str, usage.Series]) -> Chart:
    """Of accelerators, or of CPUs where there are none."""
    devices = sum(one.accelerators.total for one in maps)
    series = [history[one.name] for one in maps if one.name in history]
    rows = [one.accelerators if devices else one.cpus for one in series]
    values = [sum(row[step] for row in rows) for step in range(usage.STEPS)]
    capacity = devices or sum(one.cpus.total for one in maps)
    return Chart(values, capacity, "accelerator" if devices else "CPU")


def _queues(call: Call, maps: list[ClusterMap]) -> list[TenantQueue]:
    database, names = call.services.database, [call.caller.tenant]
    if call.caller.is_admin:
        names = [row.name for row in database.rows(sa.select(tenants.c.name).order_by("name"))]
    counts, held = count_unfinished(call, names), Counter[str]()
    for one in (one for cluster in maps for one in cluster.standing):
        held[one.job.tenant] += one.accelerators

    def queue(tenant: str) -> TenantQueue:
        first = sa.select(jobs.c.submitted_at).filter_by(tenant=tenant).order_by(jobs.c.id).limit(1)
        states = [state for state in WAITING if (tenant, state) in counts]
        firsts = [row[0] for state in states for row in database.rows(first.filter_by(state=state))]
        active, waiting = (sum(counts.get((tenant, s), 0) for s in g) for g in (ACTIVE, WAITING))
        return TenantQueue(tenant, active, waiting, held[tenant], min(firsts, default=None))

    return sorted(map(queue, names), key=lambda one: -one.accelerators)
