"""Routes about applied Kubernetes manifests."""

from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from skerry.control.applies.applies import Order
from skerry.model.fields import Name, Text
from skerry.model.job import Placement
from skerry.model.manifests import MAX_OBJECTS, read_manifests
from skerry.server.context import Asked, validated
from skerry.server.replies import Json

router = APIRouter(prefix="/v1")


class ManifestFile(BaseModel):
    name: str
    text: str


class Manifests(BaseModel):
    files: Annotated[list[ManifestFile], Field(min_length=1, max_length=MAX_OBJECTS)]
    placement: dict[str, Any] | None = None  # as in a job file
    origin: Text = ""
    dry_run: bool = False


@router.put("/applies/{name}")
def apply(call: Asked, name: Name, given: Manifests) -> Json:
    """Bring the clusters to these manifests, and remove what the last ones had besides."""
    manifests = read_manifests([(file.name, file.text) for file in given.files])
    placement = validated(Placement, given.placement) if given.placement else None
    order = Order(name, manifests, placement, given.origin, given.dry_run)
    return Json(call.control.applies.apply(call.caller, order))


@router.get("/applies")
def listing(call: Asked) -> Json:
    return Json(call.control.applies.status(call.caller))


@router.get("/applies/{name}")
def status(call: Asked, name: str) -> Json:
    return Json(call.control.applies.status(call.caller, name)[0])


@router.delete("/applies/{name}")
def delete(call: Asked, name: str) -> Json:
    return Json(call.control.applies.delete(call.caller, name))
