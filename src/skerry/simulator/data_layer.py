"""The sites' caches and the links between them."""

from dataclasses import dataclass

from skerry.simulator.scenario import Dataset, Scenario


@dataclass(frozen=True, slots=True)
class Shipment:
    dataset: Dataset
    source: str
    site: str
    seconds: float  # on the link, without the wait for it
    arrives_at: float


class DataLayer:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._caches: dict[str, dict[Dataset, None]] = {site: {} for site in scenario.nodes}
        self._cached_bytes = dict.fromkeys(scenario.nodes, 0)
        self._link_free_at = dict.fromkeys(scenario.speeds, 0.0)
        self._under_way: set[tuple[Dataset, str]] = set()
        self.bytes_moved = 0

    def has(self, dataset: Dataset, site: str) -> bool:
        return dataset.home == site or dataset in self._caches[site]

    def read(self, dataset: Dataset, site: str) -> None:
        if dataset.home != site:
            self._caches[site][dataset] = self._caches[site].pop(dataset)

    def send(self, dataset: Dataset, site: str, now: float) -> Shipment | None:
        """Over the link that gets it there first. None if it is there, or on its way."""
        if self.has(dataset, site) or (dataset, site) in self._under_way:
            return None
        ways = []
        for source in self._caches:
            if self.has(dataset, source):
                seconds = dataset.size / self._scenario.speeds[source, site]
                arrives_at = max(now, self._link_free_at[source, site]) + seconds
                ways.append(Shipment(dataset, source, site, seconds, arrives_at))
        shipment = min(ways, key=lambda way: way.arrives_at)
        self._link_free_at[shipment.source, site] = shipment.arrives_at
        self._under_way.add((dataset, site))
        self.bytes_moved += dataset.size
        return shipment

    def receive(self, shipment: Shipment) -> list[Dataset]:
        """Returns what had to go to make room, the least recently used first."""
        dataset, site = shipment.dataset, shipment.site
        cache, evicted = self._caches[site], []
        self._under_way.remove((dataset, site))
        self._cached_bytes[site] += dataset.size
        while cache and self._cached_bytes[site] > self._scenario.cache_size:
            evicted.append(oldest := next(iter(cache)))
            del cache[oldest]
            self._cached_bytes[site] -= oldest.size
        cache[dataset] = None
        return evicted
