"""What the API may ask about applied sets. Any thread may call it."""

import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from skerry.control.applies import status
from skerry.control.applies.division import Division, Shares, gaps
from skerry.control.applies.reconciler import Reconciler
from skerry.control.applies.records import (
    Record,
    at_each,
    objects_at,
    patience_for,
    records,
    short_hash,
)
from skerry.control.applies.revision import Revision
from skerry.control.applies.status import Standing, View
from skerry.control.database import upsert
from skerry.control.schema.applies import applied_objects, applies
from skerry.control.services import Services
from skerry.model.accounts import Caller
from skerry.model.errors import (
    ForbiddenError,
    InvalidError,
    NotFoundError,
    SkerryError,
    UnreachableError,
)
from skerry.model.fields import did_you_mean
from skerry.model.job import Placement
from skerry.model.manifests import Manifest, shown
from skerry.model.privileges import check_privileges
from skerry.model.room import Request
from skerry.scheduler import Demand, Shape


@dataclass(frozen=True)
class Order:
    name: str
    manifests: Sequence[Manifest]
    placement: Placement | None  # None for the one that it had
    origin: str  # empty if the user chose the name
    is_trial: bool


class Applies:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._database, self._fleet = services.database, services.fleet
        self.reconciler = Reconciler(services)
        self._changing: dict[str, threading.Lock] = defaultdict(threading.Lock)  # by tenant

    def open(self) -> None:
        self.reconciler.wake({one.cluster for one in records(self._database, is_done=False)})

    def apply(self, caller: Caller, order: Order) -> View:
        check_privileges(order.manifests, may_use_accounts=caller.is_admin)
        which = self._id(caller, order.name)
        with self._changing[caller.tenant]:
            row, old = self._row(which), records(self._database, apply=which)
            _check_replacement(caller, order, row, old)
            earlier = (
                Placement.model_validate(row.placement) if row and not row.is_deleted else None
            )
            placement = order.placement or earlier or Placement()
            plan = self._plan(caller, order, placement, old if placement == earlier else [])
            revision = Revision(which, order.manifests, plan)
            away, new = revision.try_out(self._fleet), revision.records(self._services.vault, old)
            if not order.is_trial:
                head = {"id": which, "tenant": caller.tenant, "name": order.name}
                head |= {"user": row.user if row else caller.user, "origin": order.origin}
                self._commit(head | {"placement": placement.model_dump(), "is_deleted": False}, new)
        notes = gaps(order.manifests, plan)
        if order.is_trial:
            notes += [f"{name} has not checked it: {why}" for name, why in away.items()]
            planned = {record: status.unseen(record, "") for record in new}
            return status.summary(order.name, planned) | {"notes": notes}
        return self._carried_out(order.name, which, new, away) | {"notes": notes}

    def delete(self, caller: Caller, name: str) -> View:
        with self._changing[caller.tenant]:
            row = self._find(caller, name)
            _check_owner(caller, row)
            doomed = [record.removal() for record in records(self._database, apply=row.id)]
            self._commit(row._asdict() | {"is_deleted": True}, doomed)
        return self._carried_out(name, row.id, doomed, {})

    def status(self, caller: Caller, name: str | None = None) -> list[View]:
        rows = [self._find(caller, name)] if name else self._rows(caller)
        standings = self._look([r for row in rows for r in records(self._database, apply=row.id)])
        return [
            status.summary(row.name, {r: one for r, one in standings.items() if r.apply == row.id})
            | {"user": row.user, "applied_at": row.applied_at}
            for row in rows
        ]

    # --- Before anything is recorded

    def _plan(
        self, caller: Caller, order: Order, placement: Placement, old: Sequence[Record]
    ) -> dict[str, Shares]:
        for name in (*placement.clusters, *placement.weights):
            if self._fleet.named(name, caller).cluster.type != "kubernetes":
                raise InvalidError(f"{name} is not a Kubernetes cluster")
        drivers = [
            driver
            for driver in self._fleet.seen_by(caller).values()
            if driver.cluster.type == "kubernetes" and not driver.is_draining
        ]
        if not drivers:
            raise InvalidError("no Kubernetes cluster takes work; `skerry clusters add` adds one")
        self._fleet.refresh(max_age=1)
        before: dict[str, Shares] = defaultdict(dict)
        for record in (record for record in old if record.body):
            before[record.key][record.cluster] = 1 if record.replicas is None else record.replicas
        now, has_secrets = time.time(), any(one.type == "/Secret" for one in order.manifests)
        asker = Demand(
            "", Shape(Request()), now, caller.tenant, caller.user, has_secrets=has_secrets
        )
        division = Division([driver.view(now) for driver in drivers], asker, placement, now)
        return division.plan(order.manifests, before)

    # --- Afterwards

    def _commit(self, head: dict[str, Any], new: Sequence[Record]) -> None:
        with self._database.write() as connection:
            connection.execute(upsert(applies), head | {"applied_at": time.time()})
            connection.execute(upsert(applied_objects), list(map(asdict, new)))
        self.reconciler.wake({record.cluster for record in new})

    def _carried_out(
        self, name: str, which: str, new: Sequence[Record], away: Mapping[str, str]
    ) -> View:
        expected = {record.cluster for record in new} - away.keys()
        self.reconciler.await_passes(expected, patience_for(len(new)))
        return status.summary(name, self._look(records(self._database, apply=which), away))

    def _look(
        self, found: Sequence[Record], away: Mapping[str, str] = {}
    ) -> dict[Record, Standing]:
        away = {**away, **self.reconciler.away}
        done = [record for record in found if record.is_done and record.cluster not in away]

        def look(cluster: str) -> dict[Record, Standing]:
            mine = [record for record in done if record.cluster == cluster]
            try:
                objects = objects_at(self._fleet, cluster)
                return {
                    record: status.seen(record, objects.find(*record.address)) for record in mine
                }
            except SkerryError as error:
                raise UnreachableError(str(error)) from None

        seen: dict[Record, Standing] = {}
        for cluster, answer in at_each({r.cluster for r in done}, look, len(done)).items():
            if isinstance(answer, UnreachableError):
                away[cluster] = str(answer)
            else:
                seen |= answer
        return {r: seen.get(r) or status.unseen(r, away.get(r.cluster, "")) for r in found}

    def _id(self, caller: Caller, name: str) -> str:
        return short_hash(self._services.ledger.installation, caller.tenant, name)

    def _row(self, which: str) -> sa.Row[Any] | None:
        return next(iter(self._database.rows(applies.select().filter_by(id=which))), None)

    def _rows(self, caller: Caller) -> list[sa.Row[Any]]:
        return self._database.rows(
            applies.select().filter_by(tenant=caller.tenant).order_by("name")
        )

    def _find(self, caller: Caller, name: str) -> sa.Row[Any]:
        if row := self._row(self._id(caller, name)):
            return row
        names = [row.name for row in self._rows(caller)]
        hint = did_you_mean(name, names) or (f"; there are: {', '.join(names)}" if names else "")
        raise NotFoundError(f"nothing is applied as {name!r}{hint}")


def _check_owner(caller: Caller, row: sa.Row[Any]) -> None:
    if row.user != caller.user and not caller.is_admin:
        raise ForbiddenError(f"{row.name} is {row.user}'s: only they or an admin may change it")


def _check_replacement(
    caller: Caller, order: Order, row: sa.Row[Any] | None, old: Sequence[Record]
) -> None:
    """Two projects may each have a deployment.yaml, and one must not remove the other."""
    if row is None:
        return
    _check_owner(caller, row)
    keys = {record.key for record in old if record.body}
    if (
        order.origin not in ("", row.origin)
        and keys
        and keys.isdisjoint(m.key for m in order.manifests)
    ):
        raise InvalidError(
            f"{order.name!r} already names other objects, such as {shown(min(keys))}: "
            f"give these a --name of their own, or --name {order.name} to replace those"
        )
