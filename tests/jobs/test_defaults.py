"""Secrets, and what a job can see and change."""

import os
import stat

import psutil

from tests.driver import until
from tests.jobs.clusters import wait_for

SECRET = "hf_4f9c1e77b2d8"


def files_with(folder, text):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if text.encode() in path.read_bytes()]


def test_a_secret_reaches_the_job_and_nothing_else(skerry):
    gate = skerry.folder / "go"
    run = f"""
        set -x; echo "token $TOKEN."; set +x
        printf %s "${{TOKEN%????}}"; sleep 1; echo "${{TOKEN#???????????}}"
        echo "length ${{#TOKEN}}"; {wait_for(gate)}
    """
    file = skerry.job_file({"secrets": ["TOKEN"], "run": run})
    skerry.env["TOKEN"] = SECRET
    process = skerry.start("run", file)
    until(lambda: skerry.client.jobs())
    live = skerry.await_log("1", f"length {len(SECRET)}")
    lines = [" ".join(one.info["cmdline"] or ()) for one in psutil.process_iter(["cmdline"])]
    assert not [line for line in lines if SECRET in line]
    for path in files_with(skerry.home, SECRET):
        assert path.is_relative_to(skerry.home / "sites")
        assert not path.stat().st_mode & 0o077
    gate.touch()
    shown = [live, *process.communicate(timeout=60)]
    commands = (["logs"], ["status"], ["status", "--json"], ["explain", "--json"])
    shown += [skerry(*command, "1").stdout for command in commands]
    assert "token *" in shown[1]
    assert not [text for text in shown if SECRET[:-4] in text]
    until(lambda: not list(skerry.home.glob("sites/*/jobs/*")))
    assert not files_with(skerry.home, SECRET)


def test_a_missing_secret_is_named(skerry):
    done = skerry.run("run: 'true'\nsecrets: [NO_SUCH_TOKEN]", code=2)
    assert done.stderr == "job.yaml:2: the secret NO_SUCH_TOKEN is not set in your environment\n"


def test_a_job_gets_its_submitters_path_and_no_more_of_any_client(skerry):
    skerry("jobs", env={"FIRST": "starts the server"})
    path = f"/nowhere:{skerry.env['PATH']}"
    done = skerry.run('run: echo "$FIRST$SECOND$PATH"', env={"SECOND": "submits", "PATH": path})
    assert done.stdout == f"{path}\n"


def test_a_job_with_no_accelerators_sees_none(two_nodes):
    assert two_nodes.run('run: echo "[${CUDA_VISIBLE_DEVICES-all}]"').stdout == "[]\n"


def test_with_no_workdir_nothing_is_uploaded(skerry):
    skerry.write("notes.txt", "a private thought")
    assert skerry.run("run: ls -A").stdout == ""
    assert not files_with(skerry.home, "a private thought")


def test_homes_and_site_roots_are_private(skerry):
    old = os.umask(0)
    try:
        skerry.add_clusters({"name": "own", "type": "local", "root": str(skerry.folder / "root")})
        skerry.run("run: 'true'")
    finally:
        os.umask(old)
    for folder in (skerry.home, skerry.folder / "root", skerry.client.home.runtime_folder()):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_in_a_shared_root_that_was_there_our_folders_are_private(skerry):
    root = skerry.folder / "root"
    root.mkdir(mode=0o755)
    skerry.add_clusters({"name": "own", "type": "local", "root": str(root)})
    skerry.write("code/a")
    skerry.run({"workdir": "code", "run": 'touch "$SKERRY_OUTPUT/a"'})
    assert not [path for path in root.iterdir() if path.stat().st_mode & 0o077]


def test_a_job_that_writes_to_its_files_does_not_change_the_next_ones(skerry):
    skerry.write("code/a", "code\n")
    skerry.write("data/a", "data\n")
    run = """
        cat a "$SKERRY_INPUT_DATA/a"; ls "$SKERRY_INPUT_DATA"
        chmod -R u+w "$SKERRY_INPUT_DATA"
        echo CODE >a; echo DATA >"$SKERRY_INPUT_DATA/a"; touch "$SKERRY_INPUT_DATA/b"
    """
    job = {"workdir": "code", "inputs": {"data": "data"}, "run": run}
    assert [skerry.run(job).stdout for _ in range(3)] == ["code\ndata\na\n"] * 3
    assert (skerry.folder / "data/a").read_text() == "data\n"
