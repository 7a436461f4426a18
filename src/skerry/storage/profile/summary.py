"""A job's profile, summed from its nodes' reports."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from skerry.storage.profile.figures import Figures, sum_by_key
from skerry.storage.profile.reports import Line, Rank, read_reports

PHASES = ("queued", "staging", "running")


@dataclass(frozen=True)
class Summary:
    seconds: Mapping[str, float]  # by phase
    lines: Mapping[Line, Figures]
    unreadable_reports: int

    @cached_property
    def totals(self) -> dict[tuple[str, str], Figures]:
        """By back end and operation, over all ranks."""
        sums = sum_by_key(((line.backend, line.operation), f) for line, f in self.lines.items())
        return dict(sorted(sums.items()))

    @cached_property
    def waits(self) -> dict[Rank, float]:
        return self.waits_in({line.operation for line in self.lines})

    def waits_in(self, operations: Container[str]) -> dict[Rank, float]:
        """The seconds for which each rank's average thread or worker waited in such calls."""
        waits: defaultdict[Rank, float] = defaultdict(float)
        for line, figures in self.lines.items():
            if line.operation in operations:
                waits[line.rank] += figures.seconds / max(figures.callers, 1)
        return dict(waits)

    @property
    def slowest_rank(self) -> Rank | None:
        return max(self.waits, key=self.waits.__getitem__, default=None)

    def of(self, kind: str, *operations: str) -> Figures:
        """The sum over back ends of one kind, such as "s3", and the given operations."""
        chosen = (
            figures
            for (backend, operation), figures in self.totals.items()
            if backend.partition(":")[0] == kind and operation in operations
        )
        return sum(chosen, Figures())

    def share_of_run(self, figures: Figures) -> float:
        """How much of the running time the average caller spent on these calls."""
        running = self.seconds["running"]
        return min(figures.seconds / max(figures.callers, 1) / running, 1.0) if running else 0.0


def summarise(reports: Iterable[object], seconds: Mapping[str, float | None]) -> Summary:
    rows, unreadable = read_reports(reports)
    rows.sort(key=lambda row: (row[0].rank.order(), row[0].backend, row[0].operation))
    return Summary(
        {phase: seconds.get(phase) or 0.0 for phase in PHASES}, sum_by_key(rows), unreadable
    )
