"""Placement through the real server, on local clusters with declared nodes."""

from collections import Counter

import pytest

from tests.driver import until
from tests.scheduler.live import Sites


@pytest.fixture
def sites(skerry):
    return Sites(skerry)


def test_each_strategy_makes_its_own_first_choice(skerry, sites):
    sites.add(
        sites.entry("dear", gpus=8, price=9),
        sites.entry("cheap", gpus=2, price=1),
        sites.entry("near", gpus=4, price=5),
    )
    job = sites.job(inputs={"data": sites.data("data", megabytes=2)})
    assert sites.run(job, clusters=["near"]) == {"near": 1}
    # The strategies that would find the data elsewhere come first.
    for strategy, first in [
        ("soonest", "near"),
        ("headroom", "near"),
        ("locality", "near"),
        ("cheapest", "cheap"),
        ("capacity", "dear"),
    ]:
        assert sites.run(job, strategy=strategy) == {first: 1}, strategy
    assert sites.run(job, strategy="weighted", weights={"cheap": 2, "dear": 1}) == {"cheap": 1}
    assert sites.run(job, strategy="replicate") == {"dear": 1, "cheap": 1, "near": 1}
    drawn = Counter()
    for _ in range(8):
        drawn += sites.run(job, strategy="random")
    assert len(drawn) > 1


def test_replicas_are_divided_as_explain_says(skerry, sites):
    sites.add(sites.entry("a", gpus=6), sites.entry("b", gpus=2), sites.entry("c", gpus=4))
    for replicas, placement, expected in [
        (
            10,
            {"strategy": "weighted", "weights": {"a": 3, "b": 2, "c": 1}},
            {"a": 5, "b": 3, "c": 2},
        ),
        (6, {"strategy": "capacity"}, {"a": 3, "b": 1, "c": 2}),
        (2, {"strategy": "replicate", "clusters": ["a", "c"]}, {"a": 2, "c": 2}),
        (4, {"assign": {"b": 3, "c": 1, "a": 0}}, {"b": 3, "c": 1}),
    ]:
        job = sites.job(replicas=replicas, placement=placement)
        assert skerry.json("explain", skerry.job_file(job))["replicas"] == expected
        assert sites.run(job) == expected
    assert "job -> 3 on b, 1 on c\n" in skerry("explain", "job.yaml").stdout


def test_cheapest_fills_one_cluster_and_then_the_next(skerry, sites):
    sites.add(*(sites.entry(name, gpus=2, price=at + 1) for at, name in enumerate("cba")))
    job = sites.start(replicas=3, placement={"strategy": "cheapest"})
    until(lambda: sites.ran(job) == {"c": 2, "b": 1}, what=lambda: skerry.status(job))


@pytest.mark.parametrize(
    ("placement", "message"),
    [
        ({"assign": {"small": 1}}, "small  has A100, at most 2 on a node"),
        ({"assign": {"large": 1}, "labels": {"region": "eu"}}, "lacks the label region=eu"),
        ({"clusters": ["large"], "labels": {"region": "eu"}}, "lacks the label region=eu"),
        ({"strategy": "weighted", "weights": {"small": 1}}, "large  has no weight"),
    ],
)
def test_all_conditions_hold_together_or_the_job_is_refused(skerry, sites, placement, message):
    sites.add(sites.entry("small", gpus=2, labels={"region": "eu"}), sites.entry("large", gpus=8))
    file = skerry.job_file(sites.job(gpus=4, placement=placement))
    assert message in skerry("submit", file, code=2).stderr
    assert skerry("explain", file).stdout.count(message) == 1
    assert skerry.json("jobs") == []


def test_a_held_job_is_staged_holds_no_room_and_outlasts_a_restart(skerry, sites):
    sites.add(sites.entry("a", gpus=1))
    held = skerry.submit(sites.job(inputs={"data": sites.data("data", megabytes=1)}), "--hold")
    skerry.await_state(held, "held")
    assert sites.run(sites.job()) == {"a": 1}
    skerry.kill_server()
    explanation = skerry.json("explain", held)
    assert "held" in explanation["reason"]
    assert [each["action"] for each in explanation["verdicts"][0]["transfers"]] == ["none"]
    assert skerry.status(held).attempts == 0
    skerry("release", held)
    assert skerry.wait(held).state == "succeeded"


def test_a_full_cluster_is_passed_over_and_two_jobs_split(skerry, sites):
    sites.add(*(sites.entry(name, gpus=1) for name in "abc"))
    sites.start(placement={"clusters": ["a"]})
    pair = sites.start(replicas=2)
    until(lambda: sites.ran(pair) == {"b": 1, "c": 1})
    assert sum(line.startswith("starting on") for line in skerry.history(pair)) == 2


