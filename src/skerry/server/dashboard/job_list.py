"""The Jobs page."""

from collections.abc import Sequence
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from skerry.control import views
from skerry.control.schema import instances, jobs
from skerry.model.errors import InvalidError
from skerry.model.states import State
from skerry.server.context import Call
from skerry.server.dashboard.access import Visiting
from skerry.server.dashboard.rendering import render

PAGE = 50
WAITING = (State.QUEUED, State.STAGING, State.HELD)
ACTIVE = (State.STARTING, State.RUNNING, State.CANCELLING)
_FILTERS: dict[str, Sequence[State]] = {
    **{state.value: [state] for state in State},
    "": (),
    "active": ACTIVE,
    "waiting": WAITING,
}

Words = Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")]
router = APIRouter()


@router.get("/jobs")
def page(
    call: Visiting,
    request: Request,
    q: Words = "",
    state: str = "",
    cluster: Words = "",
    user: Words = "",
    before: Annotated[int | None, Query(ge=0, lt=2**62)] = None,
) -> Response:
    if state not in _FILTERS:
        raise InvalidError(f"there is no state {state!r}")
    states, where = _FILTERS[state], _conditions(q, cluster, user)
    database, caller = call.services.database, call.caller
    if where:
        older = [*where, jobs.c.id < (2**62 if before is None else before)]
        ids = _walk(call, states, older, jobs.c.id.desc())
        found = views.listing(database, caller, where=[jobs.c.id.in_(ids)])
    else:
        found = views.listing(database, caller, states, before=before, limit=PAGE + 1)
    newer = [] if before is None else _walk(call, states, [*where, jobs.c.id >= before], jobs.c.id)
    counts = count_unfinished(call, [caller.tenant])
    return render(
        request,
        "jobs",
        jobs=with_reasons(call, found[:PAGE]),
        older=found[PAGE - 1]["id"] if len(found) > PAGE else None,
        has_newer=bool(newer),
        newer=newer[PAGE] if len(newer) > PAGE else None,
        active=sum(count for (_, one), count in counts.items() if one in ACTIVE),
        waiting=sum(count for (_, one), count in counts.items() if one in WAITING),
        clusters=sorted(call.services.fleet.seen_by(caller)),
        asked={"q": q, "state": state, "cluster": cluster, "user": user},
    )


def with_reasons(call: Call, listed: list[views.View]) -> list[views.View]:
    """Why a job waits is not stored, as it changes with every other job."""
    silent = [job for job in listed if job["state"] in WAITING and not job["reason"]]
    answers = (
        call.control.explanations.of_jobs([int(job["id"]) for job in silent]) if silent else []
    )
    for job, answer in zip(silent, answers, strict=True):
        job["reason"] = answer["reason"] if answer else ""
    return listed


def count_unfinished(call: Call, tenants: Sequence[str]) -> dict[tuple[str, str], int]:
    """By tenant and state."""
    query = (
        sa.select(jobs.c.tenant, jobs.c.state, sa.func.count().label("jobs"))
        .where(jobs.c.tenant.in_(tenants), jobs.c.state.in_(WAITING + ACTIVE))
        .group_by(jobs.c.tenant, jobs.c.state)
    )
    return {(row.tenant, row.state): row.jobs for row in call.services.database.rows(query)}


def _conditions(words: str, cluster: str, user: str) -> list[sa.ColumnElement[bool]]:
    where = [_matches(word) for word in words.split()]
    if cluster:
        where.append(jobs.c.id.in_(sa.select(instances.c.job).filter_by(cluster=cluster)))
    if user:
        where.append(jobs.c.user == user)
    return where


def _matches(word: str) -> sa.ColumnElement[bool]:
    found = jobs.c.name.icontains(word, autoescape=True) | (jobs.c.user == word)
    return found | (jobs.c.id == int(word)) if word.isdecimal() and len(word) < 19 else found


def _walk(
    call: Call,
    states: Sequence[State],
    where: list[sa.ColumnElement[bool]],
    order: sa.ColumnElement[Any],
) -> list[int]:
    """A page of ids and one more. Shown the tenant's index, SQLite would sort every match."""
    query = sa.select(jobs.c.id).where(jobs.c.state.in_(states) if states else sa.true(), *where)
    query = query.where(jobs.c.tenant + "" == call.caller.tenant).order_by(order).limit(PAGE + 1)
    return [row.id for row in call.services.database.rows(query)]
