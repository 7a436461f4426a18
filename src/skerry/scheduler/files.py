"""Which files are where, and how long it takes to bring the rest."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from skerry.scheduler.policy import Policy
from skerry.scheduler.values import Need, Transfer

Route = tuple[str | None, str]  # from a cluster, or the server, to a cluster
MEMORY = 0.8  # how much of a route's past counts at each new transfer
PRIOR_BYTES = 20e6  # a few small transfers, all latency, say little of a route's speed


@dataclass(slots=True)
class Copies:
    """Of one need."""

    ready: dict[str, None] = field(default_factory=dict)
    present: dict[str, int] = field(default_factory=dict)  # bytes, where it is not ready
    due: dict[str, float] = field(default_factory=dict)  # where it is on its way, and until when


NOWHERE = Copies()


class Files:
    def __init__(self, policy: Policy) -> None:
        self._copies: dict[str, Copies] = {}
        self._default_pace = 1 / policy.link_speed
        self._seen: dict[Route, tuple[float, float]] = {}  # fading sums of bytes and seconds
        self._pace: dict[Route, float] = {}  # seconds a byte
        self._busy_until: dict[Route, float] = {}

    def set_copy(self, cluster: str, key: str, present: int, ready: bool) -> bool:
        """Says whether that changed its being ready."""
        copies = self._copies.setdefault(key, Copies())
        was_ready = cluster in copies.ready
        if ready:
            copies.ready[cluster] = None
            copies.present.pop(cluster, None)
            copies.due.pop(cluster, None)
        else:
            copies.ready.pop(cluster, None)
            copies.present[cluster] = present
        return ready != was_ready

    def drop_copy(self, cluster: str, key: str) -> None:
        if copies := self._copies.get(key):
            for places in (copies.ready, copies.present, copies.due):
                places.pop(cluster, None)
            if copies == NOWHERE:
                del self._copies[key]

    def drop_cluster(self, cluster: str) -> None:
        for key in list(self._copies):
            self.drop_copy(cluster, key)

    def transferred(self, route: Route, size: int, seconds: float) -> None:
        if size <= 0 or seconds <= 0:
            return
        past_size, past_seconds = self._seen.get(route, (0.0, 0.0))
        total, took = past_size * MEMORY + size, past_seconds * MEMORY + seconds
        self._seen[route] = total, took
        self._pace[route] = (took + PRIOR_BYTES * self._default_pace) / (total + PRIOR_BYTES)

    def ready(self, needs: Iterable[Need], cluster: str) -> bool:
        for need in needs:  # noqa: SIM110 - this is the scheduler's hottest loop
            if cluster not in self._copies.get(need.key, NOWHERE).ready:
                return False
        return True

    def places(self, need: Need) -> list[str]:
        """The clusters that have all or some of it, or that it is on its way to."""
        copies = self._copies.get(need.key, NOWHERE)
        return [*copies.ready, *copies.present, *copies.due]

    def missing(self, needs: Iterable[Need], cluster: str) -> int:
        return sum(self.transfer(need, cluster).bytes_to_move for need in needs)

    def transfer(self, need: Need, cluster: str) -> Transfer:
        copies = self._copies.get(need.key, NOWHERE)
        if cluster in copies.ready:
            return Transfer(need, "none", 0)
        present = copies.present.get(cluster, 0)
        if need.kind == "prepare" or present >= max(need.size, 1):
            return Transfer(need, "load", 0)
        action = "import" if need.kind == "image" else "move"
        return Transfer(need, action, max(need.size - present, 0))  # type: ignore[arg-type]

    def fetch(self, needs: Iterable[Need], cluster: str, now: float) -> tuple[float, int]:
        """Seconds until all are ready there, and the bytes that are not yet on their way."""
        seconds, size = 0.0, 0
        for need in needs:
            copies = self._copies.get(need.key, NOWHERE)
            if cluster in copies.ready:
                continue
            if cluster in copies.due:
                seconds += abs(copies.due[cluster] - now)  # what is late is expected to be later
                continue
            missing = max(need.size - copies.present.get(cluster, 0), 0)
            seconds += self._best_route(copies, missing, cluster, now)[0]
            size += missing
        return seconds, size

    def expect(self, needs: Iterable[Need], cluster: str, now: float) -> None:
        """They were sent for. One transfer serves every job that waits for it."""
        for need in needs:
            copies = self._copies.setdefault(need.key, Copies())
            if cluster not in copies.ready and cluster not in copies.due:
                missing = max(need.size - copies.present.get(cluster, 0), 0)
                seconds, source = self._best_route(copies, missing, cluster, now)
                copies.due[cluster] = self._busy_until[source, cluster] = now + seconds

    def abandon(self, key: str, cluster: str, now: float) -> None:
        """No job waits for it there any more, so a transfer that is overdue is not coming."""
        copies = self._copies.get(key)
        if copies and copies.due.get(cluster, now + 1) <= now:
            del copies.due[cluster]
            if copies == NOWHERE:
                del self._copies[key]

    def _best_route(
        self, copies: Copies, size: int, cluster: str, now: float
    ) -> tuple[float, str | None]:
        best: tuple[float, str | None] | None = None
        for source in copies.ready or (None,):
            route = source, cluster
            # An untried route is taken to be as fast as the server's, which relays it.
            pace = self._pace.get(route) or self._pace.get((None, cluster), self._default_pace)
            seconds = size * pace
            seconds += max(self._busy_until.get(route, now) - now, 0)
            if best is None or seconds < best[0]:
                best = seconds, source
        assert best is not None
        return best
