"""A large sweep, and the edit-and-run loop on a real Slurm over ssh, beside rsync and srun."""

import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.harness import Row, median_seconds
from benchmarks.slurm import install, ssh
from tests.driver import Skerry
from tests.lab import running
from tests.slurm_lab import Slurm

__all__ = ["install", "measure"]

FILES, FILE_SIZE, RUNS = 20_000, 15_000, 7


def measure() -> Iterator[Row]:
    with running("slurm-up", "benchmark") as lab, tempfile.TemporaryDirectory() as folder:
        slurm, skerry = Slurm(lab), Skerry(Path(folder))
        try:
            yield from sweep(skerry)
            skerry.add_clusters(slurm.cluster())
            yield edit_and_run(skerry, slurm)
        finally:
            skerry.close()


def sweep(skerry: Skerry) -> Iterator[Row]:
    skerry.run({"run": "true"})
    before = median_seconds(lambda: skerry("jobs"), RUNS)
    grid = {name: list(range(100)) for name in "AB"}
    file = skerry.job_file({"sweep": grid, "run": "sleep 600"})
    yield Row(
        "`skerry submit` of a sweep of 10,000",
        "s",
        median_seconds(lambda: skerry("submit", file), 1),
    )
    after = median_seconds(lambda: skerry("jobs"), RUNS)
    yield Row("`skerry jobs` just after it", "s", after, "before it", before)
    skerry("cancel", "2")
    skerry.wait("2")


def edit_and_run(skerry: Skerry, slurm: Slurm) -> Row:
    code = skerry.folder / "code"
    for number in range(FILES):
        (folder := code / str(number // 100)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.bin").write_bytes(random.randbytes(FILE_SIZE))
    script = skerry.write("code/main.sh", "echo 0")
    file = skerry.job_file({"workdir": "code", "time_limit": "20m", "run": "sh main.sh"})
    held = skerry("alloc", file).stdout.strip()
    skerry.await_state(held, "running", 300)
    (submission,) = skerry.status(held).instances[0]["attempts"][0]["submissions"]
    shell = f"ssh -F {slurm.ssh_config}"
    rsync = ["rsync", "-a", "--delete", "-e", shell, f"{code}/", f"login:{slurm.root}/peer/"]
    subprocess.run(rsync, check=True)
    ours, theirs = [], []
    for edit in range(1, RUNS + 1):
        time.sleep(1)
        script.write_text(f"echo {edit}")
        began = time.perf_counter()
        with skerry.start("run", file, "--in", held) as process:
            assert process.stdout.readline() == f"{edit}\n"
            ours.append(time.perf_counter() - began)
        began = time.perf_counter()
        subprocess.run(rsync, check=True)
        step = f"srun --overlap --jobid {submission['engine_id']} sh peer/main.sh"
        assert ssh(slurm, step) == f"{edit}\n"
        theirs.append(time.perf_counter() - began)
    what = f"`run --in` after one edit among {FILES:,} files, to first output"
    return Row(what, "s", median(ours), "rsync, then srun", median(theirs))
