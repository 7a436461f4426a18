"""Each thing that must be at a cluster before a job starts: how it gets there, and is checked."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from secrets import token_hex

from skerry.artifacts import copies
from skerry.artifacts.drafts import Progress
from skerry.artifacts.routes import Route, Router
from skerry.artifacts.sharing import turn
from skerry.control.driver import Driver
from skerry.control.outputs import Outputs, Part
from skerry.engines.hosts import at_each
from skerry.scheduler import Need
from skerry.sites.site import Site

HOSTS_AT_ONCE = 8  # each takes some 40 MiB of the server's memory


@dataclass(frozen=True)
class Delivery:
    """What a supply is told when it is sent for."""

    driver: Driver
    progress: Progress
    router: Router
    on_route: Callable[[Route, int], None]  # told how many bytes are about to take it
    holders: Callable[[str], Sequence[Driver]]  # the other clusters that have a copy, by its key
    previous: str = ""  # the key of an earlier version at that cluster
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

    def still_there(self, cluster: str) -> str:
        """A shell condition for a node, whose tools may not be the site's: no file has gone."""
        return ""

    def is_placed_at(self, cluster: str) -> bool:
        """Whether it lies there of itself, and is no copy of ours."""
        return False

    def deliver(self, delivery: Delivery) -> str:
        """Make it ready at the cluster; returns what a launch needs to know of it."""
        if len(sites := delivery.driver.present_sites()) > 1:
            self._provide_in_turns(sites, delivery)
        elif not self.is_at(sites[0]):
            self.bring(sites[0], delivery)
        return ""

    def _provide_in_turns(self, sites: Sequence[Site], delivery: Delivery) -> None:
        """Side by side, but for hosts that turn out to have one folder."""
        streams = threading.Semaphore(HOSTS_AT_ONCE if self.moves_bytes else len(sites))

        def provide(site: Site) -> None:
            with turn((site.claim("id", token_hex(8)), self.need.key)), streams:
                if not self.is_at(site):
                    self.bring(site, delivery)

        at_each(sites, provide)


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
