"""Routes about the server itself."""

import os

from fastapi import APIRouter

from skerry.server.context import Asked
from skerry.server.replies import Json

router = APIRouter(prefix="/v1/server")


@router.get("")
async def status(call: Asked) -> Json:
    context = call.context
    facts = {"running": True, "pid": os.getpid(), "version": context.version}
    if call.caller.is_admin:
        unfinished = sum(job.ended_at is None for job in list(call.control.queue.jobs.values()))
        facts |= {"home": str(context.home.path), "unfinished_jobs": unfinished}
    return Json(facts | {"started_at": context.started_at})


@router.post("/stop")
async def stop(call: Asked) -> Json:
    """Jobs go on, and the next server adopts them."""
    call.context.stopping.set()
    return await status(call)
