"""Each thing that must be at a cluster before a job starts: how it gets there, and is checked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from skerry.artifacts import copies
from skerry.artifacts.drafts import Progress
from skerry.artifacts.routes import Route, Router
from skerry.control.driver import Driver
from skerry.control.outputs import Outputs, Part
from skerry.model.errors import UnreachableError
from skerry.scheduler import Need
from skerry.sites.site import Site


@dataclass(frozen=True)
class Delivery:
    """What a supply is told when it is sent for."""

    driver: Driver
    progress: Progress
    router: Router
    on_route: Callable[[Route, int], None]  # told how many bytes are about to take it
    holders: Callable[[str], Sequence[Driver]]  # the other clusters that have a copy, by its key
    previous: str | None = None  # the key of an earlier version at that cluster
    is_previous_spare: bool = False


class Supply(ABC):
    need: Need
    origin = ""  # what its versions have in common
    files = 0
    is_kept = True  # later jobs may use this copy
    is_awaited = False  # no other cluster would help, so a failure only delays the job
    moves_bytes = True
    after: Sequence["Supply"] = ()

    @abstractmethod
    def is_at(self, site: Site) -> bool: ...

    @abstractmethod
    def bring(self, site: Site, delivery: Delivery) -> None: ...

    def is_placed_at(self, cluster: str) -> bool:
        """Whether it lies there of itself, and is no copy of ours."""
        return False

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
