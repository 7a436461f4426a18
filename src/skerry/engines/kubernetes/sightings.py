"""What a Job, its pods and their Events say of a submission. No I/O."""

from collections.abc import Mapping, Sequence

from skerry.engines.kubernetes.manifests import QUEUE, RANK, REPLACEMENT, RESUMES
from skerry.model.pods import CONTAINER
from skerry.model.states import Cause, Outcome
from skerry.sites.kubernetes import obstacles
from skerry.sites.kubernetes.obstacles import Obstacle, condition, container_states, has_ended
from skerry.sites.kubernetes.specs import Object


def rank_of(pod: Object) -> int:
    return int(pod["metadata"].get("annotations", {}).get(RANK, 0))


def is_leaving(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def is_saving(pod: Object) -> bool:
    """It has `resume`, and was told to go: its grace period is for its checkpoint."""
    return is_leaving(pod) and RESUMES in pod["metadata"].get("annotations", {})


def end_of(pod: Object) -> Object | None:
    """How the wrapper ended. A short pod may never be seen running, and a sidecar may stay."""
    statuses = pod["status"].get("containerStatuses") or ()
    return next((s["state"].get("terminated") for s in statuses if s["name"] == CONTAINER), None)


def is_live(pod: Object) -> bool:
    return not has_ended(pod) and not end_of(pod)


def fault(job: Object | None, pods: Sequence[Object]) -> Outcome | None:
    """When one pod fails, the Job deletes the others: so causes come before their effects."""
    for cause_of in (_disruption, _failure):
        if outcome := next(filter(None, map(cause_of, pods)), None):
            return outcome
    if job is None or is_leaving(job):
        return Outcome(Cause.STOPPED, "its Kubernetes Job was deleted")
    if job["spec"].get("suspend") and job["metadata"]["generation"] > 1 and pods:
        return Outcome(Cause.LOST, "its queue took its room back")
    if leaving := next((pod for pod in pods if is_leaving(pod) and not _is_done(pod)), None):
        return Outcome(Cause.LOST, f"the pod of rank {rank_of(leaving)} was deleted")
    if condition(job, "Failed") and all(map(_is_done, pods)):
        return Outcome(Cause.LOST, "one of its pods was deleted")
    return None


def obstacle(
    job: Object, pods: Sequence[Object], warnings: Mapping[str, Object]
) -> Obstacle | None:
    """The worst of what keeps it from starting. `warnings` has the last one for each uid."""
    count = job["spec"]["parallelism"]
    if job["spec"].get("suspend"):
        queue = job["metadata"]["labels"].get(QUEUE)
        return Obstacle(f"Kueue has yet to admit it from {queue}" if queue else "it is suspended")
    found = [obstacles.of_pod(pod, warnings.get(pod["metadata"]["uid"])) for pod in pods]
    if len(pods) < count:
        found.append(obstacles.of_job(warnings.get(job["metadata"]["uid"]), count))
    return max(filter(None, found), key=lambda one: one.is_lasting, default=None)


def _is_done(pod: Object) -> bool:
    return bool((end := end_of(pod)) and not end["exitCode"])


def _disruption(pod: Object) -> Outcome | None:
    status, node = pod["status"], pod["spec"].get("nodeName", "its node")
    said = status.get("message", "")
    if _is_done(pod):
        return None
    if any(end.get("reason") == "OOMKilled" for end in container_states(pod, "terminated")):
        return Outcome(Cause.CRASH, f"rank {rank_of(pod)} ran out of memory", 137)
    if status.get("reason") == "Evicted" and "exceeds" in said:  # a limit of its own
        return Outcome(Cause.CRASH, said)
    if target := condition(pod, "DisruptionTarget"):
        why = target.get("message") or target["reason"]
        return Outcome(Cause.LOST, f"Kubernetes took rank {rank_of(pod)} off {node}: {why}")
    if status.get("phase") == "Failed" and status.get("reason"):  # OutOfcpu, Shutdown and so on
        return Outcome(Cause.LOST, f"{node} gave up rank {rank_of(pod)}: {said}")
    return None


def _failure(pod: Object) -> Outcome | None:
    end = end_of(pod)
    if is_leaving(pod) or is_live(pod) or _is_done(pod):
        return None
    said = obstacles.last_words(pod)
    if REPLACEMENT in said:
        return Outcome(Cause.LOST, f"Kubernetes replaced the pod of rank {rank_of(pod)}")
    return Outcome(Cause.EXIT, said, end["exitCode"] if end else 1)
