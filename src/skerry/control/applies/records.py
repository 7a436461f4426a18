"""One object at one cluster, as the database has it."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar, cast

from skerry.control.database import Database
from skerry.control.driver import Driver
from skerry.control.schema.applies import applied_objects
from skerry.model.errors import UnreachableError

if TYPE_CHECKING:
    from skerry.engines.kubernetes.engine import KubernetesEngine
    from skerry.engines.kubernetes.objects import Objects

Result = TypeVar("Result")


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
        """Two entries that lead to one namespace must not take each other's objects."""
        return short_hash(self.apply, self.cluster)

    @property
    def address(self) -> tuple[str, str, str, str]:
        _, kind, name = self.key.split("/")
        return self.version, kind, name, self.owner


def records(database: Database, **which: object) -> list[Record]:
    query = applied_objects.select().filter_by(**which).order_by("apply", "position", "cluster")
    return [Record(**row._asdict()) for row in database.rows(query)]


def short_hash(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def objects_at(driver: Driver) -> "Objects":
    return cast("KubernetesEngine", driver.engine).objects


def at_each(
    clusters: Iterable[str], work: Callable[[str], Result], patience: float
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
    deadline = time.monotonic() + patience
    results: dict[str, Result | UnreachableError] = {}
    for name, future in futures.items():
        try:
            results[name] = future.result(max(deadline - time.monotonic(), 0))
        except TimeoutError:
            results[name] = UnreachableError(f"no answer for {patience:.0f} s")
        except UnreachableError as error:
            results[name] = error
    return results
