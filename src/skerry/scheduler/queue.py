"""The waiting jobs, and their order.

The simple model is one list, sorted by priority and then by urgency: a job's wait over its
predicted size and its tenant's share, plus a steep term of age alone, which wins in the end.
Urgencies change with every event, but never the order of jobs that are alike. So the list is kept
as lanes of such jobs, which are merged when it is walked.
"""

from bisect import bisect_left, bisect_right, insort
from dataclasses import dataclass, field

from skerry.scheduler.candidates import Profile
from skerry.scheduler.cluster import Cluster
from skerry.scheduler.history import FairShare, Family, RunTimes
from skerry.scheduler.nodes import Hold
from skerry.scheduler.policy import Policy
from skerry.scheduler.values import Demand, Need

Rank = tuple[int, float, int]
STEEPNESS = 4
LEAST_SIZE = 0.01  # accelerator-seconds


@dataclass(slots=True, eq=False)
class Submission:
    """A job in an engine's hands."""

    hold: Hold  # on no node while it stands in the queue
    sent_at: float
    waits: bool = False
    races: bool = False
    withdrawn: bool = False


@dataclass(slots=True, eq=False)
class Promise:
    """Room that is kept for a job while its files arrive, or others make way."""

    cluster: Cluster
    hold: Hold
    until: float


@dataclass(slots=True, eq=False)
class Job:
    demand: Demand
    profile: Profile
    families: tuple[Family, ...]
    number: int
    held: bool = False
    lane: "Lane | None" = None

    target: Cluster | None = None  # its early placement
    work: float = 0.0  # what it adds to the target's backlog
    ticket: float = 0.0  # the target's `work_in` when it joined
    inbound: float = 0.0  # what it adds to the target's `inbound`
    promise: Promise | None = None
    reserved: Cluster | None = None
    misses: int = 0  # how often its reservation came due in vain

    submissions: dict[Cluster, Submission] = field(default_factory=dict)
    running: Cluster | None = None
    charged: float = 0.0  # what it adds to its tenant's use
    let_down_by: frozenset[Cluster] = frozenset()  # engines that showed room and did not start it
    victims: "tuple[Job, ...]" = ()
    makes_way_for: "list[Job] | None" = None  # a list once it has been preempted

    def needs_on(self, cluster: Cluster) -> tuple[Need, ...]:
        return self.demand.shape_on(cluster.name).needs


@dataclass(slots=True, eq=False)
class Lane:
    key: tuple[object, ...]
    jobs: list[tuple[float, int, Job]] = field(default_factory=list)

    def after(self, job: Job) -> Job | None:
        at = bisect_right(self.jobs, (job.demand.submitted_at, job.number, job))
        return self.jobs[at][2] if at < len(self.jobs) else None


class Queue:
    def __init__(self, policy: Policy, run_times: RunTimes, shares: FairShare) -> None:
        self._policy = policy
        self._run_times = run_times
        self._shares = shares
        self._patience = policy.least_patience
        self._terms: dict[tuple[Family, float | None], tuple[float, float]] = {}
        self._terms_as_of = 0.0, 0, 0
        self.lanes: dict[Profile, dict[tuple[object, ...], Lane]] = {}

    def take_stock(self, backlog: float) -> None:
        """While few seconds of work wait, to go by arrival costs little, and so jobs age fast."""
        policy = self._policy
        patience = max(backlog**2 / policy.deep_backlog, policy.least_patience)
        self._patience = min(patience, policy.most_patience)

    def add(self, job: Job) -> None:
        self.remove(job)
        demand = job.demand
        key = demand.priority, demand.strategy, job.families[0], tuple(job.submissions)
        lanes = self.lanes.setdefault(job.profile, {})
        job.lane = lanes.get(key) or lanes.setdefault(key, Lane(key))
        insort(job.lane.jobs, (demand.submitted_at, job.number, job))

    def remove(self, job: Job) -> None:
        if lane := job.lane:
            job.lane = None
            del lane.jobs[bisect_left(lane.jobs, (job.demand.submitted_at, job.number))]
            if not lane.jobs:
                del self.lanes[job.profile][lane.key]
                if not self.lanes[job.profile]:
                    del self.lanes[job.profile]

    def heads(self) -> list[Job]:
        return [lane.jobs[0][2] for lanes in self.lanes.values() for lane in lanes.values()]

    def predict(self, job: Job) -> float:
        return self._run_times.predict(job.families, job.demand.time_limit)

    def rank(self, job: Job, now: float) -> Rank:
        """The least goes first."""
        demand, policy = job.demand, self._policy
        age = now - demand.submitted_at
        waited = age - policy.standing_handicap if job.submissions else age
        if policy.order == "fifo" or (policy.order is None and demand.strategy != "soonest"):
            urgency = waited / policy.fifo_size
        else:
            head_start, burden = self._fair_terms(job, now)
            urgency = (waited + head_start) / burden
        if age > 2 * policy.most_patience:
            return -demand.priority, -age * 1e30, job.number
        overdue = (max(age, 0) / self._patience) ** STEEPNESS
        return -demand.priority, -urgency - overdue, job.number

    def _fair_terms(self, job: Job, now: float) -> tuple[float, float]:
        """Its head start, and its size times its tenant's share. A whole family has the same."""
        if (state := (now, self._run_times.version, self._shares.version)) != self._terms_as_of:
            self._terms, self._terms_as_of = {}, state
        demand, policy = job.demand, self._policy
        if (terms := self._terms.get(key := (job.families[0], demand.time_limit))) is None:
            run_time = self._run_times.predict_lately(job.families, demand.time_limit, now)
            size = job.profile.gang.weight * run_time + LEAST_SIZE
            share = policy.base_share + self._shares.share(demand.tenant, now)
            terms = self._terms[key] = min(run_time, policy.head_start), size * share
        return terms

    def ahead_of(self, job: Job, now: float) -> int:
        """How many jobs come first and wait for one of the same clusters."""
        rank = self.rank(job, now)
        return sum(
            bisect_left(lane.jobs, rank, key=lambda entry: self.rank(entry[2], now))
            for profile, lanes in self.lanes.items()
            if profile.gangs.keys() & job.profile.gangs.keys()
            for lane in lanes.values()
        )
