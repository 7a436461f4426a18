"""Outputs: where they are kept, and how they are read back from there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from skerry.artifacts import folders
from skerry.artifacts.archive import HardLink, Member
from skerry.artifacts.manifest import FOLDER, Entry, matching, with_folders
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
    """One instance's output within its job's: under its replica and its role, if it has peers."""

    output: Output
    path: str  # of its folder at a site
    prefix: str = ""
    is_new: bool = False  # not yet recorded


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
        self,
        tenant: str,
        cluster: str,
        sites: Sequence[Site],
        path: str,
        before: Output | None,
        job_id: int,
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
        size = folders.folder_size(sites[0], path) if here else 0
        if size > self._limit or (here and self._catalogue.datasets.bounds_of_job(job_id)):
            note = f"its output of {format_size(size)} stays at {cluster}, as the only copy"
            return Output(size, "", cluster, here), note
        store = self._catalogue.store(tenant)
        earlier = store.manifest(before.digest) if before and before.digest and not here else ()
        present = [site for site, one in zip(sites, found, strict=True) if one is not None]
        trees = (folders.read_folder(site, path, size=size) for site in present)
        manifest = folders.absorb(store, trees, earlier)
        return Output(manifest.totals.size, manifest.digest, cluster, here), ""

    def parts(
        self, job_id: int, replica: int | None = None, newer: Mapping[int, Output | None] = {}
    ) -> list[Part]:
        """`newer` has outputs that are not yet recorded, by their instances' positions."""
        table = schema.instances
        rows = self._database.rows(table.select().filter_by(job=job_id).order_by("position"))
        is_numbered = replica is None and bool(rows) and rows[-1].replica > 0
        has_roles = bool(rows) and len(rows) > rows[-1].replica + 1
        parts = []
        for row in (row._mapping for row in rows):
            position, recorded = row["position"], row["output"] and Output(**row["output"])
            if (output := newer.get(position, recorded)) and replica in (None, row["replica"]):
                names = [str(row["replica"])] * is_numbered
                names += [f"{row['role']}-{row['index']}"] * has_roles
                path = self.path(job_id, position)
                parts.append(Part(output, path, "/".join(names), position in newer))
        return parts

    def members(
        self, tenant: str, parts: Sequence[Part], is_live: bool = False, globs: Sequence[str] = ()
    ) -> Iterator[Member]:
        """With `is_live`, the parts that are not yet recorded are of jobs that still run.

        With `globs`, only what matches one is read.
        """
        # A part's folders wait for its first member: it may have none that matches.
        above = set(_folders_for(parts))
        for part in parts:
            choose = partial(matching, globs=globs, prefix=part.prefix) if globs else None
            if part.output.digest:
                store = self._catalogue.store(tenant)
                manifest = store.manifest(part.output.digest)
                members = store.members(choose(manifest) if choose else manifest)
            elif is_live and part.is_new and (site := self.site_of(part.output)):
                members = folders.read_folder(site, part.path, is_live, choose)
            else:
                site, size = self.site_with(part), part.output.size
                members = folders.read_folder(site, part.path, choose=choose, size=size)
            first = list(islice(members, 1))
            for folder in _folders_for([part]) if first or not globs else ():
                if folder in above:
                    above.remove(folder)
                    yield folder, ()
            yield from ((_under(part.prefix, e), chunks) for e, chunks in chain(first, members))

    def entries(self, tenant: str, parts: Sequence[Part]) -> Iterator[Entry]:
        """Of parts that are all in the store."""
        yield from _folders_for(parts)
        for part in parts:
            manifest = self._catalogue.store(tenant).manifest(part.output.digest)
            yield from (_under(part.prefix, entry) for entry in manifest)

    def site_of(self, output: Output) -> Site | None:
        return (
            self._fleet[output.cluster].site(output.site) if output.cluster in self._fleet else None
        )

    def site_with(self, part: Part) -> Site:
        """The one that has its only copy."""
        site = self.site_of(part.output)
        if site is None or not site.has_entries(part.path):
            raise SkerryError(f"the only copy of the output was at {part.output.site}, and is gone")
        return site


def _folders_for(parts: Sequence[Part]) -> Iterator[Entry]:
    return with_folders(Entry(part.prefix, FOLDER) for part in parts)


def _under(prefix: str, entry: Entry) -> Entry:
    if not prefix:
        return entry
    content = f"{prefix}/{entry.content}" if isinstance(entry, HardLink) else entry.content
    return entry._replace(path=f"{prefix}/{entry.path}", content=content)
