"""Jobs on a real cluster, as users run them."""

import json
import re
from base64 import b64decode
from textwrap import dedent

import pytest

from tests.driver import until
from tests.kubernetes_lab import GPU

pytestmark = pytest.mark.xdist_group("lab")

SMALL = {"cpus": 0.1}


def test_a_gang_runs_in_busybox_with_an_input_and_an_output(skerry, kube):
    skerry.add_clusters(kube.entry)
    skerry.write("data/words.txt", "one two three")
    skerry.write("code/count.sh", 'wc -w <"$SKERRY_INPUT_TEXT/words.txt"')
    job = """
        workdir: code
        num_nodes: 2
        resources: {cpus: 0.1, accelerators: gpu:2}
        inputs: {text: ./data}
        run: |
          sh count.sh >$SKERRY_OUTPUT/count.$SKERRY_NODE_RANK
          echo $SKERRY_HOST_IP $MASTER_ADDR $CUDA_VISIBLE_DEVICES $GLOO_SOCKET_IFNAME \\
            $SKERRY_NODE_IPS >$SKERRY_OUTPUT/facts.$SKERRY_NODE_RANK
          if [ $SKERRY_NODE_RANK = 0 ]; then nc -l -p $MASTER_PORT
          else until echo hello from rank 1 | nc $MASTER_ADDR $MASTER_PORT; do sleep 0.1; done; fi
    """
    done = skerry.run(job, "--output", "out")
    assert "hello from rank 1" in done.stdout
    out = skerry.folder / "out"
    assert [(out / f"count.{rank}").read_text().strip() for rank in (0, 1)] == ["3", "3"]
    (host_0, *facts_0), (host_1, *facts_1) = (
        (out / f"facts.{r}").read_text().split() for r in (0, 1)
    )
    assert host_0 != host_1
    master, devices, interface, *addresses = facts_0
    assert facts_0 == facts_1
    assert (devices, interface, len(set(addresses)), addresses[0]) == ("0,1", "eth0", 2, master)
    kube.await_empty()


def test_hostile_names_values_and_paths_stay_text(skerry, kube):
    value = 'it\'s "$(touch /tmp/x)" $(JOB_COMPLETION_INDEX) $$ `id`\n#SBATCH -N 9\né \\'
    root = "a 'root' $(JOB_COMPLETION_INDEX) $$"
    skerry.add_clusters(kube.entry | {"root": root, "envs": {"SITE": value}})
    skerry.write("my $(data)/a 'b'.txt", "text")
    job = {
        "name": value,
        "resources": SMALL,
        "envs": {"PLAIN": value},
        "secrets": ["TOKEN"],
        "inputs": {"file": "./my $(data)/a 'b'.txt"},
        "run": 'cd "$SKERRY_OUTPUT"; cat "$SKERRY_INPUT_FILE" >file; pwd >where\n'
        'printf %s "$PLAIN" >plain; printf %s "$TOKEN" >token; printf %s "$SITE" >site',
    }
    skerry.run(job, "--output", "out", env={"TOKEN": value + "!"})
    out = {file.name: file.read_text() for file in (skerry.folder / "out").iterdir()}
    assert out.pop("where").startswith(f"{kube.entry['host_path']}/{root}/")
    assert out == {"file": "text", "plain": value, "site": value, "token": value + "!"}


def test_a_secret_is_a_secret_and_in_no_file_or_spec(skerry, kube):
    skerry.add_clusters(kube.entry)
    job = {"resources": SMALL, "secrets": ["TOKEN"], "run": "echo got $TOKEN; sleep 600"}
    job = skerry.submit(job, env={"TOKEN": "hunter2-xyz"})
    skerry.await_log(job, "got ***********")
    (secret,) = kube.get("secrets")
    assert b64decode(secret["data"]["TOKEN"]) == b"hunter2-xyz"
    assert secret["metadata"]["ownerReferences"][0]["kind"] == "Job"
    assert "hunter2" not in json.dumps(kube.get("jobs,pods"))
    files = [f for f in kube.root.rglob("*") if f.is_file() and not f.name.startswith("log.")]
    assert files and not [file for file in files if b"hunter2" in file.read_bytes()]
    skerry("cancel", job)
    kube.await_empty()


def test_what_a_pod_is_given(skerry, kube):
    """As an ordinary user, with the overlay typed as YAML has it."""
    skerry.add_clusters(
        "".join(f"{key}: {value}\n" for key, value in kube.entry.items())
        + dedent("""\
            node_selector: {kubernetes.io/hostname: n2}
            pod:
              metadata: {labels: {team: vision}}
              securityContext: {runAsUser: 1234, runAsNonRoot: true}
              volumes: [{name: scratch, emptyDir: {}}]
              containers:
                - env: [{name: EXTRA, value: "007"}]
                  volumeMounts: [{name: scratch, mountPath: /scratch}]
        """)
    )
    skerry.write("data/a.txt", "a")
    script = """
        echo user $(id -u) extra $EXTRA host $SKERRY_HOST_IP gpus $NVIDIA_VISIBLE_DEVICES
        touch /scratch/x && echo scratch
        chmod u+w $SKERRY_INPUT_DATA/a.txt; echo b >$SKERRY_INPUT_DATA/a.txt
        dd if=/dev/zero of=/dev/shm/batch bs=1M count=100 2>/dev/null && echo shared memory
        ls /var/run/secrets/kubernetes.io 2>/dev/null || echo no token
        case $PWD in /tmp/*) echo own disk; esac
    """
    job = {"resources": SMALL, "replicas": 2, "inputs": {"data": "./data"}, "run": script}
    said = skerry.logs(skerry.wait(skerry.submit(job)).id, replica=0)
    assert re.search(r"user 1234 extra 007 host \S+\.12 gpus void", said), said
    for line in ("scratch", "Read-only file system", "shared memory", "no token", "own disk"):
        assert line in said
    assert kube.get("pods", "team=vision")  # Skerry's own


