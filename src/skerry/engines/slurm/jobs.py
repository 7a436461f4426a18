"""What `squeue` and `sbatch` say of our jobs, and what it means. No I/O."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from skerry.engines.engine import Sighting
from skerry.model.states import Cause, Outcome

# Without a width each field is cut at 20 characters. The reason comes last, as it may have spaces.
COMMAND = (
    'squeue --all --noheader --states=all --user="$(id -u)"'
    " --Format=JobID:24,Name:128,State:32,exit_code:16,Reason:200"
)
_ROW = re.compile(r"^(\d{1,12}) +(skerry-[\w-]+) +([A-Z_]+) +(\d{1,10}) +(.*?) *$", re.M | re.ASCII)

# Any other state, COMPLETING and those of later versions too, is not final.
ENDS = {
    "COMPLETED": Outcome(Cause.EXIT, "", 0),
    "FAILED": Outcome(Cause.EXIT),
    "CANCELLED": Outcome(Cause.STOPPED, "it was cancelled in Slurm"),
    "TIMEOUT": Outcome(Cause.CUT_OFF, "it reached Slurm's time limit", 124),
    "DEADLINE": Outcome(Cause.TIME_LIMIT, "it missed its deadline in Slurm", 124),
    "OUT_OF_MEMORY": Outcome(Cause.CRASH, "Slurm killed it for using too much memory", 137),
    "NODE_FAIL": Outcome(Cause.LOST, "Slurm lost one of its nodes"),
    "BOOT_FAIL": Outcome(Cause.LOST, "one of its nodes failed to boot"),
    "PREEMPTED": Outcome(Cause.LOST, "Slurm preempted it"),
}
# sbatch accepts jobs that can never run. PartitionNodeLimit is not here: down nodes cause it too.
_FOR_EVER = re.compile(r"Partition(Config|TimeLimit)|(QOS|Assoc)(Max\w+Per(Job|Node)\w*|Min\w+)")
_PASSING = re.compile(
    r"unable to contact|timed out|connection (refused|reset)|zero bytes|temporar|try again"
    r"|transport endpoint|backup controller|standby|munge|authentication error|MaxSubmit|GrpSubmit"
    r"|partition not available|no space left|quota exceeded|I/O error|input/output error"
    r"|stale file|read-only file",
    re.IGNORECASE,
)


class Row(NamedTuple):
    id: int
    state: str
    status: int  # as wait(2) gives it: `exit 3` reads 768
    reason: str

    @property
    def has_ended(self) -> bool:
        return self.state in ENDS


def parse(output: str) -> dict[str, list[Row]]:
    """By name, the oldest first. A name has several jobs after a lost reply, or in a chain."""
    rows: dict[str, list[Row]] = {}
    for job, name, state, status, reason in _ROW.findall(output):
        rows.setdefault(name, []).append(Row(int(job), state, int(status), reason))
    return {name: sorted(own) for name, own in rows.items()}


def sighting(rows: Sequence[Row], has_one_partition: bool) -> Sighting:
    row = next((row for row in rows if not row.has_ended), rows[-1])
    if row.has_ended:
        return Sighting(ended=True, outcome=_outcome(row))
    if row.state != "PENDING" or row.reason == "None":
        return Sighting()
    # Among several partitions, the reason is that of the last one tried.
    if has_one_partition and _FOR_EVER.fullmatch(row.reason):
        refusal = Outcome(Cause.REFUSED, f"Slurm would keep it pending for ever: {row.reason}")
        return Sighting(row.reason, outcome=refusal)
    return Sighting(row.reason)


def is_passing(complaint: str) -> bool:
    """Whether sbatch might take the same job later."""
    return bool(_PASSING.search(complaint))


def tidy_complaint(complaint: str) -> str:
    lines = (re.sub(r"^\w+: (error: )?", "", line) for line in complaint.splitlines())
    return "; ".join(line.removeprefix("Batch job submission failed: ") for line in lines if line)


def _outcome(row: Row) -> Outcome:
    if row.state != "FAILED":
        return ENDS[row.state]
    code, signal = divmod(row.status % 2**16, 256)
    how = f"signal {signal % 128}" if signal else f"exit code {code}"
    return Outcome(Cause.EXIT, f"Slurm reports {how}", 128 + signal % 128 if signal else code or 1)
