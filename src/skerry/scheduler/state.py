"""All that the scheduler knows, and the small steps that keep its books in balance."""

from heapq import heappush
from math import inf

from skerry.scheduler.candidates import Profile, profile_key
from skerry.scheduler.cluster import Cluster, Reservation
from skerry.scheduler.files import Files
from skerry.scheduler.history import FairShare, RunTimes
from skerry.scheduler.nodes import Fit, Gang, Hold, Portion
from skerry.scheduler.policy import Policy
from skerry.scheduler.queue import Job, Promise, Queue, Submission
from skerry.scheduler.quotas import Amount, Quotas
from skerry.scheduler.seats import Seats
from skerry.scheduler.values import ClusterView, Demand

MAX_PROFILES = 4096


class State:
    def __init__(self, policy: Policy, race: int, seed: int) -> None:
        self.policy = policy
        self.race = race
        self.seed = seed
        self.now = 0.0  # the latest time that it was told
        self.clusters: dict[str, Cluster] = {}  # the cheapest first, then by name
        self.jobs: dict[str, Job] = {}
        self.files = Files(policy)
        self.run_times = RunTimes(policy)
        self.shares = FairShare(policy)
        self.queue = Queue(policy, self.run_times, self.shares)
        self.seats = Seats()
        self.quotas = Quotas()
        self.claims: dict[str, tuple[Job, list[Amount]]] = {}  # on each tenant's quota

        # What the next decision has to look at. All else has had its answer already.
        self.fresh: dict[Job, None] = {}
        self.changed: dict[Cluster, None] = {}
        self.alarms: list[tuple[float, int, Job]] = []
        self.unplaced: dict[Job, None] = {}  # no candidate of theirs can be used for now
        self.preemptible = 0  # how many running jobs are resumable

        self._profiles: dict[tuple[object, ...], Profile] = {}
        self._restricted: list[ClusterView] = []  # those that do not serve everyone
        self._numbered = 0

    def profile(self, demand: Demand) -> Profile:
        closed = [v.name for v in self._restricted if not v.serves(demand.tenant, demand.user)]
        key = (*profile_key(demand), *closed)
        profile = self._profiles.get(key)
        if profile is None:
            if len(self._profiles) > MAX_PROFILES + len(self.jobs):
                self._prune_profiles()
            profile = self._profiles[key] = Profile(demand)
            profile.survey(self.clusters.values())
        return profile

    def _prune_profiles(self) -> None:
        used = {job.profile for job in self.jobs.values()}
        self._profiles = {key: each for key, each in self._profiles.items() if each in used}

    def resurvey(self) -> None:
        """The clusters have changed in a way that changes jobs' candidates."""
        self.clusters = dict(sorted(self.clusters.items(), key=lambda item: by_price(item[1])))
        before, views = _access(self._restricted), (each.view for each in self.clusters.values())
        self._restricted = [v for v in views if v.tenants is not None or v.users is not None]
        if _access(self._restricted) != before:
            self._regroup()
        self._prune_profiles()
        for profile in self._profiles.values():
            profile.survey(self.clusters.values())

    def _regroup(self) -> None:
        """Jobs that shared a profile may no longer be served by the same clusters."""
        self._profiles = {}
        for job in self.jobs.values():
            was_queued = job.lane is not None
            self.queue.remove(job)
            job.profile = self.profile(job.demand)
            if was_queued:
                self.queue.add(job)

    def draft(self, demand: Demand) -> Job:
        """A job that is not in the books."""
        profile = self.profile(demand)
        families = self.run_times.families(
            demand.tenant, demand.user, demand.name, profile.gang.weight
        )
        return Job(demand, profile, self.run_times.known(families), self._numbered, demand.held)

    def admit(self, demand: Demand) -> Job:
        job = self.jobs[demand.key] = self.draft(demand)
        self._numbered += 1
        return job

    def backlog(self) -> float:
        """The seconds that the busiest cluster needs for the jobs that are bound for it."""
        return max((each.work_in - each.work_out for each in self.clusters.values()), default=0.0)

    def wake(self, job: Job) -> None:
        self.fresh[job] = None

    def wake_at(self, job: Job, when: float) -> None:
        heappush(self.alarms, (when, job.number, job))

    def place(self, job: Job, cluster: Cluster) -> None:
        self.unplace(job)
        job.target = cluster
        cluster.placed[job] = None
        needs = job.needs_on(cluster)
        for need in needs:
            cluster.awaited.setdefault(need.key, {})[job] = None
        if not job.held:
            share = cluster.share(job.profile.gangs[cluster])
            job.ticket, job.work = cluster.work_in, share * self.queue.predict(job)
            cluster.work_in += job.work
            cluster.backlog[job.profile.gang.size_class] += job.work
            if not self.files.ready(needs, cluster.name):
                job.inbound = share
                cluster.inbound += share

    def arrived(self, job: Job, cluster: Cluster) -> None:
        cluster.inbound -= job.inbound
        job.inbound = 0.0

    def unplace(self, job: Job) -> None:
        self.unplaced.pop(job, None)
        if cluster := job.target:
            job.target = None
            del cluster.placed[job]
            cluster.displaced.pop(job, None)
            self.arrived(job, cluster)
            cluster.work_out += job.work
            cluster.backlog[job.profile.gang.size_class] -= job.work
            job.work = 0.0
            if not cluster.placed:
                cluster.work_in = cluster.work_out = cluster.inbound = 0.0
                cluster.backlog = [0.0] * len(cluster.backlog)
            for need in job.needs_on(cluster):
                waiting = cluster.awaited.get(need.key, {})
                waiting.pop(job, None)
                if not waiting:
                    cluster.awaited.pop(need.key, None)
                    self.files.abandon(need.key, cluster.name, self.now)

    def new_hold(self, job: Job, gang: Gang, portion: Portion, since: float) -> Hold:
        demand = job.demand
        predicted = inf if demand.keeps_room else self.queue.predict(job)
        return Hold(demand.key, gang, portion, since, predicted, demand.time_limit)

    def promise(self, job: Job, cluster: Cluster, fit: Fit, until: float) -> None:
        """Keep the room. The job leaves the queue, until it is woken."""
        self.unreserve(job)
        hold = self.new_hold(job, job.profile.gangs[cluster], fit.portion, self.now)
        cluster.ledger.take(hold, fit.nodes)
        job.promise = Promise(cluster, hold, until)
        if job.target:
            self.arrived(job, job.target)  # its room is counted in the ledger instead
        self.queue.remove(job)
        if until < inf:
            self.wake_at(job, until)

    def unpromise(self, job: Job) -> None:
        if promise := job.promise:
            job.promise, job.victims = None, ()
            promise.cluster.ledger.release(promise.hold)
            self.changed[promise.cluster] = None

    def reserve(self, job: Job, cluster: Cluster, fit: Fit, at: float) -> None:
        if old := cluster.reservation:
            cluster.ledger.move_fence(old.fit, None)
            old.job.reserved = None
            self.changed[cluster] = None
        self.unreserve(job)
        cluster.reservation = Reservation(job, fit, at)
        cluster.ledger.move_fence(None, fit)
        job.reserved = cluster

    def unreserve(self, job: Job) -> None:
        if (cluster := job.reserved) and cluster.reservation:
            cluster.ledger.move_fence(cluster.reservation.fit, None)
            cluster.reservation = job.reserved = None
            self.changed[cluster] = None

    def unseat(self, key: str) -> None:
        if cluster := self.seats.give_up(key):
            self.changed[cluster] = None
            self._refund(key)

    def charge(self, job: Job, key: str, portion: Portion, num_nodes: int) -> None:
        self.quotas.charge(key, job.demand.tenant, portion.pool, portion.devices * num_nodes)

    def _refund(self, key: str) -> None:
        if self.quotas.refund(key) is not None:
            self.offer_all_room()

    def offer_all_room(self) -> None:
        """A quota has eased, so room that was passed up may be taken now."""
        self.changed.update(dict.fromkeys(self.clusters.values()))

    def unclaim(self, job: Job) -> None:
        if (claim := self.claims.get(job.demand.tenant)) and claim[0] is job:
            del self.claims[job.demand.tenant]
            self.offer_all_room()

    def stop_waiting(self, job: Job) -> None:
        self.unclaim(job)
        self.queue.remove(job)
        self.fresh.pop(job, None)
        self.unplace(job)
        self.unpromise(job)
        self.unreserve(job)

    def submit(self, job: Job, cluster: Cluster, submission: Submission) -> None:
        self.stop_waiting(job)
        job.submissions[cluster] = submission
        cluster.sent[job] = None
        self.charge(job, job.demand.key, submission.hold.portion, submission.hold.gang.num_nodes)
        if not job.charged:
            job.charged = submission.hold.gang.weight
            self.shares.hold(job.demand.tenant, job.charged, submission.sent_at)

    def retract(self, job: Job, cluster: Cluster) -> None:
        """It is out of that engine, whether it ran or not."""
        submission = job.submissions.pop(cluster)
        hold, key = submission.hold, job.demand.key
        had = Fit(hold.portion, hold.nodes)
        cluster.ledger.release(hold)
        if job.demand.keeps_room and had.nodes and not (submission.withdrawn or job.submissions):
            self.seats.keep(key, cluster, hold.gang, had, self.now)
        elif not job.submissions:
            self._refund(key)
        self.preemptible -= job in cluster.resumable
        for jobs in (cluster.sent, cluster.running, cluster.resumable):
            jobs.pop(job, None)
        self.changed[cluster] = None
        if job.running is cluster:
            job.running = None
        if not job.submissions:
            self.shares.hold(job.demand.tenant, -job.charged, self.now)
            job.charged = 0.0
        for other in job.makes_way_for or ():
            if job in other.victims:
                other.victims = tuple(each for each in other.victims if each is not job)
                if not other.victims:
                    self.wake(other)
        job.makes_way_for = None


def _access(views: list[ClusterView]) -> list[tuple[object, ...]]:
    return [(view.name, view.tenants, view.users) for view in views]


def by_price(cluster: Cluster) -> tuple[float, str]:
    """A cluster with no price is the team's own, and costs nothing more when it is used."""
    return cluster.view.price or 0.0, cluster.name
