"""Routes about jobs that exist."""

import time
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from skerry.control import views
from skerry.model.errors import InvalidError
from skerry.model.limits import MAX_JOBS_PER_SUBMIT, MAX_REPLICAS
from skerry.model.sources import tree_source
from skerry.model.states import State
from skerry.server.context import Asked
from skerry.server.replies import Json

router = APIRouter(prefix="/v1")

Replica = Annotated[int | None, Query(ge=0, le=2 * MAX_REPLICAS)]
Patience = Annotated[float, Field(ge=0, le=60)]


class Several(BaseModel):
    jobs: Annotated[list[str], Field(min_length=1, max_length=MAX_JOBS_PER_SUBMIT)]
    patience: Patience = 0


class Retry(BaseModel):
    secrets: dict[str, str] = {}
    work_folders: dict[str, str] = {}  # the digests of newer snapshots


@router.get("/jobs")
def listing(
    call: Asked,
    state: Annotated[list[State] | None, Query()] = None,
    name: str | None = None,
    before: Annotated[int | None, Query(ge=0, lt=2**62)] = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> Json:
    """The newest first; `before` an id gives the next page."""
    return Json(
        views.listing(call.services.database, call.caller, state or (), name, before, limit)
    )


@router.post("/wait")
async def wait(call: Asked, asked: Several) -> Json:
    """Their summaries, once all have ended or `patience` seconds have passed."""
    deadline = time.monotonic() + asked.patience
    rows = await call.jobs(asked.jobs)
    while live := [row.id for row in rows if not State(row.state).is_final]:
        if time.monotonic() >= deadline or call.context.stopping.is_set():
            break
        with call.context.bell.listen(live[-1:]) as listener:  # the last is likely to end last
            while not State((await call.jobs([str(live[-1])]))[0].state).is_final:
                left = deadline - time.monotonic()
                if left <= 0 or call.context.stopping.is_set():
                    break
                await listener.next_ring(left)
        fresh = {row.id: row for row in await call.jobs(list(map(str, live)))}
        rows = [fresh.get(row.id, row) for row in rows]
    return Json([views.summary(row) for row in rows])


@router.post("/reliance")
async def reliance(call: Asked, asked: Several) -> Json:
    """What the jobs still need the server's machine for; nothing once they can do without it."""
    deadline = time.monotonic() + asked.patience
    ids = [row.id for row in await call.jobs(asked.jobs)]
    with call.context.bell.listen(ids) as listener:
        while True:
            need, is_passing = await run_in_threadpool(call.control.explanations.reliance, ids)
            if not is_passing or not await listener.next_ring(deadline - time.monotonic()):
                return Json({"needs_server_because": need or None})


@router.get("/jobs/{job}")
def status(call: Asked, job: str, replica: Replica = None) -> Json:
    row = call.job(job)
    view = views.details(call.services.database, row, replica)
    if not view["reason"] and row.state in (State.QUEUED, State.STAGING, State.HELD):
        explanation = call.control.explanations.of_job(row.id, replica) or {}
        view |= {"reason": explanation.get("reason", ""), "moving": explanation.get("moving", [])}
    return Json(view)


@router.get("/jobs/{job}/explanation")
def explanation(call: Asked, job: str, replica: Replica = None) -> Json:
    row = call.job(job)
    live = call.control.explanations.of_job(row.id, replica) if row.state != State.RUNNING else None
    return Json(live or views.past_placement(call.services.database, row))


@router.get("/jobs/{job}/profile")
def profile(call: Asked, job: str) -> Json:
    row = call.job(job)
    seconds = views.time_spent(call.services.database, row, time.time())
    reports = call.services.logs.profile(row.id)
    return Json({"job": views.summary(row), "seconds": seconds, "reports": reports})


@router.post("/jobs/{job}/cancel")
def cancel(call: Asked, job: str, replica: Replica = None) -> Json:
    """Returns once the wish is recorded. The job is `cancelling` until its end is confirmed."""
    job_id = call.job(job).id
    call.control.cancel([job_id], replica, call.caller)
    return Json(views.summary(call.job(str(job_id))))


@router.post("/cancel")
def cancel_several(call: Asked, asked: Several, replica: Replica = None) -> Json:
    """All of them or none, in one transaction."""
    rows = views.find_jobs(call.services.database, call.caller, asked.jobs)
    for row in rows:
        call.require_own(row)
    ids = [row.id for row in rows]
    call.note(", ".join(map(str, ids)))
    call.control.cancel(ids, replica, call.caller)
    return Json({})


@router.post("/jobs/{job}/release")
def release(call: Asked, job: str) -> Json:
    job_id = call.job(job).id
    call.control.release(job_id)
    return Json(views.summary(call.job(str(job_id))))


@router.get("/jobs/{job}/retry")
def retry_needs(call: Asked, job: str) -> Json:
    """The secrets that a retry has to bring, and the work folders that it may."""
    jobs = call.control.retriable(call.job(job).id)
    names = {name for one in jobs for variant in one.spec.variants() for name in variant.secrets}
    folders = {one.work_folder for one in jobs if one.work_folder}
    return Json({"secrets": sorted(names), "work_folders": sorted(folders)})


@router.post("/jobs/{job}/retry")
def retry(call: Asked, job: str, asked: Retry) -> Json:
    for digest in asked.work_folders.values():
        if not call.services.catalogue.is_uploaded(call.caller.tenant, digest):
            raise InvalidError(f"the tree {digest!r} has not been uploaded")
    sources = {folder: tree_source(digest) for folder, digest in asked.work_folders.items()}
    ids = call.control.retry(call.job(job).id, asked.secrets, sources)
    return Json({"ids": [str(one) for one in ids]})
