"""Clusters that have queues of their own."""

from skerry.model.room import Devices, Node, Slot
from skerry.scheduler import ClusterView, Need, Policy
from tests.scheduler.builders import (
    CODE,
    TB,
    cluster,
    finish,
    free_devices,
    job,
    put,
    room,
    scheduler_with,
    step,
    submit,
)


def engine(name, **terms):
    return cluster(name, has_queue=True, **terms)


def test_promised_room_stays_taken_until_a_view_counts_it_and_is_free_when_the_job_ends():
    scheduler = scheduler_with(engine("hpc"))
    submit(scheduler, job("j", "gpu:3"), now=10)
    scheduler.set_cluster(engine("hpc", seen_at=9))
    assert free_devices(scheduler, "hpc") == [5]
    scheduler.set_cluster(
        ClusterView("hpc", (Node("n0", room(), room(5, 63)),), 11, has_queue=True)
    )
    assert free_devices(scheduler, "hpc") == [5]
    finish(scheduler, "j", 12)
    assert free_devices(scheduler, "hpc") == [8]


def test_a_job_is_not_counted_twice_when_the_engine_chose_another_node():
    scheduler = scheduler_with(engine("hpc", nodes=2))
    submit(scheduler, job("j", "gpu:8"))
    nodes = Node("n0", room(), room()), Node("n1", room(), room(0, 63))
    scheduler.set_cluster(ClusterView("hpc", nodes, seen_at=1, has_queue=True))
    assert free_devices(scheduler, "hpc") == [8, 0]


def test_with_no_room_a_job_stands_in_one_queue_and_says_what_to_ask_for():
    scheduler = scheduler_with(engine("hpc", free=0), engine("k8s", free=0))
    scheduler.enqueue(job("j", "H100:2 A100:4"))
    [start] = scheduler.decide(0)
    assert (start.cluster, start.waits, start.races) == ("hpc", True, False)
    assert start.slots[0].devices == Devices("nvidia", "A100", (0, 1, 2, 3))
    assert scheduler.explain("j", 5).reason == "it stands in hpc's queue"


def standing():
    scheduler = scheduler_with(engine("hpc", free=0), engine("k8s", free=0))
    assert submit(scheduler, job("j", "gpu:8")) == ["stand j hpc"]
    scheduler.set_cluster(engine("k8s", seen_at=5))
    assert step(scheduler, 5) == ["withdraw j hpc"]
    return scheduler


def test_it_starts_elsewhere_only_when_it_has_left():
    scheduler = standing()
    assert step(scheduler, 500) == []
    scheduler.left("j", "hpc")
    assert step(scheduler, 501) == ["start j k8s"]


def test_a_withdrawal_that_comes_too_late_frees_the_other_room():
    scheduler = standing()
    scheduler.started("j", "hpc", 6)
    assert submit(scheduler, job("k", "gpu:8"), now=6) == ["start k k8s"]


def test_files_go_ahead_and_the_job_keeps_its_place_until_they_are_there():
    scheduler = scheduler_with(engine("hpc", free=0), engine("k8s", free=0))
    put(scheduler, "hpc", CODE)
    assert submit(scheduler, job("j", needs=[CODE])) == ["stand j hpc"]
    scheduler.set_cluster(engine("k8s", seen_at=5))
    assert step(scheduler, 5) == ["stage j k8s"]
    put(scheduler, "k8s", CODE)
    assert step(scheduler, 6) == ["withdraw j hpc"]


def test_it_stays_in_the_queue_that_has_its_terabyte():
    data = Need("input", "data", TB)
    scheduler = scheduler_with(engine("hpc", free=0), engine("k8s"))
    put(scheduler, "hpc", data)
    assert submit(scheduler, job("j", needs=[data])) == ["stand j hpc"]
    assert step(scheduler, 60) == []


def test_it_is_not_withdrawn_when_its_own_engine_has_room_too():
    scheduler = scheduler_with(engine("a", free=0), engine("b", free=0))
    submit(scheduler, job("j", "gpu:8"))
    for name in "ba":
        scheduler.set_cluster(engine(name, seen_at=5))
    assert step(scheduler, 5) == []


def test_an_engine_that_shows_room_and_does_not_start_the_job_loses_it():
    scheduler = scheduler_with(engine("a"), engine("b"))
    scheduler.enqueue(job("j"))
    assert [start.cluster for start in scheduler.decide(0)] == ["a"]
    assert step(scheduler, scheduler.next_decision_at()) == ["withdraw j a"]
    scheduler.left("j", "a")
    assert step(scheduler, 100) == ["start j b"]


def test_a_race_stands_in_several_queues_and_a_loser_does_not_wait_again():
    scheduler = scheduler_with(*(engine(name, free=0) for name in "abc"), race=2)
    scheduler.enqueue(job("j"))
    assert [(each.cluster, each.races) for each in scheduler.decide(0)] == [
        ("a", True),
        ("b", True),
    ]
    scheduler.started("j", "b", 5)
    scheduler.left("j", "a")
    assert step(scheduler, 6) == []


def test_an_engine_gets_no_more_jobs_than_its_limit():
    scheduler = scheduler_with(engine("hpc", gpus=1, max_queued=3))
    told = submit(scheduler, *(job(f"j{i}") for i in range(5)))
    assert told == ["start j0 hpc", "stand j1 hpc", "stand j2 hpc"]
    assert finish(scheduler, "j0", 1) == ["stand j3 hpc"]


def test_free_room_goes_to_a_job_that_stands_nowhere_before_one_is_withdrawn():
    views = engine("hpc", free=0), cluster("local", gpus=1)
    scheduler = scheduler_with(*views, policy=Policy(max_standing=1))
    told = submit(scheduler, *(job(f"j{i}") for i in range(3)))
    assert told == ["start j0 local", "stand j1 hpc"]
    assert finish(scheduler, "j0", 1) == ["start j2 local"]
    assert finish(scheduler, "j2", 2) == ["withdraw j1 hpc"]


def test_an_adopted_job_that_stands_can_still_be_withdrawn():
    scheduler = scheduler_with(ClusterView("hpc", None, has_queue=True), cluster("local"))
    slots = (Slot("n0", Devices("nvidia", "A100", (0,))),)
    scheduler.adopt(job("j"), "hpc", slots, since=0, running=False)
    assert step(scheduler, 100) == []  # it may be running by now
    scheduler.set_cluster(engine("hpc", free=0, seen_at=101))
    assert step(scheduler, 101) == ["withdraw j hpc"]
