"""Brings supplies to clusters while their jobs wait. Jobs that need the same share one transfer."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from skerry.artifacts.routes import Route, Router
from skerry.control import events as ev
from skerry.control.driver import Driver
from skerry.control.eviction import Claims, Eviction, RoomInUseError
from skerry.control.loop import backoff, described
from skerry.control.packing import Packing
from skerry.control.records import Instance
from skerry.control.services import Services
from skerry.control.stock import Copy, Stock
from skerry.control.supplies import Delivery, Supply
from skerry.control.transfers import Order, Transfer, View, Waiter
from skerry.control.trees import TreeSupply
from skerry.model.errors import UnreachableError
from skerry.scheduler import Scheduler


class Staging:
    """Used from the loop's thread alone, apart from the transfers themselves."""

    def __init__(
        self,
        services: Services,
        scheduler: Scheduler,
        tell: Callable[[Instance, ev.Event], None],
        claims: Claims,
    ) -> None:
        self._loop, self._fleet = services.loop, services.fleet
        self._scheduler, self._tell_job = scheduler, tell
        self.stock, self.router = Stock(services, scheduler), Router()
        self.eviction = Eviction(services, self.stock, claims, self._read_at)
        self.transfers: dict[tuple[str, str], Transfer] = {}
        self.orders: dict[str, Order] = {}
        self._wanted: dict[Waiter, tuple[str, list[Supply]]] = {}

    def open(self) -> None:
        self.stock.open()

    @property
    def is_busy(self) -> bool:
        return bool(self.transfers)

    def want(self, instance: Instance, cluster: str, supplies: list[Supply]) -> None:
        self.unwant(instance)
        self._wanted[instance] = cluster, supplies
        self._advance(instance)

    def order(self, order: Order, cluster: str, supply: Supply) -> str:
        """A copy that is on the books is checked too, as it may have been purged."""
        self._wanted[order] = cluster, [supply]
        order.transfer, name = self._join(order, cluster, supply), secrets.token_hex(8)
        live = {k: o for k, o in self.orders.items() if not (o.done.is_set() and o.is_forsaken)}
        self.orders = live | {name: order}
        return name

    def unwant(self, waiter: Waiter) -> None:
        for transfer in self.transfers_of(waiter):
            transfer.waiters.discard(waiter)
        self._wanted.pop(waiter, None)
        if isinstance(waiter, Instance):
            self.eviction.stuck.discard(waiter)

    def weigh(self, packings: Iterable[Packing]) -> None:
        """Before these jobs are placed, on any other thread."""
        self.stock.weigh(supply for packing in packings for supply in packing.all_supplies())

    def use(self, cluster: str, supplies: list[Supply]) -> None:
        for supply in supplies:
            self.stock.use(cluster, supply.need.key)

    def transfers_of(self, waiter: Waiter) -> list[Transfer]:
        cluster, supplies = self._wanted.get(waiter, ("", []))
        found = (self.transfers.get((cluster, supply.need.key)) for supply in supplies)
        return [transfer for transfer in found if transfer]

    def handle(self, cluster: str, key: str) -> str:
        return copy.handle if (copy := self.stock.copies[cluster].get(key)) else ""

    def add_copy(self, cluster: str, key: str, copy: Copy) -> None:
        self.stock.add(cluster, key, copy)

    def drop_copies(self, cluster: str, key: str | None = None) -> None:
        """One that was found damaged, or all of a cluster's."""
        if key and key.startswith("trees/"):
            self.stock.doubt(cluster, key)
        else:
            self.stock.drop(cluster, key)

    def holders(self, key: str, but: str) -> list[Driver]:
        names = (name for name in self.stock.holders(key) if name != but)
        return [self._fleet[name] for name in names if name in self._fleet]

    def with_routes(self, explanation: View, supplies: Callable[[str], list[Supply]]) -> View:
        """Adds to each cluster's verdict the route that each move there would take."""
        for verdict in explanation["verdicts"]:
            for move in verdict["transfers"]:
                cluster, key = verdict["cluster"], move["need"]["key"]
                found = [one for one in supplies(cluster) if one.need.key == key]
                is_moved = found and move["action"] == "move" and cluster in self._fleet
                move["route"] = self._route_for(found[0], cluster) if is_moved else ""
        return explanation

    def _route_for(self, supply: Supply, cluster: str) -> str:
        if not isinstance(supply, TreeSupply):
            return ""
        if (transfer := self.transfers.get((cluster, supply.need.key))) and transfer.route:
            return str(transfer.route)
        sources = supply.sources(self.holders(supply.need.key, but=cluster))
        return self.router.foresee(self._fleet[cluster].engine.sites[0], sources, supply.need.size)

    def _advance(self, waiter: Waiter) -> None:
        cluster, supplies = self._wanted[waiter]
        missing = [one for one in supplies if not self.stock.has(cluster, one.need.key)]
        if not missing:
            self._tell(waiter, ev.Staged())
        for supply in missing:
            if not any(earlier in missing for earlier in supply.after):
                self._join(waiter, cluster, supply)

    def _join(self, waiter: Waiter, cluster: str, supply: Supply) -> Transfer:
        is_new = (cluster, supply.need.key) not in self.transfers
        transfer = self.transfers.setdefault((cluster, supply.need.key), Transfer(supply, cluster))
        transfer.waiters.add(waiter)
        if is_new:
            self._start(transfer)
        return transfer

    def _tell(self, waiter: Waiter, event: ev.Event) -> None:
        if not isinstance(event, ev.Delayed):
            self.unwant(waiter)
        if isinstance(waiter, Instance):
            self._tell_job(waiter, event)
            return
        waiter.news = event
        if not isinstance(event, ev.Delayed):
            waiter.done.set()

    # --- One transfer

    def _start(self, transfer: Transfer) -> None:
        cluster, supply = transfer.cluster, transfer.supply
        if not transfer.waiters or cluster not in self._fleet:
            del self.transfers[cluster, supply.need.key]
            for order in transfer.waiters.difference(transfer.jobs):
                self._tell(order, ev.Refused(cluster, f"{cluster} was removed"))
            return
        if self._must_wait(cluster, supply):
            self._loop.later(0.1, partial(self._start, transfer))
            return

        def progress(size: int) -> None:
            transfer.sent += size
            if not transfer.waiters:
                raise UnreachableError("the transfer was stopped, as no job waited for it")

        def on_route(route: Route, size: int) -> None:
            transfer.route, transfer.size = route, transfer.size + size

        driver, holders = self._fleet[cluster], partial(self.holders, but=cluster)
        is_mended = supply.need.key in self.stock.copies[cluster]
        previous = "" if is_mended else self.stock.last_version(cluster, supply.origin)
        delivery = Delivery(driver, progress, self.router, on_route, holders, previous)
        # An edit of a work folder must not wait behind terabytes.
        is_heavy = supply.moves_bytes and supply.need.kind != "code"
        workers = driver.transfers if is_heavy else driver.errands
        transfer.is_under_way, transfer.size = True, transfer.sent
        workers.submit(partial(self._carry_out, transfer, delivery))

    def _must_wait(self, cluster: str, supply: Supply) -> bool:
        """While the same folder is being removed, or filled in another cluster's name."""
        key = supply.need.key
        twins = (self.transfers.get((other, key)) for other in self.stock.neighbours(cluster))
        is_being_filled = any(twin and twin.is_under_way for twin in twins)
        is_tree = isinstance(supply, TreeSupply)
        return (is_tree and is_being_filled) or self.stock.is_leaving(cluster, key)

    def _read_at(self, cluster: str) -> Iterator[str]:
        """The copies there that are on their way to other clusters."""
        for (_, key), transfer in self.transfers.items():
            if transfer.route and transfer.route.source.cluster == cluster:
                yield key

    def _carry_out(self, transfer: Transfer, delivery: Delivery) -> None:
        supply, sent_before = transfer.supply, transfer.sent
        transfer.began_at = time.time()
        try:
            handle, now = transfer.deliver(delivery, self.eviction), time.time()
            copy = Copy(supply.origin, supply.need.size, handle, now, supply.files, now)
            if old := self.stock.copies.get(transfer.cluster, {}).get(supply.need.key):
                copy = copy._replace(is_pinned=old.is_pinned)
            if supply.is_kept and not supply.is_placed_at(transfer.cluster):
                self.stock.record(transfer.cluster, supply.need.key, copy)
            news = partial(self._arrived, transfer, copy, transfer.sent - sent_before)
        except Exception as error:  # noqa: BLE001 - the loop decides what each failure means
            if is_lasting := transfer.gives_up_on(error):
                transfer.discard_drafts(delivery.driver)
            is_stuck = isinstance(error, RoomInUseError)
            news = partial(self._failed, transfer, described(error), is_lasting, is_stuck)
        self._loop.post(partial(self._ended, transfer, news))

    def _ended(self, transfer: Transfer, news: Callable[[], None]) -> None:
        transfer.is_under_way = False
        self.eviction.incoming.pop((transfer.cluster, transfer.supply.need.key), None)
        self.eviction.stuck.difference_update(transfer.jobs)
        self.stock.leaving.difference_update((transfer.cluster, key) for key in transfer.given_up)
        news()
        transfer.given_up = {}

    def _arrived(self, transfer: Transfer, copy: Copy, sent: int) -> None:
        cluster, key = transfer.cluster, transfer.supply.need.key
        del self.transfers[cluster, key]
        if sent:
            # The scheduler prices a move from whichever cluster has a copy, and so must learn
            # that from there it took the route that it did.
            source = transfer.route.source.cluster if transfer.route else None
            for one in [source] if source else [None, *self.stock.holders(key)]:
                self._scheduler.transferred(one, cluster, sent, copy.staged_at - transfer.began_at)
        if transfer.supply.is_placed_at(cluster):
            self.stock.add_place(cluster, key, copy.size)
        else:
            self.stock.add(cluster, key, copy)
            for order in transfer.waiters:
                if isinstance(order, Order) and order.pin is not None:
                    self.stock.amend(cluster, key, copy._replace(is_pinned=order.pin))
        self.stock.use(cluster, key)
        for waiter in list(transfer.waiters):
            if waiter in self._wanted:
                self._advance(waiter)

    def _failed(self, transfer: Transfer, cause: str, is_lasting: bool, is_stuck: bool) -> None:
        need, cluster = transfer.supply.need, transfer.cluster
        # It may be untouched, as when the link was down. If not, its seal shows that.
        for key, copy in transfer.given_up.items() if cluster in self._fleet else ():
            self.stock.record(cluster, key, copy)
            self.stock.add(cluster, key, copy)
        if is_stuck:
            self.eviction.stuck.update(transfer.jobs)
        if is_lasting:
            del self.transfers[cluster, need.key]
            self.stock.doubt(cluster, need.key)
        else:
            self._loop.later(backoff(transfer.failures), partial(self._start, transfer))
            if cluster in self._fleet:
                self._fleet[cluster].ask(max_age=1)
        for waiter in list(transfer.waiters):
            its = "its " if isinstance(waiter, Instance) else ""
            reason = f"cannot stage {its}{need.name} at {cluster}: {cause}"
            gives_up = is_lasting or (isinstance(waiter, Order) and waiter.is_forsaken)
            self._tell(waiter, ev.Refused(cluster, reason) if gives_up else ev.Delayed(reason))
