"""The simulated server: it tells the scheduler what happens, and does what it decides.

The scheduler learns a job's run time when the job ends, as it does in a live server.
"""

from dataclasses import dataclass
from functools import cache
from heapq import heappop, heappush
from itertools import count
from math import ceil, inf

from skerry.model.accelerators import Accelerators
from skerry.model.room import Devices, Node, Request, Room
from skerry.scheduler import ClusterView, Demand, Need, Policy, Scheduler, Shape, Stage, Start
from skerry.scheduler.nodes import CPUS_PER_DEVICE
from skerry.simulator.data_layer import DataLayer, Shipment
from skerry.simulator.scenario import Scenario
from skerry.simulator.workload import TraceJob


@dataclass(slots=True)
class Run:
    job: TraceJob
    accelerators: int
    run_time: float
    site: str = ""
    started_at: float = inf

    @property
    def wait(self) -> float:
        return self.started_at - self.job.submitted_at

    @property
    def ended_at(self) -> float:
        return self.started_at + self.run_time


@dataclass(frozen=True)
class Outcome:
    runs: list[Run]  # in the trace's order
    bytes_moved: int
    shrunk: int  # jobs that were larger than every site


def replay(
    scenario: Scenario, strategy: str, seed: int = 0, policy: Policy | None = None
) -> Outcome:
    return _Replay(scenario, strategy, Scheduler(seed=seed, policy=policy)).run()


class _Replay:
    def __init__(self, scenario: Scenario, strategy: str, scheduler: Scheduler) -> None:
        self.scenario = scenario
        self.strategy = strategy
        self.scheduler = scheduler
        self.data = DataLayer(scenario)
        self.runs: list[Run] = []
        self.shrunk = 0
        self.events: list[tuple[float, int, Shipment | str]] = []  # a job's key is its end
        self.order = count()
        self.largest_site = max(scenario.nodes.values())

        size = scenario.node_size
        devices = (Devices("nvidia", "", tuple(range(size))),)
        room = Room(size * CPUS_PER_DEVICE * 1000, devices=devices)
        for site, nodes in scenario.nodes.items():
            view = ClusterView(site, tuple(Node(f"n{i}", room, room) for i in range(nodes)))
            scheduler.set_cluster(view)
        for dataset in dict.fromkeys(scenario.reads):
            if dataset:
                scheduler.set_copy(dataset.home, dataset.key, dataset.size, ready=True)

    def run(self) -> Outcome:
        jobs, runs, events = self.scenario.trace.jobs, self.runs, self.events
        unfinished = len(jobs)
        while unfinished:
            due = self.scheduler.next_decision_at()
            now = min(
                jobs[len(runs)].submitted_at if len(runs) < len(jobs) else inf,
                events[0][0] if events else inf,
                inf if due is None else due,
            )
            assert now < inf, "the scheduler left jobs waiting on idle sites"
            while events and events[0][0] <= now:
                event = heappop(events)[2]
                if isinstance(event, Shipment):
                    self._arrive(event)
                else:
                    self.scheduler.finish(event, now, succeeded=True)
                    unfinished -= 1
            while len(runs) < len(jobs) and jobs[len(runs)].submitted_at <= now:
                self._submit(len(runs))
            for decision in self.scheduler.decide(now):
                if isinstance(decision, Start):
                    self._start(decision, now)
                elif isinstance(decision, Stage):
                    self._stage(decision, now)
        return Outcome(runs, self.data.bytes_moved, self.shrunk)

    def _submit(self, index: int) -> None:
        job, dataset = self.scenario.trace.jobs[index], self.scenario.reads[index]
        size = self.scenario.node_size
        nodes = max(ceil(job.accelerators / size), job.num_nodes or 1)
        # A job that no site can hold does the same work on all of the largest.
        stretch = 1.0
        if nodes > self.largest_site:
            self.shrunk += 1
            nodes = self.largest_site
            stretch = max(job.accelerators / (nodes * size), 1)
        each = min(ceil(job.accelerators / nodes), size)
        # Only accelerators are scarce: CPUs hold back just the jobs that have nothing else.
        millicpus = 1000 if each else min(round(job.cpus / nodes), size * CPUS_PER_DEVICE) * 1000
        needs = (Need("input", dataset.key, dataset.size),) if dataset else ()
        self.runs.append(Run(job, min(job.accelerators, nodes * each), job.run_time * stretch))
        demand = Demand(
            str(index),
            Shape(_request(max(millicpus, 1000), each), nodes, needs),
            job.submitted_at,
            job.tenant,
            job.user,
            job.name,
            strategy=self.strategy,
            weights=self.scenario.nodes if self.strategy == "weighted" else {},
            priority=job.priority,
            time_limit=job.time_limit and job.time_limit * stretch,
        )
        self.scheduler.enqueue(demand)

    def _start(self, start: Start, now: float) -> None:
        run = self.runs[int(start.key)]
        run.site, run.started_at = start.cluster, now
        if dataset := self.scenario.reads[int(start.key)]:
            self.data.read(dataset, start.cluster)
        self.scheduler.started(start.key, start.cluster, now)
        heappush(self.events, (run.ended_at, next(self.order), start.key))

    def _stage(self, stage: Stage, now: float) -> None:
        dataset = self.scenario.reads[int(stage.key)]
        if dataset and (shipment := self.data.send(dataset, stage.cluster, now)):
            heappush(self.events, (shipment.arrives_at, next(self.order), shipment))

    def _arrive(self, shipment: Shipment) -> None:
        dataset, site = shipment.dataset, shipment.site
        for evicted in self.data.receive(shipment):
            self.scheduler.drop_copy(site, evicted.key)
        self.scheduler.transferred(shipment.source, site, dataset.size, shipment.seconds)
        self.scheduler.set_copy(site, dataset.key, dataset.size, ready=True)


@cache
def _request(millicpus: int, accelerators: int) -> Request:
    wanted = (Accelerators("gpu", "", accelerators),) if accelerators else ()
    return Request(millicpus, accelerators=wanted)
