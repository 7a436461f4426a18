"""The roles of a service get their room together, and keep it."""

from dataclasses import replace

import pytest

from skerry.scheduler import ClusterView, Need, bundle
from tests.scheduler.builders import (
    GB,
    cluster,
    finish,
    free_devices,
    job,
    put,
    scheduler_with,
    step,
    submit,
)


def service(*accelerators, **terms):
    members = [job(f"m{at}", each, **terms) for at, each in enumerate(accelerators)]
    return bundle("s", members)


def member(key, accelerators, **terms):
    return job(key, accelerators, on="a", keeps_room=True, **terms)


def test_all_get_room_in_one_cluster_or_none_does():
    scheduler = scheduler_with(cluster("a", nodes=2), cluster("b", nodes=2))
    submit(scheduler, job("x", on="a"), job("y", on="b"))
    assert submit(scheduler, service("gpu:8", "gpu:8", "")) == []
    assert sum(free_devices(scheduler, "a") + free_devices(scheduler, "b")) == 30
    assert finish(scheduler, "y", 5) == ["seat s b"]
    assert free_devices(scheduler, "b") == [0, 0]


@pytest.mark.parametrize(
    "accelerators",
    [
        ("gpu:4", "gpu:3", "gpu:3", "gpu:2", "gpu:2", "gpu:2"),  # first fit would leave one out
        ("gpu:8", "A100:8"),  # the one that takes any model must leave the A100s
        ("A100:8", "H100:4", "H100:4", ""),
    ],
)
def test_members_are_packed_onto_unlike_nodes(accelerators):
    other = replace(cluster("", model="H100").nodes[0], name="h")
    scheduler = scheduler_with(ClusterView("a", (*cluster("").nodes, other)))
    assert submit(scheduler, service(*accelerators)) == ["seat s a"]
    assert free_devices(scheduler, "a") == [0, 0]


def test_a_service_that_fits_no_one_cluster_is_refused():
    scheduler = scheduler_with(cluster("a"), cluster("b", nodes=4, gpus=4))
    assert scheduler.refusal(service("gpu:8", "gpu:8", "")).splitlines() == [
        "no cluster can fit 2 ranks with gpu:8 and 1 rank with 1 CPU",
        "  a  is too small for all of them at once",
        "  b  has A100, at most 4 on a node",
    ]


def test_a_member_keeps_its_room_from_the_queue_until_it_is_forgotten():
    scheduler = scheduler_with(cluster("a"))
    assert submit(scheduler, service("gpu:4", "gpu:4")) == ["seat s a"]
    assert submit(scheduler, job("urgent", "gpu:4", priority=9)) == []
    for now in (10, 1000):
        assert submit(scheduler, member("m0", "gpu:4"), now=now) == ["start m0 a"]
        assert finish(scheduler, "m0", now + 1) == []
    scheduler.forget("m0")
    assert step(scheduler, 2000) == ["start urgent a"]


def test_a_member_keeps_its_room_while_its_files_come_and_its_cluster_is_away():
    scheduler, model = scheduler_with(cluster("a")), Need("input", "model", 500 * GB)
    submit(scheduler, service("gpu:8"))
    submit(scheduler, job("other"))
    assert submit(scheduler, member("m0", "gpu:8", needs=[model])) == ["stage m0 a"]
    assert scheduler.explain("m0", 1).reason == "room is kept for it until its files are there"
    scheduler.set_cluster(cluster("a", unavailable="unreachable"))
    put(scheduler, "a", model)
    assert step(scheduler, 5000) == []
    scheduler.set_cluster(cluster("a"))
    assert step(scheduler, 6000) == ["start m0 a"]


@pytest.mark.parametrize(("back_at", "then"), [(30, ["start m0 a"]), (None, ["start other a"])])
def test_a_seat_that_cannot_be_used_is_kept_for_a_minute(back_at, then):
    scheduler = scheduler_with(cluster("a"))
    submit(scheduler, service("gpu:8"))
    scheduler.set_cluster(cluster("a", free=7))
    assert submit(scheduler, job("other"), member("m0", "gpu:8")) == []
    if back_at:
        scheduler.set_cluster(cluster("a"))
    assert step(scheduler, back_at or scheduler.next_decision_at()) == then


def test_a_service_stands_in_no_engines_queue():
    scheduler = scheduler_with(cluster("a", has_queue=True, free=4))
    assert submit(scheduler, service("gpu:4", "gpu:4")) == []
    scheduler.set_cluster(cluster("a", has_queue=True))
    assert step(scheduler, 5) == ["seat s a"]


def test_small_jobs_do_not_starve_a_service():
    scheduler = scheduler_with(cluster("a", nodes=2, gpus=2))
    running = [f"j{number}" for number in range(4)]
    submit(scheduler, *map(job, running), service("gpu:2", "gpu:1", ""))
    for number in range(4, 400):
        now = number * 100
        scheduler.enqueue(job(f"j{number}", at=now))
        told = finish(scheduler, running.pop(0), now)
        if "seat s a" in told:
            return
        running += [each.split()[1] for each in told]
    pytest.fail("the service never got its room")


def test_no_job_reserves_the_nodes_of_a_service():
    scheduler = scheduler_with(cluster("a", nodes=2))
    submit(scheduler, member("m0", "gpu:1"))
    submit(scheduler, job("long", "gpu:8", time_limit=10**6), job("large", "gpu:8"))
    assert submit(scheduler, job("small", "gpu:7", time_limit=10**7, at=1), now=1) == [
        "start small a"
    ]


def test_capacity_counts_whole_copies():
    scheduler = scheduler_with(cluster("a", nodes=3), cluster("b", nodes=7))
    assert scheduler.divide(service("gpu:8", "gpu:4", strategy="capacity"), 6, 0) == {
        "a": 2,
        "b": 4,
    }
