"""What holds on every type of cluster, with the same job files."""

import json
import os
import secrets
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import psutil
import pytest

from tests.driver import until
from tests.kubernetes_lab import KUBECTL
from tests.terminal import Window

AWKWARD = "a b 'c' \"d\" $(touch hacked) `id` \\ %j ; é\n#SBATCH --nodes=9\n!! *"

GANG = """\
    num_nodes: 2
    workdir: code
    inputs: {words: ./words.txt}
    resources: {cpus: 0.1}
    run: |
      sh ./shout.sh <"$SKERRY_INPUT_WORDS" >"$SKERRY_OUTPUT/shout.$SKERRY_NODE_RANK"
      echo "$SKERRY_NUM_NODES $MASTER_ADDR $MASTER_PORT" $SKERRY_NODE_IPS >"$SKERRY_OUTPUT/peers.$SKERRY_NODE_RANK"
      echo "$(id -u) $(hostname)"
"""  # noqa: E501


class Place(NamedTuple):
    entry: dict
    await_clean: Callable[[], None]


KUBERNETES = pytest.param("kubernetes", marks=pytest.mark.xdist_group("lab"))


@pytest.fixture(params=["local", "ssh", "slurm", "login-node", KUBERNETES])
def place(request):
    if request.param == "local":
        nodes = [{"name": name, "cpus": 4} for name in ("a", "b")]
        return Place({"name": "here", "type": "local", "nodes": nodes}, lambda: None)
    if request.param == "kubernetes":  # whose default image is busybox
        kube = request.getfixturevalue("kube")
        return Place(kube.entry | {"root": f"{kube.entry['host_path']}/skerry"}, kube.await_empty)
    slurm = request.getfixturevalue("slurm")
    entry = slurm.hosts() if request.param == "ssh" else slurm.cluster()
    if request.param == "login-node":  # this machine has Slurm's commands, and sees its folders
        init = f"export SLURM_CONF={slurm.lab.variables['SLURM_CONF']}"
        entry = {"name": "hpc", "type": "slurm", "root": str(slurm.folder), "init": init}
    return Place(entry, slurm.await_clean)


def test_one_job_file_runs_as_a_gang(skerry, place):
    skerry.add_clusters(place.entry)
    skerry.write("code/shout.sh", "tr a-z A-Z")
    skerry.write("words.txt", "one queue\n")
    lines = skerry.run(GANG, "--output", "out").stdout.splitlines()
    files = {file.name: file.read_text() for file in (skerry.folder / "out").iterdir()}
    assert files["shout.0"] == files["shout.1"] == "ONE QUEUE\n"
    assert files["peers.0"] == files["peers.1"]
    count, master, port, *addresses = files["peers.0"].split()
    assert (count, master, len(addresses), port.isdecimal()) == ("2", addresses[0], 2, True)
    if "ssh_config" in place.entry:
        assert sorted(line.split("] ")[1] for line in lines) == ["2000 n1", "2000 n2"]
    place.await_clean()


@pytest.mark.parametrize("num_nodes", [1, 2])
def test_awkward_text_reaches_the_job_as_text(skerry, place, num_nodes):
    entry = place.entry | {"envs": {"OF_SITE": AWKWARD}}
    if entry.get("root"):
        entry["root"] += "/a 'b' $(c) %j #d" + "\\e" * (num_nodes - 1)
    skerry.add_clusters(entry)
    skerry.write(f"data/{AWKWARD}", "inside")
    script = """#SBATCH --nodes=9
        printf %s "$VALUE" >"$SKERRY_OUTPUT/value"; printf %s "$OF_SITE" >"$SKERRY_OUTPUT/site"
        printf %s "$TOKEN" | wc -c >"$SKERRY_OUTPUT/token"
        cat "$SKERRY_INPUT_D" >"$SKERRY_OUTPUT/$VALUE"; [ ! -e hacked ]"""
    job = {"name": AWKWARD, "envs": {"VALUE": AWKWARD}, "inputs": {"d": f"./data/{AWKWARD}"}}
    job |= {"secrets": ["TOKEN"], "num_nodes": num_nodes, "resources": {"cpus": 0.1}, "run": script}
    skerry.run(job, "--output", "out", env={"TOKEN": AWKWARD})
    files = {file.name: file.read_text() for file in (skerry.folder / "out").iterdir()}
    assert int(files.pop("token")) == len(os.fsencode(AWKWARD))
    assert files == {"value": AWKWARD, "site": AWKWARD, AWKWARD: "inside"}
    assert skerry.status(1).name == AWKWARD


def test_a_failing_rank_releases_the_others_and_keeps_its_last_words(skerry, place):
    skerry.add_clusters(place.entry)
    script = """if [ $SKERRY_NODE_RANK = 1 ]; then
            echo kept >$SKERRY_OUTPUT/file; sleep 1; echo last words; exit 3
        fi; sleep 600"""
    job = {"num_nodes": 2, "resources": {"cpus": 0.1}, "run": script}
    assert "last words" in skerry.run(job, "--output", "out", code=3).stdout
    assert (skerry.folder / "out/file").read_text() == "kept\n"
    assert skerry.status(1).attempts == 1
    place.await_clean()


def test_a_rank_that_ends_early_does_not_end_the_job(skerry, place):
    skerry.add_clusters(place.entry)
    script = "[ $SKERRY_NODE_RANK = 0 ] || { sleep 2; echo late; }"
    job = {"num_nodes": 2, "resources": {"cpus": 0.1}, "run": script}
    assert "late" in skerry.run(job).stdout
    assert skerry.status(1).attempts == 1


