"""One replica of a service: who may start, who must be told of whom, and who must start again.

It keeps nothing that matters. Each review compares the instances with what should be, so a server
that has just started goes on where the last one stopped.
"""

import time
import zlib
from collections.abc import Callable, Sequence
from functools import partial

from skerry.control import events as ev
from skerry.control.loop import backoff, described
from skerry.control.records import Health, Instance, Phase, Stop, Submission
from skerry.control.services import Services
from skerry.control.serving.briefing import Standing, brief
from skerry.control.serving.health import Probe
from skerry.engines.engine import GATE_TIMEOUT
from skerry.model.states import Cause, Outcome, State
from skerry.ranktable import RankTableError


class Supervisor:
    """Used from the loop's thread alone."""

    def __init__(
        self,
        services: Services,
        instances: Sequence[Instance],
        tell: Callable[[Instance, ev.Event], None],
    ) -> None:
        self._services, self._instances, self._tell = services, instances, tell
        self._roles = instances[0].job.spec.cast
        self._briefed: Standing = {}
        self._is_briefing = False
        self._arrived: set[Submission] = set()
        self._probed: set[Submission] = set()

    def review(self) -> None:
        if ended := next((one for one in self._instances if one.state.is_final), None):
            reason = f"{ended.label} failed" if ended.state is State.FAILED else ended.reason
            for instance in self._instances:
                if not (instance.state.is_final or instance.is_cancelled):
                    self._tell(instance, ev.Cancelled(reason))
            return
        standing = self._standing()
        self._watch(standing)
        if standing and standing != self._briefed:
            self._brief(standing)
        elif len(standing) == len(self._instances):
            self._let_start(standing)

    def _standing(self) -> Standing:
        return {instance: found for instance in self._instances if (found := at_gate(instance))}

    def _watch(self, standing: Standing) -> None:
        for instance, submission in standing.items():
            if submission not in self._arrived:
                give_way = partial(self._give_way, instance, submission)
                self._services.loop.later(GATE_TIMEOUT, give_way)
            if instance.state is State.RUNNING and submission not in self._probed:
                self._probed.add(submission)
                Probe(self._services, instance, submission, self._tell).send()
        self._arrived = set(standing.values())
        self._probed &= self._arrived

    def _give_way(self, instance: Instance, submission: Submission) -> None:
        """Its gate may wait long for others' health, but not for others who have no room."""
        if not submission.peers and len(self._standing()) < len(self._instances):
            outcome = Outcome(Cause.NOT_STARTED, "the other instances did not get their nodes")
            self._tell(instance, ev.Broke(submission, outcome))

    def _let_start(self, standing: Standing) -> None:
        for instance, submission in standing.items():
            role = self._roles[instance.role]
            peers = {i: s for i, s in standing.items() if not self._roles[i.role].restart_on}
            names = f"{zlib.crc32(' '.join(one.name for one in peers.values()).encode()):08x}"
            if not submission.peers:
                awaited = [other for other in standing if other.role in role.after]
                if all(map(_is_healthy, awaited)) and self._has_rested(instance):
                    self._tell(instance, ev.Cleared(submission, names))
            elif role.restart_on and submission.peers != names:
                # Peers that are after it would wait for it in turn.
                awaited = [i for i in peers if instance.role not in self._roles[i.role].after]
                if all(map(_is_healthy, awaited)):
                    stop = ev.StopWanted(submission.cluster, Stop.RESTART, "its peers have moved")
                    self._tell(instance, stop)

    def _has_rested(self, instance: Instance) -> bool:
        if instance.failures < 2:
            return True
        left = (instance.attempts[-2].ended_at or 0) + 2 * backoff(instance.failures - 1)
        if (left := left - time.time()) > 0:
            self._services.loop.later(left, self.review)
        return left <= 0

    def _brief(self, standing: Standing) -> None:
        loop, fleet = self._services.loop, self._services.fleet
        cluster = next(iter(standing.values())).cluster
        if self._is_briefing or cluster not in fleet:
            return
        self._is_briefing, driver = True, fleet[cluster]

        def work() -> None:
            try:
                brief(driver.engine, standing, len(standing) == len(self._instances))
            except Exception as error:  # noqa: BLE001 - shown, and tried again
                loop.post(partial(self._not_briefed, standing, error))
            else:
                loop.post(partial(self._now_briefed, standing))

        driver.actions.submit(work)

    def _now_briefed(self, standing: Standing) -> None:
        self._is_briefing, self._briefed = False, standing
        self.review()

    def _not_briefed(self, standing: Standing, error: Exception) -> None:
        for instance, submission in standing.items():
            if submission.peers:
                continue
            if isinstance(error, RankTableError):
                outcome = Outcome(Cause.CRASH, f"cannot make the rank tables: {error}")
                self._tell(instance, ev.Broke(submission, outcome))
            else:
                self._tell(instance, ev.Delayed(f"cannot write its endpoints: {described(error)}"))
        self._services.loop.later(1, partial(self._now_briefed, {}))


def at_gate(instance: Instance) -> Submission | None:
    """Its submission from when all its nodes have arrived, until it is bound to end."""
    attempt = instance.open_attempt
    last = attempt.submissions[-1] if attempt else None
    return last if last and last.gate and last.phase is Phase.SUBMITTED and not last.stop else None


def _is_healthy(instance: Instance) -> bool:
    return instance.health is Health.HEALTHY
