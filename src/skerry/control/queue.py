"""The live jobs. Every change to one passes through `tell`, on the loop's thread."""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from skerry.control import events as ev
from skerry.control import machine
from skerry.control.dispatch import Dispatch
from skerry.control.ledger import Changes
from skerry.control.loop import described
from skerry.control.packing import Luggage, Packing
from skerry.control.placement import Placement
from skerry.control.records import Instance, JobRecord
from skerry.control.services import Services
from skerry.control.serving.supervisor import Supervisor
from skerry.model.states import State

log = logging.getLogger(__name__)
LINGER = 10.0  # seconds for which a settled job's record stays whole, for those who still read it


@dataclass(slots=True)
class _Progress:
    """How far a job has been let in: after the jobs that it waits for, `max_parallel` at a time."""

    awaited: set[int] = field(default_factory=set)
    packings: dict[str, Packing] = field(default_factory=dict)  # by role
    supervisors: dict[int, Supervisor] = field(default_factory=dict)  # by replica
    backlog: list[Instance] = field(default_factory=list)  # the next one last
    admitted: set[Instance] = field(default_factory=set)


class Queue:
    def __init__(self, services: Services, on_commit: Callable[[Collection[int]], None]) -> None:
        self.jobs: dict[int, JobRecord] = {}  # until they are settled
        self.placement = Placement(services, self.tell, self.packing_of)
        self._services, self._on_commit = services, on_commit
        self._dispatch = Dispatch(services, self.placement.staging, self._luggage_of, self.tell)
        self._progress: dict[int, _Progress] = {}
        self._dependents: dict[int, set[int]] = defaultdict(set)
        self._inbox: deque[tuple[Instance, ev.Event]] = deque()
        self._changes = Changes()

    def take_on(self, job: JobRecord) -> None:
        """A job that is new, tried again, or found unfinished at start-up."""
        self.jobs[job.id] = job
        if not job.state.is_final:
            progress = self._progress.setdefault(job.id, _Progress())
            waiting = [
                i for i in job.instances if not i.state.is_final and i not in progress.admitted
            ]
            # Those that had begun come first, so that `max_parallel` leaves none of them out.
            progress.backlog = sorted(waiting, key=lambda one: not one.open_attempt)[::-1]
            for other in map(int, job.spec.after):
                state = (
                    self.jobs[other].state
                    if other in self.jobs
                    else self._services.ledger.state(other)
                )
                if not state.is_final or other in self._progress:  # or not yet on record
                    progress.awaited.add(other)
                    self._dependents[other].add(job.id)
                elif state is not State.SUCCEEDED:
                    self._give_up(job, other, state)
                    return
            self._admit(job)
        for instance in job.instances:
            if instance.attempts:
                self._dispatch.review(instance)

    def tell(self, instance: Instance, event: ev.Event) -> None:
        """Events that follow from it wait their turn, so a long chain of jobs is no deep stack."""
        self._inbox.append((instance, event))
        if len(self._inbox) > 1:
            return
        while self._inbox:
            try:
                self._apply(*self._inbox[0])
            except Exception:
                log.exception("cannot apply %r", type(self._inbox[0][1]))  # the others still count
            self._inbox.popleft()

    def review_all(self) -> None:
        """After a cluster's driver was replaced or removed."""
        for job in self.jobs.values():
            for instance in job.instances:
                self._dispatch.review(instance)

    def waits_for(self, instance: Instance) -> str:
        """Why the scheduler has not heard of it yet, if it has not."""
        progress = self._progress.get(instance.job.id)
        if progress is None or instance in progress.admitted:
            return ""
        if progress.awaited:
            return f"it waits for job {', '.join(map(str, sorted(progress.awaited)))}"
        return f"it waits its turn: max_parallel is {instance.job.spec.max_parallel}"

    # --- The loop's turn

    def plan(self) -> float | None:
        return self.placement.decide()

    @property
    def has_changes(self) -> bool:
        return bool(self._changes.instances) or self._dispatch.has_due

    @property
    def owes_actions(self) -> bool:
        return self._dispatch.is_urgent

    def commit(self) -> None:
        self._services.ledger.save(self._changes)
        changes, self._changes = self._changes, Changes()
        self._dispatch.act()
        for job, replica in {(i.job, i.replica.number) for i in changes.instances if i.role}:
            progress = self._progress.get(job.id)
            if progress and replica in progress.supervisors:
                self._services.loop.post(progress.supervisors[replica].review)
        jobs = {instance.job for instance in changes.instances}
        for job in jobs:
            if job.state.is_final and job.id in self._progress:
                del self._progress[job.id]
                if job.id in self._dependents:  # only now can they read of its output
                    self._services.loop.post(partial(self._release_dependents, job, job.state))
            if not job.unsettled:
                del self.jobs[job.id]
                self._services.loop.later(LINGER, job.instances.clear)  # see server/garbage.py
        self._on_commit([job.id for job in jobs])

    # --- One event

    def _apply(self, instance: Instance, event: ev.Event) -> None:
        job, now = instance.job, time.time()
        if self.jobs.get(job.id) is not job:
            return  # late news of a settled job, which a retry may have given a new record
        was_final, attempt = instance.state.is_final, instance.open_attempt
        job.count(instance, -1)
        try:
            instructions = machine.apply(instance, event, now)
        finally:
            job.count(instance)
        job.summarize(instance, (attempt and attempt.ended_at) or now)
        self._changes.instances[instance] = None
        for instruction in instructions:
            if isinstance(instruction, ev.Note):
                text = f"{instance.label}: " * bool(job.spec.roles) + instruction.text
                self._changes.note(job.id, instance.replica.number, now, instruction.kind, text)
            else:
                self.placement.follow(instance, instruction)
        if instance.state.is_final and not was_final:
            self.placement.drop(instance)
            if progress := self._progress.get(job.id):
                progress.admitted.discard(instance)
                self._admit(job)
        self._dispatch.review(instance)

    def _admit(self, job: JobRecord) -> None:
        progress = self._progress[job.id]
        limit = job.spec.max_parallel or len(job.instances)
        while progress.backlog and not progress.awaited and len(progress.admitted) < limit:
            instance = progress.backlog.pop()
            if instance.state.is_final or instance in progress.admitted:
                continue
            try:
                if instance.role:
                    self._admit_replica(progress, job.replica(instance.replica.number))
                else:
                    progress.admitted.add(instance)
                    self.placement.offer(instance)
            except Exception as error:  # noqa: BLE001 - one job's fault is not the others'
                self.tell(instance, ev.FoundImpossible(described(error)))

    def _admit_replica(self, progress: _Progress, instances: list[Instance]) -> None:
        supervisor = Supervisor(self._services, instances, self.tell)
        progress.supervisors[instances[0].replica.number] = supervisor
        live = [instance for instance in instances if not instance.state.is_final]
        progress.admitted.update(live)
        self.placement.offer_together(live)
        self._services.loop.post(supervisor.review)

    def cancel(self, job: JobRecord, instances: list[Instance], reason: str) -> None:
        if len(instances) == len(job.instances) and job.id in self._progress:
            self._progress[job.id].backlog.clear()
        for instance in instances:
            self.tell(instance, ev.Cancelled(reason))

    def _release_dependents(self, job: JobRecord, state: State) -> None:
        for dependent in sorted(self._dependents.pop(job.id, ())):
            if dependent not in self._progress:
                continue
            if state is State.SUCCEEDED:
                self._progress[dependent].awaited.discard(job.id)
                self._admit(self.jobs[dependent])
            else:
                self._give_up(self.jobs[dependent], job.id, state)

    def _give_up(self, job: JobRecord, other: int, state: State) -> None:
        verb = "failed" if state is State.FAILED else "was cancelled"
        self.cancel(job, job.instances, f"job {other}, which it needs, {verb}")

    def packing_of(self, instance: Instance) -> Packing:
        job, services = instance.job, self._services
        progress = self._progress[job.id]
        if instance.role not in progress.packings:
            packing = Packing(job.as_role(instance.role), services)
            progress.packings[instance.role] = packing
        return progress.packings[instance.role]

    def _luggage_of(self, instance: Instance, cluster: str) -> Luggage:
        return self.packing_of(instance).luggage(instance, cluster)
