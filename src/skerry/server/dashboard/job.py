"""A job's page: what it is doing and why, and then one of several panels."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

import sqlalchemy as sa
from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from skerry.control import views
from skerry.control.schema import jobs
from skerry.formats.job_text import job_text
from skerry.model.errors import InvalidError, NotFoundError, SkerryError
from skerry.model.states import State
from skerry.server.context import Call
from skerry.server.dashboard import outputs
from skerry.server.dashboard.access import Visiting
from skerry.server.dashboard.actions import may_steer
from skerry.server.dashboard.graph import graph_of
from skerry.server.dashboard.job_list import WAITING
from skerry.server.dashboard.liveness import is_kept
from skerry.server.dashboard.rank_tables import tables_of
from skerry.server.dashboard.rendering import render
from skerry.server.jobs import Replica
from skerry.storage.profile.summary import summarise
from skerry.storage.profile.verdicts import verdicts

SITE_INTERVAL = 10  # seconds between looks at a running job's site

Values = dict[str, Any]
router = APIRouter()


@dataclass(frozen=True)
class _Subject:
    """The job, and the instance of it that the page is about."""

    call: Call
    row: sa.Row[Any]
    spec: dict[str, Any]
    instance: views.View
    position: int
    may_steer: bool


@router.get("/jobs/{job}")
def page(
    call: Visiting,
    request: Request,
    job: str,
    path: outputs.Path,
    tab: str = "log",
    replica: Replica = None,
    member: str = "",
    attempt: int | None = None,
    rank: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    database, row = call.services.database, call.job(job)
    view = views.details(database, row)
    chosen = view if replica is None else views.details(database, row, replica)
    replica, labels = chosen["instances"][0]["replica"], view["members"] or [""]
    if view["members"] and view["replicas"] > 1:
        chosen = views.details(database, row, replica)  # with all of its instances
    members = _members(labels, [one for one in chosen["instances"] if one["replica"] == replica])
    if member and member not in members:
        raise NotFoundError(f"job {row.id} has no instance {member!r}")
    member = member or labels[0]
    instance, position = members[member], replica * len(labels) + labels.index(member)
    spec = database.rows(sa.select(jobs.c.spec).filter_by(id=row.id))[0].spec
    subject = _Subject(call, row, spec, instance, position, may_steer(call, row.id))
    panels: dict[str, Callable[[], Values]] = {
        "log": lambda: _log(subject, attempt, rank),
        "output": lambda: _output(subject, request, path),
        "profile": lambda: _profile(subject, request),
        "tables": lambda: _tables(subject, request),
        "history": lambda: _history(chosen["events"]),
        "file": lambda: _file(subject),
    }
    if tab not in panels:
        raise InvalidError(f"a job's page has no tab {tab!r}")
    is_waiting = instance["state"] in WAITING
    is_placed = instance["attempts"] and not is_waiting
    return render(
        request,
        "job",
        job=view,
        spec=spec,
        instance=instance,
        position=position,
        member=member,
        members=members,
        is_final=State(row.state).is_final,
        may_steer=subject.may_steer,
        has_tables=any(map(_has_npus, members.values())),
        outlook=call.control.explanations.of_job(row.id, replica) if is_waiting else None,
        placement=views.past_placement(database, row, position)["reason"] if is_placed else None,
        spans=views.spans(database, row, time.time(), position),
        graph=graph_of(call, row.id),
        tab=tab,
        panel=panels[tab](),
    )


def _members(labels: list[str], instances: list[views.View]) -> dict[str, views.View]:
    """One replica's instances by label, in their own order. A plain job's has no label."""
    ordered = sorted(instances, key=lambda instance: instance["position"])
    return dict(zip(labels, ordered, strict=True))


def _has_npus(instance: views.View) -> bool:
    submissions = (one for attempt in instance["attempts"] for one in attempt["submissions"])
    devices = (one["slots"][0]["devices"] for one in submissions)
    return any(one and one["vendor"] == "ascend" for one in devices)


def _log(subject: _Subject, attempt: int | None, rank: int) -> Values:
    """The script fetches the lines, so that a slow site does not hold up the page."""
    streams, _ = subject.call.services.logs.streams(subject.row.id, subject.position)
    attempts = sorted({stream.attempt for stream in streams})
    attempt = attempt or max(attempts, default=None)
    ranks = sorted({stream.rank for stream in streams if stream.attempt == attempt})
    return {
        "attempts": attempts,
        "ranks": ranks,
        "chosen": {"instance": subject.position, "attempt": attempt, "rank": rank},
    }


def _output(subject: _Subject, request: Request, path: str) -> Values:
    instance = subject.instance
    key = f"output {subject.position} {instance['state']} {len(instance['attempts'])}"
    key += f" {instance['output'] and instance['output']['size']} {quote(os.fsencode(path))}"
    if is_kept(request, key):
        return {"key": key, "is_kept": True}
    folder = outputs.folder(subject.call, subject.row.id, instance["replica"], path)
    return {"key": key, "is_kept": False, "folder": folder, "path": path}


def _profile(subject: _Subject, request: Request) -> Values:
    services, row, now = subject.call.services, subject.row, time.time()
    key = f"profile {row.state} {row.ended_at or int(now / SITE_INTERVAL)}"
    if is_kept(request, key):
        return {"key": key, "is_kept": True}
    summary = summarise(
        services.logs.profile(row.id), views.time_spent(services.database, row, now)
    )
    return {"key": key, "is_kept": False, "summary": summary, "verdicts": verdicts(summary)}


def _tables(subject: _Subject, request: Request) -> Values:
    state = subject.instance["state"]
    key = f"tables {subject.position} {state} {int(time.time() / SITE_INTERVAL)}"
    panel = {"key": key, "is_kept": is_kept(request, key), "tables": [], "problem": ""}
    if panel["is_kept"] or state != State.RUNNING:
        return panel
    try:
        return panel | {"tables": tables_of(subject.call, subject.row.id, subject.position)}
    except SkerryError as error:
        return panel | {"problem": str(error)}


def _history(events: list[views.View]) -> Values:
    return {"events": events, "is_cut": len(events) >= views.SHOWN_EVENTS}


def _file(subject: _Subject) -> Values:
    """People put keys under `envs` too, so only those who may steer the job see the values."""

    def shown(spec: dict[str, Any]) -> dict[str, Any]:
        given = {key: value for key, value in spec.items() if value not in (None, {}, [])}
        if "envs" in given and not subject.may_steer:
            given["envs"] = dict.fromkeys(given["envs"], "(hidden)")
        for key in given.keys() & {"per_cluster", "roles"}:
            given[key] = {name: shown(variant) for name, variant in given[key].items()}
        return given

    return {"text": job_text([shown(subject.spec)])}
