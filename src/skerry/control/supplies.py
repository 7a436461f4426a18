"""Each thing that must be at a cluster before a job starts: how it gets there, and is checked."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from skerry.artifacts import copies
from skerry.artifacts.archive import Member
from skerry.artifacts.copies import Progress, Tree
from skerry.artifacts.manifest import FOLDER
from skerry.artifacts.store import Store
from skerry.control.driver import Driver
from skerry.control.outputs import Outputs, Part
from skerry.model.errors import InvalidError, UnreachableError
from skerry.scheduler import Need
from skerry.sites.site import Site


@dataclass(frozen=True)
class Delivery:
    """What a supply is told when it is sent for."""

    driver: Driver
    progress: Progress
    previous: str | None  # the key of an earlier version at that cluster


class Supply(ABC):
    need: Need
    origin = ""  # what its versions have in common
    is_kept = True  # later jobs may use this copy
    is_awaited = False  # no other cluster would help, so a failure only delays the job
    moves_bytes = True
    after: Sequence["Supply"] = ()

    @abstractmethod
    def is_at(self, site: Site) -> bool: ...

    @abstractmethod
    def bring(self, site: Site, delivery: Delivery) -> None: ...

    def deliver(self, delivery: Delivery) -> str:
        """Make it ready at the cluster; returns what a launch needs to know of it.

        A host that is away is passed over: the check before each launch notices its lack.
        """
        errors = []
        for site in (sites := delivery.driver.present_sites()):
            try:
                if not self.is_at(site):
                    self.bring(site, delivery)
            except UnreachableError as error:
                errors.append(error)
        if len(errors) == len(sites):
            raise errors[0]
        return ""


class StoredTree(Supply):
    def __init__(self, need: Need, tree: Tree, store: Store, origin: str) -> None:
        self.need, self.tree, self.origin = need, tree, origin
        self._store = store

    def is_at(self, site: Site) -> bool:
        return copies.is_intact(site, self.tree)

    def bring(self, site: Site, delivery: Delivery) -> None:
        base = Tree.at(delivery.previous) if delivery.previous else None
        copies.bring(site, self._store, self.tree, base, delivery.progress)


class JobOutput(Supply):
    """Another job's output, or the part of it under `path`, as an input."""

    def __init__(
        self, need: Need, tree: Tree, outputs: Outputs, tenant: str, parts: list[Part], path: str
    ) -> None:
        self.need, self.tree, self.parts = need, tree, parts
        self._outputs, self._tenant, self._path = outputs, tenant, path

    def is_at(self, site: Site) -> bool:
        return copies.is_intact(site, self.tree)

    def bring(self, site: Site, delivery: Delivery) -> None:
        match self.parts:
            case [Part(output, path, "")] if (
                not (output.digest or self._path) and output.site == site.name
            ):
                copies.duplicate(site, path, self.tree)
            case _:
                copies.bring_members(site, self._members(), self.tree, delivery.progress)

    def _members(self) -> Iterator[Member]:
        inside, is_found = f"{self._path}/".lstrip("/"), not self._path
        for entry, chunks in self._outputs.members(self._tenant, self.parts):
            if f"{entry.path}/".startswith(inside):
                is_found = True
                yield entry, chunks
            elif entry.kind == FOLDER and inside.startswith(f"{entry.path}/"):
                yield entry, chunks
        if not is_found:
            raise InvalidError(f"there is no {self._path!r} in that job's output")


class LastOutput(Supply):
    """What the last attempt left, for the next one to go on from."""

    is_kept = False
    is_awaited = True

    def __init__(self, need: Need, outputs: Outputs, tenant: str, part: Part) -> None:
        self.need, self.part = need, part
        self._outputs, self._tenant = outputs, tenant

    def is_at(self, site: Site) -> bool:
        return bool(site.has_entries(self.part.path))

    def bring(self, site: Site, delivery: Delivery) -> None:
        self.restore(site)

    def deliver(self, delivery: Delivery) -> str:
        sites = delivery.driver.engine.sites
        if len(sites) == 1:  # among separate hosts, only the launch knows which ones need it
            self.restore(sites[0])
        return ""

    def restore(self, site: Site) -> None:
        """Any other folder at that path is an older attempt's."""
        if not (site.name == self.part.output.site and self.is_at(site)):
            copies.restore(site, self._outputs.members(self._tenant, [self.part]), self.part.path)
