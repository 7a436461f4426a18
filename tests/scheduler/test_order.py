from heapq import heappop, heappush

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skerry.scheduler import Policy
from tests.scheduler.builders import CODE, cluster, finish, job, put, scheduler_with, step, submit


def full(gpus=1, **options):
    scheduler = scheduler_with(cluster("a", gpus=gpus), **options)
    submit(scheduler, job("blocker", f"gpu:{gpus}", tenant="other"))
    return scheduler


def test_priority_comes_first_and_then_age():
    scheduler = full()
    submit(scheduler, job("late", at=2), job("early", at=1), job("urgent", at=3, priority=1), now=3)
    assert scheduler.explain("late", 3).reason.endswith("; 2 jobs ahead of it")
    ends = ["blocker", "urgent", "early"]
    told = [finish(scheduler, key, 4 + i) for i, key in enumerate(ends)]
    assert told == [["start urgent a"], ["start early a"], ["start late a"]]


def test_a_job_is_not_overtaken_for_want_of_a_few_bytes():
    scheduler = scheduler_with(cluster("a", gpus=1), cluster("b", gpus=1))
    put(scheduler, "a", CODE)
    submit(scheduler, job("x", on="a"), job("y", on="b"))
    submit(scheduler, job("urgent", needs=[CODE], priority=1), job("plain"))
    assert finish(scheduler, "y", 5) == ["stage urgent b"]
    put(scheduler, "b", CODE)
    assert step(scheduler, 6) == ["start urgent b"]


@pytest.mark.parametrize(
    ("strategy", "order", "first"),
    [
        ("soonest", None, "quick"),
        ("soonest", "fifo", "slow"),
        ("headroom", None, "slow"),
        ("headroom", "fair", "quick"),
    ],
)
def test_what_ran_briefly_before_goes_first_in_the_fair_order(strategy, order, first):
    scheduler = full(policy=Policy(order=order))
    slow = job("slow", name="train", strategy=strategy)
    quick = job("quick", name="test", strategy=strategy, at=10)
    scheduler.learn(slow, 36000)
    scheduler.learn(quick, 60)
    submit(scheduler, slow, quick, now=10)
    assert finish(scheduler, "blocker", 100) == [f"start {first} a"]


def test_a_tenant_that_holds_nothing_goes_before_anothers_backlog():
    scheduler = scheduler_with(cluster("a", gpus=4))
    submit(scheduler, *(job(f"a{i}", tenant="a") for i in range(100)))
    submit(scheduler, job("b", tenant="b", at=590), now=590)
    assert finish(scheduler, "a0", 600) == ["start b a"]


def test_tenants_share_room_that_comes_free_at_once():
    scheduler = full(gpus=8)
    submit(scheduler, *(job(f"{t}{i}", tenant=t) for t in "ab" for i in range(20)))
    assert sorted(each[6] for each in finish(scheduler, "blocker", 600)) == list("aaaabbbb")


def reserved():
    scheduler = scheduler_with(cluster("a", gpus=4))
    submit(scheduler, job("running", "gpu:2", time_limit=1000))
    assert submit(scheduler, job("wide", "gpu:4", priority=1)) == []
    return scheduler


@pytest.mark.parametrize(
    ("demand", "starts"),
    [
        (job("j", time_limit=900), True),
        (job("j", time_limit=1100), False),
        (job("j", "", time_limit=9000), True),  # CPUs are to spare
        (job("j", time_limit=9000, priority=2), True),
    ],
)
def test_a_job_passes_a_reservation_only_if_that_delays_nobody_ahead_of_it(demand, starts):
    assert submit(reserved(), demand) == ["start j a"] * starts


def test_a_reservation_explains_itself_and_ends_with_its_job():
    scheduler = reserved()
    submit(scheduler, job("j", time_limit=5000))
    assert "kept for an earlier job" in scheduler.explain("j", 0).reason
    assert "reserved for this job" in scheduler.explain("wide", 0).reason
    scheduler.forget("wide")
    assert step(scheduler, 1) == ["start j a"]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    strategy=st.sampled_from(["soonest", "headroom"]),
    nodes=st.integers(1, 3),
    run_times=st.lists(st.sampled_from([5, 10, 30, 200]), min_size=1, max_size=7),
)
def test_an_endless_stream_of_small_jobs_starves_no_large_one(strategy, nodes, run_times):
    """Each small job is replaced as it starts, so some always wait. Their run times mislead."""
    scheduler = scheduler_with(cluster("a", nodes=3, gpus=2))
    scheduler.learn(job("past", "gpu:2", nodes), 300)
    ends, now, sent = [], 0.0, 0

    def send_small():
        nonlocal sent
        scheduler.enqueue(job(f"s{sent}", at=now, strategy=strategy))
        sent += 1

    for _ in range(8):
        send_small()
    scheduler.enqueue(job("large", "gpu:2", nodes, at=1, strategy=strategy, tenant="", priority=0))
    while now < 100_000:
        for key in (each.split()[1] for each in step(scheduler, now)):
            if key == "large":
                return
            heappush(ends, (now + run_times[sent % len(run_times)] + sent % 3, key))
            send_small()
        due = scheduler.next_decision_at()
        if due is not None and (not ends or due < ends[0][0]):
            now = due
        else:
            now, key = heappop(ends)
            scheduler.finish(key, now, succeeded=True)
    pytest.fail("the large job never started")


def test_a_higher_priority_preempts_the_least_that_it_must():
    scheduler = scheduler_with(cluster("a"))
    submit(scheduler, job("old", "gpu:4", resumable=True), job("plain", "gpu:2"))
    submit(scheduler, job("new", "gpu:2", resumable=True, at=5), now=5)
    assert submit(scheduler, job("urgent", "gpu:4", priority=1, at=9), now=9) == ["preempt old a"]
    assert scheduler.explain("urgent", 9).reason == "it waits for 1 preempted job to stop"
    assert step(scheduler, 500) == []
    scheduler.finish("old", 600, succeeded=False)
    assert submit(scheduler, job("old", "gpu:4", resumable=True), now=600) == ["start urgent a"]


@pytest.mark.parametrize(
    ("running", "urgent"),
    [
        ({"resumable": False}, job("j", "gpu:4", priority=9)),
        ({"resumable": True}, job("j", "gpu:4")),
        ({"resumable": True}, job("j", "gpu:8", priority=9)),  # it would not be enough
    ],
)
def test_no_other_job_is_ever_stopped(running, urgent):
    scheduler = scheduler_with(cluster("a"))
    submit(scheduler, job("x", "gpu:4", **running), job("y", "gpu:4"))
    assert submit(scheduler, urgent) == []


def test_jobs_share_the_room_of_one_victim():
    scheduler = scheduler_with(cluster("a", nodes=2))
    submit(scheduler, job("x", "gpu:8", resumable=True), job("y", "gpu:8", resumable=True))
    urgent = [job(key, "gpu:4", priority=1) for key in "jk"]
    assert submit(scheduler, *urgent) == ["preempt x a"]
    scheduler.finish("x", 60, succeeded=False)
    assert step(scheduler, 60) == ["start j a", "start k a"]


def test_nobody_is_stopped_before_the_files_are_there():
    scheduler = scheduler_with(cluster("a"))
    submit(scheduler, job("x", "gpu:8", resumable=True))
    assert submit(scheduler, job("j", needs=[CODE], priority=1)) == ["stage j a"]
    put(scheduler, "a", CODE)
    assert step(scheduler, 1) == ["preempt x a"]
