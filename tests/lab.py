"""Real engines on this machine. A lab that `make lab` has started is used, and left running."""

import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.driver import PROJECT

SCRIPTS = PROJECT / "lab"
LABS = Path(os.environ.get("SKERRY_LABS", "/var/tmp/skerry-labs"))
TOOLS = Path(os.environ.get("LAB_TOOLS", "/var/tmp/skerry-lab-tools"))


@dataclass(frozen=True)
class Lab:
    folder: Path
    variables: dict[str, str]  # what its `*-up` script printed

    @property
    def shared(self):
        """What its machines see as /mnt/shared."""
        return self.folder / "shared"

    @property
    def namespace(self):
        return (self.folder / "netns").read_text().split()[0]

    def on(self, machine, script, check=True):
        """Run it as root in one of the lab's machines."""
        command = [SCRIPTS / "enter", self.folder, machine, "sh", "-c", script]
        return subprocess.run(command, check=check, stdout=subprocess.PIPE, text=True).stdout

    @contextmanager
    def cut_off(self):
        link = ["ip", "-n", self.namespace, "link", "set", "host"]
        subprocess.run([*link, "down"], check=True)
        try:
            yield
        finally:
            subprocess.run([*link, "up"], check=True)


def require(condition, lack):
    """A developer's machine may lack what a lab needs; CI's may not."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the lab cannot run here: {lack}")


@contextmanager
def running(script, name, **options):
    require(os.geteuid() == 0, "it needs root")
    require(Path("/etc/debian_version").exists(), "it needs Debian")
    require(shutil.which("micromamba"), "it needs micromamba")
    require(subprocess.run(["unshare", "--net", "true"]).returncode == 0, "it needs namespaces")
    if script == "kube-up" and options.get("NODES") != "0":
        require(Path("/sys/fs/cgroup/memory").is_dir(), "its kubelets need cgroup v1")
    folder = LABS / name
    was_running = (folder / "env").exists()
    LABS.mkdir(mode=0o755, exist_ok=True)
    try:
        command = [SCRIPTS / script, folder]
        said = subprocess.check_output(command, env=os.environ | options, text=True)
        assignments = [word for word in shlex.split(said) if word != "export"]
        yield Lab(folder, dict(word.split("=", 1) for word in assignments))
    finally:
        if not was_running:
            subprocess.run([SCRIPTS / "down", "--purge", folder], check=True)
