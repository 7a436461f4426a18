"""Why a pod does not start. Kubernetes tells it in three places, and some of it only in Events."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from skerry.model.quantities import quantity

Object = dict[str, Any]

_NO_SUCH_IMAGE = re.compile(
    r"not found|manifest unknown|denied|unauthorized|forbidden|no match for platform", re.IGNORECASE
)
_QUOTA = re.compile(r"exceeded quota: .*requested: (\S+), used: \S+, limited: (\S+)")
_BAD_NAMES = ("InvalidImageName", "ErrImageNeverPull")
_PULLS = ("ErrImagePull", "ImagePullBackOff")


class Obstacle(NamedTuple):
    text: str
    is_lasting: bool = False  # waiting will not help


def condition(thing: Object, kind: str, status: str = "True") -> Object | None:
    conditions = thing.get("status", {}).get("conditions") or ()
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, status)), None)


def container_states(pod: Object, state: str) -> Iterator[Object]:
    """Of those of its containers that are `waiting`, `running` or `terminated`."""
    for key in ("initContainerStatuses", "containerStatuses"):
        for container in pod["status"].get(key) or ():
            if state in container["state"]:
                yield container["state"][state]


def has_ended(pod: Object) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def of_job(warning: Object | None, num_pods: int) -> Obstacle | None:
    """For a Job that lacks pods. It has no condition that says so."""
    if not warning or warning["reason"] != "FailedCreate":
        return None
    text = re.sub(r'^.*?Error creating: (pods "[^"]*" is )?', "", warning["message"])
    if quota := _QUOTA.search(text):
        wanted, allowed = (dict(re.findall(r"([^,=]+)=([^,]+)", part)) for part in quota.groups())
        is_too_large = any(
            quantity(amount) * num_pods > quantity(allowed[name]) for name, amount in wanted.items()
        )
        return Obstacle(text.removeprefix("forbidden: "), is_too_large)
    is_lasting = text.startswith("forbidden") and "status unknown for quota" not in text
    return Obstacle(text.removeprefix("forbidden: "), is_lasting or "denied the request" in text)


def of_pod(pod: Object, warning: Object | None) -> Obstacle | None:
    if pod["status"].get("phase") != "Pending":
        return None
    if unplaced := condition(pod, "PodScheduled", "False"):
        text = re.split(r"\.? (?:no new claims|preemption:)", unplaced.get("message", ""))[0]
        return Obstacle(text, bool(re.search(r'persistentvolumeclaim "\S+" not found', text)))
    for waiting in container_states(pod, "waiting"):
        reason, text = waiting.get("reason"), waiting.get("message", "")
        if reason in _BAD_NAMES + _PULLS:
            is_lasting = reason in _BAD_NAMES or bool(_NO_SUCH_IMAGE.search(text))
            return Obstacle(f"cannot pull the image: {text}", is_lasting)
        if reason not in ("ContainerCreating", "PodInitializing"):
            return Obstacle(text or str(reason), "runAsNonRoot" in text)
    if warning and warning["reason"] != "FailedScheduling":
        text = f"on {pod['spec'].get('nodeName')}: {warning['message']}"
        return Obstacle(text, "hostPath type check failed" in text)
    return None


def last_words(pod: Object) -> str:
    """Of a pod that has failed."""
    for end in container_states(pod, "terminated"):
        if end["exitCode"]:
            said = " ".join(end.get("message", "").split())[-500:]
            return said or f"its container exited with code {end['exitCode']}"
    return str(pod["status"].get("message", "its pod failed"))
