"""The Slurm lab, as the ordinary user `lab` has it: a Slurm cluster, and its nodes as ssh hosts.

A test module imports the fixtures `slurm_lab` and `slurm`.
"""

import secrets
import subprocess
from contextlib import contextmanager
from functools import cached_property
from shlex import quote

import pytest

from tests import lab
from tests.driver import until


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


@pytest.fixture(scope="session")
def slurm_lab():
    with lab.running("slurm-up", "slurm", APPTAINER="1") as running:
        yield running


@pytest.fixture
def slurm(slurm_lab):
    use = Slurm(slurm_lab)
    yield use
    use.close()
