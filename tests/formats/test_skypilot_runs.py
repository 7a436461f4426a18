"""Converted tasks, run by Skerry. None of them reaches a network or writes outside its folders."""

import re
import subprocess
from pathlib import Path

import pytest

SAMPLES = Path(__file__).resolve().parents[3] / "shared" / "data" / "skypilot-tasks"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="../shared/data is absent")


@pytest.fixture
def user_home(tmp_path):
    (home := tmp_path / "user").mkdir()
    return home


@pytest.fixture
def run(skerry, user_home):
    """Converts a task, and runs it on two declared nodes whose home folder is a stand-in."""
    nodes = [{"name": f"n{n}", "cpus": 8, "memory": "16GiB"} for n in range(2)]
    site = {"name": "lab", "type": "local", "root": str(user_home.with_name("a site"))}
    skerry.add_clusters(site | {"nodes": nodes, "envs": {"HOME": str(user_home)}})

    def convert_and_run(task, *options, edit=lambda text: text, **settings):
        file = task if isinstance(task, Path) else skerry.write("task.yaml", task)
        job = skerry.folder / "job.yaml"
        job.write_text(edit(skerry("convert", file).stdout))
        return skerry("run", job, *options, **settings).stdout

    return convert_and_run


@needs_samples
def test_the_minimal_sample(run):
    assert run(SAMPLES / "examples--minimal.yaml") == "running setup\nhello, SkyPilot!\n"


@needs_samples
def test_the_chain_sample_runs_in_order(run):
    said = re.findall(r"\w+ for task \d", run(SAMPLES / "examples--chain_dag--2_jobs.yaml"))
    assert said == ["setup for task 1", "run for task 1", "setup for task 2", "run for task 2"]


@needs_samples
def test_the_sample_that_checks_its_environment(run, skerry, user_home):
    skerry.write("sky/__init__.py")  # it expects to be launched from SkyPilot's repository
    output = run(SAMPLES / "examples--env_check.yaml")
    assert output.count("TEST_VAR is set to test") == 2
    assert sorted(re.findall(r"SKERRY_NODE_RANK is set to (\d)", output)) == ["0", "1"]
    assert list(user_home.iterdir()) == []


@needs_samples
def test_the_sample_that_fills_a_bucket(run, skerry):
    def without_upload(text):
        assert "of=/data" not in text
        job, removed = re.subn(r"(?m)^publish: s3://.*\n", "", text)
        assert removed == 1
        return job

    task = SAMPLES / "examples--airflow--data_preprocessing.yaml"
    run(task, "--output", "out", edit=without_upload)
    sizes = {file.name: file.stat().st_size for file in (skerry.folder / "out").iterdir()}
    assert sizes == {f"file_{n}": 10 * 2**20 for n in range(10)}


def test_mounts_are_found_where_the_scripts_look(run, skerry, user_home):
    skerry.write("data/a.txt", "a\n")
    skerry.write("settings.ini", "ini\n")
    task = """\
        envs: {LIST: /skerry-test/read/a.txt, TOKEN: }
        file_mounts:
          /skerry-test/read: ./data
          /skerry-test/changed: ./data
          ~/.config/tool/settings.ini: settings.ini
          conf/it's.ini: settings.ini
          ~/results: {name: results, persistent: false}
        setup: |
          export FROM_SETUP=leaked
          echo b >> /skerry-test/changed/a.txt
        run: |
          set -e
          cat '/skerry-test/read/a.txt' "$LIST" /skerry-test/changed/a.txt
          sh -c 'cat "$HOME/.config/tool/settings.ini"'; cat ~/sky_workdir/conf/*.ini
          echo "$TOKEN ${FROM_SETUP-unset}" > ~/results/done
        """
    output = run(task, "--output", "out", env={"TOKEN": "t"})
    assert output.split() == ["a", "a", "a", "b", "ini", "ini"]
    assert (skerry.folder / "out/done").read_text() == "t unset\n"
    assert (skerry.folder / "data/a.txt").read_text() == "a\n"
    assert list(user_home.iterdir()) == []


def test_a_pipelines_bucket_reaches_its_next_task(run):
    mount = "file_mounts: {~/b: {name: shared, persistent: false}}"
    assert "passed on" in run(f"{mount}\nrun: echo passed on > ~/b/x\n---\n{mount}\nrun: cat ~/b/x")


def test_a_git_work_folder_is_fetched(run, skerry):
    repository = skerry.write("a repo/hello.txt", "from git\n").parent
    for words in ("init -q -b v1", "add .", "-c user.name=t -c user.email=t@t commit -qm first"):
        subprocess.run(["git", *words.split()], cwd=repository, check=True)
    assert run(f"workdir: {{url: '{repository}', ref: v1}}\nrun: cat hello.txt") == "from git\n"
