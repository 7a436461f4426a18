"""Why a pod does not start. Kubernetes tells it in three places, and some of it only in Events."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from skerry.model.quantities import quantity
from skerry.sites.kubernetes.specs import Object

_NO_SUCH_IMAGE = re.compile(
    r"not found|manifest unknown|denied|unauthorized|forbidden|no match for platform", re.IGNORECASE
)
_QUOTA = re.compile(r"exceeded quota: .*requested: (\S+), used: \S+, limited: (\S+)")
_BAD_NAMES = ("InvalidImageName", "ErrImageNeverPull")
_PULLS = ("ErrImagePull", "ImagePullBackOff")


class Obstacle(NamedTuple):
    text: str
    is_lasting: bool = False  # waiting will not help
    kind: Literal["room", "image", ""] = ""


def condition(thing: Object, kind: str, status: str = "True") -> Object | None:
    conditions = thing.get("status", {}).get("conditions") or ()
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, status)), None)


def container_states(pod: Object, state: str) -> Iterator[Object]:
    """Of those of its containers that are `waiting`, `running` or `terminated`."""
    for key in ("initContainerStatuses", "containerStatuses"):
        for container in pod["status"].get(key) or ():
            if state in container["state"]:
                yield container["state"][state]


def is_finished(job: Object | None) -> bool:
    """It will make no more pods."""
    return job is None or any(condition(job, end) for end in ("Complete", "Failed"))


def has_ended(pod: Object) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def standing_warnings(events: Iterable[Object]) -> dict[str, Object]:
    """By the uid of what they are about. Any later Event, such as `Pulling`, ends a warning."""

    def age(event: Object) -> tuple[str, str]:
        return event.get("lastTimestamp") or "", event["metadata"]["resourceVersion"].zfill(20)

    last = {event["involvedObject"].get("uid", ""): event for event in sorted(events, key=age)}
    return {uid: event for uid, event in last.items() if event.get("type") == "Warning"}


def of_job(warning: Object | None, num_pods: int) -> Obstacle | None:
    """For a Job that lacks pods. It has no condition that says so."""
    if not warning or warning["reason"] != "FailedCreate":
        return None
    text = re.sub(r'^.*?Error creating: ((pods|Pod) "[^"]*" is )?', "", warning["message"])
    if quota := _QUOTA.search(text):
        wanted, allowed = (dict(re.findall(r"([^,=]+)=([^,]+)", part)) for part in quota.groups())
        is_too_large = any(
            quantity(amount) * num_pods > quantity(allowed[name]) for name, amount in wanted.items()
        )
        return Obstacle(text.removeprefix("forbidden: "), is_too_large)
    if "less than or equal to cpu limit" in text:  # the namespace's default, as ours set none
        return Obstacle(f"{text}; give the container a higher one under the cluster's `pod`", True)
    is_lasting = (
        text.startswith(("forbidden", "invalid")) and "status unknown for quota" not in text
    )
    return Obstacle(text.removeprefix("forbidden: "), is_lasting or "denied the request" in text)


def of_pod(pod: Object, warning: Object | None) -> Obstacle | None:
    if pod["status"].get("phase") != "Pending":
        return None
    if unplaced := condition(pod, "PodScheduled", "False"):
        text = re.split(r"\.? (?:no new claims|preemption:)", unplaced.get("message", ""))[0]
        lacks_claim = bool(re.search(r'persistentvolumeclaim "\S+" not found', text))
        return Obstacle(text, lacks_claim, "" if lacks_claim else "room")
    for waiting in container_states(pod, "waiting"):
        reason, text = waiting.get("reason"), waiting.get("message", "")
        if reason in _BAD_NAMES + _PULLS:
            is_lasting = reason in _BAD_NAMES or bool(_NO_SUCH_IMAGE.search(text))
            return Obstacle(f"cannot pull the image: {text}", is_lasting, "image")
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
