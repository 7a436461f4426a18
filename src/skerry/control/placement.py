"""Between live jobs and the pure scheduler: it hears what happened, and its decisions are made."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from skerry.control import events as ev
from skerry.control.absences import Absences
from skerry.control.driver import Driver
from skerry.control.packing import Packing
from skerry.control.records import Instance, Stop, Submission
from skerry.control.services import Services
from skerry.control.staging import Staging
from skerry.control.stock import Copy
from skerry.control.supplies import Supply
from skerry.engines.engine import needs_rank_table
from skerry.model.job import Job
from skerry.scheduler import (
    Decision,
    Demand,
    Explanation,
    Policy,
    Preempt,
    Scheduler,
    Seat,
    Stage,
    Start,
    Withdraw,
    bundle,
)

SURVEY_INTERVAL = 5.0  # while a job waits for room


class Placement:
    def __init__(
        self,
        services: Services,
        tell: Callable[[Instance, ev.Event], None],
        packing_of: Callable[[Instance], Packing],
    ) -> None:
        settings = services.settings
        policy = Policy(
            headroom_factor=settings.headroom_factor, charge_per_gb=settings.charge_per_gb
        )
        self.scheduler = Scheduler(settings.race, policy=policy)
        self.staging = Staging(services, self.scheduler, tell, self._claims)
        self._services, self._fleet = services, services.fleet
        self._tell, self._packing_of = tell, packing_of
        self._known: dict[str, Instance] = {}  # those that the scheduler has, by key
        self._offered: set[Instance] = set()  # until they are dropped, between attempts too
        self._waiting: set[Instance] = set()
        self._stale: set[str] = set()
        self._absences = Absences(services.loop, tell, self.cluster_changed)
        self._bundles: dict[str, list[Instance]] = {}  # that wait for room, by their keys
        self._bundle_of: dict[Instance, str] = {}
        self._pinned: dict[Instance, str] = {}  # members that have had room, and where

    def cluster_changed(self, driver: Driver) -> None:
        now = time.time()
        if driver.name in self._fleet and self._fleet[driver.name] is driver:
            self.scheduler.set_cluster(driver.view(now))
            (self._stale.add if driver.is_stale(now) else self._stale.discard)(driver.name)
            self._absences.review(driver, self._known.values())

    def offer(self, instance: Instance) -> None:
        """It wants room, or has it already if the server has just started."""
        if instance in self._bundle_of:
            self._offer_bundle(self._bundles[self._bundle_of[instance]])  # a cluster refused it
            return
        self._offered.add(instance)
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

    def offer_together(self, instances: Sequence[Instance]) -> None:
        """They get room in one cluster, all or none, and each keeps its own until it is dropped.

        After a restart, some have their room already.
        """
        begun = {i: s.cluster for i in instances for s in i.submissions if s.counts}
        if begun:
            self._pinned.update(dict.fromkeys(instances, next(iter(begun.values()))))
        for instance in begun:
            self.offer(instance)
        if rest := [instance for instance in instances if instance not in begun]:
            self._offer_bundle(rest)

    def _offer_bundle(self, members: list[Instance]) -> None:
        key = self._bundle_of.get(members[0], f"{members[0].key}+")
        self._bundles[key] = members
        for member in members:
            self.staging.unwant(member)
            self._bundle_of[member] = key
        self._waiting.update(members)
        demand = bundle(key, [self.demand_of(member) for member in members])
        refusals = {name: why for member in members for name, why in member.refusals.items()}
        if refusals and self.scheduler.refusal(demand):
            for member in members:
                self._tell(member, ev.FoundImpossible(_refusals_text(refusals)))
        else:
            self.scheduler.enqueue(demand)

    def drop(self, instance: Instance) -> None:
        self._set_aside(instance)
        self._offered.discard(instance)
        self._pinned.pop(instance, None)
        self.scheduler.forget(instance.key)
        if key := self._bundle_of.pop(instance, None):
            self.scheduler.forget(key)
            if rest := [member for member in self._bundles.pop(key) if member is not instance]:
                self._offer_bundle(rest)

    def _set_aside(self, instance: Instance) -> None:
        self._known.pop(instance.key, None)
        self._waiting.discard(instance)
        self._absences.forget(instance)
        self.staging.unwant(instance)

    def release(self, instance: Instance) -> None:
        self.scheduler.release(self._bundle_of.get(instance, instance.key))

    def explain(self, instance: Instance) -> Explanation | None:
        """None while the scheduler does not have it."""
        if instance in self._bundle_of or instance.key in self._known:
            return self.scheduler.explain(self._bundle_of.get(instance, instance.key), time.time())
        return None

    def explain_unsent(self, demand: Demand, spec: Job) -> Explanation:
        """What `submit` would do with it now."""
        now = time.time()
        replicas = {name: count for name, count in spec.placement.assign.items() if count}
        if not replicas and (spec.num_replicas > 1 or demand.strategy == "replicate"):
            replicas = self.scheduler.divide(demand, spec.num_replicas, now) or {}
        explanation = self.scheduler.explain(demand, now)
        if refusal := self.scheduler.refusal(demand):
            return replace(explanation, cluster=None, reason=refusal)
        if not replicas:
            return explanation
        rule = "`assign`" if spec.placement.assign else f"the strategy `{demand.strategy}`"
        most = max(replicas, key=replicas.__getitem__)
        return Explanation(most, f"{rule} divides its replicas", explanation.verdicts, replicas)

    def demand_of(self, instance: Instance) -> Demand:
        demand = self._packing_of(instance).demand_of(instance, self._fleet.names)
        if cluster := self._pinned.get(instance):
            clusters = frozenset([cluster]).difference(instance.refusals)
            return replace(demand, clusters=clusters, keeps_room=True)
        return demand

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
                self._set_aside(instance)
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
        if self._make_decisions(now):
            self._make_decisions(now)  # so that one commit records the start of all members
        if (due_at := self.scheduler.next_decision_at()) is None:
            return next_survey
        return min(due_at - now, next_survey or due_at - now)

    def _make_decisions(self, now: float) -> bool:
        """Says whether a bundle got its room."""
        decisions = self.scheduler.decide(now)
        for decision in decisions:
            if instance := self._known.get(decision.key):
                self._carry_out(instance, decision)
            for member in self._bundles.get(decision.key, ()):
                self._carry_out(member, decision)
            if isinstance(decision, Seat):
                self._bundles.pop(decision.key, None)
        return any(isinstance(decision, Seat) for decision in decisions)

    def _carry_out(self, instance: Instance, decision: Decision) -> None:
        cluster, reason = decision.cluster, decision.reason
        match decision:
            case Stage():
                self._tell(instance, ev.Placed(cluster, reason))
                self.staging.want(instance, cluster, self._supplies(instance, cluster))
            case Start():
                self.staging.unwant(instance)
                self.staging.use(cluster, self._supplies(instance, cluster))
                self._tell(instance, ev.Dispatched(self._submission(instance, decision), reason))
            case Seat():
                del self._bundle_of[instance]
                self._pinned[instance] = cluster
                self.offer(instance)
            case Withdraw():
                self._tell(instance, ev.StopWanted(cluster, Stop.WITHDRAW, reason))
            case Preempt():
                self._tell(instance, ev.StopWanted(cluster, Stop.PREEMPT, reason))

    def _supplies(self, instance: Instance, cluster: str) -> list[Supply]:
        return self._packing_of(instance).luggage(instance, cluster).supplies

    def _claims(self, cluster: str) -> Iterator[tuple[Instance, list[Supply]]]:
        """What the jobs that are placed, queued or running there need of it."""
        for one in {*self._offered, *self._bundle_of, *self._pinned}:
            if one.cluster == cluster or any(s.cluster == cluster for s in one.submissions):
                yield one, self._supplies(one, cluster)

    def _submission(self, instance: Instance, start: Start) -> Submission:
        attempt = instance.open_attempt
        number = attempt.number if attempt else len(instance.attempts) + 1
        count = len(attempt.submissions) + 1 if attempt else 1
        installation = self._services.ledger.installation
        name = f"skerry-{installation}-{instance.job.id}-{instance.position}-{number}-{count}"
        shares_no_folder = len(self._fleet[start.cluster].engine.sites_of(start.slots)) > 1
        gathers_facts = needs_rank_table(start.slots) or instance in self._pinned
        needs_server = start.races or shares_no_folder or gathers_facts
        submission = Submission(name, start.cluster, start.slots, needs_server)
        submission.waits, submission.may_exist, submission.made_at = start.waits, False, time.time()
        return submission


def _refusals_text(refusals: dict[str, str]) -> str:
    if len(refusals) == 1:
        return next(iter(refusals.values()))
    lines = [f"  {cluster}  {reason}" for cluster, reason in refusals.items()]
    return "\n".join(["no cluster could run it", *lines])
