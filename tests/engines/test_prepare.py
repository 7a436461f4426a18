"""`prepare`, and which edits run it again."""

import shutil

import pytest

from skerry.artifacts.manifest import FILE, FOLDER, Entry
from skerry.artifacts.mentions import named_by
from tests.driver import is_alive, until

FILES = {
    "build.sh": "pip install -r deps/main.txt\n. venv/bin/activate",
    "deps/main.txt": "-r base.txt",
    "deps/base.txt": "numpy",
    "my list.txt": "",
    "tools/fetch.py": "open('train.py')",
    "train.py": "",
    "uv.lock": "",
    "a.whl": "",
}


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("./build.sh", "build.sh, deps/base.txt, deps/main.txt"),
        ('sh "$SKERRY_WORKDIR"/build.sh', "build.sh, deps/base.txt, deps/main.txt"),
        ("pip install --requirement=deps/base.txt *.whl", "a.whl, deps/base.txt"),
        ("cp -r tools/ 'my list.txt' $SKERRY_PREPARED", "my list.txt, tools/fetch.py"),
        ("python -m tools.fetch", "tools/fetch.py"),
        ("uv sync", "uv.lock"),
        ("true # depends on train.py", "train.py"),
        (". /etc/profile && . venv/bin/activate; pip install torch", ""),
        ("pip install .", ", ".join(sorted(FILES))),
        ("pip install '.[dev]'", ", ".join(sorted(FILES))),
    ],
)
def test_the_files_that_a_script_names(script, named):
    entries = [Entry(path, FILE) for path in FILES] + [Entry(p, FOLDER) for p in ("deps", "tools")]
    found = named_by(script, sorted(entries), lambda entry: FILES[entry.path])
    assert ", ".join(entry.path for entry in found if entry.is_file) == named


def test_a_failure_shows_its_log_without_secrets_and_is_not_kept(skerry):
    flag = skerry.folder / "mended"
    prepare = f'echo "token $TOKEN"; cat {flag}\necho made >$SKERRY_PREPARED/file'
    job = {"prepare": prepare, "secrets": ["TOKEN"], "run": "cat $SKERRY_PREPARED/file"}
    said = skerry.run(job, env={"TOKEN": "hush"}, code=1).stderr
    assert "prepare failed" in said and "token ****" in said and "No such file" in said
    assert skerry.status(1).attempts == 0
    flag.touch()
    assert skerry.run(job, env={"TOKEN": "hush"}).stdout == "made\n"


def test_it_runs_again_after_a_purge_or_a_change_of_a_variable_that_it_names(skerry):
    count = skerry.folder / "count"
    prepare = f"echo >>{count}; echo $VERSION >$SKERRY_PREPARED/file"
    job = {"prepare": prepare, "run": "cat $SKERRY_PREPARED/file", "envs": {"VERSION": "1"}}
    assert skerry.run(job | {"replicas": 3}).stdout.count("1\n") == 3
    skerry.run(job, "-e", "LR=0.1")
    assert count.read_text() == "\n"
    assert skerry.run(job, "-e", "VERSION=2").stdout == "2\n"
    for file in skerry.home.glob("sites/local/prepared/*/file"):
        file.unlink()
    assert skerry.run(job).stdout == "1\n"
    shutil.rmtree(skerry.home / "sites/local/prepared")
    assert skerry.run(job).stdout == "1\n"
    assert count.read_text() == "\n" * 4


def test_a_new_server_waits_for_the_run_that_a_killed_one_began(skerry):
    count, go = skerry.folder / "count", skerry.folder / "go"
    prepare = f"echo >>{count}; until [ -e {go} ]; do sleep 0.1; done"
    job = skerry.submit({"prepare": prepare, "run": "true"})
    until(count.exists)
    skerry.kill_server()
    skerry.await_state(job, "staging")
    go.touch()
    assert skerry.wait(job).state == "succeeded" and count.read_text() == "\n"


def test_on_this_machine_it_finds_the_submitters_tools(skerry):
    assert skerry.run({"prepare": "skerry --version", "run": "echo ran"}).stdout == "ran\n"


def test_cancel_ends_it(skerry):
    pid = skerry.folder / "pid"
    job = skerry.submit({"prepare": f"echo $$ >{pid}; sleep 600", "run": "true"})
    until(lambda: pid.exists() and pid.read_text())
    skerry("cancel", job)
    until(lambda: not is_alive(pid.read_text()))


def test_on_slurm_it_runs_on_the_login_node_after_init_and_with_no_accelerator(skerry, slurm):
    skerry.add_clusters(slurm.cluster(init="export OF_INIT=yes"))
    prepare = 'echo "$(hostname) $OF_INIT [$CUDA_VISIBLE_DEVICES]" >$SKERRY_PREPARED/where'
    job = {"prepare": prepare, "resources": {"accelerators": "gpu:1"}}
    assert skerry.run(job | {"run": "cat $SKERRY_PREPARED/where"}).stdout == "head yes []\n"
    assert len(slurm.queue("all")) == 1
