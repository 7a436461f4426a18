"""Routes about clusters."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ValidationError

from skerry.control.control import FRESH_ENOUGH
from skerry.control.driver import Driver
from skerry.model.cluster import Cluster
from skerry.model.documents import describe_faults, parse_file
from skerry.model.errors import InvalidError
from skerry.model.room import Room
from skerry.server.context import Asked, Call
from skerry.server.replies import Json

router = APIRouter(prefix="/v1")


class ClusterFile(BaseModel):
    name: str
    text: str


@router.post("/cluster-files")
def read_cluster_file(file: ClusterFile) -> Json:
    parsed, seen = parse_file(Cluster, file.text, file.name), set()
    for cluster, mapping in parsed:
        if cluster.name in seen:
            raise InvalidError(
                f"{file.name}:{mapping.line}: {cluster.name!r} is in this file twice"
            )
        seen.add(cluster.name)
    return Json([cluster.to_json() for cluster, _ in parsed])


@router.get("/clusters")
def listing(call: Asked) -> Json:
    call.control.fleet.refresh(FRESH_ENOUGH)
    return Json(_views(call, call.control.fleet))


@router.put("/clusters")
def put(call: Asked, entries: list[dict[str, Any]]) -> Json:
    """Add them, or change those of the same names."""
    try:
        clusters = list({c.name: c for c in map(Cluster.model_validate, entries)}.values())
    except ValidationError as error:
        raise InvalidError(describe_faults(error.errors())) from None
    call.control.put_clusters(clusters)
    return Json(_views(call, [call.control.fleet[cluster.name] for cluster in clusters]))


@router.delete("/clusters/{name}")
def remove(call: Asked, name: str, force: bool = False) -> Json:
    call.control.remove_cluster(name, force)
    return Json({})


@router.post("/clusters/{name}/drain")
def drain(call: Asked, name: str) -> Json:
    call.control.fleet.set_draining(name, True)
    return Json(_views(call, [call.control.fleet[name]])[0])


@router.post("/clusters/{name}/resume")
def resume(call: Asked, name: str) -> Json:
    call.control.fleet.set_draining(name, False)
    return Json(_views(call, [call.control.fleet[name]])[0])


def _views(call: Call, drivers: Iterable[Driver]) -> list[dict[str, Any]]:
    def view(driver: Driver) -> dict[str, Any]:
        state, reason = driver.health()
        nodes = call.control.scheduler.free_room(driver.name)
        absent = driver.survey.absent if driver.survey else {}
        return {
            "name": driver.name,
            "type": driver.cluster.type,
            "state": state,
            "reason": reason or "; ".join(f"{host}: {why}" for host, why in absent.items()),
            "labels": driver.cluster.labels,
            "total": _room([node.total for node in nodes]),
            "free": _room([node.free for node in nodes]),
            "free_disk": driver.survey and driver.survey.free_disk,
            "nodes": [
                {"name": n.name, "total": _room([n.total]), "free": _room([n.free])} for n in nodes
            ],
            "entry": driver.given.to_json(),
        }

    return call.control.loop.call(lambda: [view(driver) for driver in drivers])


def _room(rooms: list[Room]) -> dict[str, Any]:
    accelerators: Counter[str] = Counter()
    for devices in (devices for room in rooms for devices in room.devices):
        accelerators[devices.model or devices.kind] += len(devices.ids)
    return {
        "cpus": sum(room.millicpus for room in rooms) / 1000,
        "memory": sum(room.memory for room in rooms),
        "accelerators": accelerators,
    }
