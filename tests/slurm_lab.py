"""The Slurm lab, as the ordinary user `lab` has it: a Slurm cluster, and its nodes as ssh hosts.

A test module imports the fixtures `slurm_lab` and `slurm`.
"""

import os
import secrets
import signal
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from functools import cached_property
from shlex import quote

import pytest

from tests import lab
from tests.driver import until

# For labs of a single test: what takes Slurm minutes by default then takes seconds.
BRISK = """\
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=2
SlurmdTimeout=12
MessageTimeout=5
KillWait=15
"""


class Slurm:
    """One test's use of a lab. Its folders are its own, so tests can share the lab."""

    def __init__(self, running):
        self.lab = running
        self.ssh_config = running.variables["LAB_SSH_CONFIG"]
        self.registry = running.variables["LAB_REGISTRY"]
        self.name = f"t{secrets.token_hex(4)}"
        self.root, self.host_root = f"/mnt/shared/{self.name}", f"/mnt/local/{self.name}"
        self.folder = running.shared / self.name  # `root`, as this machine sees it

    def cluster(self, name="hpc", **more):
        access = {"ssh": "login", "ssh_config": self.ssh_config}
        return {"name": name, "type": "slurm", "root": self.root, **access, **more}

    def hosts(self, name="boxes", accelerators=None, **more):
        """Nodes n1 and n2, each with a folder on its own disk."""
        entry = {"name": name, "type": "ssh", "root": self.host_root, "ssh_config": self.ssh_config}
        if accelerators:
            nodes = [{"name": n, "cpus": 16, "accelerators": accelerators} for n in ("n1", "n2")]
            return entry | {"nodes": nodes} | more
        return entry | {"hosts": ["n1", "n2"]} | more

    def host_folder(self, node):
        return self.lab.folder / node / "local" / self.name

    def admin(self, script):
        """As root on the login node."""
        return self.lab.on("head", script)

    def user(self, script, machine="head"):
        become = "setpriv --reuid=lab --regid=lab --clear-groups"
        return self.lab.on(machine, f"cd /mnt/shared && {become} sh -c {quote(script)}")

    def queue(self, states="PD,R,CG,CF"):
        """Id, state and reason of each job that was submitted from this test's folder."""
        rows = self.admin(f"squeue -h -t {states} -S i -o '%i|%T|%r|%Z'").splitlines()
        return [tuple(row.split("|", 3)[:3]) for row in rows if self.name in row]

    @contextmanager
    def full(self):
        """Every node is taken by someone else's job. Yields a function that ends it early."""
        job = self.admin(
            "sbatch --parsable -D /tmp -o /dev/null -N2 --exclusive --gres=gpu:4,npu:4"
            " --wrap 'sleep 600'"
        ).strip()

        def release():
            self.admin(f"scancel {job}")

        try:
            until(lambda: self.admin(f"squeue -h -j {job} -o %T").strip() == "RUNNING", 120)
            yield release
        finally:
            release()

    @cached_property
    def busybox(self):
        """An image in the lab's registry. A cluster with `registry=slurm.plain` can pull it."""
        return self.push("busybox", f"{self.name}/busybox:1")

    @property
    def plain(self):
        return f"http://{self.registry}"

    def push(self, kind, name):
        archive = lab.TOOLS / f"slurm-{kind}.tar"
        if not archive.exists():
            draft = archive.with_suffix(f".{self.name}")
            subprocess.run([lab.SCRIPTS / "mkimage", kind, draft], check=True)
            draft.rename(archive)
        places = [f"docker-archive:{archive}", f"docker://{self.registry}/{name}"]
        subprocess.run(["skopeo", "copy", "-q", "--dest-tls-verify=false", *places], check=True)
        return f"{self.registry}/{name}"

    def shims(self, **scripts):
        """An `init` under which these stand before Slurm's commands. $real is the real one."""
        folder = self.lab.shared / f"{self.name}-bin"
        folder.mkdir(exist_ok=True)
        for name, script in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\nreal=/usr/bin/{name}\n{script}\n")
            (folder / name).chmod(0o755)
        return f"PATH=/mnt/shared/{folder.name}:$PATH"

    def python(self):
        """An `init` that gives jobs this Python and its packages, as a site's module would."""
        packages = sysconfig.get_path("purelib")
        for node in ("n1", "n2"):
            for name, source in {"base": sys.base_prefix, "packages": packages}.items():
                there = f"/mnt/python/{name}"
                self.lab.on(node, f"[ -d {there} ] || mount --mkdir --bind {quote(source)} {there}")
        python = f"/mnt/python/base/bin/python{sysconfig.get_python_version()}"
        shims = self.shims(torchrun=f'exec {python} -m torch.distributed.run "$@"')
        return (
            f"{shims}; export PYTHONPATH=/mnt/python/packages LD_LIBRARY_PATH=/mnt/python/base/lib"
        )

    def kill(self, node):
        """As a power cut would."""
        pid = int((self.lab.folder / "pid" / node).read_text().split()[0])
        os.kill(pid, signal.SIGKILL)

    def leftovers(self):
        """What a test that has ended its jobs should no longer find."""
        roots = [self.folder, self.host_folder("n1"), self.host_folder("n2")]
        files = [
            path for root in roots for part in ("jobs", "news") for path in root.glob(f"{part}/*")
        ]
        return [*self.queue(), *map(str, files)]

    def await_clean(self):
        until(lambda: not self.leftovers(), 60, self.leftovers)

    def close(self):
        for job, _, _ in self.queue():
            self.admin(f"scancel {job}")


@contextmanager
def own_lab(conf="", **options):
    """For a test that fills a cluster, breaks it or changes its configuration."""
    name = f"slurm-{secrets.token_hex(4)}"
    with lab.running("slurm-up", name, SLURM_EXTRA=BRISK + conf, **options) as running:
        yield Slurm(running)


@pytest.fixture(scope="session")
def slurm_lab():
    """That of `make lab`, or else one for each worker, which is quick to start."""
    is_up = (lab.LABS / "slurm/env").exists()
    name = "slurm" if is_up else f"slurm-{os.environ.get('PYTEST_XDIST_WORKER', 'main')}"
    with lab.running("slurm-up", name, APPTAINER="1") as running:
        yield running


@pytest.fixture
def slurm(slurm_lab):
    use = Slurm(slurm_lab)
    yield use
    use.close()


@pytest.fixture
def own_slurm():
    with own_lab() as use:
        yield use
