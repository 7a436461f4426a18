"""One supply on its way to one cluster, and who waits for it."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from skerry.artifacts.room import NoRoomError
from skerry.artifacts.routes import Route
from skerry.control import events as ev
from skerry.control.driver import Driver
from skerry.control.eviction import Eviction, Victims
from skerry.control.records import Instance
from skerry.control.supplies import Delivery, Supply
from skerry.control.trees import TreeSupply
from skerry.model.errors import SkerryError, UnreachableError
from skerry.sites.shell import ScriptError

View = dict[str, Any]
SCRIPT_TRIES = 3  # a site's command may fail for a passing reason


@dataclass(eq=False)
class Order:
    """A person's wish for a copy. It waits for the transfer as a job would."""

    tenant: str
    pin: bool | None
    transfer: "Transfer | None" = None
    asked_at: float = field(default_factory=time.time)
    news: ev.Event | None = None
    done: threading.Event = field(default_factory=threading.Event)

    @property
    def is_forsaken(self) -> bool:
        return time.time() - self.asked_at > 600


Waiter = Instance | Order


@dataclass(eq=False)
class Transfer:
    supply: Supply
    cluster: str
    waiters: set[Waiter] = field(default_factory=set)
    sent: int = 0
    size: int = 0  # of all that it has sent and has yet to, once that is known
    route: Route | None = None
    given_up: Victims = field(default_factory=dict)  # the version that is turned into this one
    began_at: float = 0.0
    is_under_way: bool = False
    failures: int = 0
    faults: int = 0  # failures other than of a link

    @property
    def jobs(self) -> list[Instance]:
        return [waiter for waiter in list(self.waiters) if isinstance(waiter, Instance)]

    def view(self) -> View:
        need, route = self.supply.need, str(self.route or "")
        size = max(self.size if self.route else need.size, self.sent)
        where = {"name": need.name, "cluster": self.cluster, "route": route}
        return where | {"sent": self.sent, "size": size, "began_at": self.began_at}

    def deliver(self, delivery: Delivery, eviction: Eviction) -> str:
        supply, driver, limits = self.supply, delivery.driver, delivery.driver.cluster.limits
        if isinstance(supply, TreeSupply) and not supply.is_placed_at(driver.name):
            if delivery.previous and supply.may_replace(delivery.previous):
                self.given_up = eviction.give_up(driver, delivery.previous)
                delivery = replace(delivery, is_previous_spare=bool(self.given_up))
            if limits.storage or limits.files:
                eviction.reserve(driver, supply, self.jobs)
        while True:
            try:
                return supply.deliver(delivery)
            except NoRoomError as lack:
                eviction.relieve(driver, supply, lack, self.jobs)

    def gives_up_on(self, error: Exception) -> bool:
        self.failures += 1
        if isinstance(error, UnreachableError) or self.supply.is_awaited:
            return False
        self.faults += 1
        is_plain = isinstance(error, SkerryError) and not isinstance(error, ScriptError)
        return is_plain or self.faults >= SCRIPT_TRIES

    def discard_drafts(self, driver: Driver) -> None:
        if isinstance(self.supply, TreeSupply):
            for site in driver.present_sites():
                with suppress(SkerryError):
                    site.remove(f"drafts/{self.supply.tree.draft_name}")