@pytest.mark.parametrize("num_nodes", [1, 2])
def test_exec_joins_a_job_and_cancel_ends_all_of_it(skerry, place, num_nodes):
    skerry.add_clusters(place.entry)
    mark = secrets.token_hex(8)
    script = """echo mine >note.$SKERRY_NODE_RANK
        setsid sh -c '[ $SKERRY_NODE_RANK = 0 ] || trap "" TERM
            while echo >>$SKERRY_OUTPUT/pulse; do sleep 0.1; done' &
        trap 'sleep 0.5; echo goodbye $SKERRY_NODE_RANK; exit' TERM
        echo ready $SKERRY_NODE_RANK; sleep 600 & wait"""
    job = {"num_nodes": num_nodes, "resources": {"cpus": 0.1}, "envs": {"A": mark}, "run": script}
    job, last = skerry.submit(job), num_nodes - 1
    for rank in range(num_nodes):
        skerry.await_log(job, f"ready {rank}", 60)
    look = 'cat note.$SKERRY_NODE_RANK -; printf %s "$A$0"; exit 7'
    joined = skerry("exec", "--rank", last, job, "sh", "-c", look, AWKWARD, input="in\n", code=7)
    until(lambda: len(pulses(mark)) >= num_nodes)
    assert joined.stdout == f"mine\nin\n{mark}{AWKWARD}"

    skerry("cancel", job)
    assert skerry.wait(job, 90).state == "cancelled"
    assert f"goodbye {last}" in skerry.logs(job)
    place.await_clean()
    until(lambda: not pulses(mark))


def test_a_teams_member_has_a_terminal_in_their_job(place, new_team, monkeypatch):
    monkeypatch.setenv("PATH", f"{KUBECTL.parent}:{os.environ['PATH']}")
    (team := new_team()).add_clusters(place.entry)
    user = team.add_user("trainer")
    job = user.submit({"resources": {"cpus": 0.1}, "envs": {"A": "its own"}, "run": "sleep 600"})
    user.await_state(job, "running", 90)
    done = user(
        "exec", job, "sh", "-c", 'cat; printf %s "$0" >&2; exit 7', AWKWARD, input="in\n", code=7
    )
    assert done.stdout == "in\n" and AWKWARD in done.stderr

    with closing(Window(user, "exec", job)) as window:
        until(lambda: window.type("echo $A: $(stty size)\r") or window.shows("its own: 30 100"), 60)
        window.resize(40, 120)
        until(lambda: window.type("stty size\r") or window.shows("40 120"))
        window.type("\r~.\rsh -c 'echo $((6 * 7))nd; exec sleep 600'\r")  # ssh's own way out
        window.await_text("42nd")
        window.type("\x03")
        until(lambda: window.type("echo $((6 * 8))th\r") or window.shows("48th"))
        window.type("exit 5\r")
        assert window.process.wait(60) == 5
    user("cancel", job)
    user.wait(job, 90)
    place.await_clean()


def pulses(mark):
    every = psutil.process_iter(["cmdline", "environ"])
    mine = (p.info for p in every if (p.info["environ"] or {}).get("A") == mark)
    return [one["cmdline"] for one in mine if "/pulse" in json.dumps(one["cmdline"])]


def test_a_killed_server_adopts_the_job(skerry, place):
    skerry.add_clusters(place.entry)
    script = """echo once >>$SKERRY_OUTPUT/runs.$SKERRY_NODE_RANK; echo began
        until [ -e go ]; do sleep 0.1; done"""
    job = skerry.submit({"num_nodes": 2, "resources": {"cpus": 0.1}, "run": script})
    skerry.kill_server()  # at whatever step it has reached
    until(lambda: skerry.logs(job).count("began") == 2, 60, lambda: skerry.status(job))
    skerry.kill_server()
    for rank in (0, 1):
        skerry("exec", "--rank", rank, job, "touch", "go", code=None)
    status = skerry.wait(job)
    assert (status.state, status.attempts) == ("succeeded", 1)
    skerry("fetch", job, "out")
    assert [file.read_text() for file in (skerry.folder / "out").iterdir()] == ["once\n"] * 2
    place.await_clean()


def test_prepare_runs_once_until_a_file_that_it_names_changes(skerry, place):
    skerry.add_clusters(place.entry)
    skerry.write(
        "code/build.sh", 'cp wanted.txt "$SKERRY_PREPARED"; mktemp -u >$SKERRY_PREPARED/id'
    )
    skerry.write("code/wanted.txt", "first\n")
    job = {"workdir": "code", "prepare": "sh build.sh", "resources": {"cpus": 0.1}}
    job["run"] = "cat $SKERRY_PREPARED/wanted.txt $SKERRY_PREPARED/id"
    if "hosts" in place.entry:  # each host has a folder of its own
        skerry.add_clusters(place.entry | {"name": "one", "hosts": ["n1"]})
        job["placement"] = {"clusters": ["one"]}
    first = skerry.run(job).stdout
    assert first.startswith("first\n")
    skerry.write("code/train.py", "an edit that has nothing to do with it")
    assert skerry.run(job).stdout == first
    skerry.write("code/wanted.txt", "second\n")
    assert skerry.run(job).stdout.startswith("second\n")
    place.await_clean()


def test_check_passes(skerry, place):
    (added,) = skerry.add_clusters(place.entry)
    assert added["free_disk"] > 0
    findings = skerry.json("clusters", "check")[added["name"]]
    assert len(findings) >= 6
