"""Who used how much: accelerator-hours and their cost, kept for longer than the jobs."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from skerry.control import bulk
from skerry.control.database import Database
from skerry.control.fleet import Fleet
from skerry.control.ledger import Changes
from skerry.control.records import Attempt, Instance, Phase, Submission
from skerry.control.schema.accounts import usage

HOUR = 3600.0


def record(fleet: Fleet, connection: sa.Connection, changes: Changes) -> None:
    """In the transaction that records an attempt's start or end."""
    rows = [row for instance in changes.instances for row in _rows(fleet, instance)]
    bulk.write(connection, [bulk.Rows("upsert", usage, rows, changing=("started_at", "ended_at"))])


def report(
    database: Database, by: Sequence[str], since: float, until: float, tenant: str | None
) -> list[dict[str, Any]]:
    """An attempt counts for the part of it that lies between the two times."""
    start = sa.case((usage.c.started_at > since, usage.c.started_at), else_=since)
    end = sa.case((usage.c.ended_at < until, usage.c.ended_at), else_=until)
    hours, groups = (end - start) / HOUR, [usage.c[name] for name in by]
    query = (
        sa.select(
            *groups,
            sa.func.count().label("attempts"),
            sa.func.sum(hours * usage.c.accelerators).label("accelerator_hours"),
            sa.func.sum(hours * usage.c.cpus).label("cpu_hours"),
            sa.func.sum(hours * usage.c.accelerators * usage.c.price).label("cost"),
        )
        .where(usage.c.started_at < until, usage.c.ended_at.is_(None) | (usage.c.ended_at > since))
        .group_by(*groups)
        .order_by(*groups)
    )
    if tenant is not None:
        query = query.where(usage.c.tenant == tenant)
    return [row._asdict() for row in database.rows(query)] if since < until else []


def _rows(fleet: Fleet, instance: Instance) -> list[dict[str, Any]]:
    job, rows = instance.job, []
    for attempt in instance.attempts:
        there = [one for one in attempt.submissions if one.cluster == attempt.cluster]
        if not (attempt.started_at and attempt.cluster) or _is_on_record(attempt, there[-1]):
            continue
        slots, cluster = there[-1].slots, attempt.cluster
        devices = [slot.devices for slot in slots if slot.devices]
        spec = job.spec.as_role(instance.role).on(cluster)
        start = attempt.started_at + attempt.waited  # as if a chain had done its waiting first
        rows.append(
            {
                "job": job.id,
                "instance": instance.position,
                "attempt": attempt.number,
                "tenant": job.tenant,
                "user": job.user,
                "cluster": cluster,
                "model": (devices[0].model or devices[0].kind) if devices else "",
                "accelerators": sum(len(one.ids) for one in devices),
                "cpus": spec.resources.request().millicpus / 1000 * len(slots),
                "price": fleet[cluster].given.price if cluster in fleet else None,
                "started_at": start,
                "ended_at": attempt.ended_at and max(attempt.ended_at, start),
            }
        )
    return rows


def _is_on_record(attempt: Attempt, submission: Submission) -> bool:
    """An end is committed before anything is tidied."""
    return bool(attempt.ended_at) and submission.phase is Phase.TIDIED
