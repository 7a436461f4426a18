"""The scheduler on the Philly trace, and its speed with 100 clusters and 100,000 queued jobs.

The waits and bytes are simulated, so they are the same on any machine. Speeds are in CPU time.
`python -m benchmarks.scheduling` prints the full table of docs/scheduling.md.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import fmean, median
from tempfile import TemporaryDirectory
from time import process_time

from benchmarks.harness import Row
from skerry import Job
from skerry.model.accelerators import Accelerators
from skerry.model.room import Devices, Node, Request, Room
from skerry.model.units import GIB
from skerry.scheduler import ClusterView, Demand, Need, Policy, Scheduler, Shape, Start
from skerry.simulator import scenario
from skerry.simulator.figures import Figures, figures_of
from skerry.simulator.replay import Run, replay
from skerry.simulator.traces import read_trace
from skerry.simulator.workload import Trace, TraceJob
from tests.driver import Skerry
from tests.scheduler.live import Sites

PHILLY = Path(__file__).parents[2] / "shared/data/traces/philly.csv.gz"
SHARES = {"site1": 40, "site2": 30, "site3": 20, "site4": 10}
BASELINES = ("headroom", "locality", "capacity")
MODELS = ("A100", "H100", "V100", "L40S")
SMALL_SITES = {"east": 2, "west": 1}  # nodes of 4 GPUs
SMALL_WORKLOAD = [  # nodes, GPUs on each, seconds
    *((1, 4, 6), (1, 4, 10), (1, 4, 14), (1, 4, 12), (1, 4, 11)),
    *((2, 4, 4), (1, 2, 3), (1, 2, 8)),
]


def philly(trace: Trace, strategy: str, load: float, seed: int, order=None) -> Figures:
    setting = scenario.build(trace, scenario.nodes_for_load(trace, SHARES, load, 8), seed=seed)
    return figures_of(setting, replay(setting, strategy, seed, Policy(order=order)))


def one_seed() -> Iterator[Row]:
    trace = read_trace(PHILLY)
    began = process_time()
    ours = philly(trace, "soonest", 0.65, 1)
    yield Row("replay all of Philly", "s", process_time() - began)
    theirs = {name: philly(trace, name, 0.65, 1) for name in BASELINES}
    for what, field in (
        ("mean wait", "mean_wait"),
        ("p99 wait", "p99_wait"),
        ("p99 wait, 8 GPUs or more", "p99_wait_large"),
    ):
        best, name = min((getattr(each, field), name) for name, each in theirs.items())
        yield Row(f"Philly: {what}", "h", getattr(ours, field) / 3600, name, best / 3600)
    moved = theirs["headroom"].bytes_moved
    yield Row("Philly: moved", "TB", ours.bytes_moved / 1e12, "headroom", moved / 1e12)


class Fleet:
    """Clusters of 100 nodes, and jobs of 50 tenants in 120 shapes that read 2,000 datasets."""

    def __init__(self, clusters: int) -> None:
        self.random = random = Random(0)
        self.scheduler = Scheduler()
        self.running: list[str] = []
        self.sent = 0
        self.now = 0.0
        names = [f"c{number}" for number in range(clusters)]
        for number, name in enumerate(names):
            devices = Devices("nvidia", MODELS[number % len(MODELS)], tuple(range(8)))
            room = Room(128_000, 1024 * GIB, 0, (devices,))
            nodes = tuple(Node(f"n{each}", room, room) for each in range(100))
            self.scheduler.set_cluster(ClusterView(name, nodes))
        self.datasets = [
            Need("input", f"d{n}", round(10 ** random.uniform(6, 12))) for n in range(2000)
        ]
        for need in self.datasets:
            for name in random.sample(names, clusters // 10):
                self.scheduler.set_copy(name, need.key, need.size, ready=True)

    def demand(self) -> Demand:
        random = self.random
        count, nodes = random.choices(
            [(1, 1), (2, 1), (4, 1), (8, 1), (8, 2), (8, 8)], [70, 12, 8, 7, 2, 1]
        )[0]
        wanted = Accelerators("gpu", random.choice(["", *MODELS]), count)
        request = Request(count * 8000, count * random.choice([8, 16, 32, 64]) * GIB, 0, (wanted,))
        self.sent += 1
        tenant = f"t{random.randrange(50)}"
        shape = Shape(request, nodes, (random.choice(self.datasets),))
        return Demand(str(self.sent), shape, self.now, tenant, user=tenant)

    def decide(self) -> None:
        for decision in self.scheduler.decide(self.now):
            if isinstance(decision, Start):
                self.scheduler.started(decision.key, decision.cluster, self.now)
                self.running.append(decision.key)

    def backlog(self, jobs: int) -> float:
        """Jobs a second, each of them started, or placed early to wait."""
        demands = [self.demand() for _ in range(jobs)]
        began = process_time()
        for demand in demands:
            self.scheduler.enqueue(demand)
        self.decide()
        return jobs / (process_time() - began)

    def event(self, finish: bool) -> float:
        self.now += 0.1
        demand = self.demand()
        key = self.running.pop(self.random.randrange(len(self.running))) if finish else None
        began = process_time()
        if key:
            self.scheduler.finish(key, self.now, succeeded=True)
        else:
            self.scheduler.enqueue(demand)
        self.decide()
        self.scheduler.next_decision_at()
        return (process_time() - began) * 1000


def at_scale(clusters: int = 100, queued: int = 100_000) -> Iterator[Row]:
    fleet = Fleet(clusters)
    filling = fleet.backlog(clusters * 350)
    yield Row("place a backlog on idle clusters", "jobs/s", filling, higher_is_better=True)
    waiting = fleet.backlog(queued + clusters * 200)
    assert fleet.sent - len(fleet.running) >= queued
    yield Row("place a backlog on full clusters", "jobs/s", waiting, higher_is_better=True)
    times = [(fleet.event(finish=False), fleet.event(finish=True)) for _ in range(300)]
    for what, each in zip(("submit", "finish"), zip(*times, strict=True), strict=True):
        yield Row(f"decide a {what} with {queued:,} queued, median", "ms", median(each))


def simulate_small() -> list[Run]:
    jobs = [TraceJob(0, seconds, n * gpus, num_nodes=n) for n, gpus, seconds in SMALL_WORKLOAD]
    setting = scenario.build(Trace(jobs), SMALL_SITES, node_size=4, with_data=False)
    return replay(setting, "soonest").runs


def live_and_simulated() -> Iterator[Row]:
    """The small workload on two local clusters with declared devices."""
    runs = simulate_small()
    with TemporaryDirectory() as folder:
        skerry = Skerry(Path(folder))
        try:
            sites = Sites(skerry)
            sites.add(*(sites.entry(name, 4, nodes) for name, nodes in SMALL_SITES.items()))
            jobs = [
                Job(**sites.job(gpus, f"sleep {seconds}", num_nodes=nodes))
                for nodes, gpus, seconds in SMALL_WORKLOAD
            ]
            live = [skerry.wait(job.id, 300) for job in skerry.client.submit_many(jobs)]
        finally:
            skerry.close()
    alike = sum(status.cluster == run.site for status, run in zip(live, runs, strict=True))
    yield Row("small workload: jobs placed as simulated", "jobs", alike, "all", len(runs), True)
    took = max(each.ended_at for each in live) - min(each.submitted_at for each in live)
    simulated = max(run.ended_at for run in runs)
    yield Row("small workload: total time, live", "s", took, "its simulation", simulated)


def measure() -> Iterator[Row]:
    yield from at_scale()
    yield from live_and_simulated()
    if PHILLY.exists():
        yield from one_seed()


def five_seeds(path: Path) -> None:
    trace = read_trace(path)
    print("| load | strategy | order | mean wait, h | p99, h | p99 of 8+ GPUs, h | TB moved |")
    print("| --- " * 7 + "|")
    for load, orders in ((0.65, ("fifo", "fair")), (0.5, ("fifo",))):
        others = [(name, order) for order in orders for name in BASELINES]
        for strategy, order in [("soonest", "fair"), *others]:
            runs = [philly(trace, strategy, load, seed, order) for seed in range(1, 6)]
            units = {
                "mean_wait": 3600,
                "p99_wait": 3600,
                "p99_wait_large": 3600,
                "bytes_moved": 1e12,
            }
            means = [fmean(getattr(run, key) for run in runs) / unit for key, unit in units.items()]
            cells = "{:.2f} | {:.1f} | {:.1f} | {:,.0f}".format(*means)
            print(f"| {load} | `{strategy}` | {order} | {cells} |", flush=True)


if __name__ == "__main__":
    five_seeds(Path(sys.argv[1]) if sys.argv[1:] else PHILLY)
