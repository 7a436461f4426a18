"""Datasets in the database: names, versions, and the clusters that they must stay within."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypedDict

import sqlalchemy as sa

from skerry.control.database import Database, upsert
from skerry.control.schema.files import confined_jobs, datasets
from skerry.model.errors import NotFoundError
from skerry.model.fields import did_you_mean
from skerry.model.sources import split_version


class Place(TypedDict):
    """A folder that is someone else's. Skerry only ever reads it."""

    folder: str
    seals: dict[str, str]  # by site


class Version(NamedTuple):
    tenant: str
    name: str
    source: str
    tree: str
    path: str
    size: int
    files: int
    places: dict[str, Place]  # by cluster
    user: str
    added_at: float
    clusters: list[str] | None = None
    job: int | None = None
    number: int = 0
    is_removed: bool = False

    def __str__(self) -> str:
        return f"{self.name}@{self.number}"


class Datasets:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.on_add: Callable[[Version], None] = lambda version: None

    def where(self, **columns: object) -> list[Version]:
        """By name, and the oldest first."""
        query = datasets.select().filter_by(**columns).order_by("name", "number")
        return [Version(**row._asdict()) for row in self._database.rows(query)]

    def latest(self, tenant: str, name: str) -> Version | None:
        return next(reversed(self.where(tenant=tenant, name=name, is_removed=False)), None)

    def find(self, tenant: str, reference: str) -> list[Version]:
        """The version that it names, or else all of them."""
        name, number = split_version(reference)
        if not (versions := self.where(tenant=tenant, name=name, is_removed=False)):
            names = {version.name for version in self.where(tenant=tenant, is_removed=False)}
            hint = did_you_mean(name, names) or "; `skerry data ls` lists them"
            raise NotFoundError(f"there is no dataset {name!r}{hint}")
        if chosen := [version for version in versions if number in (None, version.number)]:
            return chosen
        raise NotFoundError(f"{name} has no version {number}; its latest is {versions[-1].number}")

    def add(self, version: Version) -> tuple[Version, bool]:
        """Says whether it is new: what equals the latest is that one, and a job adds only one.

        Its `clusters` become those of all versions.
        """
        named = {"tenant": version.tenant, "name": version.name}
        with self._database.write() as connection:
            rows = connection.execute(datasets.select().filter_by(**named).order_by("number")).all()
            if published := [row for row in rows if version.job and row.job == version.job]:
                return Version(**published[0]._asdict()), False
            last = next((Version(**r._asdict()) for r in reversed(rows) if not r.is_removed), None)
            if last and (last.tree, last.path) == (version.tree, version.path) and not version.job:
                version = last._replace(places=version.places, clusters=version.clusters)
            else:
                version = version._replace(number=len(rows) + 1)
            connection.execute(upsert(datasets), version._asdict())
            connection.execute(datasets.update().filter_by(**named), {"clusters": version.clusters})
        self.on_add(version)
        return version, version.number > len(rows)

    def remove(self, version: Version) -> None:
        with self._database.write() as connection:
            connection.execute(upsert(datasets), version._replace(is_removed=True)._asdict())

    def bounds_of_job(self, job_id: int) -> list[str] | None:
        rows = self._database.rows(sa.select(confined_jobs.c.clusters).filter_by(job=job_id))
        return rows[0].clusters if rows else None


def narrowest(bounds: Iterable[Iterable[str] | None]) -> list[str] | None:
    """None stands for anywhere."""
    given = [set(one) for one in bounds if one is not None]
    return sorted(set.intersection(*given)) if given else None
