"""Brings supplies to clusters while their jobs wait. Jobs that need the same share one transfer."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from skerry.control import events as ev
from skerry.control import schema
from skerry.control.database import upsert
from skerry.control.loop import backoff, described
from skerry.control.records import Instance
from skerry.control.services import Services
from skerry.control.supplies import Delivery, Supply
from skerry.model.errors import SkerryError, UnreachableError
from skerry.scheduler import Scheduler
from skerry.sites.shell import ScriptError

SCRIPT_TRIES = 3  # a site's command may fail for a passing reason


class Copy(NamedTuple):
    origin: str
    size: int
    handle: str
    staged_at: float


@dataclass(eq=False)
class Transfer:
    supply: Supply
    cluster: str
    waiters: set[Instance] = field(default_factory=set)
    sent: int = 0
    began_at: float = 0.0
    failures: int = 0


class Staging:
    """Used from the loop's thread alone, apart from the transfers themselves."""

    def __init__(
        self, services: Services, scheduler: Scheduler, tell: Callable[[Instance, ev.Event], None]
    ) -> None:
        self._loop, self._database, self._fleet = services.loop, services.database, services.fleet
        self._scheduler, self._tell = scheduler, tell
        self._copies: dict[tuple[str, str], Copy] = {}
        self._transfers: dict[tuple[str, str], Transfer] = {}
        self._wanted: dict[Instance, tuple[str, list[Supply]]] = {}

    def open(self) -> None:
        for row in self._database.rows(schema.copies.select()):
            self.add_copy(
                row.cluster, row.key, Copy(row.origin, row.size, row.handle, row.staged_at)
            )

    @property
    def is_busy(self) -> bool:
        return bool(self._transfers)

    def want(self, instance: Instance, cluster: str, supplies: list[Supply]) -> None:
        self.unwant(instance)
        self._wanted[instance] = cluster, supplies
        self._advance(instance)

    def unwant(self, instance: Instance) -> None:
        for transfer in self.transfers_of(instance):
            transfer.waiters.discard(instance)
        self._wanted.pop(instance, None)

    def transfers_of(self, instance: Instance) -> list[Transfer]:
        cluster, supplies = self._wanted.get(instance, ("", []))
        found = (self._transfers.get((cluster, supply.need.key)) for supply in supplies)
        return [transfer for transfer in found if transfer]

    def handle(self, cluster: str, key: str) -> str:
        return copy.handle if (copy := self._copies.get((cluster, key))) else ""

    def add_copy(self, cluster: str, key: str, copy: Copy) -> None:
        self._copies[cluster, key] = copy
        self._scheduler.set_copy(cluster, key, copy.size, True)

    def drop_copies(self, cluster: str, key: str | None = None) -> None:
        """One that was found missing, or all of a cluster's."""
        keys = [key] if key else [k for there, k in self._copies if there == cluster]
        for one in keys:
            self._copies.pop((cluster, one), None)
            self._scheduler.drop_copy(cluster, one)
        which = {"cluster": cluster} | ({"key": key} if key else {})
        with self._database.write() as connection:
            connection.execute(schema.copies.delete().filter_by(**which))

    def _advance(self, instance: Instance) -> None:
        cluster, supplies = self._wanted[instance]
        missing = [one for one in supplies if (cluster, one.need.key) not in self._copies]
        if not missing:
            del self._wanted[instance]
            self._tell(instance, ev.Staged())
        for supply in missing:
            if not any(earlier in missing for earlier in supply.after):
                place = cluster, supply.need.key
                is_new = place not in self._transfers
                self._transfers.setdefault(place, Transfer(supply, cluster)).waiters.add(instance)
                if is_new:
                    self._start(self._transfers[place])

    def _start(self, transfer: Transfer) -> None:
        if not transfer.waiters or transfer.cluster not in self._fleet:
            del self._transfers[transfer.cluster, transfer.supply.need.key]
            return
        driver, supply = self._fleet[transfer.cluster], transfer.supply
        versions = [
            (copy.staged_at, key)
            for (cluster, key), copy in self._copies.items()
            if cluster == driver.name and supply.origin and copy.origin == supply.origin
        ]

        def progress(size: int) -> None:
            transfer.sent += size
            if not transfer.waiters:
                raise UnreachableError("the transfer was stopped, as no job waited for it")

        delivery = Delivery(driver, progress, max(versions)[1] if versions else None)
        workers = driver.transfers if supply.moves_bytes else driver.errands
        workers.submit(lambda: self._carry_out(transfer, delivery))

    def _carry_out(self, transfer: Transfer, delivery: Delivery) -> None:
        supply = transfer.supply
        transfer.sent, transfer.began_at = 0, time.time()
        try:
            copy = Copy(supply.origin, supply.need.size, supply.deliver(delivery), time.time())
            if supply.is_kept:
                row = {"cluster": transfer.cluster, "key": supply.need.key, **copy._asdict()}
                with self._database.write() as connection:
                    connection.execute(upsert(schema.copies), row)
        except Exception as error:  # noqa: BLE001 - the loop decides what each failure means
            self._loop.post(partial(self._failed, transfer, error))
        else:
            self._loop.post(partial(self._arrived, transfer, copy))

    def _arrived(self, transfer: Transfer, copy: Copy) -> None:
        cluster, key = transfer.cluster, transfer.supply.need.key
        del self._transfers[cluster, key]
        if transfer.sent:
            seconds = copy.staged_at - transfer.began_at
            self._scheduler.transferred(None, cluster, transfer.sent, seconds)
        self.add_copy(cluster, key, copy)
        for instance in list(transfer.waiters):
            self._advance(instance)

    def _failed(self, transfer: Transfer, error: Exception) -> None:
        supply, cluster = transfer.supply, transfer.cluster
        reason = f"cannot stage its {supply.need.name} at {cluster}: {described(error)}"
        transfer.failures += 1
        is_lasting = isinstance(error, SkerryError) and not isinstance(error, ScriptError)
        if isinstance(error, UnreachableError) or supply.is_awaited:
            is_lasting = False
        elif transfer.failures >= SCRIPT_TRIES:
            is_lasting = True
        if is_lasting:
            del self._transfers[cluster, supply.need.key]
        else:
            self._loop.later(backoff(transfer.failures), partial(self._start, transfer))
            if cluster in self._fleet:
                self._fleet[cluster].ask(max_age=1)
        for instance in list(transfer.waiters):
            self._tell(instance, ev.Refused(cluster, reason) if is_lasting else ev.Delayed(reason))
