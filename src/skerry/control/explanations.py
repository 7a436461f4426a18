"""Why a job waits, where a file would go, and whether its jobs still need this machine."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from skerry.control.admission import Admission
from skerry.control.drafts import Draft
from skerry.control.driver import FRESH_ENOUGH
from skerry.control.packing import Packing
from skerry.control.queue import Queue
from skerry.control.records import Instance, JobRecord, Phase
from skerry.control.services import Services
from skerry.control.views import View
from skerry.model.accounts import Caller
from skerry.model.states import State
from skerry.scheduler import Explanation


class Explanations:
    """Any thread may ask; the loop answers."""

    def __init__(self, services: Services, queue: Queue) -> None:
        self._services, self._queue = services, queue
        self._loop, self._fleet = services.loop, services.fleet

    def of_file(
        self, caller: Caller, drafts: Sequence[Draft], unsent: Mapping[str, int]
    ) -> list[View]:
        admission = Admission(self._services, caller, drafts, unsent)
        packings = admission.packings()
        self._queue.placement.staging.weigh(packings)
        self._fleet.refresh(FRESH_ENOUGH, patience=10)
        return self._loop.call(lambda: list(map(self._explained, admission.jobs, packings)))

    def of_job(self, job_id: int, replica: int | None = None) -> View | None:
        """None once the scheduler has nothing more to do with it."""
        return self._loop.call(lambda: self._explain(job_id, replica))

    def of_jobs(self, job_ids: Sequence[int]) -> list[View | None]:
        return self._loop.call(lambda: [self._explain(job_id, None) for job_id in job_ids])

    def _explain(self, job_id: int, replica: int | None) -> View | None:
        job, placement = self._queue.jobs.get(job_id), self._queue.placement
        live = [i for i in job.chosen(replica) if not i.state.is_final] if job else []
        if not live:
            return None
        instance = min(live, key=lambda one: one.state is State.RUNNING)
        waits_for = self._queue.waits_for(instance)
        explanation = Explanation(None, waits_for, ()) if waits_for else placement.explain(instance)
        if instance.state is State.QUEUED and (one := instance.open_attempt) and one.started_at:
            explanation = Explanation(instance.cluster, instance.reason, ())  # between two segments
        if explanation is None:
            return None
        moving = [transfer.view() for transfer in placement.staging.transfers_of(instance)]
        view = asdict(explanation) | {"name": instance.job.spec.name, "moving": moving}
        return placement.staging.with_routes(
            view, lambda cluster: self._queue.packing_of(instance).supplies(cluster)
        )

    def _explained(self, job: JobRecord, packing: Packing) -> View:
        explanation = self._queue.placement.explain_unsent(packing.demand, job.spec)
        view = asdict(explanation) | {"name": packing.demand.name, "moving": []}
        return self._queue.placement.staging.with_routes(view, packing.supplies)

    def reliance(self, job_ids: Sequence[int]) -> tuple[str, bool]:
        """What these jobs still need this machine for, and whether that is about to change."""

        def of(instance: Instance) -> tuple[str, bool]:
            standing = [s for s in instance.submissions if s.counts]
            if self._queue.waits_for(instance) or instance.is_held:
                return "it has yet to be handed to a cluster", False
            if all(driver.cluster.type == "local" for driver in self._fleet) or any(
                self._fleet[s.cluster].cluster.type == "local" for s in standing
            ):
                return "it runs on this machine", False
            if instance.state is State.STAGING:
                return f"its files are on their way to {instance.cluster}", True
            if not standing or any(s.phase is Phase.INTENDED for s in standing):
                return "it has yet to be handed to a cluster", True
            if instance.role:
                return "only this machine starts and restarts a service's instances", False
            if any(s.server_opens_gate and not s.gate_sent for s in standing):
                return "its nodes start only on this machine's word", True
            return "", False

        def first() -> tuple[str, bool]:
            jobs = filter(None, map(self._queue.jobs.get, job_ids))
            live = (i for job in jobs for i in job.instances if not i.state.is_final)
            return next((answer for answer in map(of, live) if answer[0]), ("", False))

        return self._loop.call(first)
