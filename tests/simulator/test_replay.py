from collections import Counter
from pathlib import Path
from random import Random

import pytest

from skerry.scheduler.strategies import STRATEGIES
from skerry.simulator import scenario
from skerry.simulator.data_layer import DataLayer
from skerry.simulator.figures import figures_of
from skerry.simulator.replay import replay
from skerry.simulator.scenario import Dataset, Scenario
from skerry.simulator.traces import read_trace
from skerry.simulator.workload import Trace, TraceJob

PHILLY = Path(__file__).parents[3] / "shared/data/traces/philly.csv.gz"
SHARES = {"a": 40, "b": 30, "c": 20, "d": 10}


def random_trace(jobs=400):
    random = Random(1)
    sizes, tenants = [0, 1, 1, 1, 1, 2, 4, 8, 16], "xyz"
    return Trace(
        [
            TraceJob(i * 200, random.lognormvariate(7, 1.5), random.choice(sizes), tenant=tenant)
            for i, tenant in enumerate(random.choices(tenants, k=jobs))
        ]
    )


def test_the_figures_of_a_case_worked_by_hand():
    trace = Trace([TraceJob(0, 100, 8), TraceJob(10, 50, 8), TraceJob(20, 50, 4)])
    setting = scenario.build(trace, {"a": 1}, with_data=False)
    figures = figures_of(setting, replay(setting, "headroom"))
    assert figures.mean_wait == pytest.approx((0 + 90 + 130) / 3)
    assert figures.mean_jct == pytest.approx((100 + 140 + 180) / 3)
    assert (figures.p99_wait, figures.p99_wait_large, figures.makespan) == (130, 90, 200)
    assert figures.utilization == (800 + 400 + 200) / (8 * 200)


def test_a_job_waits_for_its_dataset_and_one_transfer_serves_two():
    data = Dataset("d", 1000, "small")
    trace = Trace([TraceJob(0, 5, 16), TraceJob(1, 5, 16)])
    setting = Scenario(trace, {"small": 1, "big": 4}, 8, [data] * 2, 1e9, {("small", "big"): 10})
    outcome = replay(setting, "soonest")
    assert ([run.started_at for run in outcome.runs], outcome.bytes_moved) == ([100, 100], 1000)


def test_a_link_carries_one_transfer_at_a_time_and_the_least_recently_used_goes():
    x, y, z = (Dataset(key, 100, "a") for key in "xyz")
    data = DataLayer(Scenario(Trace([]), {"a": 1, "b": 1}, 8, [], 250, {("a", "b"): 10}))
    shipments = [data.send(each, "b", now=0) for each in (x, y, z)]
    assert [each.arrives_at for each in shipments] == [10, 20, 30]
    assert data.receive(shipments[0]) == data.receive(shipments[1]) == []
    data.read(x, "b")
    assert data.receive(shipments[2]) == [y]


def test_a_job_larger_than_every_site_does_the_same_work_on_the_largest():
    setting = scenario.build(Trace([TraceJob(0, 100, 64)]), {"a": 2}, with_data=False)
    figures = figures_of(setting, replay(setting, "soonest"))
    assert (figures.jobs_shrunk, figures.makespan, figures.utilization) == (1, 400, 1)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_job_runs_and_no_site_is_ever_over_capacity(strategy):
    setting = scenario.build(random_trace(), {"a": 4, "b": 2, "c": 1}, seed=3)
    runs = replay(setting, strategy).runs
    changes = [(run.started_at, run.accelerators, run.site) for run in runs]
    changes += [(run.ended_at, -run.accelerators, run.site) for run in runs]
    in_use = Counter()
    for _, change, site in sorted(changes):
        in_use[site] += change
        assert in_use[site] <= setting.nodes[site] * 8
    assert len(runs) == 400
    assert 0 < max(run.wait for run in runs) < float("inf")


def test_the_scheduler_does_not_see_a_run_time_before_the_job_ends():
    jobs = random_trace().jobs
    changed = [*jobs[:200], TraceJob(jobs[200].submitted_at, 1e7, 8, tenant="x"), *jobs[201:]]
    jobs[200] = TraceJob(jobs[200].submitted_at, 9000, 8, tenant="x")
    short, long = (
        replay(scenario.build(Trace(each), {"a": 3, "b": 2}), "soonest").runs
        for each in (jobs, changed)
    )
    until = short[200].ended_at

    def starts(runs):
        return [(run.started_at, run.site) for run in runs if run.started_at < until]

    assert starts(short) == starts(long)


@pytest.mark.skipif(not PHILLY.exists(), reason="the Philly trace is not in ../shared")
def test_on_philly_soonest_beats_headroom():
    """One seed. `python -m benchmarks.scheduling` runs five, against all the baselines."""
    trace = read_trace(PHILLY)
    setting = scenario.build(trace, scenario.nodes_for_load(trace, SHARES, 0.65, 8), seed=1)
    assert (len(trace.jobs), setting.nodes) == (82_247, {"a": 29, "b": 22, "c": 14, "d": 7})
    ours, theirs = (figures_of(setting, replay(setting, name)) for name in ("soonest", "headroom"))
    assert ours.mean_wait <= theirs.mean_wait / 3
    assert ours.p99_wait <= theirs.p99_wait
    assert ours.p99_wait_large <= theirs.p99_wait_large * 1.5
    assert ours.bytes_moved <= theirs.bytes_moved * 0.4
