"""Routes about datasets."""

import time
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from skerry.control import events as ev
from skerry.control.catalogue import KEPT_FOR
from skerry.control.library import Library
from skerry.control.upkeep import Upkeep
from skerry.model.accounts import Role
from skerry.model.errors import NotFoundError, SkerryError
from skerry.model.fields import Text
from skerry.server.context import Asked, Call
from skerry.server.replies import Json

router = APIRouter(prefix="/v1")

PROGRESS_INTERVAL = 0.25


class NewDataset(BaseModel):
    name: Text
    source: Text = ""
    shown: Annotated[Text, Field(max_length=5000)] = ""  # the path that an upload was made of
    at: dict[Text, Text] = {}
    clusters: list[Text] | None = None  # empty for anywhere; None for as before


def library(call: Call) -> Library:
    return Library(call.services, call.control.queue.placement.staging, call.caller)


def _upkeep(call: Call) -> Upkeep:
    return Upkeep(call.services, call.control.queue.placement.staging)


@router.get("/datasets")
def listing(call: Asked, name: str | None = None) -> Json:
    return Json(library(call).listing(name))


@router.post("/datasets")
def add(call: Asked, new: NewDataset) -> Json:
    """What equals the latest version is that version."""
    call.note(new.name)
    if new.at:
        call.require(Role.ADMIN, "register a path on a cluster")
    return Json(library(call).add(new.name, new.source, new.shown, new.at, new.clusters))


@router.delete("/datasets/{name}")
def remove(call: Asked, name: str, cluster: str | None = None) -> Json:
    return Json(library(call).remove(name, cluster))


@router.post("/datasets/{name}/stage")
def stage(call: Asked, name: str, cluster: str, pin: bool | None = None) -> Json:
    """The transfer goes on whether or not anyone asks after its order."""
    call.note(cluster)
    return Json(library(call).stage(name, cluster, pin))


@router.get("/transfers/{order}")
def transfer(call: Asked, order: str) -> Json:
    """Waits a moment for its end. A server that has restarted knows no earlier order."""
    found = call.control.queue.placement.staging.orders.get(order)
    if not (found and found.transfer and found.tenant == call.caller.tenant):
        raise NotFoundError(f"there is no transfer {order!r}")
    found.asked_at = time.time()
    is_done = found.done.wait(PROGRESS_INTERVAL)
    if isinstance(found.news, ev.Refused):
        raise SkerryError(found.news.reason)
    delay = found.news.reason if isinstance(found.news, ev.Delayed) else ""
    return Json(found.transfer.view() | {"is_done": is_done, "delay": delay})


@router.post("/datasets/{name}/verify")
def verify(call: Asked, name: str, read: bool = False) -> Json:
    return Json(_upkeep(call).verify(call.caller, name, read))


@router.post("/gc")
def collect(call: Asked, idle_for: Annotated[float, Query(ge=0, le=1e12)] = KEPT_FOR) -> Json:
    drivers = call.services.fleet.seen_by(call.caller).values()
    return Json(_upkeep(call).collect([call.caller.tenant], drivers, idle_for))
