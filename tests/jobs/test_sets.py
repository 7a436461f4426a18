"""Pipelines, replicas and sweeps."""

from tests.driver import until
from tests.jobs.clusters import declared, wait_for

PIPELINE = """
    name: prepare
    run: echo >>{runs}/prepare; mkdir "$SKERRY_OUTPUT/set"; echo 6 >"$SKERRY_OUTPUT/set/n"
    placement: {{clusters: east}}
    ---
    name: train
    workdir: code
    inputs: {{data: "job:prepare/set"}}
    run: echo >>{runs}/train; sh train.sh
    placement: {{clusters: west}}
    ---
    name: evaluate
    inputs: {{model: "job:train/model"}}
    run: cat "$SKERRY_INPUT_MODEL"
"""
TRAIN = 'echo $(($(cat "$SKERRY_INPUT_DATA/n") * 7)) >"$SKERRY_OUTPUT/model"'


def test_a_failure_cancels_what_needs_it_and_retry_runs_only_that(skerry):
    skerry.add_clusters(declared("east"), declared("west"))
    skerry.write("code/train.sh", "exit 9")
    skerry.run(PIPELINE.format(runs=skerry.folder), code=9)
    assert [skerry.status(job).state for job in "123"] == ["succeeded", "failed", "cancelled"]
    assert skerry.status("3").reason == "job 2, which it needs, failed"

    skerry.write("code/train.sh", TRAIN)
    assert skerry("retry", "2").stdout.split() == ["2", "3"]
    skerry("wait", "2", "3", code=9)
    skerry("retry", "evaluate", "--refresh-code")
    skerry("wait", "2", "3")
    assert skerry.logs("3") == "42\n"
    assert (skerry.folder / "prepare").read_text() == "\n"
    assert (skerry.folder / "train").read_text() == "\n" * 3


def test_independent_jobs_run_side_by_side(two_nodes):
    a, b = two_nodes.folder / "a", two_nodes.folder / "b"
    text = f"""
        {{name: a, run: "touch {a}; {wait_for(b)}"}}
        ---
        {{name: b, run: "touch {b}; {wait_for(a)}"}}
        ---
        {{name: c, after: [a, b], run: "ls {a} {b} | wc -l"}}
    """
    assert two_nodes.run(text).stdout == "[c] 2\n"


def test_a_set_with_a_fault_is_not_recorded(skerry):
    faults = {
        "{name: a, run: x, after: b}\n---\n{name: b, run: x, after: a}": "wait for one another",
        "{name: train, run: x}\n---\n{run: x, after: trian}": "did you mean 'train'?",
        "{run: x}\n---\n{run: x, resources: {cpus: 99999}}": "job.yaml:3: no cluster can fit",
    }
    for text, message in faults.items():
        assert message in skerry.run(text, code=2).stderr
    assert skerry.json("jobs") == []


def test_a_sweep_is_one_job(two_nodes):
    job = """
        sweep: {LR: [1e-3, 1e-4], SEED: [1, 2]}
        run: echo $LR $SEED | tee "$SKERRY_OUTPUT"/{a.txt,b.bin}; [ $SKERRY_REPLICA != 2 ]
    """
    done = two_nodes.run(job, code=1)
    assert sorted(done.stdout.splitlines()) == [
        "[replica 0] 1e-3 1",
        "[replica 1] 1e-3 2",
        "[replica 2] 1e-4 1",
        "[replica 3] 1e-4 2",
    ]
    (listed,) = two_nodes.json("jobs")
    assert listed["counts"] == {"states": {"succeeded": 3, "failed": 1}, "clusters": {"pair": 4}}
    assert two_nodes("logs", "1", "--replica", "3").stdout == "1e-4 2\n"
    two_nodes("fetch", "1", "out", "--include", "*.txt")
    fetched = sorted(two_nodes.folder.glob("out/*/*"))
    assert [str(path.relative_to(two_nodes.folder)) for path in fetched] == [
        f"out/{replica}/a.txt" for replica in range(4)
    ]
    two_nodes("retry", "1")
    assert two_nodes.wait("1").attempts == 5


def test_an_option_outranks_the_sweep(two_nodes):
    done = two_nodes.run("sweep: {A: [1, 2], B: [3, 4]}\nrun: echo $A$B", "-e", "A=9")
    assert sorted(done.stdout.splitlines()) == ["[replica 0] 93", "[replica 1] 94"]


def test_max_parallel_holds_through_a_restart_and_one_replica_can_be_cancelled(two_nodes):
    gate = two_nodes.folder / "go"
    job = two_nodes.submit({"replicas": 5, "max_parallel": 2, "run": wait_for(gate)})

    def states():
        return two_nodes.status(job).counts["states"]

    until(lambda: states() == {"running": 2, "queued": 3})
    two_nodes.kill_server()
    two_nodes("cancel", job, "--replica", "0")
    until(lambda: states() == {"running": 2, "queued": 2, "cancelled": 1}, what=states)
    gate.touch()
    two_nodes.wait(job)
    assert states() == {"succeeded": 4, "cancelled": 1}


def test_ten_thousand_replicas_come_and_go(skerry):
    job = skerry.submit({"replicas": 10_000, "run": "sleep 300"})
    assert sum(skerry.json("jobs")[0]["counts"]["states"].values()) == 10_000
    skerry("cancel", job)
    assert skerry.wait(job).counts["states"] == {"cancelled": 10_000}
