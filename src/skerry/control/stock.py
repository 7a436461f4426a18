"""Which copies each cluster holds. Used from the loop's thread alone."""

import time
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import product
from typing import NamedTuple

from skerry.artifacts.copies import Tree
from skerry.control.database import upsert
from skerry.control.datasets import Version
from skerry.control.schema.files import copies
from skerry.control.services import Services
from skerry.control.supplies import Supply
from skerry.control.trees import TreeSupply
from skerry.scheduler import Scheduler

RECORD_USE_AFTER = 600.0  # a use is written down only when the last one is this old
WORTH_WEIGHING = 64 * 1024**2
MADE_THERE = ("prepared/", "image/")  # how the keys start of what a site makes or pulls itself


class Copy(NamedTuple):
    origin: str
    size: int
    handle: str
    staged_at: float
    files: int = 0
    used_at: float = 0.0
    is_pinned: bool = False


class Stock:
    def __init__(self, services: Services, scheduler: Scheduler) -> None:
        self._services, self._scheduler = services, scheduler
        self.copies: dict[str, dict[str, Copy]] = defaultdict(dict)  # by cluster and key
        self.places: set[tuple[str, str]] = set()  # registered folders, as far as they are sound
        self.damaged: set[tuple[str, str]] = set()
        self.leaving: set[tuple[str, str]] = set()  # being removed, or turned into a new version
        self._used_at: dict[tuple[str, str], float] = {}

    def open(self) -> None:
        datasets, loop = self._services.catalogue.datasets, self._services.loop
        for row in self._services.database.rows(copies.select()):
            self.add(row.cluster, row.key, Copy(*(getattr(row, name) for name in Copy._fields)))
        for version in datasets.where(is_removed=False):
            self._add_places(version)
        datasets.on_add = lambda version: loop.post(lambda: self._add_places(version))

    def key_of(self, version: Version) -> str:
        return Tree(self._services.catalogue.installation, "input", version.tree).path

    def has(self, cluster: str, key: str) -> bool:
        is_sound = key in self.copies[cluster] and (cluster, key) not in self.damaged
        return is_sound or (cluster, key) in self.places

    def holders(self, key: str) -> list[str]:
        """Any thread may ask."""
        return [cluster for cluster, held in list(self.copies.items()) if key in held]

    def weigh(self, supplies: Iterable[Supply]) -> None:
        """Tell the scheduler how much of each lies at a cluster in another version. It blocks."""
        large = {one.need.key: one for one in supplies if one.need.size >= WORTH_WEIGHING}
        clusters = list(self.copies) if len(list(self._services.fleet)) > 1 else []
        for (key, tree), cluster in product(large.items(), clusters):
            if not isinstance(tree, TreeSupply) or key in self.copies[cluster]:
                continue
            other = self.last_version(cluster, tree.origin)
            if other and (shared := tree.shares_with(other)):
                self._services.loop.post(partial(self._set_part, cluster, key, shared))

    def last_version(self, cluster: str, origin: str) -> str:
        """Any thread may ask. The key of the sound copy that came there last, if there is one."""
        versions = [
            (copy.staged_at, key)
            for key, copy in list(self.copies[cluster].items())
            if origin and copy.origin == origin and self.has(cluster, key)
        ]
        return max(versions)[1] if versions else ""

    def neighbours(self, cluster: str) -> set[str]:
        """It, and those whose root may be the same folder, as two Slurm partitions' often is."""
        roots = {
            # A site knows its root in full only once it has been asked something.
            driver.name: {driver.cluster.root, vars(driver.engine.sites[0]).get("root")} - {None}
            for driver in self._services.fleet
        }
        return {cluster, *(name for name in roots if roots[name] & roots.get(cluster, set()))}

    def is_leaving(self, cluster: str, key: str) -> bool:
        there = {other for other, leaving in self.leaving if leaving == key}
        return bool(there and there & self.neighbours(cluster))

    def trees(self, cluster: str) -> dict[str, Copy]:
        """The least recently used first."""
        found = {key: one for key, one in self.copies[cluster].items() if key.startswith("trees/")}
        return {key: found[key] for key in sorted(found, key=lambda k: self.used_at(cluster, k))}

    def used_at(self, cluster: str, key: str) -> float:
        copy = self.copies[cluster].get(key)
        return self._used_at.get((cluster, key), copy.used_at if copy else 0.0)

    def add(self, cluster: str, key: str, copy: Copy) -> None:
        self.copies[cluster][key] = copy
        self.damaged.discard((cluster, key))
        self._scheduler.set_copy(cluster, key, copy.size, True)

    def add_place(self, cluster: str, key: str, size: int) -> None:
        self.places.add((cluster, key))
        self._scheduler.set_copy(cluster, key, size, True)

    def record(self, cluster: str, key: str, copy: Copy) -> None:
        """Any thread may."""
        with self._services.database.write() as connection:
            connection.execute(upsert(copies), {"cluster": cluster, "key": key, **copy._asdict()})

    def amend(self, cluster: str, key: str, copy: Copy) -> None:
        """A change to its record, which says nothing of whether it is sound."""
        self.record(cluster, key, copy)
        self.copies[cluster][key] = copy

    def use(self, cluster: str, key: str) -> None:
        if key.startswith(("trees/", *MADE_THERE)):
            now = self._used_at[cluster, key] = time.time()
            if (copy := self.copies[cluster].get(key)) and now - copy.used_at > RECORD_USE_AFTER:
                self.amend(cluster, key, copy._replace(used_at=now))

    def doubt(self, cluster: str, key: str) -> None:
        """It was found damaged. Its room and its pin still count, until it is mended."""
        self.places.discard((cluster, key))
        if key in self.copies[cluster]:
            self.damaged.add((cluster, key))
        self._scheduler.drop_copy(cluster, key)

    def drop(self, cluster: str, key: str | None = None) -> None:
        """One copy, or all of a cluster's."""
        placed = [one for there, one in self.places if there == cluster]
        for one in [key] if key else [*self.copies[cluster], *placed]:
            self.copies[cluster].pop(one, None)
            self.damaged.discard((cluster, one))
            self._used_at.pop((cluster, one), None)
            self.doubt(cluster, one)
        which = {"cluster": cluster} | ({"key": key} if key else {})
        with self._services.database.write() as connection:
            connection.execute(copies.delete().filter_by(**which))

    def _set_part(self, cluster: str, key: str, size: int) -> None:
        if not self.has(cluster, key):
            self._scheduler.set_copy(cluster, key, size, False)

    def _add_places(self, version: Version) -> None:
        for cluster in version.places:
            self.add_place(cluster, self.key_of(version), version.size)
