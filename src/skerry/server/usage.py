"""The route that says who used how much."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from skerry.control import usage
from skerry.server.context import Asked
from skerry.server.replies import Json

router = APIRouter(prefix="/v1")

Group = Literal["tenant", "user", "cluster", "model"]
Moment = Annotated[float, Query(ge=0, le=2**40)]


@router.get("/usage")
def report(
    call: Asked,
    by: Annotated[list[Group], Query()] = ["tenant", "user", "cluster"],  # noqa: B006
    since: Moment = 0,
    until: Moment = 2**40,
) -> Json:
    """Of the caller's tenant; for an admin, of all. Times are seconds since 1970."""
    tenant = None if call.caller.is_admin else call.caller.tenant
    groups, until = list(dict.fromkeys(by)), min(until, time.time())
    return Json(usage.report(call.services.database, groups, since, until, tenant))
