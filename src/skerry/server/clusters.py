"""Routes about clusters."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from skerry.control.driver import FRESH_ENOUGH, Driver
from skerry.model.cluster import Cluster
from skerry.model.documents import parse_file
from skerry.model.errors import InvalidError
from skerry.model.room import Room
from skerry.server.context import Asked, Call, validated
from skerry.server.replies import Json

SURVEY_PATIENCE = 30.0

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
    fleet, caller = call.control.fleet, call.caller
    return Json(_views(call, fleet if caller.is_admin else fleet.seen_by(caller).values()))


@router.put("/clusters")
def put(call: Asked, entries: list[dict[str, Any]]) -> Json:
    """Add them, or change those of the same names."""
    given = [validated(Cluster, entry) for entry in entries]
    clusters = list({cluster.name: cluster for cluster in given}.values())
    call.note(", ".join(cluster.name for cluster in clusters))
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


@router.post("/clusters/{name}/refresh")
def refresh(call: Asked, name: str) -> Json:
    """Look at it now, however long that takes."""
    driver = call.control.fleet[name]
    driver.await_answer(SURVEY_PATIENCE)  # one that is under way may have begun too early
    driver.ask(max_age=0)
    driver.await_answer(SURVEY_PATIENCE)
    return Json(_views(call, [driver])[0])


@router.post("/clusters/{name}/check")
def check(call: Asked, name: str) -> Json:
    from skerry.control.images import registry_findings
    from skerry.engines.checks import findings

    driver = call.control.fleet[name]
    found = [*findings(driver.engine), *registry_findings(driver.cluster)]
    driver.ask(max_age=0)
    return Json([asdict(one) | {"advice": one.problem and one.advice} for one in found])


@router.post("/cluster-logins")
def logins(call: Asked, entry: dict[str, Any]) -> Json:
    """By host, the command that signs in to it from a terminal on the server's machine."""
    from skerry.sites.ssh import SshSite

    cluster = validated(Cluster, entry)
    hosts = [cluster.ssh] if cluster.ssh else cluster.host_names
    if not hosts:
        raise InvalidError(f"{cluster.name} is not reached over ssh, so it needs no login")
    sites = [SshSite(host, "~/", host, cluster.ssh_config, cluster.name) for host in hosts]
    return Json({site.name: command for site in sites if (command := site.login_command())})


@router.post("/cluster-suggestions")
def suggest(call: Asked, entry: dict[str, Any]) -> Json:
    """The entry that suits the hosts of an ssh cluster's entry."""
    from skerry.engines.suggestion import suggested_entry

    cluster = validated(Cluster, entry)
    if cluster.type != "ssh":
        raise InvalidError("give the entry of an ssh cluster")
    return Json(suggested_entry(cluster))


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
            "image_runtime": driver.survey and driver.survey.image_runtime,
            **({"entry": driver.given.to_json()} if call.caller.is_admin else {}),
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
