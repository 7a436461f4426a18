"""Makes room at a cluster by removing the copies that were used longest ago.

Never one that a job there needs, that is pinned, or that is the last of its dataset. The choice is
made on the loop's thread; the checks and the removal, which block, on the caller's.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

from skerry.artifacts import copies
from skerry.artifacts.copies import Tree
from skerry.artifacts.room import NoRoomError
from skerry.control.datasets import Version
from skerry.control.driver import Driver
from skerry.control.origins import Origins
from skerry.control.records import Instance
from skerry.control.services import Services
from skerry.control.stock import Copy, Stock
from skerry.control.supplies import Supply
from skerry.model.errors import SkerryError, UnreachableError
from skerry.model.sources import scheme_of
from skerry.model.units import counted, format_size
from skerry.sites.site import try_each

Claims = Callable[[str], Iterable[tuple[Instance, list[Supply]]]]
InTransit = Callable[[str], Iterable[str]]  # a cluster's copies that transfers are reading
Victims = dict[str, Copy]


class RoomInUseError(UnreachableError):
    """There will be room when other jobs have ended."""


class Eviction:
    def __init__(
        self, services: Services, stock: Stock, claims: Claims, in_transit: InTransit
    ) -> None:
        self._services, self._loop, self._stock = services, services.loop, stock
        self._claims_at, self._in_transit = claims, in_transit
        self.incoming: dict[tuple[str, str], Supply] = {}  # what has been given room
        self.stuck: set[Instance] = set()  # jobs that wait for room

    def needed(self, cluster: str) -> set[str]:
        claimed = (supply.need.key for _, supplies in self._claims(cluster) for supply in supplies)
        return {*claimed, *self._pinned_next_door(cluster), *self._in_transit(cluster)}

    def reserve(self, driver: Driver, supply: Supply, asking: Collection[Instance]) -> None:
        """Keep the cluster within its limits, with this supply there too."""

        def choose(kept: set[str]) -> Victims:
            if lack := self._over_limit(driver, supply):
                return self._victims(driver.name, supply, lack, asking, kept)
            self.incoming[driver.name, supply.need.key] = supply
            return {}

        kept: set[str] = set()
        while victims := self._loop.call(partial(choose, kept)):
            kept |= victims.keys() - self.remove(driver, victims).keys()

    def relieve(
        self, driver: Driver, supply: Supply, lack: NoRoomError, asking: Collection[Instance]
    ) -> None:
        """The disk is too full. Returns once something was removed."""
        kept: set[str] = set()
        while True:
            choose = partial(self._victims, driver.name, supply, lack, asking, kept)
            victims = self._loop.call(choose)
            if self.remove(driver, victims):
                return
            kept |= victims.keys()

    def give_up(self, driver: Driver, key: str) -> Victims:
        """Take it off the books, if it could be evicted, for its next version to be made of it."""
        stock, cluster = self._stock, driver.name

        def take() -> Victims:
            is_busy = stock.is_leaving(cluster, key) or key in self.needed(cluster)
            if is_busy or not stock.has(cluster, key) or stock.copies[cluster][key].is_pinned:
                return {}
            return self.take(cluster, [key])

        def put_back() -> None:
            stock.leaving.discard((cluster, key))
            stock.add(cluster, key, taken[key])

        # It is taken first, or two clusters could each give theirs up for the other's sake.
        if not (taken := self._loop.call(take)):
            return {}
        is_spare = False
        try:
            is_spare = self._is_spare(driver, key, taken[key])
        finally:
            self._loop.call(partial(stock.drop, cluster, key) if is_spare else put_back)
        return taken if is_spare else {}

    def take(self, cluster: str, keys: Iterable[str]) -> Victims:
        """On the loop's thread. No job is sent to them, and no transfer touches them meanwhile."""
        victims = {key: self._stock.copies[cluster][key] for key in keys}
        for key in victims:
            self._stock.doubt(cluster, key)
            self._stock.leaving.add((cluster, key))
        return victims

    def remove(self, driver: Driver, victims: Victims, even_last: bool = False) -> Victims:
        """Returns those that are gone."""
        gone: Victims = {}

        def settle() -> None:
            for key, copy in victims.items():
                self._stock.leaving.discard((driver.name, key))
                if key in gone:
                    self._stock.drop(driver.name, key)
                else:  # were it half removed, the check before a launch would notice
                    self._stock.add(driver.name, key, copy)

        try:
            spare = {k: c for k, c in victims.items() if even_last or self._is_spare(driver, k, c)}
            try_each(driver.present_sites(), lambda site: copies.remove(site, map(Tree.at, spare)))
            gone.update(spare)
        finally:
            self._loop.call(settle)
        return gone

    def _claims(self, cluster: str) -> Iterator[tuple[Instance, list[Supply]]]:
        return chain.from_iterable(map(self._claims_at, self._stock.neighbours(cluster)))

    def _pinned_next_door(self, cluster: str) -> Iterator[str]:
        for other in self._stock.neighbours(cluster) - {cluster}:
            yield from (key for key, copy in self._stock.copies[other].items() if copy.is_pinned)

    def _over_limit(self, driver: Driver, supply: Supply) -> NoRoomError | None:
        limits, name = driver.cluster.limits, driver.name
        held = {key: (copy.size, copy.files) for key, copy in self._stock.trees(name).items()}
        for coming in (*(s for (there, _), s in self.incoming.items() if there == name), supply):
            held[coming.need.key] = coming.need.size, coming.files
        size, files = map(sum, zip(*held.values(), strict=True))
        over = size - (limits.storage or size), files - (limits.files or files)
        if max(over) <= 0:
            return None
        stated = (
            format_size(limits.storage or 0) if over[0] > 0 else counted(limits.files or 0, "file")
        )
        own = format_size(supply.need.size) if over[0] > 0 else counted(supply.files, "file")
        return NoRoomError(f"no room for {own} within the limit of {stated} at {name}", *over)

    def _victims(
        self,
        cluster: str,
        supply: Supply,
        lack: NoRoomError,
        asking: Collection[Instance],
        kept: set[str],
    ) -> Victims:
        own, theirs = {supply.need.key, *kept, *self._pinned_next_door(cluster)}, set[str]()
        turn = min(((one.job.id, one.position) for one in asking), default=None)
        for instance, supplies in self._claims(cluster):
            # Of two jobs that each wait for the other's room, the later gives way.
            if not (
                turn and instance in self.stuck and turn < (instance.job.id, instance.position)
            ):
                (own if instance in asking else theirs).update(one.need.key for one in supplies)
        held = {
            key: copy
            for key, copy in self._stock.trees(cluster).items()
            if not copy.is_pinned and key not in own
        }
        theirs.update(key for there, key in self._stock.leaving if there == cluster)
        theirs.update(self._in_transit(cluster))
        size, files, chosen = lack.size, lack.files, []
        for key, copy in held.items():
            if key not in theirs and (size > 0 or files > 0):
                size, files = size - copy.size, files - copy.files
                chosen.append(key)
        if size <= 0 and files <= 0:
            return self.take(cluster, chosen)
        later = [(copy.size, copy.files) for key, copy in held.items() if key in theirs]
        later += [
            (coming.need.size, coming.files)
            for (there, key), coming in self.incoming.items()
            if there == cluster and key not in own
        ]
        if size <= sum(one[0] for one in later) and files <= sum(one[1] for one in later):
            raise RoomInUseError(f"{lack}, until other jobs there have ended")
        raise lack

    def _is_spare(self, driver: Driver, key: str, copy: Copy) -> bool:
        """Whether it could be had again."""
        services, tree = self._services, Tree.at(key)
        if copy.origin.startswith("output/"):
            parts = services.outputs.parts(int(copy.origin.removeprefix("output/")))
            has_origin = _holds(
                lambda: all(p.output.digest or services.outputs.site_with(p) for p in parts)
            )
        else:
            versions = services.catalogue.datasets.where(tree=tree.digest, is_removed=False)
            has_origin = tree.kind == "code" or _holds(lambda: all(map(self._has_origin, versions)))
        others = (
            services.fleet[cluster].present_sites()[0]
            for cluster in set(self._stock.holders(key)) - self._stock.neighbours(driver.name)
            if cluster in services.fleet and (cluster, key) not in self._stock.leaving
        )
        return has_origin or _holds(lambda: any(copies.is_intact(site, tree) for site in others))

    def _has_origin(self, version: Version) -> bool:
        catalogue, origins = self._services.catalogue, Origins(self._services)
        if version.places:
            return any(_holds(place.is_sound) for place in origins.at_places(version.places))
        facts = catalogue.tree(version.tenant, version.tree)
        if not facts:
            return False
        store = catalogue.store(version.tenant)
        if scheme_of(facts.source) == "s3":
            return not origins.changed(version.tenant, store.manifest(version.tree))
        return facts.is_whole or not store.review(store.manifest(version.tree), facts.origin)


def _holds(condition: Callable[[], bool]) -> bool:
    """What cannot be checked just now does not count."""
    with suppress(SkerryError):
        return condition()
    return False
