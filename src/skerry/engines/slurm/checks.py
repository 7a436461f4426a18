"""What `skerry clusters check` tries on Slurm."""

import re
import secrets
from collections.abc import Iterator
from shlex import join, quote

from skerry.engines.engine import Finding
from skerry.engines.slurm import jobs, options
from skerry.engines.slurm.commands import Commands
from skerry.engines.slurm.rules import Rules
from skerry.model.cluster import Cluster
from skerry.sites.shell import ScriptError
from skerry.sites.site import Site

QUEUE_PATIENCE = 10  # seconds that the trial job may wait for a node


def findings(slurm: Commands, site: Site, cluster: Cluster, rules: Rules) -> Iterator[Finding]:
    yield Finding("the partition is open", rules.closed, "name another one under `partition`")
    given = join(options.of_site(cluster, rules))
    try:
        slurm.run(f"sbatch --test-only {given} --wrap=true")
    except ScriptError as error:
        advice = "look at `partition`, `account`, `qos` and `sbatch` in the cluster's entry"
        yield Finding("sbatch takes a job", jobs.tidy_complaint(str(error)), advice)
        return
    yield Finding("sbatch takes a job")
    yield _node_sees_root(slurm, site, given)


def _node_sees_root(slurm: Commands, site: Site, given: str) -> Finding:
    """A job of a second's length, which is given up if the cluster is busy."""
    file = f"check-{secrets.token_hex(4)}"
    look = join(["/bin/sh", "-c", 'test -w "$0" && echo sees || echo lacks', f"{site.root}/{file}"])
    srun = f"srun {given} --immediate={QUEUE_PATIENCE} -n1 --time=1 --chdir=/ -J {quote(file)}"
    said = slurm.run(f": >{file}; {srun} {look} 2>&1; rm -f {file}").strip()
    what = "a compute node sees the folder"
    if re.search(r"^sees$", said, re.M):
        return Finding(what)
    if re.search(r"^lacks$", said, re.M):
        advice = "set `root` to a folder on a file system that the nodes share, such as scratch"
        return Finding(what, f"{site.root} is not there", advice)
    return Finding(f"not tried, whether {what}: {jobs.tidy_complaint(said)}")
