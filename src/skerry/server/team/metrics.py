"""`/metrics`, for Prometheus."""

import time
from collections import Counter as Tally
from collections.abc import Callable, Iterator

import sqlalchemy as sa
from fastapi import APIRouter, Request
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from starlette.responses import Response

from skerry.control.ledger import Changes
from skerry.control.schema import jobs
from skerry.control.schema.accounts import deliveries, usage
from skerry.model.errors import ForbiddenError
from skerry.model.states import FINAL_STATES, State
from skerry.server.context import Asked, Context

router = APIRouter()


@router.get("/metrics")
def scrape(call: Asked, request: Request) -> Response:
    """They cover all tenants, so they are for an admin, whose token may be a viewer's."""
    if not call.services.accounts.user(call.caller.user).is_admin:
        raise ForbiddenError("metrics are for admins: `skerry tokens add --role viewer`, as one")
    text = generate_latest(request.app.state.metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


class Metrics:
    def __init__(self, context: Context, count_standbys: Callable[[], int]) -> None:
        self._services, self._count_standbys = context.control.services, count_standbys
        self.registry = registry = CollectorRegistry()
        self._requests = Histogram(
            "skerry_request_seconds",
            "Time until a reply begins",
            ["route", "status"],
            registry=registry,
        )
        self._ends = Counter(
            "skerry_replicas_ended", "Replicas that ended", ["tenant", "state"], registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def observe(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).observe(seconds)

    def count_ends(self, _: sa.Connection, changes: Changes) -> None:
        if ends := [event for event in changes.events if event["kind"] in FINAL_STATES]:
            tenants = {one.job.id: one.job.tenant for one in changes.instances}
            for event in ends:
                self._ends.labels(tenants[event["job"]], event["kind"]).inc()

    def collect(self) -> Iterator[Metric]:
        yield from self._of_jobs()
        yield from self._of_clusters()
        began_at = time.perf_counter()
        self._services.loop.call(lambda: None)
        lag = time.perf_counter() - began_at
        yield GaugeMetricFamily("skerry_loop_lag_seconds", "Wait for a turn and a commit", lag)
        yield GaugeMetricFamily("skerry_standbys", "Servers ready to lead", self._count_standbys())
        [(owed,)] = self._services.database.rows(sa.select(sa.func.count(deliveries.c.id)))
        yield GaugeMetricFamily("skerry_webhook_backlog", "Webhook calls still owed", owed)

    def _of_jobs(self) -> Iterator[Metric]:
        rows, tenants = self._services.database.rows, self._services.accounts.tenants
        live = [state for state in State if not state.is_final]
        groups = jobs.c.tenant, jobs.c.state
        query = sa.select(*groups, sa.func.count().label("jobs")).where(
            jobs.c.is_settled == sa.false()
        )
        counts = Tally({(r.tenant, r.state): r.jobs for r in rows(query.group_by(*groups))})
        family = GaugeMetricFamily("skerry_jobs", "Unfinished jobs", labels=["tenant", "state"])
        for tenant in tenants:
            for state in live:
                family.add_metric([tenant, state], counts[tenant, state])
        yield family

        labels = ["tenant", "cluster", "model"]
        held = [usage.c[name] for name in labels]
        family = GaugeMetricFamily("skerry_accelerators_in_use", "By running jobs", labels=labels)
        running = usage.c.ended_at.is_(None) & (usage.c.accelerators > 0)
        query = sa.select(*held, sa.func.sum(usage.c.accelerators).label("held")).where(running)
        for row in rows(query.group_by(*held)):
            family.add_metric([row.tenant, row.cluster, row.model], row.held)
        yield family

    def _of_clusters(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("skerry_cluster_up", "Whether it answers", labels=["cluster"])
        sizes = GaugeMetricFamily("skerry_accelerators", "In all", labels=["cluster", "model"])
        for driver in self._services.fleet:
            driver.ask(max_age=30)  # an idle server would otherwise never look
            up.add_metric([driver.name], not (driver.problem or driver.away))
            totals: Tally[str] = Tally()
            for node in driver.survey.nodes if driver.survey else ():
                totals.update({one.model or one.kind: len(one.ids) for one in node.total.devices})
            for model, count in totals.items():
                sizes.add_metric([driver.name, model], count)
        yield from (up, sizes)
