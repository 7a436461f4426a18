"""Use over time: the mean of what attempts held in each step, summed by the database."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from skerry.control.database import Database
from skerry.control.schema.accounts import usage

STEPS = 60
PERIODS = {"1h": 3600, "6h": 6 * 3600, "24h": 86400, "7d": 7 * 86400, "30d": 30 * 86400}
FRESH_FOR = 10  # seconds


class Series(NamedTuple):
    accelerators: list[float]
    cpus: list[float]


def history(database: Database, tenant: str | None, period: int) -> dict[str, Series]:
    """By cluster, the oldest step first. With no tenant, everyone's."""
    return _history(database, tenant, period, int(time.time() / FRESH_FOR))


@lru_cache(maxsize=64)
def _history(database: Database, tenant: str | None, period: int, _: int) -> dict[str, Series]:
    return means(database, tenant, period, time.time())


def means(database: Database, tenant: str | None, period: int, now: float) -> dict[str, Series]:
    """Steps begin on the clock, so that bars hold still. The last is the one under way."""
    step = period // STEPS
    origin = (int(now) // step + 1 - STEPS) * step
    edges = [*range(0, period, step), now - origin]
    found: dict[str, Series] = defaultdict(lambda: Series([0.0] * STEPS, [0.0] * STEPS))
    for cluster, first, last, *sums in _groups(database, tenant, origin, step, now):
        last = min(last, STEPS - 1)
        for values, (held, starts, ends) in zip(found[cluster], (sums[:3], sums[3:]), strict=True):
            for index in range(first, last + 1):
                since = starts if index == first else held * edges[index]
                until = ends if index == last else held * edges[index + 1]
                values[index] += max(until - since, 0) / (edges[index + 1] - edges[index] or 1)
    return dict(found)


def _groups(
    database: Database, tenant: str | None, origin: int, step: int, now: float
) -> list[Sequence[Any]]:
    """Attempts by cluster, first step and last step. For accelerators and then for CPUs, each
    group has what they held, and the sums of their starts and of their ends, weighted by that."""
    start = sa.case((usage.c.started_at < origin, 0.0), else_=usage.c.started_at - origin)
    end = sa.func.coalesce(usage.c.ended_at, now) - origin
    first, last = _floor(start / float(step)), _floor(end / float(step))
    sums = [
        sa.func.sum(one)
        for held in (usage.c.accelerators, usage.c.cpus)
        for one in (held, held * start, held * end)
    ]
    query = sa.select(usage.c.cluster, first.label("first"), last.label("last"), *sums)
    query = query.where(usage.c.tenant == tenant if tenant else sa.true())
    query = query.group_by(usage.c.cluster, "first", "last")
    # Asked apart, each is a range of the index.
    recent = (usage.c.ended_at > origin, usage.c.ended_at.is_(None))
    return [row for which in recent for row in database.rows(query.where(which))]


def _floor(value: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    """SQLite's `floor` is a call to Python, and PostgreSQL's cast rounds."""
    return sa.cast(sa.func.round(value - 0.499999999), sa.Integer)
