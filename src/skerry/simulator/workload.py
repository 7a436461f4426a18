"""A trace, whatever file it came from."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TraceJob:
    submitted_at: float
    run_time: float
    accelerators: int  # in all
    cpus: float = 1.0  # in all
    num_nodes: int | None = None  # None for as few as will do
    tenant: str = ""
    user: str = ""
    name: str = ""
    priority: int = 0
    time_limit: float | None = None


@dataclass(frozen=True)
class Trace:
    jobs: list[TraceJob]  # by the time of submission, which starts at 0
    skipped: int = 0  # records of jobs that never ran, or have not ended
    unit: str = "accelerator"  # or "processor", which stands in where no job has an accelerator
