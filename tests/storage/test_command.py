"""`skerry profile`, on real jobs."""

import os

from tests.driver import until

TRAIN = """
    import os, sys, time
    from skerry.storage import Storage

    storage = Storage()
    assert storage.get("input://data/a.txt") == b"abc"
    for _ in range(150 * (1 + int(os.environ["SKERRY_NODE_RANK"]))):
        storage.get(sys.argv[1])
    while not os.path.exists(sys.argv[2]):
        time.sleep(0.05)
    storage.exists(sys.argv[1] + ".missing")
"""


def calls(profile):
    return {(r["node"], r["backend"], r["operation"]): r["total"] for r in profile["ranks"]}


def test_while_a_job_runs_and_afterwards(skerry, storage, bucket, tmp_path):
    storage.put(f"{bucket}/k", bytes(4096))
    skerry.write("code/train.py", TRAIN)
    skerry.write("data/a.txt", "abc")
    nodes = [{"name": name, "cpus": 1, "memory": "1GiB"} for name in ("n0", "n1")]
    skerry.add_clusters({"name": "pair", "type": "local", "nodes": nodes})
    job = skerry.submit(
        {
            "workdir": "code",
            "num_nodes": 2,
            "inputs": {"data": "./data"},
            "envs": {name: value for name, value in os.environ.items() if name.startswith("AWS_")},
            "run": f"python train.py {bucket}/k {tmp_path}/finish",
        }
    )
    reads = {(0, "input", "get"): 1, (0, "s3", "get"): 150}
    reads |= {(1, "input", "get"): 1, (1, "s3", "get"): 300}
    until(lambda: calls(skerry.json("profile", job)) == reads, what=lambda: skerry.logs(job))
    assert skerry.status(job).state == "running"

    (tmp_path / "finish").touch()
    assert skerry.wait(job).state == "succeeded"
    profile = skerry.json("profile", job)
    assert calls(profile) == reads | {(0, "s3", "stat"): 1, (1, "s3", "stat"): 1}
    assert profile["seconds"]["running"] > 0
    table = [line.split()[:9] for line in skerry("profile", job).stdout.splitlines()]
    assert ["all", "s3", "get", "450", "450", "0", "0", "1.8", "MiB"] in table


def test_a_job_that_leaves_rubbish(skerry):
    rubbish = """echo '{"version": 1, "node": 0, "rows": [7]}' > a.json; echo '{{' > b.json"""
    job = skerry.submit({"run": f"mkdir -p $SKERRY_PROFILE_DIR; cd $SKERRY_PROFILE_DIR; {rubbish}"})
    skerry.wait(job)
    printed = skerry("profile", job).stdout
    assert "No I/O has been reported" in printed
    assert "Unreadable reports" in printed
    skerry("profile", "999", code=2)
