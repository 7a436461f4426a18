"""Tenants' clusters, quotas and weights."""

from collections import Counter

import pytest

from skerry.scheduler import bundle
from skerry.scheduler.strategies import STRATEGIES
from tests.scheduler.builders import cluster, finish, job, scheduler_with, step, submit

THEIRS = frozenset(["other"])


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("terms", [{"tenants": THEIRS}, {"users": THEIRS}])
def test_the_clusters_of_others_are_neither_used_nor_shown(strategy, terms):
    scheduler = scheduler_with(cluster("hidden", nodes=9, **terms), cluster("open"))
    submit(scheduler, job("theirs", tenant="other", user="other", strategy=strategy, on="hidden"))
    ours = job("ours", tenant="t", strategy=strategy)
    assert scheduler.divide(ours, 2, 0) in (None, {"open": 2})
    assert [verdict.cluster for verdict in scheduler.explain(ours, 0).verdicts] == ["open"]
    assert "hidden" not in scheduler.refusal(job("large", nodes=2, tenant="t"))
    assert "hidden  is not a known cluster" in scheduler.refusal(job("x", tenant="t", on="hidden"))
    assert submit(scheduler, ours) == ["start ours open"]


def test_a_tenant_with_no_cluster_is_told_so():
    scheduler = scheduler_with(cluster("a", tenants=THEIRS))
    assert scheduler.refusal(job("j", tenant="t")).startswith("no cluster serves tenant t")


def test_waiting_jobs_follow_a_change_of_whom_a_cluster_serves():
    scheduler = scheduler_with(cluster("a", free=0))
    submit(scheduler, job("ours", tenant="t"), job("theirs", tenant="other"))
    scheduler.set_cluster(cluster("a", tenants=THEIRS))
    assert step(scheduler, 1) == ["start theirs a"]
    scheduler.set_cluster(cluster("a"))
    assert step(scheduler, 2) == ["start ours a"]


def test_secrets_stay_off_a_shared_cluster():
    scheduler = scheduler_with(cluster("a", takes_secrets=False))
    assert scheduler.refusal(job("plain")) is None
    assert "takes no secrets" in scheduler.refusal(job("j", has_secrets=True))


@pytest.mark.parametrize("has_queue", [False, True])
@pytest.mark.parametrize("name", ["A100", "a100", "gpu"])
def test_a_job_over_the_quota_waits_says_why_and_blocks_no_other_tenant(name, has_queue):
    scheduler = scheduler_with(cluster("a"), cluster("b", has_queue=has_queue))
    scheduler.set_tenant("t", 1, {name: 8})
    submit(scheduler, job("first", "gpu:8", tenant="t", on="a"))
    assert submit(scheduler, job("second", "gpu:8", tenant="t", on="b")) == []
    assert scheduler.explain("second", 0).reason == f"tenant t holds 8 of its quota of 8 {name}"
    assert submit(scheduler, job("theirs", tenant="u", on="b")) == ["start theirs b"]
    finish(scheduler, "theirs", 1)
    assert finish(scheduler, "first", 2) == ["start second b"]


def test_a_job_takes_the_model_that_the_quota_leaves():
    nodes = (cluster("").nodes[0], cluster("", nodes=2, model="H100").nodes[1])
    scheduler = scheduler_with(type(cluster(""))("a", nodes))
    scheduler.set_tenant("t", 1, {"H100": 0})
    scheduler.enqueue(job("j", "H100:1 A100:1", tenant="t"))
    assert scheduler.decide(0)[0].slots[0].devices.model == "A100"


def test_a_job_or_a_service_that_alone_breaks_the_quota_is_refused():
    scheduler = scheduler_with(cluster("a", nodes=2))
    scheduler.set_tenant("t", 1, {"gpu": 8})
    members = [job(key, "gpu:5", tenant="t") for key in "xy"]
    for demand in job("j", "gpu:5", nodes=2, tenant="t"), bundle("s", members):
        assert scheduler.refusal(demand) == "it needs 10 gpu, and the quota of tenant t is 8"


def test_a_new_quota_counts_what_runs_and_a_lifted_one_frees_those_who_wait():
    scheduler = scheduler_with(cluster("a"))
    submit(scheduler, job("first", tenant="t"))
    scheduler.set_tenant("t", 1, {"gpu": 1})
    assert submit(scheduler, job("second", tenant="t")) == []
    scheduler.set_tenant("t", 1, {})
    assert step(scheduler, 1) == ["start second a"]


def test_a_tenants_small_jobs_do_not_starve_its_large_one_of_quota():
    scheduler = scheduler_with(cluster("a"))
    scheduler.set_tenant("t", 1, {"gpu": 2})
    running = ["j0", "j1"]
    submit(scheduler, *(job(key, tenant="t") for key in running))
    submit(scheduler, job("large", "gpu:2", tenant="t"))
    for number in range(2, 400):
        scheduler.enqueue(job(f"j{number}", tenant="t", at=number * 100))
        running += [each.split()[1] for each in finish(scheduler, running.pop(0), number * 100)]
        if "large" in running:
            return
    pytest.fail("the large job never ran")


def test_tenants_with_backlogs_get_room_by_weight():
    scheduler = scheduler_with(cluster("a", nodes=5))
    scheduler.set_tenant("t", 3, {})
    submit(scheduler, *(job(f"{who}{n}", tenant=who) for n in range(400) for who in "tu"))
    running = [key for key in scheduler._state.jobs if scheduler._state.jobs[key].running]
    for turn in range(1, 400):
        running += [each.split()[1] for each in finish(scheduler, running.pop(0), turn * 900)]
    assert 27 <= Counter(key[0] for key in running)["t"] <= 33
