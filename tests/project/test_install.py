"""Skerry as a newcomer gets it: from a wheel, from a git URL, or by `make demo`."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.driver import PROJECT
from tests.project.manual import PAGES, steps

pytestmark = [pytest.mark.xdist_group("install"), pytest.mark.timeout(900)]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository with the files of the working tree."""
    folder = tmp_path_factory.mktemp("clone")
    listed = call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=PROJECT)
    for name in filter(lambda name: (PROJECT / name).exists(), listed.splitlines()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROJECT / name, folder / name)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org")
    for command in (["init"], ["add", "."], ["commit", "--message", "All of it"]):
        call(*git, *command)
    return folder


@pytest.fixture(scope="module")
def demo(clone):
    return call("make", "demo", f"PYTHON={sys.executable}", cwd=clone)


def test_the_demo_shows_a_choice_between_two_clusters(clone, demo):
    assert demo.index("count -> west") < demo.index("count -> east")
    assert "names in" in (clone / ".demo/output/names.txt").read_text()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_outside_the_checkout(clone, demo, tmp_path, source):
    """In the demo's environment, which has the dependencies and no tool for developers."""
    programs = clone / ".demo/venv/bin"
    if source == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path, clone)
    package = next(tmp_path.glob("*.whl"), f"git+file://{clone}")
    call(programs / "pip", "install", "--force-reinstall", "--no-deps", package)
    assert "site-packages" in call(programs / "python", "-c", "import skerry; print(skerry)")
    (tmp_path / "job.yaml").write_text("{run: echo it works, resume: {before: 1m}}")
    options = {"cwd": tmp_path, "env": os.environ | {"SKERRY_HOME": str(tmp_path / "home")}}
    try:
        assert "it works\n" in call(programs / "skerry", "run", "job.yaml", **options)
    finally:
        call(programs / "skerry", "server", "stop", **options)


def test_what_jobs_import_needs_only_what_its_page_installs(clone, tmp_path):
    call(sys.executable, "-m", "venv", tmp_path)
    env = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    install = next(step.text for step in steps(PAGES["storage"]) if step.text.startswith("pip"))
    call("sh", "-c", install, cwd=clone, env=env)
    script = """
import petrel_client.client, skerry.ranktable.modelarts
from skerry.storage import Endpoint, Storage
print(Storage(Endpoint("http://127.0.0.1:1", "key", "secret")).presign("s3://bucket/key"))
"""
    assert "X-Amz-Signature" in call(tmp_path / "bin/python", "-c", script, cwd=tmp_path)
