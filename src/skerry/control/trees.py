"""Supplies that are trees of files: work folders, inputs, datasets and other jobs' outputs."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial

from blake3 import blake3

from skerry.artifacts import copies, listings
from skerry.artifacts.archive import Member
from skerry.artifacts.copies import Base, Tree
from skerry.artifacts.manifest import FOLDER, Manifest
from skerry.artifacts.sources import peer
from skerry.artifacts.sources.source import Source, SourceChangedError, StoreSource
from skerry.artifacts.store import DamagedStoreError, Store
from skerry.control.catalogue import TreeFacts
from skerry.control.datasets import Version
from skerry.control.driver import Driver
from skerry.control.origins import Origins
from skerry.control.services import Services
from skerry.control.supplies import Delivery, Supply
from skerry.model.accounts import Caller
from skerry.model.errors import InvalidError, NotFoundError
from skerry.scheduler import Need
from skerry.sites.site import Site


class TreeSupply(Supply):
    """Made on the loop's thread, so it reads the database and nothing else until it is brought."""

    def __init__(
        self, services: Services, caller: Caller, tree: Tree, size: int, name: str
    ) -> None:
        self.tree, self.need = tree, Need(tree.kind, tree.path, size, name)
        self._services, self._caller = services, caller
        self._store = services.catalogue.store(caller.tenant)

    @abstractmethod
    def manifest(self) -> Manifest: ...

    @abstractmethod
    def _own_sources(self) -> Iterable[Source]: ...

    def sources(self, holders: Sequence[Driver]) -> list[Source]:
        """Where it comes from, and then its copies at the tenant's other clusters."""
        usable = self._services.fleet.seen_by(self._caller) if self.tree.kind == "input" else ()
        staged = (
            peer.PeerSource(driver.name, driver.present_sites()[0], self.tree.path, "writes")
            for driver in holders
            if driver.name in usable
        )
        return [*self._own_sources(), *staged]

    def folder_at(self, cluster: str) -> str:
        return self.tree.path

    def is_at(self, site: Site) -> bool:
        return copies.is_intact(site, self.tree)

    def still_there(self, cluster: str) -> str:
        return self.tree.has_all_entries()

    def bring(self, site: Site, delivery: Delivery) -> None:
        manifest = self.manifest()
        sources = self.sources(delivery.holders(self.need.key))
        send = partial(delivery.router.send, sources, delivery.on_route)
        copies.bring(site, self.tree, manifest, self._base(delivery), send, delivery.progress)

    def may_replace(self, previous: str) -> bool:
        """Whether that earlier version had better be turned into this one than copied."""
        if self.tree.kind == "code":
            return True
        old = self._manifest_of(previous)
        return bool(old and copies.is_worth_giving_up(old, self.manifest()))

    def shares_with(self, other: str) -> int:
        """The bytes that need not move to where that version lies."""
        with suppress(NotFoundError, DamagedStoreError):  # `explain` uploads nothing
            return _shared_bytes(self._store, Tree.at(other).digest, self.tree.digest)
        return 0

    def _base(self, delivery: Delivery) -> Base | None:
        if delivery.previous and (old := self._manifest_of(delivery.previous)):
            return Base(Tree.at(delivery.previous), old, delivery.is_previous_spare)
        return None

    def _manifest_of(self, key: str) -> Manifest | None:
        with suppress(NotFoundError, DamagedStoreError):
            return self._store.manifest(Tree.at(key).digest)
        return None


class StoredTree(TreeSupply):
    """One whose manifest is in the store. Its files are there too, or at its `source`."""

    def __init__(
        self, services: Services, caller: Caller, tree: Tree, facts: TreeFacts, name: str
    ) -> None:
        super().__init__(services, caller, tree, facts.size, name)
        self.files, self._source = facts.files, facts.source
        self.origin = facts.origin and f"{tree.kind}/{caller.tenant}/{facts.origin}"

    def manifest(self) -> Manifest:
        return self._store.manifest(self.tree.digest)

    def _own_sources(self) -> Iterable[Source]:
        return filter(None, [Origins(self._services).source(self._caller.tenant, self._source)])


