from collections import Counter
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skerry.model.job import Strategy
from skerry.scheduler import Need, Policy
from skerry.scheduler.replicas import apportion
from skerry.scheduler.strategies import STRATEGIES
from tests.scheduler.builders import (
    CODE,
    GB,
    TB,
    cluster,
    finish,
    job,
    put,
    scheduler_with,
    step,
    submit,
)

DATA = Need("input", "data", TB)
SMALL = Need("input", "small", 10**7)
IMAGE = Need("image", "image", 5 * GB)


def test_every_strategy_of_a_job_file_is_known():
    assert set(STRATEGIES) == set(get_args(Strategy))


def jcc_example():
    sizes = {"A": (16, 4, 64), "B": (64, 8, 256), "C": (10, 2, 40), "D": (32, 1, 128)}
    views = [
        cluster(n, 1, gpus, cpus, gib, runs_images=True) for n, (cpus, gpus, gib) in sizes.items()
    ]
    scheduler = scheduler_with(*views)
    for name in "AB":  # cached, but not ready to use: 1 each
        scheduler.set_copy(name, CODE.key, CODE.size, ready=False)
        scheduler.set_copy(name, IMAGE.key, IMAGE.size, ready=False)
    scheduler.set_copy("A", DATA.key, DATA.size // 2, ready=False)
    put(scheduler, "C", CODE, DATA, IMAGE)
    return scheduler


def jcc_job(**terms):
    return job(
        "j", "gpu:2", cpus=8, gib=32, needs=[CODE, DATA, IMAGE], strategy="headroom", **terms
    )


def ranking(scheduler, demand):
    return "".join(verdict.cluster for verdict in scheduler.explain(demand, 0).verdicts)


def test_jccs_worked_example():
    scheduler = jcc_example()
    assert ranking(scheduler, jcc_job()) == "ABCD"
    assert scheduler.explain(jcc_job(), 0).verdicts[3].outlook == "never"
    assert submit(scheduler, jcc_job()) == ["stage j A"]


def test_headroom_puts_the_cluster_that_made_the_input_first():
    assert ranking(jcc_example(), jcc_job(producer="C")) == "CABD"


def test_at_level_two_room_counts_and_files_do_not():
    scheduler = scheduler_with(cluster("A", gpus=4, cpus=8), cluster("B", gpus=5, cpus=8))
    put(scheduler, "A", DATA)
    assert ranking(scheduler, job("j", "gpu:4", needs=[DATA], strategy="headroom")) == "BA"


def test_the_headroom_factor_is_a_setting():
    views = cluster("A", gpus=4), cluster("B", gpus=8)
    scheduler = scheduler_with(*views, policy=Policy(headroom_factor=1))
    put(scheduler, "A", DATA)
    assert ranking(scheduler, job("j", "gpu:4", needs=[DATA], strategy="headroom")) == "AB"


@pytest.mark.parametrize(("free", "then"), [(3, "start j A"), (2, "stage j B"), (0, "stage j B")])
def test_the_recheck_keeps_the_early_choice_only_at_level_one(free, then):
    scheduler = jcc_example()
    submit(scheduler, jcc_job())
    scheduler.set_cluster(cluster("A", 1, 4, 16, 64, free=free, runs_images=True))
    put(scheduler, "A", CODE, DATA, IMAGE)
    assert step(scheduler, 60) == [then]


def test_fault_the_images_action_does_not_follow_the_datasets():
    scheduler = jcc_example()
    put(scheduler, "A", DATA)
    scheduler.drop_copy("A", IMAGE.key)
    put(scheduler, "B", IMAGE)
    verdicts = scheduler.explain(jcc_job(), 0).verdicts
    actions = {each.cluster: [transfer.action for transfer in each.transfers] for each in verdicts}
    assert actions["A"] == ["load", "none", "import"]
    assert actions["B"] == ["load", "move", "none"]


@pytest.mark.parametrize("strategy", ["headroom", "soonest"])
def test_fault_two_jobs_are_not_promised_the_same_room(strategy):
    scheduler = scheduler_with(cluster("a"), cluster("b"))
    needs = [Need("input", key, 100 * GB) for key in "jk"]
    jobs = [job(need.key, "gpu:8", needs=[need], strategy=strategy) for need in needs]
    assert submit(scheduler, *jobs) == ["stage j a", "stage k b"]


@pytest.mark.parametrize("strategy", ["headroom", "soonest"])
def test_fault_an_eight_gpu_job_settles_on_an_idle_eight_gpu_cluster(strategy):
    scheduler = scheduler_with(cluster("a"), cluster("b"))
    assert submit(scheduler, job("j", "gpu:8", needs=[DATA], strategy=strategy)) == ["stage j a"]
    put(scheduler, "a", DATA)
    assert step(scheduler, 1) == ["start j a"]


@pytest.mark.parametrize(("strategy", "first"), [("headroom", "a"), ("soonest", "b")])
def test_fault_a_script_counts_as_much_as_a_terabyte_only_under_headroom(strategy, first):
    scheduler = scheduler_with(cluster("a", nodes=2), cluster("b"))
    put(scheduler, "a", CODE)
    put(scheduler, "b", DATA)
    assert ranking(scheduler, job("j", needs=[CODE, DATA], strategy=strategy))[0] == first


def busy_home(time_limit=3600):
    scheduler = scheduler_with(cluster("home"), cluster("idle"))
    put(scheduler, "home", DATA, SMALL)
    submit(scheduler, job("blocker", "gpu:8", on="home", time_limit=time_limit))
    return scheduler


def test_soonest_waits_with_a_large_dataset_and_moves_a_small_one():
    scheduler = busy_home()
    told = submit(scheduler, job("large", needs=[DATA]), job("small", needs=[SMALL]))
    assert told == ["stage small idle"]
    put(scheduler, "idle", SMALL)
    assert step(scheduler, 1) == ["start small idle"]
    explanation = scheduler.explain("large", 600)
    assert explanation.reason == (
        "home has no room now for 1 node with gpu:1; "
        "idle has room, but that is not worth moving 931.3 GiB"
    )
    assert explanation.verdicts[0].starts_in == pytest.approx(3000, abs=1)
    assert finish(scheduler, "blocker", 3000) == ["start large home"]


def test_a_link_that_proved_slow_changes_the_choice():
    scheduler = busy_home()
    data = Need("input", "medium", 10 * GB)
    put(scheduler, "home", data)
    assert scheduler.explain(job("j", needs=[data]), 0).cluster == "idle"
    scheduler.transferred("home", "idle", GB, 1000)
    assert scheduler.explain(job("j", needs=[data]), 0).cluster == "home"


def test_a_job_moves_after_all_when_its_wait_drags_on():
    scheduler = busy_home(time_limit=None)
    told, now = submit(scheduler, job("j", needs=[DATA])), 0
    while not told:
        told = step(scheduler, now := scheduler.next_decision_at())
    assert told == ["stage j idle"]
    assert now > 3600


def test_one_transfer_serves_all_who_wait_for_it():
    scheduler = scheduler_with(cluster("a"), cluster("b"))
    submit(scheduler, job("first", needs=[DATA], on="b"))
    assert submit(scheduler, job("second", needs=[DATA])) == ["stage second b"]


def test_a_job_placed_early_holds_no_accelerator_and_is_placed_again_when_its_cluster_fills():
    scheduler = scheduler_with(cluster("a"), cluster("b"))
    data = Need("input", "medium", GB)
    assert submit(scheduler, job("j", needs=[data])) == ["stage j a"]
    assert submit(scheduler, job("other", "gpu:8", on="a"), now=1) == ["start other a"]
    put(scheduler, "a", data)
    assert step(scheduler, 10) == ["stage j b"]
    put(scheduler, "b", data)
    assert step(scheduler, 20) == ["start j b"]


def test_files_that_are_dropped_are_sent_for_again():
    scheduler = scheduler_with(cluster("a", free=0))
    put(scheduler, "a", CODE)
    assert submit(scheduler, job("j", needs=[CODE])) == []
    scheduler.drop_copy("a", CODE.key)
    assert step(scheduler, 1) == ["stage j a"]


@pytest.mark.parametrize(
    ("strategy", "first"),
    [("locality", "a"), ("cheapest", "b"), ("capacity", "c"), ("weighted", "d"), ("soonest", "a")],
)
def test_each_strategy_has_its_own_first_choice(strategy, first):
    scheduler = scheduler_with(
        cluster("a", price=3),
        cluster("b", price=1),
        cluster("c", 4, price=2),
        cluster("d", price=4),
    )
    put(scheduler, "a", SMALL)
    demand = job("j", needs=[SMALL], strategy=strategy, weights={"a": 1, "d": 2})
    assert submit(scheduler, demand)[0].split()[2] == first


def test_cheapest_fills_one_cluster_and_then_the_next():
    scheduler = scheduler_with(cluster("a", price=3), cluster("b", price=1), cluster("c", price=2))
    told = submit(scheduler, *(job(f"j{i}", "gpu:4", strategy="cheapest") for i in range(5)))
    assert [each.split()[2] for each in told] == list("bbcca")


def test_random_follows_its_seed():
    def draw(seed):
        scheduler = scheduler_with(*(cluster(name, 20) for name in "abc"), seed=seed)
        return submit(scheduler, *(job(f"j{i}", strategy="random") for i in range(90)))

    assert draw(1) == draw(1) != draw(2)
    assert min(Counter(each.split()[2] for each in draw(1)).values()) > 15


@pytest.mark.parametrize(
    ("terms", "replicas", "expected"),
    [
        ({"strategy": "weighted", "weights": {"a": 3, "b": 2, "c": 1}}, 10, (5, 3, 2)),
        ({"strategy": "weighted", "weights": {"a": 1, "b": 1, "c": 1}}, 4, (2, 1, 1)),
        ({"strategy": "weighted", "weights": {"a": 1, "b": 0, "c": 1}}, 4, (2, 0, 2)),
        ({"strategy": "weighted", "weights": {"a": 1, "b": 9}, "on": "a c"}, 4, (4, 0, 0)),
        ({"strategy": "replicate"}, 3, (3, 3, 3)),
        ({"strategy": "capacity"}, 14, (2, 4, 8)),
        ({"strategy": "capacity", "nodes": 2}, 3, (0, 1, 2)),
    ],
)
def test_replicas_are_divided(terms, replicas, expected):
    scheduler = scheduler_with(cluster("a", 1), cluster("b", 2), cluster("c", 4))
    division = scheduler.divide(job("j", "gpu:4", **terms), replicas, 0)
    assert division == {name: count for name, count in zip("abc", expected, strict=True) if count}


@pytest.mark.parametrize("strategy", ["soonest", "headroom", "cheapest", "capacity"])
def test_with_no_rule_or_no_room_each_replica_is_placed_by_itself(strategy):
    scheduler = scheduler_with(cluster("a", free=0))
    assert scheduler.divide(job("j", strategy=strategy), 5, 0) is None


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=12))
def test_replicas_add_up_and_each_part_is_within_one_of_its_quota(total, weights):
    counts = apportion(total, {str(i): weight for i, weight in enumerate(weights)})
    assert sum(counts.values()) == total
    for i, weight in enumerate(weights):
        assert abs(counts.get(str(i), 0) - total * weight / sum(weights)) < 1 + 1e-6
