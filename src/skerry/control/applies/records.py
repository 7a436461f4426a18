"""One object at one cluster, as the database has it."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from secrets import token_hex
from typing import TYPE_CHECKING, TypeVar, cast

from skerry.control.database import Database
from skerry.control.fleet import Fleet
from skerry.control.schema.applies import applied_objects
from skerry.model.errors import SkerryError, UnreachableError

if TYPE_CHECKING:
    from skerry.engines.kubernetes.engine import KubernetesEngine
    from skerry.engines.kubernetes.objects import Objects

Result = TypeVar("Result")


class RemovedError(SkerryError):
    """Skerry can do nothing more at that cluster."""


@dataclass(frozen=True)
class Record:
    apply: str
    cluster: str
    key: str
    version: str
    position: int
    replicas: int | None
    body: bytes | None
    revision: str
    is_done: bool = False
    problem: str = ""

    @property
    def owner(self) -> str:
        return owner_at(self.apply, self.cluster)

    @property
    def address(self) -> tuple[str, str, str, str]:
        _, kind, name = self.key.split("/")
        return self.version, kind, name, self.owner

    def removal(self) -> "Record":
        """It comes after all that is applied."""
        where = self.apply, self.cluster, self.key, self.version
        return Record(*where, position=2**30, replicas=None, body=None, revision=token_hex(8))


def records(database: Database, **which: object) -> list[Record]:
    query = applied_objects.select().filter_by(**which).order_by("apply", "position", "cluster")
    return [Record(**row._asdict()) for row in database.rows(query)]


def short_hash(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def owner_at(which: str, cluster: str) -> str:
    """Two entries that lead to one namespace must not take each other's objects."""
    return short_hash(which, cluster)


def patience_for(num_objects: int) -> float:
    """For a cluster's answer, while a person waits."""
    return 6 + 0.3 * num_objects


def objects_at(fleet: Fleet, cluster: str) -> "Objects":
    if cluster not in fleet or fleet[cluster].cluster.type != "kubernetes":
        raise RemovedError("the cluster was removed from Skerry")
    return cast("KubernetesEngine", fleet[cluster].engine).objects


def at_each(
    clusters: Iterable[str], work: Callable[[str], Result], num_objects: int
) -> dict[str, Result | UnreachableError]:
    """All at once, so that a cluster that is away delays no other."""
    futures: dict[str, Future[Result]] = {name: Future() for name in clusters}

    def run(name: str) -> None:
        try:
            futures[name].set_result(work(name))
        except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
            futures[name].set_exception(error)

    for name in futures:
        threading.Thread(target=run, args=[name], name=f"{name} apply", daemon=True).start()
    deadline = time.monotonic() + (patience := patience_for(num_objects))
    results: dict[str, Result | UnreachableError] = {}
    for name, future in futures.items():
        try:
            results[name] = future.result(max(deadline - time.monotonic(), 0))
        except TimeoutError:
            results[name] = UnreachableError(f"no answer for {patience:.0f} s")
        except UnreachableError as error:
            results[name] = error
    return results
