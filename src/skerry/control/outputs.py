"""Outputs: where they are kept, and how they are read back from there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from skerry.artifacts import folders
from skerry.artifacts.archive import HardLink, Member
from skerry.artifacts.manifest import FOLDER, Entry
from skerry.control import schema
from skerry.control.catalogue import Catalogue
from skerry.control.database import Database
from skerry.control.fleet import Fleet
from skerry.control.records import Output
from skerry.model.errors import SkerryError
from skerry.model.units import format_size
from skerry.sites.site import Site


@dataclass(frozen=True)
class Part:
    """One replica's output within its job's: under its number, if there are several."""

    output: Output
    path: str  # of its folder at a site
    prefix: str = ""


class Outputs:
    def __init__(
        self, database: Database, catalogue: Catalogue, fleet: Fleet, installation: str, limit: int
    ) -> None:
        self._database, self._catalogue, self._fleet = database, catalogue, fleet
        self._installation = installation
        self._limit = limit

    def path(self, job_id: int, position: int) -> str:
        """The same for every attempt, since checkpoints often hold absolute paths."""
        return f"outputs/{self._installation}-{job_id}-{position}"

    def collect(
        self, tenant: str, cluster: str, sites: Sequence[Site], path: str, before: Output | None
    ) -> tuple[Output | None, str]:
        """What an attempt left, and a note for the job's history."""
        found = [site.has_entries(path) for site in sites]
        here = sites[0].name if len(sites) == 1 else ""
        if all(one is None for one in found):
            note = f"its output folder at {cluster} is gone"
            if before and before.digest:
                return before._replace(site=""), f"{note}; the last attempt's output stands"
            return Output(0, "", cluster, sites[0].name), note
        if not any(found):
            return None, ""
        if here and (size := folders.folder_size(sites[0], path)) > self._limit:
            note = f"its output of {format_size(size)} stays at {cluster}, as the only copy"
            return Output(size, "", cluster, here), note
        store = self._catalogue.store(tenant)
        earlier = store.manifest(before.digest).entries if before and before.digest else []
        present = [site for site, one in zip(sites, found, strict=True) if one is not None]
        manifest = folders.absorb(store, present, path, earlier)
        return Output(manifest.size, manifest.digest, cluster, here), ""

    def parts(self, job_id: int, replica: int | None = None) -> list[Part]:
        table = schema.instances
        columns = table.c.position, table.c.replica, table.c.output
        rows = self._database.rows(sa.select(*columns).filter_by(job=job_id).order_by("position"))
        is_one = len(rows) == 1 or replica is not None
        return [
            Part(
                Output(**r.output), self.path(job_id, r.position), "" if is_one else str(r.replica)
            )
            for r in rows
            if r.output and replica in (None, r.replica)
        ]

    def members(self, tenant: str, parts: Sequence[Part]) -> Iterator[Member]:
        for part in parts:
            if part.prefix:
                yield Entry(part.prefix, FOLDER), ()
            for entry, chunks in self._members_of(tenant, part):
                yield _under(part.prefix, entry) if part.prefix else entry, chunks

    def site_of(self, output: Output) -> Site | None:
        return (
            self._fleet[output.cluster].site(output.site) if output.cluster in self._fleet else None
        )

    def _members_of(self, tenant: str, part: Part) -> Iterator[Member]:
        if part.output.digest:
            store = self._catalogue.store(tenant)
            return store.members(store.manifest(part.output.digest).entries)
        site = self.site_of(part.output)
        if site is None or not site.has_entries(part.path):
            raise SkerryError(f"the only copy of the output was at {part.output.site}, and is gone")
        return folders.read_folder(site, part.path)


def _under(prefix: str, entry: Entry) -> Entry:
    content = f"{prefix}/{entry.content}" if isinstance(entry, HardLink) else entry.content
    return entry._replace(path=f"{prefix}/{entry.path}", content=content)