class DatasetTree(StoredTree):
    def __init__(self, services: Services, caller: Caller, version: Version, name: str) -> None:
        facts = services.catalogue.tree(caller.tenant, version.tree) or TreeFacts(version.size)
        tree = Tree(services.catalogue.installation, "input", version.tree)
        super().__init__(services, caller, tree, facts, name)
        self.version, self.origin = version, f"dataset/{caller.tenant}/{version.name}"

    def manifest(self) -> Manifest:
        if self.version.is_removed:
            raise NotFoundError(f"the dataset {self.version} was removed")
        return super().manifest()

    def is_placed_at(self, cluster: str) -> bool:
        return cluster in self.version.places

    def folder_at(self, cluster: str) -> str:
        place = self.version.places.get(cluster)
        return place["folder"] if place else self.tree.path

    def is_at(self, site: Site) -> bool:
        for source in Origins(self._services).at_places(self.version.places):
            if source.site is site:
                return source.is_sound()
        return super().is_at(site)

    def still_there(self, cluster: str) -> str:
        if self.is_placed_at(cluster):
            return listings.has_files(self.folder_at(cluster), self.version.files)
        return super().still_there(cluster)

    def bring(self, site: Site, delivery: Delivery) -> None:
        if self.is_placed_at(delivery.driver.name):
            raise SourceChangedError(
                f"{self.folder_at(delivery.driver.name)} at {site.name} is not as it was when"
                f" {self.version} was added; to use it as it is, add it again with --at"
            )
        super().bring(site, delivery)

    def _own_sources(self) -> Iterable[Source]:
        return [*super()._own_sources(), *Origins(self._services).at_places(self.version.places)]


class LateListing(TreeSupply):
    """An s3:// input of a job that waits for others, which may yet write there."""

    def __init__(self, services: Services, caller: Caller, job: int, uri: str, name: str) -> None:
        super().__init__(services, caller, _named_for(services, [job, uri]), 0, name)
        self._uri = uri
        self._manifest: Manifest | None = None

    def manifest(self) -> Manifest:
        self._manifest = (
            self._manifest or Origins(self._services).listing(self._caller.tenant, self._uri)[0]
        )
        return self._manifest

    def bring(self, site: Site, delivery: Delivery) -> None:
        if not self._manifest:  # whatever is there came of an earlier listing
            copies.remove(site, [self.tree])
        super().bring(site, delivery)

    def _own_sources(self) -> Iterable[Source]:
        return filter(None, [Origins(self._services).source(self._caller.tenant, self._uri)])


class JobOutput(TreeSupply):
    """Another job's output, or the part of it under `path`."""

    def __init__(self, services: Services, caller: Caller, job: int, path: str, name: str) -> None:
        self.parts, self._path = services.outputs.parts(job), path
        contents = [(part.prefix, part.output.digest or part.path) for part in self.parts]
        size = sum(part.output.size for part in self.parts)
        super().__init__(services, caller, _named_for(services, [contents, path]), size, name)
        self._is_stored = all(part.output.digest for part in self.parts)
        self._seal = ""
        self.origin = "" if self._is_stored else f"output/{job}"

    def manifest(self) -> Manifest:
        outputs = self._services.outputs
        if self._is_stored:
            entries = outputs.entries(self._caller.tenant, self.parts)
        else:
            [part] = self.parts
            listed, self._seal = peer.pin(outputs.site_with(part), part.path, "edits", "output")
            entries = iter(listed)
        return Manifest.of(entry for entry, _ in self._chosen((entry, ()) for entry in entries))

    def bring(self, site: Site, delivery: Delivery) -> None:
        if self._is_stored or not self.parts[0].prefix:
            super().bring(site, delivery)
        else:
            members = self._services.outputs.members(self._caller.tenant, self.parts)
            copies.bring_members(site, self.tree, self._chosen(members), delivery.progress)

    def _own_sources(self) -> Iterator[Source]:
        if self._is_stored:
            yield StoreSource(self._store)
        for part in self.parts:
            if not part.output.digest and (site := self._services.outputs.site_of(part.output)):
                yield peer.PeerSource(part.output.cluster, site, part.path, "edits", self._seal)

    def _chosen(self, members: Iterable[Member]) -> Iterator[Member]:
        inside, is_found = f"{self._path}/".lstrip("/"), not self._path
        for entry, chunks in members:
            if f"{entry.path}/".startswith(inside):
                is_found = True
                yield entry, chunks
            elif entry.kind == FOLDER and inside.startswith(f"{entry.path}/"):
                yield entry, chunks
        if not is_found:
            raise InvalidError(f"there is no {self._path!r} in that job's output")


@lru_cache(maxsize=1024)
def _shared_bytes(store: Store, old: str, new: str) -> int:
    manifest = store.manifest(new)
    return manifest.totals.size - manifest.without(store.manifest(old)).totals.size


def _named_for(services: Services, what: object) -> Tree:
    return Tree(services.catalogue.installation, "input", blake3(ascii(what).encode()).hexdigest())
