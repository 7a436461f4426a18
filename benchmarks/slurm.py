"""What Skerry adds to bare sbatch, on a real Slurm over ssh with its default scheduling.

The peer is one sbatch over a shared ssh connection, or a loop of them on the login node.
SKERRY_BENCHMARK_JOBS sets the size of the drain.
"""

import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean, median

from benchmarks.harness import Row
from skerry import Job
from tests.driver import Skerry
from tests.lab import running
from tests.slurm_lab import Slurm

JOBS = int(os.environ.get("SKERRY_BENCHMARK_JOBS", "500"))
RUNS = 10
TICK = 3.0  # seconds between the passes in which Slurm starts batch jobs
STAMP = "date +%s.%N"


def install() -> None:
    with running("slurm-up", "benchmark"):
        pass


def measure() -> Iterator[Row]:
    with running("slurm-up", "benchmark") as lab, tempfile.TemporaryDirectory() as folder:
        slurm, skerry = Slurm(lab), Skerry(Path(folder))
        try:
            stamping = slurm.shims(sbatch=f'$real "$@" && {STAMP} >accepted')
            skerry.add_clusters(slurm.cluster(init=stamping))
            skerry.run({"run": "true"})
            yield from one_job(skerry, slurm)
            yield from drain(skerry, slurm)
        finally:
            skerry.close()


def ssh(slurm: Slurm, script: str) -> str:
    command = ["ssh", "-F", slurm.ssh_config, "login", f"cd {slurm.root}; {script}"]
    return subprocess.check_output(command, text=True)


def spin(condition: Callable[[], object], pause: float) -> None:
    while not condition():
        time.sleep(pause)


def one_job(skerry: Skerry, slurm: Slurm) -> Iterator[Row]:
    """Slurm starts batch jobs at ticks up to 3 s apart, which would drown the difference.

    So each run is split at two stamps that the lab's one clock makes comparable: when Slurm had
    the job, and when the job printed. Skerry's share is what lies before and after them.
    """
    accepted, output = slurm.folder / "accepted", slurm.folder / "out"
    file = skerry.job_file({"run": f"{STAMP}; sleep 1; {STAMP}"})
    ours, theirs, ends = [], [], []
    for _ in range(RUNS):
        time.sleep(random.uniform(0, TICK))
        began = time.time()
        with skerry.start("run", file) as process:
            printed, seen = float(process.stdout.readline()), time.time()
            last_printed = float(process.stdout.readline())
        ends.append(time.time() - last_printed)
        ours.append((seen - began, float(accepted.read_text()) - began + seen - printed))

        time.sleep(random.uniform(0, TICK))
        output.unlink(missing_ok=True)
        began = time.time()
        ssh(slurm, f"sbatch -o out --wrap '{STAMP}' && {STAMP} >accepted")
        spin(lambda: output.exists() and output.read_text(), 0.005)
        seen, printed = time.time(), float(output.read_text())
        theirs.append((seen - began, float(accepted.read_text()) - began + seen - printed))

    (whole, own), (bare, bare_own) = zip(*ours, strict=True), zip(*theirs, strict=True)
    yield Row("`skerry run` to first output, mean", "s", mean(whole), "sbatch", mean(bare))
    yield Row("of that, outside Slurm's queue", "s", median(own), "sbatch", median(bare_own))
    yield Row("from the job's end to `skerry run`'s", "s", median(ends))


def drain(skerry: Skerry, slurm: Slurm) -> Iterator[Row]:
    (slurm.lab.shared / f"{slurm.name}-bin/sbatch").unlink()
    counting = slurm.shims(squeue='echo >>polls; exec $real "$@"')
    skerry.add_clusters(slurm.cluster(init=f"{counting} # with no stamps"))
    began = time.time()
    ssh(slurm, f"for i in $(seq {JOBS}); do sbatch -Q -o /dev/null --wrap true; done")
    spin(lambda: not ssh(slurm, "squeue -h"), 0.25)
    bare = time.time() - began

    began = time.time()
    ended = skerry.client.wait(skerry.client.submit_many([Job(run="true")] * JOBS))
    took = time.time() - began
    assert all(status.state == "succeeded" for status in ended)
    yield Row(f"{JOBS} jobs, from the first submit to the last end", "s", took, "sbatch loop", bare)
    yield Row("squeue calls meanwhile", "calls", len((slurm.folder / "polls").read_text()))
