"""Running small pods of Skerry's own, and waiting for them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from skerry.model.errors import SkerryError, UnreachableError
from skerry.sites.kubernetes import obstacles
from skerry.sites.kubernetes.api import Api
from skerry.sites.kubernetes.obstacles import Obstacle
from skerry.sites.kubernetes.specs import Object

_OWNER = "batch.kubernetes.io/controller-uid"


class StuckError(SkerryError):
    def __init__(self, obstacle: Obstacle) -> None:
        super().__init__(obstacle.text)
        self.obstacle = obstacle


def await_pod(
    api: Api, job: Object, is_done: Callable[[Object], bool], patience: float, grace: float
) -> Object:
    """The Job's pod, once `is_done`. An obstacle that may pass is given `grace` seconds to."""
    began_at, stuck_at, pause = time.monotonic(), None, 0.05
    of_job = f"{_OWNER}={job['metadata']['uid']}"
    while (now := time.monotonic()) < began_at + patience:
        pod = next(iter(api.items(api.path("pods"), labelSelector=of_job)), None)
        if pod and is_done(pod):
            return pod
        if pod and obstacles.has_ended(pod):
            raise StuckError(Obstacle(obstacles.last_words(pod), _is_at_fault(pod)))
        if not pod and obstacles.is_finished(api.find(api.path("jobs", job["metadata"]["name"]))):
            raise StuckError(Obstacle("its pod was deleted"))
        uid = (pod or job)["metadata"]["uid"]
        events = api.items(api.path("events"), fieldSelector=f"involvedObject.uid={uid}")
        warning = obstacles.standing_warnings(events).get(uid)
        if obstacle := obstacles.of_pod(pod, warning) if pod else obstacles.of_job(warning, 1):
            stuck_at = stuck_at or now
            if obstacle.is_lasting or now - stuck_at >= grace:
                raise StuckError(obstacle)
        time.sleep(pause := min(pause * 1.2, 2))
    raise UnreachableError(f"its pod was not ready after {patience:g} s")


def owner_of(pod: Object) -> str:
    """The uid of its Job."""
    return str(pod["metadata"]["labels"].get(_OWNER))


def _is_at_fault(pod: Object) -> bool:
    """Rather than its node, which may have turned it away or evicted it."""
    return not pod["status"].get("reason") and not obstacles.condition(pod, "DisruptionTarget")


@contextmanager
def started(api: Api, manifest: Object) -> Iterator[Object]:
    """The Job, which is removed afterwards."""
    job = api.create(api.path("jobs"), manifest)
    try:
        yield job
    finally:
        with suppress(UnreachableError):  # then it removes itself
            api.delete(api.path("jobs", job["metadata"]["name"]))


def has_succeeded(pod: Object) -> bool:
    """Its container's word comes a second or two before its own."""
    states = pod["status"].get("containerStatuses") or [{"state": {}}]
    return bool(states[0]["state"].get("terminated", {}).get("exitCode") == 0)
