"""The simulator and the real server make the same choices. The benchmark compares their times."""

from benchmarks.scheduling import SMALL_SITES, SMALL_WORKLOAD, simulate_small
from skerry import Job
from tests.driver import until
from tests.scheduler.live import Sites


def test_a_live_run_is_placed_as_its_simulation_is_and_its_history_replays(skerry):
    sites, runs = Sites(skerry), simulate_small()
    sites.add(*(sites.entry(name, gpus=4, nodes=nodes) for name, nodes in SMALL_SITES.items()))
    flags = [skerry.folder / f"end-{number}" for number in range(len(runs))]
    jobs = [
        sites.job(gpus, f"until [ -e {flag} ]; do sleep 0.2; done", num_nodes=nodes)
        for flag, (nodes, gpus, _) in zip(flags, SMALL_WORKLOAD, strict=True)
    ]
    ids = [job.id for job in skerry.client.submit_many([Job(**job) for job in jobs])]

    def running():
        statuses = map(skerry.status, ids)
        return {each.id: each.cluster for each in statuses if each.state in ("starting", "running")}

    # Jobs end in the simulated order, so a slow machine changes nothing.
    for now in sorted({0, *(run.ended_at for run in runs)}):
        for flag, run in zip(flags, runs, strict=True):
            if run.ended_at == now:
                flag.touch()
        pairs = zip(ids, runs, strict=True)
        expected = {job: run.site for job, run in pairs if run.started_at <= now < run.ended_at}
        until(lambda expected=expected: running() == expected, what=lambda: (now, running()))  # noqa: B023

    history = skerry.write("history.json", skerry("jobs", "--json", "--all").stdout)
    figures = skerry.json("simulate", history, "--sites", "east=8,west=4", "--node-size", 4)
    assert figures["soonest"]["jobs"] == len(runs)
