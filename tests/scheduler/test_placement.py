from dataclasses import replace

import pytest

from skerry.model.room import Devices, Node, Room, Slot
from skerry.scheduler import ClusterView, Need, Scheduler
from tests.scheduler.builders import (
    CODE,
    cluster,
    finish,
    free_devices,
    job,
    put,
    room,
    scheduler_with,
    shape,
    step,
    submit,
)

IMAGE = Need("image", "image", 0)


@pytest.mark.parametrize("has_queue", [False, True])
def test_a_full_cluster_is_passed_over_with_one_submission(has_queue):
    full, free = cluster("a", free=0, has_queue=has_queue), cluster("b", has_queue=has_queue)
    assert submit(scheduler_with(full, free, race=2), job("j")) == ["start j b"]


@pytest.mark.parametrize("has_queue", [False, True])
@pytest.mark.parametrize("strategy", ["soonest", "headroom", "locality", "cheapest", "random"])
@pytest.mark.parametrize(("needs", "verb"), [((), "start"), ((CODE,), "stage")])
def test_two_jobs_on_one_stale_snapshot_split(has_queue, strategy, needs, verb):
    scheduler = scheduler_with(*(cluster(name, has_queue=has_queue) for name in "ab"))
    told = [submit(scheduler, job(key, "gpu:8", needs=needs, strategy=strategy)) for key in "jk"]
    assert sorted(each.split()[::2] for [each] in told) == [[verb, "a"], [verb, "b"]]


def test_eight_nodes_with_one_free_device_each_do_not_take_eight():
    scheduler = scheduler_with(cluster("a", nodes=8, model="H100", free=1))
    assert submit(scheduler, job("j", "H100:8")) == []
    assert scheduler.explain("j", 0).reason == "a has no room now for 1 node with H100:8"


def test_of_two_gangs_that_each_need_the_whole_cluster_one_runs_and_one_holds_nothing():
    scheduler = scheduler_with(cluster("a", nodes=2))
    assert submit(scheduler, job("j", "gpu:8", 2), job("k", "gpu:8", 2)) == ["start j a"]
    scheduler.forget("j")
    assert free_devices(scheduler, "a") == [8, 8]
    assert step(scheduler, 1) == ["start k a"]


def test_small_jobs_share_a_node_and_leave_the_others_whole():
    scheduler = scheduler_with(cluster("a", nodes=2), cluster("b", nodes=2))
    submit(scheduler, job("first", on="b"), *(job(f"j{i}", "gpu:2") for i in range(3)))
    assert (free_devices(scheduler, "a"), free_devices(scheduler, "b")) == ([8, 8], [1, 8])


def test_a_job_without_accelerators_keeps_off_their_nodes():
    nodes = (Node("gpu", room(), room()), Node("cpu", room(0), room(0)))
    scheduler = scheduler_with(ClusterView("a", nodes))
    scheduler.enqueue(job("j", ""))
    assert scheduler.decide(0)[0].slots == (Slot("cpu"),)


def test_devices_are_neighbours_and_none_that_someone_else_uses():
    free = replace(room(), devices=(Devices("nvidia", "A100", (1, 2, 4, 5, 6, 7)),))
    scheduler = scheduler_with(ClusterView("a", (Node("n", room(), free),)))
    for key, count in (("j", 4), ("k", 2), ("l", 1)):
        scheduler.enqueue(job(key, f"gpu:{count}", priority=count))
    assert [start.slots[0].devices.ids for start in scheduler.decide(0)] == [(4, 5, 6, 7), (1, 2)]


def test_all_ranks_get_one_model_and_the_first_alternative_that_has_room():
    models = ["H100", "A100", "A100", "V100"]
    nodes = tuple(Node(f"n{i}", room(model=m), room(model=m)) for i, m in enumerate(models))
    scheduler = scheduler_with(ClusterView("a", nodes))
    scheduler.enqueue(job("pair", "gpu:8", 2, priority=1))
    scheduler.enqueue(job("one", "A100:4 V100:2 H100:1"))
    pair, one = scheduler.decide(0)
    assert [(slot.node, str(slot.devices)) for slot in pair.slots + one.slots] == [
        ("n1", "A100:8"),
        ("n2", "A100:8"),
        ("n3", "V100:2"),
    ]


def test_a_job_takes_its_own_shape_on_each_cluster():
    scheduler = scheduler_with(cluster("a", free=0), cluster("b", nodes=2, model="Ascend910B"))
    submit(scheduler, job("j", "A100:4", per_cluster={"b": shape("npu:8", 2)}))
    assert free_devices(scheduler, "b") == [0, 0]


