"""The clusters that the server knows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sqlalchemy.exc import DBAPIError

from skerry.control import schema
from skerry.control.database import Database, upsert
from skerry.control.driver import ANSWER_PATIENCE, Driver
from skerry.engines.engine import Survey
from skerry.model.accounts import Caller
from skerry.model.cluster import Cluster
from skerry.model.errors import NotFoundError
from skerry.model.fields import did_you_mean
from skerry.model.room import Devices, Node, Room


class Fleet:
    def __init__(
        self,
        database: Database,
        sites: Path,
        on_change: Callable[[Driver], None],
        is_shared: bool = False,
    ) -> None:
        self._is_shared = is_shared
        self._database = database
        self._sites = sites
        self._on_change = on_change
        self._drivers: dict[str, Driver] = {}  # replaced whole, so any thread may read it
        self._stored: dict[str, object] = {}

    def __iter__(self) -> Iterator[Driver]:
        return iter(self._drivers.values())

    def __contains__(self, name: str) -> bool:
        return name in self._drivers

    def __getitem__(self, name: str) -> Driver:
        return _find(name, self._drivers)

    def seen_by(self, caller: Caller) -> Mapping[str, Driver]:
        """The clusters that the caller's jobs may use. No others exist, as far as it can tell."""
        if not self._is_shared:
            return self._drivers
        return {
            name: driver
            for name, driver in self._drivers.items()
            if caller.tenant in driver.given.tenants
            and (not driver.given.users or caller.user in driver.given.users)
        }

    def named(self, name: str, caller: Caller) -> Driver:
        return _find(name, self.seen_by(caller))

    @property
    def names(self) -> frozenset[str]:
        return frozenset(self._drivers)

    def open(self) -> None:
        for row in self._database.rows(schema.clusters.select()):
            self._stored[row.name] = row.nodes
            driver = self._driver(Cluster.model_validate(row.spec), _read_survey(row.nodes))
            driver.is_draining = row.is_draining
            self._drivers[row.name] = driver

    def put(self, clusters: Sequence[Cluster]) -> list[Driver]:
        """Add them, or replace those of the same names, which stay drained if they were."""
        drivers = [self._driver(cluster, None) for cluster in clusters]
        replaced = [self._drivers[d.name] for d in drivers if d.name in self._drivers]
        drained = {driver.name for driver in replaced if driver.is_draining}
        with self._database.write() as connection:
            for driver in drivers:
                driver.is_draining = driver.name in drained
                row = {"name": driver.name, "spec": driver.given.to_json(), "nodes": None}
                connection.execute(
                    upsert(schema.clusters), row | {"is_draining": driver.is_draining}
                )
                self._stored.pop(driver.name, None)
        self._drivers = self._drivers | {driver.name: driver for driver in drivers}
        for driver in replaced:
            driver.close()
        return drivers

    def remove(self, name: str) -> None:
        driver = self[name]
        with self._database.write() as connection:
            connection.execute(schema.clusters.delete().filter_by(name=name))
        self._drivers = {other.name: other for other in self if other is not driver}
        driver.close()

    def set_draining(self, name: str, is_draining: bool) -> None:
        driver = self[name]
        self._update(name, is_draining=is_draining)
        driver.is_draining = is_draining
        self._on_change(driver)

    def refresh(self, max_age: float, patience: float = ANSWER_PATIENCE) -> None:
        """Ask every cluster at once, and wait a moment for those that were well."""
        drivers = list(self)
        for driver in drivers:
            driver.ask(max_age)
        for driver in drivers:
            driver.await_answer(0 if driver.problem and patience <= ANSWER_PATIENCE else patience)

    def _driver(self, cluster: Cluster, last_survey: Survey | None) -> Driver:
        default_root = str(self._sites / cluster.name) if cluster.type == "local" else None
        driver = Driver(cluster, default_root, last_survey, self._changed)
        driver.is_shared = self._is_shared
        return driver

    def _changed(self, driver: Driver) -> None:
        if self._drivers.get(driver.name) is not driver:
            return
        self._on_change(driver)
        row = driver.survey and _survey_row(driver.survey)
        if row and self._stored.get(driver.name) != row:
            with suppress(
                DBAPIError
            ):  # a full disk, of which the loop tells; the next survey tries
                self._update(driver.name, nodes=row)
                self._stored[driver.name] = row

    def _update(self, name: str, **values: object) -> None:
        with self._database.write() as connection:
            connection.execute(schema.clusters.update().filter_by(name=name).values(values))


def _find(name: str, drivers: Mapping[str, Driver]) -> Driver:
    if name not in drivers:
        hint = did_you_mean(name, drivers) or f"; there are: {', '.join(drivers)}"
        raise NotFoundError(f"there is no cluster {name!r}{hint if drivers else ''}")
    return drivers[name]


def _survey_row(survey: Survey) -> dict[str, Any]:
    """What seldom changes: sizes and abilities, and no free room."""
    rooms = {node.name: asdict(replace(node.total, disk=0)) for node in survey.nodes}
    return {"rooms": rooms, "max_time": survey.max_time, "image_runtime": survey.image_runtime}


def _read_survey(row: dict[str, Any] | None) -> Survey | None:
    if row is None:
        return None
    nodes = []
    for name, room in row["rooms"].items():
        devices = tuple(Devices(d["vendor"], d["model"], tuple(d["ids"])) for d in room["devices"])
        nodes.append(Node(name, Room(room["millicpus"], room["memory"], 2**62, devices), Room()))
    return Survey(tuple(nodes), row["max_time"], image_runtime=row["image_runtime"])
