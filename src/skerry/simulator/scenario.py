"""Sites, datasets and links for a trace. Traces have no data layer, so the seed makes one."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, permutations
from math import exp, log
from random import Random

from skerry.model.errors import InvalidError
from skerry.scheduler.replicas import apportion
from skerry.simulator.workload import Trace

DATASETS_PER_TENANT = 40
SMALLEST, LARGEST = 1e9, 2e12  # bytes
CACHED_SHARE = 0.15  # of all bytes, at each site
SLOWEST, FASTEST = 2e9 / 8, 10e9 / 8  # bytes a second
MAX_NODES, MAX_ACCELERATORS = 100_000, 2_000_000


@dataclass(frozen=True, slots=True)
class Dataset:
    key: str
    size: int
    home: str


@dataclass(frozen=True)
class Scenario:
    trace: Trace
    nodes: Mapping[str, int]  # by site
    node_size: int
    reads: list[Dataset | None]  # one for each job
    cache_size: float
    speeds: Mapping[tuple[str, str], float]

    @property
    def accelerators(self) -> int:
        return sum(self.nodes.values()) * self.node_size


def nodes_for_load(
    trace: Trace, shares: Mapping[str, float], load: float, node_size: int
) -> dict[str, int]:
    """As many nodes as the trace would keep busy for that part of its span, split by shares."""
    span = trace.jobs[-1].submitted_at
    if span <= 0:
        raise InvalidError(
            "all jobs were submitted at once, so no load can be worked out; "
            "give each site its size, such as --sites east=64,west=32"
        )
    work = sum(job.accelerators * job.run_time for job in trace.jobs)
    split = apportion(round(work / span / load / node_size), shares)
    return {site: max(split.get(site, 0), 1) for site in shares}


def build(
    trace: Trace,
    nodes: Mapping[str, int],
    node_size: int = 8,
    seed: int = 0,
    with_data: bool = True,
    added: Mapping[str, int] | None = None,
) -> Scenario:
    """`added` nodes come after the homes are drawn, so that they change nothing else."""
    grown = {site: count + (added or {}).get(site, 0) for site, count in nodes.items()}
    if (total := sum(grown.values())) > min(MAX_NODES, MAX_ACCELERATORS // node_size):
        raise InvalidError(
            f"that makes {total:,} nodes of {node_size}, and at most {MAX_NODES:,} nodes with "
            f"{MAX_ACCELERATORS:,} accelerators can be simulated; change --node-size or --load"
        )
    if not with_data:
        return Scenario(trace, grown, node_size, [None] * len(trace.jobs), 0, {})
    random = Random(seed)
    sites, capacities = list(nodes), list(nodes.values())
    datasets = {
        tenant: [
            Dataset(
                f"{tenant}/{k}",
                round(exp(random.uniform(log(SMALLEST), log(LARGEST)))),
                random.choices(sites, capacities)[0],
            )
            for k in range(DATASETS_PER_TENANT)
        ]
        for tenant in sorted({job.tenant for job in trace.jobs})
    }
    speeds = {(a, b): random.uniform(SLOWEST, FASTEST) for a, b in permutations(sites, 2)}
    popularity = list(accumulate(1 / k for k in range(1, DATASETS_PER_TENANT + 1)))
    reads: list[Dataset | None] = [
        random.choices(datasets[job.tenant], cum_weights=popularity)[0] for job in trace.jobs
    ]
    all_bytes = sum(dataset.size for owned in datasets.values() for dataset in owned)
    return Scenario(trace, grown, node_size, reads, all_bytes * CACHED_SHARE, speeds)
