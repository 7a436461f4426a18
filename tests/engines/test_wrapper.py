"""The launch wrapper by itself, with no server."""

import os
import shutil
import subprocess
from contextlib import closing

import pytest

from skerry.artifacts.copies import Tree
from skerry.engines import wrapper
from skerry.engines.engine import Launch
from skerry.engines.reports import Report
from skerry.model.cluster import Cluster
from skerry.model.job import Job
from skerry.model.room import Slot
from skerry.sites.local import LocalSite
from tests.driver import is_alive, until

# A wrapper finds its processes by the job's name, all over the machine, and these share one.
pytestmark = pytest.mark.xdist_group("wrapper")


@pytest.fixture
def site(tmp_path):
    with closing(LocalSite("here", str(tmp_path))) as site:
        yield site


def written(site, job, settings="", **more):
    """The command that runs it."""
    launch = Launch("job", Job(**job), (Slot(""),), **more)
    wrapper.write(site, launch, Cluster(name="here", type="slurm"), settings)
    return [*wrapper.command(site, "run", "job"), "0"]


def log(site):
    return site.read("jobs/job/log.0", 0, 1000).decode()


def report(site):
    return Report.parse(site.read_folder("news").get("job.0", []))


@pytest.mark.parametrize("server_opens_gate", [False, True])
def test_a_gate_that_a_full_disk_left_empty_holds_no_node(site, tmp_path, server_opens_gate):
    run = written(site, {"run": "echo ran"}, server_opens_gate=server_opens_gate)
    (tmp_path / "jobs/job/gate").touch()
    subprocess.run(run, timeout=60)
    assert (report(site).cause, log(site)) == ("not_started", "")


def test_a_work_folder_on_a_shared_nodes_disk_is_private(site, tmp_path):
    (tmp_path / "code").mkdir(mode=0o755)
    (temporary := tmp_path / "tmp").mkdir()
    run = written(site, {"run": 'stat -c %a "$TMPDIR"/*'}, "own_disk=1\n", code="code")
    subprocess.run(["env", f"TMPDIR={temporary}", *run], timeout=60)
    assert log(site) == "700\n" and not list(temporary.iterdir())


def test_what_stood_where_its_work_folder_should_be_is_left_alone(site, tmp_path):
    (other := tmp_path / "job.0/file").parent.mkdir()
    other.touch()
    run = written(site, {"run": "true"}, "own_disk=1\n")
    subprocess.run(["env", f"TMPDIR={tmp_path}", *run], timeout=60)
    assert "cannot make the work folder" in log(site) and other.exists()


def test_a_running_job_can_be_joined_after_an_upgrade(site, monkeypatch):
    with subprocess.Popen(written(site, {"run": "sleep 300", "envs": {"A": "b"}})) as job:
        try:
            until(lambda: report(site).started_at)
            monkeypatch.setattr(wrapper, "PATH", "launch-of-the-next-version.sh")
            join = wrapper.beside(site, "job", 0, ["printenv", "A"])
            assert subprocess.check_output(join) == b"b\n"
        finally:
            job.terminate()


def test_a_visit_that_ignores_sigterm_is_ended_all_the_same(site):
    with subprocess.Popen(written(site, {"run": "sleep 300"}, "grace=0\n")) as job:
        try:
            until(lambda: report(site).started_at)
            stubborn = Job(run="trap '' TERM; sleep 300 >/dev/null & echo $!")
            words = wrapper.write_visit(site, "visit", stubborn, Cluster(name="a", type="local"))
            pid = subprocess.check_output(wrapper.beside(site, "job", 0, words["start"]))
            subprocess.run(wrapper.beside(site, "job", 0, words["stop"]), check=True)
            assert not is_alive(pid) and job.poll() is None
        finally:
            job.terminate()


def test_a_segment_that_was_queued_during_a_cancel_starts_nothing(site):
    run = written(site, {"run": "echo ran", "resume": {"before": "1s"}})
    site.write({"jobs/job/segment": "2 5\n", "jobs/job/stop": "cancel\n"})
    subprocess.run(run, timeout=60)
    assert (report(site).cause, log(site)) == ("not_started", "")


def test_where_sh_is_bash_a_script_gets_the_whole_of_bash(site, tmp_path):
    (tmp_path / "env.sh").write_text("echo found")
    cluster = Cluster(name="a", type="local")
    start = wrapper.write_visit(site, "visit", Job(run="source env.sh"), cluster)["start"]
    assert subprocess.check_output(["bash", "--posix", start[-1]], cwd=tmp_path) == b"found\n"


@pytest.mark.parametrize("shell", [["sh"], ["busybox", "sh"]])
@pytest.mark.parametrize("lost", ["", "d/a\nb", "d.list"])
def test_after_a_long_wait_it_runs_only_on_all_its_files(site, tmp_path, lost, shell):
    if not shutil.which(shell[0]):
        pytest.skip("busybox is not installed")
    tree = Tree("me", "input", "d")
    site.write({f"{tree.path}/a\nb": "", f"{tree.path}/c": ""}, [tree.path])
    site.run(f"{tree.listing()} >{tree.path}.list")
    _, *run = written(site, {"run": "echo ran"}, still_there=(tree.has_all_entries(),))
    os.utime(tmp_path / "jobs/job/settings", (0, 0))
    if lost:
        (tmp_path / tree.path).parent.joinpath(lost).unlink()
    subprocess.run([*shell, *run], timeout=60)
    assert (report(site).cause, log(site)) == (("purged", "") if lost else ("exit", "ran\n"))
