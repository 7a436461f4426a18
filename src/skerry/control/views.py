"""What users are shown of jobs. It comes from the database, so it is always what was committed."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from skerry.control.database import Database
from skerry.control.records import Output, Phase
from skerry.control.rows import read_submission
from skerry.control.schema import attempts, events, instances, jobs, replicas, submissions
from skerry.control.serving.briefing import address_of
from skerry.model.accounts import Caller
from skerry.model.errors import NotFoundError
from skerry.model.states import FINAL_STATES, State

View = dict[str, Any]
SHOWN_REPLICAS = 20
SHOWN_EVENTS = 200

_THEN_IT_IS: dict[str, str] = {
    **dict.fromkeys(("staged", "dispatched", "paused", "retrying", "retried"), "queued"),
    **dict.fromkeys(map(str, FINAL_STATES), "over"),
    "placed": "staging",
    "running": "running",
}
_HEAVY = {"spec", "given", "search_path", "work_folder", "secrets"}
_LIGHT = [column for column in jobs.c if column.name not in _HEAVY]
_JOBS = sa.select(*_LIGHT).where(jobs.c.tenant == sa.bindparam("owner"))
_BEFORE, _MOST = sa.bindparam("before", type_=sa.BigInteger), sa.bindparam("most", type_=sa.Integer)
_BY_ID = _JOBS.where(jobs.c.id == sa.bindparam("wanted"))
_BY_IDS = _JOBS.where(jobs.c.id.in_(sa.bindparam("wanted", expanding=True)))
_BY_NAME = _JOBS.where(jobs.c.name == sa.bindparam("wanted")).order_by(jobs.c.id.desc()).limit(1)
_EVENTS = (
    events.select()
    .where(events.c.job == sa.bindparam("wanted"), events.c.id > sa.bindparam("after"))
    .order_by(events.c.id)
)


def find_job(database: Database, caller: Caller, reference: str) -> sa.Row[Any]:
    """By its id, or else the latest with that name."""
    rows = []
    if _is_id(reference):
        rows = database.rows(_BY_ID, owner=caller.tenant, wanted=int(reference))
    rows = rows or database.rows(_BY_NAME, owner=caller.tenant, wanted=reference)
    if not rows:
        raise NotFoundError(f"there is no job {reference!r}")
    return rows[0]


def find_jobs(database: Database, caller: Caller, references: Sequence[str]) -> list[sa.Row[Any]]:
    """As `find_job`, with one query for all the ids."""
    ids = [int(reference) for reference in references if _is_id(reference)]
    found = {str(row.id): row for row in database.rows(_BY_IDS, owner=caller.tenant, wanted=ids)}
    return [found.get(one) or find_job(database, caller, one) for one in references]


def _is_id(reference: str) -> bool:
    return reference.isascii() and reference.isdecimal() and len(reference) < 19


def summary(row: sa.Row[Any]) -> View:
    clusters = row.counts["clusters"]
    return {
        "id": str(row.id),
        "name": row.name,
        "state": row.state,
        "reason": row.reason,
        "cluster": ",".join(sorted(clusters)) or None,
        "exit_code": row.exit_code,
        "attempts": row.attempts,
        "tenant": row.tenant,
        "user": row.user,
        "submitted_at": row.submitted_at,
        "started_at": row.started_at,
        "ended_at": row.ended_at,
        **row.shape,
        "counts": row.counts,
    }


def listing(
    database: Database,
    caller: Caller,
    states: Sequence[str] = (),
    name: str | None = None,
    before: int | None = None,
    limit: int = 100,
    where: Sequence[sa.ColumnElement[bool]] = (),
) -> list[View]:
    """The newest first."""
    if name is None and not where:
        query = _newest(tuple(sorted(set(states) or State)))
    else:
        query = _JOBS.where(*where, jobs.c.id < _BEFORE).order_by(jobs.c.id.desc()).limit(_MOST)
        query = query.where(jobs.c.state.in_(states)) if states else query
        query = query if name is None else query.where(jobs.c.name == name)
    bounds = {"before": 2**62 if before is None else before, "most": limit}
    return [summary(row) for row in database.rows(query, owner=caller.tenant, **bounds)]


@cache
def _newest(states: tuple[str, ...]) -> sa.Select[Any]:
    """The newest of each state, merged, so that it reads few rows however rare a state is.

    With `state = x`, a planner would often walk all jobs by id in place of the index on both.
    """

    def of(state: str) -> sa.Select[Any]:
        other = jobs.alias().c
        newest = (
            sa.select(other.id)
            .where(other.tenant == sa.bindparam("owner"), other.state >= state)
            .where(sa.tuple_(other.state, other.id) < sa.tuple_(sa.literal(state), _BEFORE))
            .order_by(other.state.desc(), other.id.desc())
        )
        return newest.limit(_MOST).subquery().select()

    ids = sa.union_all(*map(of, states)).subquery()
    chosen = ids.select().order_by(ids.c.id.desc()).limit(_MOST)
    return sa.select(*_LIGHT).where(jobs.c.id.in_(chosen)).order_by(jobs.c.id.desc())


def history(database: Database, job_id: int, after: int = 0) -> list[View]:
    return [_event(row) for row in database.rows(_EVENTS, wanted=job_id, after=after)]


def past_placement(database: Database, row: sa.Row[Any], position: int | None = None) -> View:
    """In the form of an explanation, for a job that the scheduler has done with."""
    last = _events_of(row, position).filter_by(kind="dispatched").order_by(events.c.id.desc())
    texts = [event.text for event in database.rows(last.limit(1))]
    reasons = [text.partition(" on ")[2].partition(": ")[2] for text in texts]
    where = {"name": row.name, "cluster": summary(row)["cluster"]}
    return where | {"reason": reasons[0] if reasons else row.reason, "verdicts": [], "moving": []}


class Span(NamedTuple):
    doing: str  # queued, staging or running
    start: float
    end: float
    attempt: int


def spans(database: Database, row: sa.Row[Any], now: float, position: int = 0) -> list[Span]:
    """What one instance has been doing since it was submitted."""
    its_own = _events_of(row, position)
    found, doing, since, attempt, has_run = [], "queued", row.submitted_at, 1, False
    for event in database.rows(its_own.order_by(events.c.id)):
        if event.kind in _THEN_IT_IS:
            found.append(Span(doing, since, event.at, attempt))
            doing, since = _THEN_IT_IS[event.kind], event.at
            has_run = has_run or event.kind in ("running", "retrying")
            if has_run and event.kind in ("retrying", "retried"):
                attempt, has_run = attempt + 1, False
    return [span for span in (*found, Span(doing, since, now, attempt)) if span.doing != "over"]


def time_spent(database: Database, row: sa.Row[Any], now: float) -> dict[str, float]:
    """Seconds in the queue, staging and running, of its first replica."""
    seconds = {"queued": 0.0, "staging": 0.0, "running": 0.0}
    for span in spans(database, row, now):
        seconds[span.doing] += span.end - span.start
    return seconds


def details(database: Database, row: sa.Row[Any], replica: int | None = None) -> View:
    """With its history, and its replicas: the one asked for, or a few, the failed first."""
    chosen = (
        sa.select(instances, replicas.c.variables)
        .join(
            replicas,
            (replicas.c.job == instances.c.job) & (replicas.c.number == instances.c.replica),
        )
        .where(instances.c.job == row.id)
        .order_by(instances.c.state != "failed", instances.c.position)
        .limit(max(SHOWN_REPLICAS, len(row.shape.get("members", ()))))
    )
    latest = events.select().filter_by(job=row.id).order_by(events.c.id.desc()).limit(SHOWN_EVENTS)
    if replica is not None:
        chosen = chosen.where(instances.c.replica == replica)
        latest = latest.where(sa.func.coalesce(events.c.replica, replica) == replica)
    with database.read() as connection:
        shown = {one.position: _instance(one) for one in connection.execute(chosen)}
        if not shown:
            raise NotFoundError(f"job {row.id} has no replica {replica}")

        def rows_of(table: sa.Table) -> Sequence[sa.Row[Any]]:
            query = table.select().where(table.c.job == row.id, table.c.instance.in_(shown))
            return connection.execute(query.order_by(*table.primary_key)).all()

        for attempt in rows_of(attempts):
            shown[attempt.instance]["attempts"].append(_attempt(attempt))
        for submission in rows_of(submissions):
            view = shown[submission.instance]["attempts"][submission.attempt - 1]
            view["submissions"].append(_submission(submission))
            is_up = submission.gate and submission.phase == Phase.SUBMITTED
            if is_up and shown[submission.instance]["role"]:
                shown[submission.instance]["address"] = address_of(submission.gate)
        happened = [_event(event) for event in connection.execute(latest)][::-1]
    entries = (one["address"] for one in shown.values() if one["role"] == row.shape.get("entry"))
    more = {"instances": list(shown.values()), "events": happened}
    return summary(row) | more | {"address": next(filter(None, entries), None)}


def _events_of(row: sa.Row[Any], position: int | None) -> sa.Select[Any]:
    """Of the whole job, or of one instance: in a service, each note starts with its label."""
    query, labels = events.select().filter_by(job=row.id), row.shape["members"]
    if position is None:
        return query
    replica, member = divmod(position, len(labels) or 1)
    is_own = events.c.replica == replica
    if labels:
        is_own &= events.c.text.startswith(f"{labels[member]}: ", autoescape=True)
    return query.where(events.c.replica.is_(None) | is_own)


def _instance(row: sa.Row[Any]) -> View:
    output = Output(**row.output) if row.output else None
    return {
        "replica": row.replica,
        "position": row.position,
        "state": row.state,
        "reason": row.reason,
        "cluster": row.cluster,
        "variables": row.variables,
        "role": row.role or None,
        "index": row.index,
        "health": row.health,
        "address": None,
        "output": output
        and {"size": output.size, "only_copy": None if output.digest else output.site},
        "attempts": [],
    }


def _attempt(row: sa.Row[Any]) -> View:
    times = {"started_at": row.started_at, "ended_at": row.ended_at}
    outcome = row.outcome or dict.fromkeys(("cause", "reason", "exit_code", "waited"))
    return {"number": row.number, "cluster": row.cluster, **times, **outcome, "submissions": []}


def _submission(row: sa.Row[Any]) -> View:
    submission = read_submission(row)
    return {
        "name": submission.name,
        "cluster": submission.cluster,
        "engine_id": submission.handle or None,
        "phase": submission.phase.name.lower(),
        "needs_server": submission.server_opens_gate,
        "slots": row.slots,
    }


def _event(row: sa.Row[Any]) -> View:
    return {"id": row.id, "at": row.at, "replica": row.replica, "kind": row.kind, "text": row.text}
