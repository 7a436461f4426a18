"""What a replay comes to."""

from dataclasses import dataclass
from math import ceil
from statistics import fmean

from skerry.simulator.replay import Outcome
from skerry.simulator.scenario import Scenario

LARGE = 8  # accelerators


@dataclass(frozen=True)
class Figures:
    """Times are in seconds. A wait runs from submission until the script starts."""

    jobs: int
    mean_wait: float
    p50_wait: float
    p99_wait: float
    p99_wait_large: float | None  # of the jobs with 8 accelerators or more
    max_wait: float
    mean_jct: float  # from submission to the end
    makespan: float
    bytes_moved: int
    utilization: float  # of all accelerators, until the last job ends
    accelerators_by_site: dict[str, int]
    jobs_by_site: dict[str, int]
    jobs_shrunk: int
    jobs_skipped: int


def percentile(ordered: list[float], part: float) -> float:
    """By nearest rank, so that it is a wait that some job had."""
    return ordered[max(ceil(part * len(ordered)) - 1, 0)]


def figures_of(scenario: Scenario, outcome: Outcome) -> Figures:
    runs = outcome.runs
    waits = sorted(run.wait for run in runs)
    large = sorted(run.wait for run in runs if run.accelerators >= LARGE)
    makespan = max(run.ended_at for run in runs)
    work = sum(run.accelerators * run.run_time for run in runs)
    by_site = dict.fromkeys(scenario.nodes, 0)
    for run in runs:
        by_site[run.site] += 1
    return Figures(
        jobs=len(runs),
        mean_wait=fmean(waits),
        p50_wait=percentile(waits, 0.5),
        p99_wait=percentile(waits, 0.99),
        p99_wait_large=percentile(large, 0.99) if large else None,
        max_wait=waits[-1],
        mean_jct=fmean(run.wait + run.run_time for run in runs),
        makespan=makespan,
        bytes_moved=outcome.bytes_moved,
        utilization=work / (scenario.accelerators * makespan) if makespan else 0.0,
        accelerators_by_site={site: n * scenario.node_size for site, n in scenario.nodes.items()},
        jobs_by_site=by_site,
        jobs_shrunk=outcome.shrunk,
        jobs_skipped=scenario.trace.skipped,
    )