def test_a_claim_serves_as_the_folder(skerry, kube):
    size = {"accessModes": ["ReadWriteMany"], "storageClassName": kube.namespace}
    volume = size | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": kube.entry["host_path"]}}
    claim = size | {"resources": {"requests": {"storage": "1Gi"}}}
    named = {"apiVersion": "v1", "metadata": {"name": kube.namespace}}
    kube.create(
        named | {"kind": "PersistentVolume", "spec": volume},
        named | {"kind": "PersistentVolumeClaim", "spec": claim},
    )
    try:
        until(lambda: kube.get("pvc")[0]["status"]["phase"] == "Bound", 60)
        entry = {key: value for key, value in kube.entry.items() if key != "host_path"}
        skerry.add_clusters(entry | {"volume": kube.namespace})
        skerry.write("a.txt", "from the claim")
        job = {"resources": SMALL, "inputs": {"a": "./a.txt"}, "run": "pwd; cat $SKERRY_INPUT_A"}
        said = skerry.run(job).stdout
        assert said.startswith("/volume/skerry/") and said.endswith("from the claim")
    finally:
        kube.kubectl("delete", "pv", kube.namespace, "--wait=false")


def test_cancel_ends_detached_children_and_leaves_nothing(skerry, kube):
    skerry.add_clusters(kube.entry)
    script = "setsid sleep 600 & trap 'echo last words; exit' TERM; echo up; sleep 600 & wait"
    job = skerry.submit({"resources": SMALL, "num_nodes": 2, "run": script})
    until(lambda: skerry.logs(job).count("up") == 2)
    assert skerry("exec", job, "--", "sh", "-c", "echo $SKERRY_NUM_NODES").stdout == "2\n"
    skerry("cancel", job)
    assert skerry.wait(job).state == "cancelled"
    assert skerry.logs(job).count("last words") == 2
    kube.await_empty()


def test_one_failing_rank_ends_the_gang_with_its_code_in_one_attempt(skerry, kube):
    skerry.add_clusters(kube.entry)
    script = "[ $SKERRY_NODE_RANK = 0 ] || exit 3; sleep 600"
    status = skerry.wait(skerry.submit({"resources": SMALL, "num_nodes": 2, "run": script}))
    assert (status.state, status.exit_code, status.attempts) == ("failed", 3, 1)
    kube.await_empty()


def test_running_out_of_memory_is_named(skerry, kube):
    skerry.add_clusters(kube.entry)
    script = "exec dd if=/dev/zero of=/dev/null bs=500M"
    status = skerry.wait(skerry.submit({"resources": SMALL | {"memory": "48MiB"}, "run": script}))
    assert (status.state, status.attempts) == ("failed", 1)
    assert "ran out of memory" in status.reason


def test_free_room_counts_taints_and_the_pods_of_others(skerry, kube):
    def free():
        (view,) = skerry.client.clusters
        return {n["name"]: n["free"]["accelerators"].get("A100-SXM4-80GB") for n in view["nodes"]}

    skerry.add_clusters(kube.entry)
    with kube.on_nodes("label", "nvidia.com/gpu.product=A100-SXM4-80GB", "n1", "n2"):
        with kube.filled(["n1"], {GPU: 3}):
            until(lambda: free() == {"n1": 1, "n2": 4}, what=free)
            job = {"resources": SMALL | {"accelerators": "A100:2"}, "run": "echo $SKERRY_HOST_IP"}
            assert skerry.run(job).stdout.endswith(".12\n")
            with kube.on_nodes("taint", "team=other:NoSchedule", "n2"):
                until(lambda: free() == {"n1": 1}, what=free)
        assert (
            "has A100" in skerry.run(job | {"resources": {"accelerators": "H100"}}, code=2).stderr
        )


def test_a_full_cluster_queues_the_job_and_gives_its_reason(skerry, kube):
    skerry.add_clusters(kube.entry)
    with kube.filled():
        job = skerry.submit({"resources": SMALL | {"accelerators": "gpu:1"}, "run": "true"})
        until(lambda: "Insufficient nvidia.com/gpu" in skerry.status(job).reason)
        assert skerry.status(job).state == "queued"
    assert skerry.wait(job).state == "succeeded"


def test_a_job_in_a_queue_waits_to_be_admitted_and_goes_on_after_its_room_is_taken(skerry, kube):
    """The lab has no Kueue, so the test sets `suspend` as Kueue does."""

    def suspend(name, is_suspended):
        kube.kubectl("patch", "job", name, "-p", json.dumps({"spec": {"suspend": is_suspended}}))

    def queued(other_than=""):
        jobs = kube.get("jobs", "kueue.x-k8s.io/queue-name=team-a")
        return next(
            (j["metadata"]["name"] for j in jobs if j["metadata"]["name"] != other_than), ""
        )

    skerry.add_clusters(kube.entry | {"queue": "team-a"})
    job = skerry.submit(
        {"resources": SMALL, "run": "echo up; [ $SKERRY_ATTEMPT = 2 ] || sleep 600"}
    )
    until(lambda: "Kueue has yet to admit it" in skerry.status(job).reason)
    assert not kube.pods()
    suspend(first := queued(), False)
    skerry.await_log(job, "up")
    suspend(first, True)
    suspend(until(lambda: queued(other_than=first), 60), False)
    assert skerry.wait(job).state == "succeeded"