def test_eight_nodes_with_one_free_device_each_do_not_take_eight(skerry, sites):
    sites.add(sites.entry("a", gpus=8, nodes=8))
    wide = sites.start(gpus=7, num_nodes=8)
    job = skerry.submit(sites.job(gpus=8))
    assert "nodes reserved for this job" in skerry.json("status", job)["reason"]
    sites.end(wide)
    assert skerry.wait(job).state == "succeeded"


def test_of_two_whole_gangs_one_holds_nothing_and_blocks_no_job_that_fits(skerry, sites):
    sites.add(sites.entry("a", gpus=2, nodes=2))
    first = sites.start(gpus=2, num_nodes=2)
    second = skerry.submit(sites.job(gpus=2, num_nodes=2))
    assert sites.run(sites.job(gpus=0)) == {"a": 1}
    assert (skerry.status(second).state, skerry.status(second).attempts) == ("queued", 0)
    sites.end(first)
    assert skerry.wait(second).state == "succeeded"


def test_after_cancels_and_failures_all_room_is_free(skerry, sites):
    sites.add(sites.entry("a", gpus=2, nodes=2), sites.entry("b", gpus=3))
    before = skerry.json("clusters")
    jobs = [
        skerry.submit(sites.job(**job))
        for job in [
            {"run": "sleep 600", "num_nodes": 2},
            {"run": "exit 3", "retries": 2, "replicas": 3},
            {"run": "sleep 600", "gpus": 2, "replicas": 4},
            {"run": "[ $SKERRY_NODE_RANK = 0 ] && sleep 600", "num_nodes": 2},
        ]
    ]
    skerry.await_state(jobs[0], "running")
    skerry("cancel", jobs[2], jobs[0])
    assert [skerry.wait(job).state for job in jobs] == ["cancelled", "failed"] * 2
    assert sites.free(skerry.json("clusters")) == sites.free(before)
    everything = sites.start(replicas=7)
    until(lambda: sites.ran(everything) == {"a": 4, "b": 3})


def test_a_job_placed_early_is_placed_again_when_its_cluster_fills(skerry, sites):
    sites.add(sites.entry("a", gpus=1), sites.entry("b", gpus=1))
    early = skerry.submit(sites.job(inputs={"data": sites.data("data", megabytes=1)}), "--hold")
    skerry.await_state(early, "held")
    first = skerry.status(early).cluster
    sites.start(placement={"clusters": [first]})
    skerry("release", early)
    assert {skerry.wait(early).cluster, first} == {"a", "b"}
    assert sum(line.startswith("placed on") for line in skerry.history(early)) == 2


def test_priority_goes_first_and_stops_no_job_that_cannot_resume(skerry, sites):
    sites.add(sites.entry("a", gpus=1))
    running = sites.start()
    plain, urgent = skerry.submit(sites.job()), skerry.submit(sites.job(priority=5))
    assert "1 job ahead of it" in skerry("explain", plain).stdout
    sites.end(running)
    assert skerry.wait(urgent).started_at < skerry.wait(plain).started_at
    assert (skerry.wait(running).state, skerry.status(running).attempts) == ("succeeded", 1)


def test_a_higher_priority_preempts_a_job_that_can_resume(skerry, sites):
    sites.add(sites.entry("a", gpus=1))
    script = """
        [ -e $SKERRY_OUTPUT/saved ] && exec echo resumed
        trap 'touch $SKERRY_OUTPUT/saved; exit 1' USR1
        echo began
        while :; do sleep 0.1; done
    """
    low = skerry.submit(sites.job(run=script, resume={"signal": "USR1"}))
    skerry.await_log(low, "began")
    urgent = skerry.submit(sites.job(priority=1))
    assert [skerry.wait(job).state for job in (urgent, low)] == ["succeeded"] * 2
    assert skerry.status(low).attempts == 2
    assert skerry.status(urgent).ended_at < skerry.status(low).ended_at
    assert "resumed" in skerry.logs(low)


def test_explain_gives_every_clusters_verdict_for_a_file_and_for_a_queued_job(skerry, sites):
    sites.add(sites.entry("busy", gpus=4), sites.entry("off", gpus=4), sites.entry("small", gpus=2))
    skerry("clusters", "drain", "off")
    sites.start(gpus=4, time_limit="2h")
    job = sites.job(gpus=4, name="train", inputs={"data": sites.data("data", megabytes=3)})
    lines = [
        " ".join(line.split())
        for line in skerry("explain", skerry.job_file(job)).stdout.splitlines()
    ]
    assert lines[:2] == ["train -> busy", "busy has no room now for 1 node with A100:4"]
    assert lines[4].startswith(("busy later in 2h", "busy later in 1h"))
    assert "3 MiB move data" in lines[4]
    assert lines[5:] == [
        "off unavailable draining: it takes no new jobs",
        "small never has A100, at most 2 on a node",
        "",
        "TO WHAT ROUTE",
        "busy data from the server's store",
    ]
    queued = skerry.submit(job)
    until(lambda: "has data" in skerry("explain", queued).stdout)
    skerry("clusters", "resume", "off")
    assert skerry.wait(queued).cluster == "off"
