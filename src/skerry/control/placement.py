"""Between live jobs and the pure scheduler: it hears what happened, and its decisions are made."""

import time
from collections.abc import Callable

from skerry.control import events as ev
from skerry.control.driver import Driver
from skerry.control.packing import Packing
from skerry.control.records import Instance, Phase, Stop, Submission
from skerry.control.services import Services
from skerry.control.staging import Copy, Staging
from skerry.model.units import format_duration
from skerry.scheduler import Decision, Demand, Preempt, Scheduler, Stage, Start, Withdraw

SURVEY_INTERVAL = 5.0  # while a job waits for room


class Placement:
    def __init__(
        self,
        services: Services,
        tell: Callable[[Instance, ev.Event], None],
        packing_of: Callable[[Instance], Packing],
    ) -> None:
        self.scheduler = Scheduler(race=services.settings.race)
        self.staging = Staging(services, self.scheduler, tell)
        self._services, self._fleet = services, services.fleet
        self._tell, self._packing_of = tell, packing_of
        self._known: dict[str, Instance] = {}  # those that the scheduler has, by key
        self._waiting: set[Instance] = set()
        self._stale: set[str] = set()
        self._away: set[Instance] = set()

    def cluster_changed(self, driver: Driver) -> None:
        now = time.time()
        if driver.name in self._fleet and self._fleet[driver.name] is driver:
            self.scheduler.set_cluster(driver.view(now))
            (self._stale.add if driver.is_stale(now) else self._stale.discard)(driver.name)
            if driver.away or self._away:
                self._review_contact(driver)

    def offer(self, instance: Instance) -> None:
        """It wants room, or has it already if the server has just started."""
        attempt, demand = instance.open_attempt, self.demand_of(instance)
        if attempt and attempt.outcome:
            return  # it has ended, and is being collected
        self.staging.unwant(instance)
        self._known[instance.key] = instance
        standing = [s for s in attempt.submissions if s.counts] if attempt else []
        if not (attempt and attempt.started_at):
            self._waiting.add(instance)
        for submission in standing:
            assert attempt
            is_running = bool(attempt.started_at or submission.gate)
            since = attempt.started_at or time.time()
            self.scheduler.adopt(demand, submission.cluster, submission.slots, since, is_running)
        if standing:
            return
        if instance.refusals and self.scheduler.refusal(demand):
            self._tell(instance, ev.FoundImpossible(_refusals_text(instance.refusals)))
            return
        last = self._packing_of(instance).last_output(instance)
        if last and last.part.output.site and last.part.output.cluster in self._fleet:
            output = last.part.output
            self.staging.add_copy(output.cluster, last.need.key, Copy("", output.size, "", 0))
        self.scheduler.enqueue(demand)

    def drop(self, instance: Instance) -> None:
        self._known.pop(instance.key, None)
        self._waiting.discard(instance)
        self._away.discard(instance)
        self.staging.unwant(instance)
        self.scheduler.forget(instance.key)

    def holds(self, instance: Instance) -> bool:
        return instance.key in self._known

    def demand_of(self, instance: Instance) -> Demand:
        return self._packing_of(instance).demand_of(instance, self._fleet.names)

    def follow(self, instance: Instance, instruction: ev.Instruction) -> None:
        key, now = instance.key, time.time()
        match instruction:
            case ev.Requeue() if not instance.state.is_final:
                self.offer(instance)
            case ev.MarkStarted(cluster):
                self._waiting.discard(instance)
                self.scheduler.started(key, cluster, now)
            case ev.MarkLeft(cluster):
                self.scheduler.left(key, cluster)
            case ev.FreeRoom(cluster, succeeded):
                self.scheduler.finish(key, now, succeeded)
                self.drop(instance)
                if cluster in self._fleet and instance.submissions[-1].slots[0].devices:
                    self._fleet[cluster].ask(max_age=0.1)  # its devices were last seen busy

    def decide(self) -> float | None:
        """Returns the seconds until it wants to be called again."""
        if not self._waiting:
            return None
        now, next_survey = time.time(), None
        for driver in self._fleet:
            driver.ask(SURVEY_INTERVAL)
            if not driver.is_static:
                next_survey = SURVEY_INTERVAL
            if driver.is_stale(now) != (driver.name in self._stale):
                self.cluster_changed(driver)
        # After a quiet spell every view is stale, and the quickest to answer need not be the best.
        if patience := max((driver.answer_due_in(now) for driver in self._fleet), default=0):
            return patience
        for decision in self.scheduler.decide(now):
            if instance := self._known.get(decision.key):
                self._carry_out(instance, decision)
        if (due_at := self.scheduler.next_decision_at()) is None:
            return next_survey
        return min(due_at - now, next_survey or due_at - now)

    def _carry_out(self, instance: Instance, decision: Decision) -> None:
        cluster, reason = decision.cluster, decision.reason
        match decision:
            case Stage():
                self._tell(instance, ev.Placed(cluster, reason))
                luggage = self._packing_of(instance).luggage(instance, cluster)
                self.staging.want(instance, cluster, luggage.supplies)
            case Start():
                self.staging.unwant(instance)
                self._tell(instance, ev.Dispatched(self._submission(instance, decision), reason))
            case Withdraw():
                self._tell(instance, ev.StopWanted(cluster, Stop.WITHDRAW, reason))
            case Preempt():
                self._tell(instance, ev.StopWanted(cluster, Stop.PREEMPT, reason))

    def _submission(self, instance: Instance, start: Start) -> Submission:
        attempt = instance.open_attempt
        number = attempt.number if attempt else len(instance.attempts) + 1
        count = len(attempt.submissions) + 1 if attempt else 1
        installation = self._services.ledger.installation
        name = f"skerry-{installation}-{instance.job.id}-{instance.position}-{number}-{count}"
        shares_no_folder = len(self._fleet[start.cluster].engine.sites_of(start.slots)) > 1
        submission = Submission(name, start.cluster, start.slots, start.races or shares_no_folder)
        submission.waits, submission.may_exist, submission.made_at = start.waits, False, time.time()
        return submission

    def _review_contact(self, driver: Driver) -> None:
        """Unreachable is not lost: a job waits for its cluster, unless it said for how long."""
        for instance in list(self._known.values()):
            for submission in instance.submissions:
                if submission.cluster != driver.name or not submission.counts:
                    continue
                sites = driver.engine.sites_of(submission.slots)
                away = [(*driver.away[site], site.name) for site in sites if site in driver.away]
                if away and submission.phase < Phase.ENDED:
                    self._note_absence(instance, submission, *min(away), driver)
                elif instance in self._away:
                    self._away.remove(instance)
                    self._tell(instance, ev.Delayed(""))

    def _note_absence(
        self,
        instance: Instance,
        submission: Submission,
        since: float,
        why: str,
        site: str,
        driver: Driver,
    ) -> None:
        patience = instance.job.spec.retry_unreachable_after
        left = since + patience - time.time() if patience else None
        if patience and left is not None and left <= 0:
            reason = f"{site} was out of reach for {format_duration(patience)}"
            self._tell(instance, ev.Abandoned(submission, reason))
            return
        if instance not in self._away:
            self._away.add(instance)
            self._tell(
                instance, ev.Delayed(f"{site} is out of reach, and the job is left alone: {why}")
            )
            if left is not None:
                self._services.loop.later(left + 0.05, lambda: self.cluster_changed(driver))


def _refusals_text(refusals: dict[str, str]) -> str:
    if len(refusals) == 1:
        return next(iter(refusals.values()))
    lines = [f"  {cluster}  {reason}" for cluster, reason in refusals.items()]
    return "\n".join(["no cluster could run it", *lines])
