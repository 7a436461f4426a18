"""Routes that move files: snapshots in, outputs out."""

import asyncio
import io
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Annotated

import anyio
from fastapi import APIRouter, Body, Query, Request
from pydantic import StringConstraints
from starlette.concurrency import run_in_threadpool
from starlette.responses import StreamingResponse

from skerry.artifacts.archive import CHUNK, HardLink, read_archive, write_archive
from skerry.artifacts.manifest import DIGEST, Manifest
from skerry.control.catalogue import GRACE
from skerry.control.records import Output
from skerry.model.errors import InvalidError, NotFoundError, SkerryError
from skerry.model.limits import MAX_MANIFEST_BYTES
from skerry.model.states import State
from skerry.model.units import format_size
from skerry.server.context import Asked, Call
from skerry.server.jobs import Replica
from skerry.server.replies import Json

router = APIRouter(prefix="/v1")
UPLOADS = ("/v1/trees", "/v1/packs")  # their bodies may be larger than other requests'

Digest = Annotated[str, StringConstraints(pattern=f"^{DIGEST.pattern}$")]


@router.get("/trees/{digest}")
def tree(call: Asked, digest: str) -> Json:
    catalogue, tenant, now = call.services.catalogue, call.caller.tenant, time.time()
    facts = catalogue.tree(tenant, digest)
    if facts and now - facts.used_at > GRACE / 2:  # or it could be swept before the submit
        catalogue.mark_used(tenant, digest, now)
    return Json({"is_stored": bool(facts and facts.is_whole)})


@router.post("/trees")
async def add_tree(
    call: Asked, request: Request, origin: Annotated[str, Query(max_length=100)] = ""
) -> Json:
    """The body is a manifest. The tree is whole if `missing`, a list of digests, is empty."""

    def add() -> list[str]:
        body = io.BytesIO()
        for chunk in _chunks(request):
            if body.write(chunk) and body.tell() > MAX_MANIFEST_BYTES:
                raise InvalidError(f"a manifest may be at most {format_size(MAX_MANIFEST_BYTES)}")
        store = call.services.catalogue.store(call.caller.tenant)
        return store.add_tree(Manifest.uploaded(body.getvalue()), origin and f"upload/{origin}")

    return Json({"missing": await run_in_threadpool(add)})


@router.post("/trees/{digest}")
def finish_tree(call: Asked, digest: str) -> Json:
    """After an upload: what the tree still lacks."""
    catalogue, tenant = call.services.catalogue, call.caller.tenant
    if not (facts := catalogue.tree(tenant, digest)):
        raise NotFoundError(f"there is no tree {digest!r}")
    store = catalogue.store(tenant)
    return Json({"missing": store.review(store.manifest(digest), facts.origin)})


@router.post("/missing")
def missing(call: Asked, digests: Annotated[list[Digest], Body(embed=True)]) -> Json:
    """Which of these files the store lacks."""
    return Json({"missing": call.services.catalogue.store(call.caller.tenant).lacking(digests)})


@router.post("/packs")
async def add_pack(call: Asked, request: Request) -> Json:
    """The body is a tar stream. Its files are stored under the digests that they really have."""

    def add() -> int:
        store = call.services.catalogue.store(call.caller.tenant)
        files = (m for m in read_archive(_chunks(request)) if not isinstance(m[0], HardLink))
        with store.adding():
            return sum(1 for _ in store.add_files(files, anew=True))

    return Json({"files": await run_in_threadpool(add)})


@router.get("/jobs/{job}/output")
def output(
    call: Asked,
    job: str,
    replica: Replica = None,
    include: Annotated[list[str] | None, Query()] = None,
) -> StreamingResponse:
    """A tar stream. Each replica of several has a folder named for its number."""
    row, outputs = call.job(job), call.services.outputs
    if (replica or 0) >= row.shape["replicas"]:
        raise InvalidError(f"job {row.id} has no replica {replica}")
    parts = outputs.parts(row.id, replica, _live_outputs(call, row.id))
    if not parts and not State(row.state).is_final:
        raise SkerryError(f"job {row.id} is {row.state}, and has no output yet")
    chunks = write_archive(outputs.members(call.caller.tenant, parts, True, include or ()))
    first = next(chunks)  # a failure so far can still be told as one
    size = 0 if include else sum(part.output.size for part in parts)
    return StreamingResponse(
        chain([first], chunks), media_type="application/x-tar", headers={"skerry-size": str(size)}
    )


def _live_outputs(call: Call, job_id: int) -> dict[int, Output]:
    """Of the instances that run. Where hosts share no folder, that of rank 0."""
    job, found = call.control.queue.jobs.get(job_id), {}
    for instance in job.instances if job else ():
        with suppress(SkerryError):
            _, submission = call.control.running.find(job_id, instance.position)
            site = call.services.fleet[submission.cluster].engine.site_of(submission.slots[0])
            found[instance.position] = Output(0, "", submission.cluster, site.name)
    return found


def _chunks(request: Request) -> Iterator[bytes]:
    """The body, for a worker thread. Each chunk arrives while the last is worked on."""
    stream, loop = request.stream(), anyio.from_thread.run_sync(asyncio.get_running_loop)

    async def next_chunk() -> bytes:
        parts, size = [], 0
        while size < CHUNK and (part := await anext(stream, b"")):
            parts.append(part)
            size += len(part)
        return b"".join(parts)

    coming = asyncio.run_coroutine_threadsafe(next_chunk(), loop)
    try:
        while chunk := coming.result():
            coming = asyncio.run_coroutine_threadsafe(next_chunk(), loop)
            yield chunk
    finally:
        coming.cancel()
