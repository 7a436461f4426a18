"""Forgets jobs and logs that are older than the settings keep them."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from skerry.control import schema
from skerry.control.database import Database
from skerry.control.schema import batches, events, instances, jobs
from skerry.control.schema.accounts import audit
from skerry.model.limits import MAX_JOBS_PER_SUBMIT
from skerry.model.settings import ServerSettings
from skerry.model.states import State

BATCH = 500  # jobs in a transaction, so that the loop's commits get their turns
_HAS_JOBS = sa.exists().where(jobs.c.id.between(batches.c.first_job, batches.c.last_job))


def sweep(database: Database, logs: Path, settings: ServerSettings) -> None:
    now = time.time()
    if settings.keep_jobs:
        _forget_jobs(database, logs, now - settings.keep_jobs)
    if settings.keep_logs:
        _forget_logs(database, logs, now - settings.keep_logs)
    if settings.keep_audit:
        with database.write() as connection:
            connection.execute(audit.delete().where(audit.c.at < now - settings.keep_audit))


def _forget_jobs(database: Database, logs: Path, before: float) -> None:
    """Not those that a kept job may yet read from, nor the only record of where an output lies."""
    [newest] = database.rows(sa.select(sa.func.coalesce(sa.func.max(jobs.c.id), 0)))[0]
    may_run = ~_is_old(before) & (jobs.c.state != State.SUCCEEDED)
    needed = _awaited(database.rows(sa.select(jobs.c.spec["after"]).where(may_run)))
    for ids in _old_jobs(database, before):
        with database.write() as connection:
            since = sa.select(jobs.c.spec["after"]).where(jobs.c.id > newest)
            needed |= _awaited(list(connection.execute(since)))
            outputs = sa.select(instances.c.job, instances.c.output).where(instances.c.job.in_(ids))
            kept = {r.job for r in connection.execute(outputs) if r.output and _is_only(r.output)}
            still_old = sa.select(jobs.c.id).where(jobs.c.id.in_(ids), _is_old(before))
            doomed = list(set(connection.scalars(still_old)) - needed - kept)
            for column in _references():
                connection.execute(column.table.delete().where(column.in_(doomed)))
            connection.execute(jobs.delete().where(jobs.c.id.in_(doomed)))
            is_near = batches.c.last_job.between(ids[0], ids[-1] + MAX_JOBS_PER_SUBMIT)
            connection.execute(batches.delete().where(is_near, ~_HAS_JOBS))
        for job_id in doomed:
            shutil.rmtree(logs / str(job_id), ignore_errors=True)


def _forget_logs(database: Database, logs: Path, before: float) -> None:
    note = {"at": time.time(), "kind": "expired", "text": "its logs were removed for their age"}
    present = {folder.name for folder in logs.glob("*")}
    for ids in _old_jobs(database, before):
        if having := [job_id for job_id in ids if str(job_id) in present]:
            with database.write() as connection:
                connection.execute(events.insert(), [note | {"job": one} for one in having])
            for job_id in having:
                shutil.rmtree(logs / str(job_id), ignore_errors=True)


def _old_jobs(database: Database, before: float) -> Iterator[list[int]]:
    query = sa.select(jobs.c.id).where(_is_old(before), jobs.c.id > sa.bindparam("after"))
    ids = [0]
    while ids := [
        row.id for row in database.rows(query.order_by("id").limit(BATCH), after=ids[-1])
    ]:
        yield ids


def _is_old(before: float) -> sa.ColumnElement[bool]:
    return (jobs.c.is_settled == sa.true()) & (jobs.c.ended_at < before)


def _awaited(rows: list[sa.Row[Any]]) -> set[int]:
    return {int(other) for row in rows for other in row[0] or ()}


def _is_only(output: dict[str, object]) -> bool:
    return not output["digest"]


def _references() -> list[sa.Column[int]]:
    tables = reversed(schema.metadata.sorted_tables)
    return [key.parent for table in tables for key in table.foreign_keys if key.references(jobs)]
