"""The order in which one round takes up jobs."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush

from skerry.scheduler.queue import Job, Lane, Queue, Rank

Turn = tuple[Job, Lane | None]  # the head of a lane, or a fresh job by itself


class Turns:
    """By rank. A tenant's share grows with each start, so its next job is ranked anew each time."""

    def __init__(self, queue: Queue, now: float, turns: list[Turn]) -> None:
        self._rank = rank = queue.rank
        self._now = now
        self._by_tenant: dict[str, list[tuple[Rank, bool, Job, Lane | None]]] = {}
        for job, lane in turns:
            entry = rank(job, now), lane is not None, job, lane
            self._by_tenant.setdefault(job.demand.tenant, []).append(entry)
        for line in self._by_tenant.values():
            heapify(line)

    def add(self, job: Job, lane: Lane) -> None:
        """The next of the lane whose turn it just was."""
        heappush(self._by_tenant[job.demand.tenant], (self._rank(job, self._now), True, job, lane))

    def __iter__(self) -> Iterator[Turn]:
        tenants = sorted((line[0][0], tenant) for tenant, line in self._by_tenant.items())
        while tenants:
            tenant = heappop(tenants)[1]
            line = self._by_tenant[tenant]
            yield heappop(line)[2:]
            if line:
                heappush(tenants, (self._rank(line[0][2], self._now), tenant))
