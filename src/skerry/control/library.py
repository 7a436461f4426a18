"""What people do with datasets. Each call blocks, so none is made on the loop's thread."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from skerry.control import schema
from skerry.control.datasets import Version
from skerry.control.origins import Origins, version_of
from skerry.control.publishing import version_from_output
from skerry.control.services import Services
from skerry.control.staging import Staging
from skerry.control.transfers import Order
from skerry.control.trees import DatasetTree
from skerry.control.views import find_job
from skerry.model.accounts import Caller
from skerry.model.errors import ForbiddenError, InvalidError, NotFoundError, SkerryError
from skerry.model.sources import normalized, scheme_of, split_source, split_version
from skerry.model.states import State

View = dict[str, Any]


class Library:
    def __init__(self, services: Services, staging: Staging, caller: Caller) -> None:
        self._services, self._staging, self._caller = services, staging, caller
        self._tenant, self._stock = caller.tenant, staging.stock
        self._datasets = services.catalogue.datasets

    def listing(self, reference: str | None = None) -> list[View]:
        """Each version, with its copies and its transfers."""
        if reference:
            versions = self._datasets.find(self._tenant, reference)
        else:
            versions = self._datasets.where(tenant=self._tenant, is_removed=False)
        return self._services.loop.call(lambda: [self._view(version) for version in versions])

    def add(
        self, name: str, source: str, shown: str, at: Mapping[str, str], clusters: list[str] | None
    ) -> View:
        """From a `source`, or from the folders `at` clusters. No `clusters` lifts its bounds."""
        name, number = split_version(name)
        if number is not None:
            raise InvalidError(f"give the name alone, {name}; Skerry numbers its versions")
        if bool(source) == bool(at):
            raise InvalidError("give either a source or --at CLUSTER:PATH")
        for cluster in clusters or ():
            self._services.fleet.named(cluster, self._caller)
        version = self._registered(name, at) if at else self._from(name, normalized(source), shown)
        version, is_new = self._datasets.add(self._bounded(version, clusters))
        return self.listing(str(version))[0] | {"is_new": is_new}

    def stage(self, reference: str, cluster: str, pin: bool | None) -> View:
        """Returns the version, and the name of the order by which to ask after it."""
        version = self._datasets.find(self._tenant, reference)[-1]
        self._services.fleet.named(cluster, self._caller)
        if version.clusters is not None and cluster not in version.clusters:
            raise InvalidError(f"{version.name} must stay within {', '.join(version.clusters)}")
        supply = DatasetTree(self._services, self._caller, version, str(version))
        order = Order(self._tenant, pin)
        name = self._services.loop.call(lambda: self._staging.order(order, cluster, supply))
        return {"order": name, "dataset": str(version)}

    def remove(self, reference: str, cluster: str | None) -> View:
        """Its copy at one cluster, or else the dataset with all the copies that Skerry made."""
        fleet, eviction = self._services.fleet, self._staging.eviction
        versions = self._datasets.find(self._tenant, reference)
        if cluster:
            fleet.named(cluster, self._caller)
        else:
            self._forget(versions)
            versions = [
                v for v in versions if not self._datasets.where(tree=v.tree, is_removed=False)
            ]
        keys, freed, left = set(map(self._stock.key_of, versions)), 0, []
        for driver in [fleet[cluster]] if cluster else fleet.seen_by(self._caller).values():

            def take(there: str = driver.name) -> tuple[dict[str, Any], bool]:
                held = keys & self._stock.copies[there].keys()
                free = {key for key in held if (there, key) not in self._stock.leaving}
                free -= eviction.needed(there)
                return eviction.take(there, free), free != held

            victims, is_in_use = self._services.loop.call(take)
            try:
                gone = eviction.remove(driver, victims, even_last=not cluster)
            except SkerryError as error:
                left.append(f"the copy at {driver.name} stays: {error}")
                continue
            freed += sum(copy.size for copy in gone.values())
            if is_in_use or len(gone) < len(victims):
                why = "a job needs it" if is_in_use else "it is the only one"
                left.append(f"the copy at {driver.name} stays: {why}")
            elif cluster and not gone:
                raise NotFoundError(f"Skerry has made no copy of {reference} at {cluster}")
        if cluster and left:
            raise SkerryError(left[0])
        return {"bytes_freed": freed, "notes": left}

    def _forget(self, versions: Sequence[Version]) -> None:
        jobs, catalogue = schema.jobs, self._services.catalogue
        if theirs := [
            v for v in versions if v.user != self._caller.user and not self._caller.is_admin
        ]:
            raise ForbiddenError(f"{theirs[0]} is {theirs[0].user}'s; ask them or an admin")
        live = sa.select(jobs.c.id, jobs.c.spec).filter_by(tenant=self._tenant, is_settled=False)
        naming = re.compile("|".join(re.escape(f'"dataset:{one}') + '["/]' for one in versions))
        for row in self._services.database.rows(live.where(jobs.c.ended_at.is_(None))):
            if naming.search(json.dumps(row.spec)):
                raise SkerryError(
                    f"job {row.id} needs {versions[0].name}; wait for it or cancel it"
                )
        for version in versions:
            self._datasets.remove(version)
            catalogue.mark_used(self._tenant, version.tree, 0)

    def _from(self, name: str, source: str, shown: str) -> Version:
        tenant, catalogue, (which, path) = (
            self._tenant,
            self._services.catalogue,
            split_source(source),
        )
        match scheme_of(source):
            case "tree":
                if not catalogue.is_uploaded(tenant, which) or ".." in path.split("/"):
                    raise InvalidError(f"{source!r} has not been uploaded")
                manifest = catalogue.store(tenant).manifest(which)
            case "s3" | "hf":
                manifest, path = Origins(self._services).pin(tenant, source)
                shown = manifest.source
            case "job":
                job = find_job(self._services.database, self._caller, which)
                parts = self._services.outputs.parts(job.id)
                if path or not parts or not State(job.state).is_final:
                    lack = "a dataset is a job's whole output" if path else "it has left none"
                    raise InvalidError(f"cannot add the output of job {job.id}: {lack}")
                return version_from_output(self._services, self._caller, name, job.id, parts)
            case _:
                raise InvalidError(f"cannot add {source!r}; give a path, job:NAME, s3:// or hf://")
        return version_of(tenant, self._caller.user, name, shown or source, manifest, path)

    def _registered(self, name: str, at: Mapping[str, str]) -> Version:
        folders = {}
        for cluster, folder in at.items():
            if not folder.startswith("/") or not folder.strip("/"):
                raise InvalidError(f"write the folder in full, like {cluster}:/scratch/{name}")
            sites = self._services.fleet.named(cluster, self._caller).engine.sites
            folders[cluster] = folder.rstrip("/"), list(sites)
        manifest, places = Origins(self._services).register(self._tenant, name, folders)
        shown = ", ".join(f"{cluster}:{place['folder']}" for cluster, place in places.items())
        version = version_of(self._tenant, self._caller.user, name, shown, manifest)
        return version._replace(places=places)

    def _bounded(self, version: Version, asked: list[str] | None) -> Version:
        versions = self._datasets.where(tenant=self._tenant, name=version.name, is_removed=False)
        before = version.clusters or (versions[-1].clusters if versions else None)
        bounds = before if asked is None else sorted(set(asked)) or None
        if before and not set(bounds or [""]) <= set(before) and not self._caller.is_admin:
            raise ForbiddenError(f"only an admin may let {version.name} out of {', '.join(before)}")
        for one in (*versions, version) if bounds else ():
            held = self._stock.holders(self._stock.key_of(one))
            lies_at = {*one.places, *self._services.fleet.seen_by(self._caller).keys() & held}
            if outside := sorted(lies_at.difference(bounds or ())):
                raise InvalidError(
                    f"{version.name} lies at {outside[0]}, outside {', '.join(bounds or ())};"
                    " remove it from there first"
                )
        return version._replace(clusters=bounds)

    def _view(self, version: Version) -> View:
        stock, key, seen = (
            self._stock,
            self._stock.key_of(version),
            self._services.fleet.seen_by(self._caller),
        )
        copies = [
            {
                "cluster": cluster,
                "size": version.size,
                "folder": place["folder"] if place else None,
                "state": "ready" if stock.has(cluster, key) else "changed",
                "is_pinned": bool(copy and copy.is_pinned),
                "used_at": stock.used_at(cluster, key) or None,
            }
            for cluster in sorted(seen)
            for place, copy in [(version.places.get(cluster), stock.copies[cluster].get(key))]
            if place or copy
        ]
        moving = (self._staging.transfers.get((cluster, key)) for cluster in seen)
        shown = ("name", "source", "size", "files", "clusters", "user", "added_at")
        return {
            **{name: getattr(version, name) for name in shown},
            "version": version.number,
            "fingerprint": version.tree[:16],
            "copies": copies,
            "transfers": [transfer.view() for transfer in moving if transfer],
        }
