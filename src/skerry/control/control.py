"""What the API may ask of the server. Any thread may call it; changes go through the loop."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

from skerry.control import events as ev
from skerry.control.admission import Admission, secrets_of
from skerry.control.applies.applies import Applies
from skerry.control.database import Database
from skerry.control.drafts import Draft
from skerry.control.driver import FRESH_ENOUGH, Driver
from skerry.control.explanations import Explanations
from skerry.control.intake import Intake
from skerry.control.queue import Queue
from skerry.control.records import Instance, JobRecord
from skerry.control.running import Running
from skerry.control.services import Services
from skerry.control.upkeep import Upkeep
from skerry.control.visits import Visits
from skerry.model.accounts import Caller
from skerry.model.cluster import Cluster
from skerry.model.errors import SkerryError
from skerry.model.settings import ServerSettings

REMEMBERED_RUNS = 2000


class Control:
    def __init__(
        self,
        home: Path,
        database: Database,
        settings: ServerSettings,
        on_commit: Callable[[Collection[int]], None] = lambda job_ids: None,
        is_team: bool = False,
    ) -> None:
        self.services = services = Services(
            home, database, settings, self._cluster_changed, is_team
        )
        self.loop, self.fleet = services.loop, services.fleet
        self.queue = Queue(services, on_commit)
        self.scheduler = self.queue.placement.scheduler
        self.explanations = Explanations(services, self.queue)
        self.running = Running(self.queue.jobs, self.fleet)
        self.visits = Visits(services, self.running)
        self.applies = Applies(services)
        self._intake = Intake(services, self.queue.jobs, self._take_on)

    def start(self) -> None:
        """Adopt whatever an earlier server left, and begin."""
        self.fleet.open()
        is_new = self.services.ledger.is_unused and not self.fleet.names
        if is_new and not self.services.accounts.is_team:
            self.fleet.put([Cluster(name="local", type="local")])
        for driver in self.fleet:
            self.queue.placement.cluster_changed(driver)
            driver.ask(max_age=0)
        self.queue.placement.staging.open()
        for demand, run_time in self.services.ledger.recent_runs(REMEMBERED_RUNS):
            self.scheduler.learn(demand, run_time)
        self._take_on(self.services.ledger.unsettled())
        self.loop.start(self.queue)
        Upkeep(self.services, self.queue.placement.staging).start()
        self.applies.open()

    @property
    def is_idle(self) -> bool:
        if self.applies.reconciler.is_busy:
            return False
        return not self.queue.jobs and not self.queue.placement.staging.is_busy

    def submit(
        self,
        caller: Caller,
        drafts: Sequence[Draft],
        key: str,
        files: Mapping[str, str],
        secrets: Mapping[str, str],
        search_path: str,
        is_held: bool,
    ) -> range:
        """The ids, once the jobs are committed. A repeat with the same key gets the same ids."""
        admission = Admission(self.services, caller, drafts)
        packings = admission.packings()
        self.queue.placement.staging.weigh(packings)
        self.fleet.refresh(FRESH_ENOUGH)
        self.loop.call(partial(admission.divide, self.scheduler, packings, is_held))
        for draft, job in zip(drafts, admission.jobs, strict=True):
            job.given = draft.spec.to_json() if job.spec.kind == "allocation" else None
        admission.seal(secrets, search_path)
        return self._intake.record(admission, key, files)

    def cancel(self, job_ids: Sequence[int], replica: int | None, caller: Caller) -> None:
        """In one turn, so that none of them starts in the room that another has left."""

        def cancel() -> None:
            live = filter(None, map(self.queue.jobs.get, job_ids))
            for job, instances in [(job, job.chosen(replica)) for job in live]:
                self.queue.cancel(job, instances, f"cancelled by {caller.user}")

        self._intake.catch_up()
        self.loop.call(cancel)

    def release(self, job_id: int) -> None:
        def release() -> None:
            job = self.queue.jobs.get(job_id)
            held = [i for i in job.instances if i.is_held and not i.state.is_final] if job else []
            if not held:
                raise SkerryError(f"job {job_id} is not held")
            for instance in held:
                self.queue.tell(instance, ev.Released())
                self.queue.placement.release(instance)

        self.loop.call(release)

    def retriable(self, job_id: int) -> list[JobRecord]:
        ledger = self.services.ledger
        jobs = [
            self.queue.jobs.get(one) or ledger.job(one) for one in ledger.unsuccessful_kin(job_id)
        ]
        if not jobs:
            raise SkerryError(f"job {job_id} has not failed or been cancelled")
        return jobs

    def retry(self, job_id: int, secrets: Mapping[str, str], code: Mapping[str, str]) -> list[int]:
        """Queue what did not succeed of the job and of its set; returns the jobs that run again."""

        def retry() -> list[int]:
            jobs = self.retriable(job_id)
            sealed = [
                self.services.vault.seal(secrets_of(Draft(job.spec), secrets)) for job in jobs
            ]
            for job, job_secrets in zip(jobs, sealed, strict=True):
                self.queue.jobs[job.id], job.secrets = job, job_secrets
                if workdir := code.get(job.work_folder or ""):
                    job.spec = job.spec.model_copy(update={"workdir": workdir})
                    self.services.ledger.respecify(job)
                for instance in job.instances:
                    self.queue.tell(instance, ev.Retried())
            self._take_on(jobs)
            return [job.id for job in jobs]

        return self.loop.call(retry)

    def check(self, caller: Caller, drafts: Sequence[Draft], unsent: Mapping[str, int]) -> None:
        """Raise what `submit` would, before a long upload."""
        admission = Admission(self.services, caller, drafts, unsent)
        self.fleet.refresh(FRESH_ENOUGH)
        self.loop.call(partial(admission.divide, self.scheduler, admission.packings(), False))

    def put_clusters(self, clusters: Sequence[Cluster]) -> None:
        def put() -> None:
            changed = [
                c for c in clusters if c.name not in self.fleet or self.fleet[c.name].given != c
            ]
            for cluster in changed:
                if cluster.name in self.fleet and not self.fleet[cluster.name].given.is_same_place(
                    cluster
                ):
                    self._refuse_if_used(cluster.name, "moved")
                    self.queue.placement.staging.drop_copies(cluster.name)
            for driver in self.fleet.put(changed):
                self.queue.placement.cluster_changed(driver)
                driver.ask(max_age=0)
            self.queue.review_all()

        self.loop.call(put)
        for cluster in clusters:
            self.fleet[cluster.name].await_answer(patience=30)

    def remove_cluster(self, name: str, by_force: bool) -> None:
        def remove() -> None:
            if not by_force:
                self._refuse_if_used(self.fleet[name].name, "removed")
            self.fleet.remove(name)
            self.queue.placement.staging.drop_copies(name)
            for instance in self._users_of(name):
                self.queue.cancel(instance.job, [instance], f"{name} was removed")
            self.scheduler.remove_cluster(name)
            self.queue.review_all()

        self.loop.call(remove)

    def _refuse_if_used(self, name: str, verb: str) -> None:
        if users := sorted({instance.job.id for instance in self._users_of(name)}):
            ids = ", ".join(map(str, users[:10]))
            raise SkerryError(
                f"{name} cannot be {verb} while it has jobs ({ids}): drain it, or cancel them"
            )

    def _users_of(self, cluster: str) -> list[Instance]:
        return [
            instance
            for job in self.queue.jobs.values()
            for instance in job.instances
            if any(s.cluster == cluster and s.counts for s in instance.submissions)
        ]

    def _take_on(self, jobs: Sequence[JobRecord]) -> None:
        self.queue.jobs.update({job.id: job for job in jobs})  # a job may wait for a later one
        for job in jobs:
            self.queue.take_on(job)

    def _cluster_changed(self, driver: Driver) -> None:
        self.loop.post(partial(self.queue.placement.cluster_changed, driver))
