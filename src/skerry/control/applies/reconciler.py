"""Brings each cluster to what the records say, in a thread of its own, until it has succeeded."""

import json
import threading
from collections.abc import Collection
from contextlib import suppress
from itertools import groupby

import sqlalchemy as sa

from skerry.control.applies.records import Record, RemovedError, objects_at, records
from skerry.control.loop import backoff, described
from skerry.control.schema.applies import applied_objects, applies
from skerry.control.services import Services
from skerry.model.errors import SkerryError, UnreachableError


class Reconciler:
    def __init__(self, services: Services) -> None:
        self._database, self._fleet, self._vault = services.database, services.fleet, services.vault
        self.away: dict[str, str] = {}  # clusters with work waiting, and why they do not answer
        self._running: set[str] = set()
        self._due: set[str] = set()  # have records that no pass has read
        self._passing: set[str] = set()
        self._news = threading.Condition()

    @property
    def is_busy(self) -> bool:
        """What a cluster has refused is tried again too, but no server stays up for that."""
        return bool(self._due or self._passing or self.away)

    def wake(self, clusters: Collection[str]) -> None:
        with self._news:
            self._due.update(clusters)
            for cluster in set(clusters) - self._running:
                self._running.add(cluster)
                name = f"{cluster} reconciler"
                threading.Thread(target=self._run, args=[cluster], name=name, daemon=True).start()
            self._news.notify_all()

    def await_passes(self, clusters: Collection[str], patience: float) -> None:
        def is_settled() -> bool:
            return not (self._due | self._passing).intersection(clusters).difference(self.away)

        with self._news:
            self._news.wait_for(is_settled, patience)

    def _run(self, cluster: str) -> None:
        failures = 0
        while True:
            with self._news:
                self._news.wait_for(lambda: cluster in self._due, backoff(failures))
                self._passing.add(cluster)
                self._due.discard(cluster)
            try:
                is_done = self._pass(cluster)
                self.away.pop(cluster, None)
            except Exception as error:  # noqa: BLE001 - whatever failed, the records still stand
                is_done, self.away[cluster] = False, described(error)
            failures = 0 if is_done else failures + 1
            with self._news:
                self._passing.remove(cluster)
                self._news.notify_all()
                if is_done and cluster not in self._due:
                    self._running.remove(cluster)
                    return

    def _pass(self, cluster: str) -> bool:
        waiting = records(self._database, cluster=cluster, is_done=False)
        # Within a set the first refusal stops the rest: pods never start without their settings.
        sets = [all(map(self._settle, group)) for _, group in groupby(waiting, lambda r: r.apply)]
        return all(sets)

    def _settle(self, record: Record) -> bool:
        problem = ""
        try:
            self._carry_out(record)
        except UnreachableError:
            raise
        except SkerryError as error:
            problem = str(error)
        # An apply that came meanwhile has another revision, which is still to be done.
        which = {key: getattr(record, key) for key in ("apply", "cluster", "key", "revision")}
        with self._database.write() as connection:
            if record.body or problem:
                change = applied_objects.update().values(is_done=not problem, problem=problem)
                connection.execute(change.filter_by(**which))
            else:
                connection.execute(applied_objects.delete().filter_by(**which))
                is_empty = ~sa.exists().where(applied_objects.c.apply == record.apply)
                connection.execute(applies.delete().filter_by(id=record.apply).where(is_empty))
        return not problem

    def _carry_out(self, record: Record) -> None:
        if record.body:
            body = json.loads(self._vault.open(record.body)["json"])
            objects_at(self._fleet, record.cluster).put(body, record.owner)
        else:
            with suppress(RemovedError):
                objects_at(self._fleet, record.cluster).remove(*record.address)
