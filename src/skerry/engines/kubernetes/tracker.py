"""Follows all of a namespace's submissions with three watches, however many there are."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from skerry.engines.engine import Sighting
from skerry.engines.kubernetes import sightings
from skerry.engines.kubernetes.manifests import SUBMISSION
from skerry.engines.kubernetes.mirror import Mirror
from skerry.model.states import Cause, Outcome
from skerry.sites.kubernetes import obstacles
from skerry.sites.kubernetes.api import Api
from skerry.sites.kubernetes.chores import owner_of
from skerry.sites.kubernetes.specs import Object, merged

# A pod that outstays its grace period by this long is on a node that the API has lost. That node
# may still see the folder, so the pod is told through the folder to end, and given as long again.
OVERDUE = 15.0
WATCH_LAG = 30.0  # a Job that the watch has not shown by then is looked for afresh
REMEMBERED_FOR = 300.0
_DELETED = {"metadata": {"deletionTimestamp": ""}}


@dataclass
class _Memory:
    """What the API no longer shows of a Job. Its name may be used again, and its uid never."""

    uid: str
    pods: dict[str, Object] = field(default_factory=dict)  # each as it was last seen
    fault: Outcome | None = None


class Tracker:
    def __init__(
        self, api: Api, patience: float, wake: Callable[[], None], fence: Callable[[str], None]
    ) -> None:
        """`patience` is how long a pod may hold room while something keeps it from starting."""
        self._patience, self._wake, self._fence = patience, wake, fence
        self._jobs = Mirror(
            api, api.path("jobs"), _slim, lambda _: wake(), labelSelector=SUBMISSION
        )
        self._pods = Mirror(api, api.path("pods"), _slim, self._saw, labelSelector=SUBMISSION)
        self._events = Mirror(api, api.path("events"), _if_ours, self._heard)
        self._lock = threading.Lock()
        self._expected: dict[str, float] = {}  # accepted, and not yet seen
        self._memories: dict[str, _Memory] = {}
        self._clocks: dict[tuple[str, str], float] = {}
        self._ticking: dict[tuple[str, str], float] = {}

    def expect(self, job: Object) -> None:
        """A watch lags, and a Job that a poll left out would count as ended."""
        self._expected[_submission(job)] = time.monotonic()
        self._memory(_submission(job), job["metadata"]["uid"])

    def pod(self, name: str, rank: int) -> str | None:
        mine = [pod for pod in self._pods.read() if _submission(pod) == name]
        live = (p for p in mine if sightings.rank_of(p) == rank and sightings.is_live(p))
        return next((pod["metadata"]["name"] for pod in live), None)

    def close(self) -> None:
        for mirror in (self._jobs, self._pods, self._events):
            mirror.drop()

    def poll(self) -> dict[str, Sighting]:
        with self._lock:
            expected = dict(self._expected)
            is_late = any(time.monotonic() - at > WATCH_LAG for at in expected.values())
            if is_late:
                self.close()
            jobs = {_submission(job): job for job in self._jobs.read()}
            for name in list(expected):
                job, memory = jobs.get(name), self._memories.get(name)
                if is_late or (job and memory and job["metadata"]["uid"] == memory.uid):
                    del expected[name], self._expected[name]
            pods = defaultdict(list)
            for pod in self._pods.read():
                pods[_submission(pod)].append(pod)
            warnings = obstacles.standing_warnings(filter(None, self._events.read()))

            seen = dict.fromkeys(expected, Sighting())
            for name in {*jobs, *pods, *self._memories}.difference(self._expected):
                seen[name] = self._sight(name, jobs.get(name), pods[name], warnings)
            self._clocks, self._ticking = self._ticking, {}
            return seen

    def _sight(
        self, name: str, job: Object | None, pods: list[Object], warnings: Mapping[str, Object]
    ) -> Sighting:
        memory = self._memory(name, job["metadata"]["uid"] if job else "")
        own = [pod for pod in pods if owner_of(pod) == memory.uid]
        present = {pod["metadata"]["uid"]: pod for pod in own}
        memory.pods |= present
        # A pod may have gone while the watch was broken.
        ever = [
            pod if uid in present or not sightings.is_live(pod) else merged(pod, _DELETED)
            for uid, pod in list(memory.pods.items())
        ]
        if not memory.fault or memory.fault.cause is Cause.EXIT:  # else the first cause stands
            memory.fault = sightings.fault(job, ever) or memory.fault
        reason = ""
        if job and not memory.fault and (obstacle := sightings.obstacle(job, own, warnings)):
            reason = obstacle.text
            if obstacle.is_lasting or self._is_stuck(name, own, warnings):
                memory.fault = Outcome(Cause.REFUSED, reason)

        live = [pod for pod in pods if sightings.is_live(pod) and not self._is_cut_off(name, pod)]
        if any(map(sightings.is_saving, live)):  # word of its fault would have it stopped at once
            return Sighting()
        is_whole = job is not None and len(ever) >= job["spec"]["parallelism"]
        if live or not (is_whole or obstacles.is_finished(job)):
            return Sighting(reason, outcome=memory.fault)
        if job is None and self._age(name, "gone") > REMEMBERED_FOR:
            del self._memories[name]
        return Sighting(ended=True, outcome=memory.fault or Outcome(Cause.EXIT, "", 0))

    def _memory(self, name: str, uid: str) -> _Memory:
        memory = self._memories.get(name)
        if memory is None or uid not in ("", memory.uid):
            memory = self._memories[name] = _Memory(uid)
        return memory

    def _is_stuck(self, name: str, pods: Sequence[Object], warnings: Mapping[str, Object]) -> bool:
        placed = [pod for pod in pods if pod["spec"].get("nodeName")]
        is_held_up = any(obstacles.of_pod(p, warnings.get(p["metadata"]["uid"])) for p in placed)
        return is_held_up and self._age(name, "stuck") > self._patience

    def _is_cut_off(self, name: str, pod: Object) -> bool:
        if not sightings.is_leaving(pod):
            return False
        uid, grace = pod["metadata"]["uid"], pod["metadata"].get("deletionGracePeriodSeconds", 0)
        if self._age(uid, "leaving") < grace + OVERDUE:
            return False
        if (uid, "fenced") not in self._clocks:
            self._fence(name)
        return self._age(uid, "fenced") > OVERDUE

    def _age(self, which: str, state: str) -> float:
        """For how long every poll has found it in that state, by our own clock."""
        now = time.monotonic()
        since = self._ticking[which, state] = self._clocks.get((which, state), now)
        return now - since

    def _saw(self, pod: Object | None) -> None:
        memory = self._memories.get(_submission(pod)) if pod else None
        if pod and memory and memory.uid == owner_of(pod) and sightings.is_leaving(pod):
            memory.pods[pod["metadata"]["uid"]] = pod
        self._wake()

    def _heard(self, event: Object | None) -> None:
        if event is None or event.get("type") == "Warning":
            self._wake()


def _submission(thing: Object) -> str:
    return str(thing["metadata"]["labels"][SUBMISSION])


def _if_ours(event: Object) -> Object:
    event["metadata"].pop("managedFields", None)
    return event if event["involvedObject"].get("name", "").startswith("skerry-") else {}


def _slim(thing: Object) -> Object:
    thing["metadata"].pop("managedFields", None)
    kept = ("nodeName", "parallelism", "suspend")
    return thing | {"spec": {key: thing["spec"][key] for key in kept if key in thing["spec"]}}