def test_a_refusal_gives_each_clusters_reason():
    hpc, cloud = cluster("hpc", 4, gpus=4, model="H100"), cluster("cloud", 4)
    assert scheduler_with(hpc, cloud).refusal(job("j", "H100:8", 2)) == (
        "no cluster can fit 2 nodes with H100:8\n"
        "  cloud  has A100 only\n"
        "  hpc    has H100, at most 4 on a node"
    )


@pytest.mark.parametrize(
    ("view", "demand", "reason"),
    [
        (cluster("a", gpus=0), job("j"), "has no accelerators"),
        (cluster("a", 2), job("j", nodes=3), "has only 2 such nodes"),
        (cluster("a"), job("j", "", cpus=65), "has at most 64 CPUs on a node"),
        (cluster("a"), job("j", gib=512), "has at most 256 GiB of memory on a node with A100"),
        (cluster("a"), job("j", on="b"), "is not among the job's clusters"),
        (cluster("a"), job("j", on="a", labels={"region": "eu"}), "lacks the label region=eu"),
        (
            cluster("a", max_time=3600),
            job("j", time_limit=7200),
            "allows at most 1h of run time, unless the job has `resume`",
        ),
        (cluster("a"), job("j", needs=[IMAGE]), "cannot run images"),
        (cluster("a", needs_image=True), job("j"), "needs an image, and the job names none"),
        (ClusterView("a", ()), job("j"), "has no nodes"),
    ],
)
def test_why_a_cluster_is_no_candidate(view, demand, reason):
    assert scheduler_with(view).refusal(demand).splitlines()[1] == f"  a  {reason}"


@pytest.mark.parametrize("view", [ClusterView("a", None), cluster("a", unavailable="draining")])
def test_a_cluster_that_is_unseen_or_unavailable_gives_no_refusal_and_no_room(view):
    scheduler = scheduler_with(view)
    assert scheduler.refusal(job("j")) is None
    assert submit(scheduler, job("j")) == []
    assert scheduler.explain("j", 0).verdicts[0].outlook == "unavailable"
    assert scheduler.next_decision_at() is None
    scheduler.set_cluster(cluster("a"))
    assert step(scheduler, 1) == ["start j a"]


def test_a_job_bound_for_a_cluster_that_is_removed_goes_elsewhere():
    scheduler = scheduler_with(cluster("a"), cluster("b"))
    assert submit(scheduler, job("j", needs=[CODE])) == ["stage j a"]
    scheduler.remove_cluster("a")
    assert step(scheduler, 1) == ["stage j b"]


def test_a_held_job_is_staged_once_and_starts_when_released():
    scheduler = scheduler_with(cluster("a"))
    assert submit(scheduler, job("j", "gpu:8", needs=[CODE], held=True)) == ["stage j a"]
    put(scheduler, "a", CODE)
    assert step(scheduler, 1) == []
    assert free_devices(scheduler, "a") == [8]
    assert scheduler.explain("j", 1).reason == "it is held until `skerry release`"
    scheduler.release("j")
    assert step(scheduler, 2) == ["start j a"]


def test_adopted_jobs_keep_their_devices_though_the_nodes_come_later():
    scheduler = Scheduler()
    slots = (Slot("n0", Devices("nvidia", "A100", (0, 1))),)
    scheduler.adopt(job("old", "gpu:2"), "a", slots, since=0, running=True)
    scheduler.set_cluster(cluster("a", gpus=3))
    scheduler.enqueue(job("new"))
    scheduler.enqueue(job("last"))
    assert [start.slots[0].devices.ids for start in scheduler.decide(5)] == [(2,)]
    assert finish(scheduler, "old", 9) == ["start last a"]


def test_a_node_that_is_down_for_a_while_keeps_its_job():
    scheduler = scheduler_with(cluster("a"))
    submit(scheduler, job("j", "gpu:8"))
    for nodes in ((Node("n0", room(), Room()),), (), cluster("a").nodes):
        scheduler.set_cluster(ClusterView("a", nodes))
        assert submit(scheduler, job("k")) == []
    assert finish(scheduler, "j", 1) == ["start k a"]


def test_a_job_that_can_resume_may_run_longer_than_a_cluster_allows():
    scheduler = scheduler_with(cluster("a", max_time=3600))
    assert scheduler.refusal(job("j", time_limit=7200))
    assert submit(scheduler, job("j", time_limit=7200, resumable=True)) == ["start j a"]
