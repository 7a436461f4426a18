"""Checks copies, and removes what nothing needs. Each call blocks."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from shlex import join
from threading import Thread
from typing import Any

import sqlalchemy as sa
from blake3 import blake3

from skerry.artifacts import copies
from skerry.artifacts.archive import HardLink
from skerry.artifacts.copies import Tree
from skerry.artifacts.drafts import removal
from skerry.artifacts.manifest import DIGEST, Manifest
from skerry.artifacts.sources.peer import PeerSource
from skerry.control.catalogue import KEPT_FOR
from skerry.control.datasets import Version
from skerry.control.driver import Driver
from skerry.control.origins import Origins
from skerry.control.schema.files import trees
from skerry.control.services import Services
from skerry.control.staging import Staging
from skerry.control.stock import MADE_THERE
from skerry.engines.images import folder_of_image
from skerry.model.accounts import Caller
from skerry.model.errors import SkerryError, UnreachableError
from skerry.model.sources import scheme_of
from skerry.sites.site import LONG_PATIENCE, Site

log = logging.getLogger(__name__)
View = dict[str, Any]
DAY = 86400.0
FIRST_ROUND = 300.0  # seconds after a start; a personal server seldom lives for a day


class Upkeep:
    def __init__(self, services: Services, staging: Staging) -> None:
        self._services, self._loop, self._catalogue = services, services.loop, services.catalogue
        self._staging, self._stock = staging, staging.stock

    def start(self) -> None:
        Thread(target=self._daily, name="upkeep", daemon=True).start()

    def collect(self, tenants: Iterable[str], drivers: Iterable[Driver], idle_for: float) -> View:
        """Remove the copies that were not used for so long, and what no tree in the store holds."""
        freed, notes = {}, []
        for driver in drivers:
            try:
                freed[driver.name] = self._clear(driver, time.time() - idle_for)
                freed[driver.name] += self._clear_made(driver, idle_for)
            except SkerryError as error:
                notes.append(f"cannot clean {driver.name}: {error}")
        in_store = 0
        for tenant in tenants:
            try:
                in_store += self._catalogue.sweep(tenant)
            except SkerryError as error:
                notes.append(f"cannot clean the store: {error}")
        total = in_store + sum(freed.values())
        return {"bytes_freed": total, "store": in_store, "clusters": freed, "notes": notes}

    def verify(self, caller: Caller, reference: str, by_reading: bool) -> list[View]:
        """A copy that is found damaged is mended before its next use."""
        version = self._catalogue.datasets.find(caller.tenant, reference)[-1]
        findings = []
        for where, cluster, check in self._checks(caller, version, by_reading):
            try:
                problem, state = check(), "damaged"
            except UnreachableError as error:
                problem, state = str(error), "unreachable"
            except SkerryError as error:
                problem, state = str(error), "damaged"
            if problem and cluster and state == "damaged":
                self._loop.call(partial(self._stock.doubt, cluster, self._stock.key_of(version)))
            finding = {"dataset": str(version), "where": where, "problem": problem}
            findings.append(finding | {"state": state if problem else "ok"})
        return findings

    def _checks(
        self, caller: Caller, version: Version, by_reading: bool
    ) -> Iterator[tuple[str, str | None, Callable[[], str]]]:
        store, origins = self._catalogue.store(caller.tenant), Origins(self._services)
        manifest, tree = store.manifest(version.tree), Tree.at(self._stock.key_of(version))
        if not manifest.source:
            yield "the server's store", None, lambda: _some(store.damaged(manifest), "lost")
        elif scheme_of(manifest.source) != "at":
            changed = partial(origins.changed, caller.tenant, manifest)
            yield manifest.source, None, lambda: _some(changed(), "changed")
        for place in origins.at_places(version.places):
            yield place.site.name, place.cluster, partial(_check_place, place)
        is_read = by_reading and not manifest.source  # only the store's digests are of content
        for driver in self._services.fleet.seen_by(caller).values():
            if driver.name in self._stock.holders(tree.path):
                for site in driver.engine.sites:
                    check = partial(_check_copy, site, tree, manifest if is_read else None)
                    yield site.name, driver.name, check

    def _clear(self, driver: Driver, before: float) -> int:
        stock, eviction, cluster = self._stock, self._staging.eviction, driver.name
        strays = {tree.path for site in driver.present_sites() for tree in self._found_at(site)}

        def choose() -> tuple[dict[str, Any], set[str]]:
            busy = eviction.needed(cluster)
            busy |= {
                key for there, key in (*self._staging.transfers, *stock.leaving) if there == cluster
            }
            old = [
                key
                for key, copy in stock.trees(cluster).items()
                if key not in busy and not copy.is_pinned and stock.used_at(cluster, key) < before
            ]
            # Two clusters may share one root, so a stray is what none of them knows.
            moving = {key for _, key in self._staging.transfers}
            unknown = {key for key in strays - busy - moving if not stock.holders(key)}
            stock.leaving.update((cluster, key) for key in unknown)
            return eviction.take(cluster, old), unknown

        victims, unknown = self._loop.call(choose)
        try:
            gone = eviction.remove(driver, victims)
            for site in driver.present_sites():
                copies.remove(site, map(Tree.at, unknown))
        finally:
            self._loop.call(lambda: stock.leaving.difference_update((cluster, k) for k in unknown))
        return sum(copy.size for copy in gone.values())

    def _clear_made(self, driver: Driver, idle_for: float) -> int:
        """Prepared folders and image files. Another server with this root may use the same ones,
        so the site's own record of their last use must agree.
        """
        stock, cluster, before = self._stock, driver.name, time.time() - idle_for

        def choose() -> dict[str, str]:
            busy = self._staging.eviction.needed(cluster)
            busy.update(key for _, key in self._staging.transfers)
            made = {
                (there, key): folder_of_image(copy.handle) if copy.handle else key
                for there in stock.neighbours(cluster)
                for key, copy in stock.copies[there].items()
                if key.startswith(MADE_THERE)
            }
            kept = {made[at] for at in made if at[1] in busy or stock.used_at(*at) >= before}
            old = {key: one for (there, key), one in made.items() if there == cluster}
            old = {key: folder for key, folder in old.items() if folder not in kept}
            for key in old:
                stock.drop(cluster, key)
                stock.leaving.add((cluster, key))
            return old

        old, freed = self._loop.call(choose), 0
        try:
            for site in driver.present_sites() if old else ():
                freed += _remove_idle(site, set(old.values()), idle_for)
        finally:
            self._loop.call(lambda: stock.leaving.difference_update((cluster, k) for k in old))
        return freed

    def _found_at(self, site: Site) -> Iterator[Tree]:
        """Ours alone, whole or begun. A dead server, or a removed cluster's entry, leaves some."""
        owner = self._catalogue.installation
        for path in site.run(f"echo trees/{owner}/*/* drafts/{owner}/*").split():
            if digest := DIGEST.search(path):
                yield Tree(owner, "code" if "/code" in path else "input", digest[0])

    def _daily(self) -> None:
        mark = self._catalogue.folder / ".swept"
        while True:
            time.sleep(FIRST_ROUND)
            with suppress(FileNotFoundError):
                if time.time() - mark.stat().st_mtime < DAY:
                    continue
            try:
                rows = self._services.database.rows(sa.select(trees.c.tenant).distinct())
                well = [one for one in self._services.fleet if one.health()[0] == "ready"]
                for note in self.collect([row.tenant for row in rows], well, KEPT_FOR)["notes"]:
                    log.warning("%s", note)
                mark.parent.mkdir(exist_ok=True)
                mark.touch()
            except Exception:
                log.exception("cannot remove unused files")  # the next round tries again


def _remove_idle(site: Site, folders: Collection[str], idle_for: float) -> int:
    """Returns the bytes freed."""
    idle = f"-mmin +{idle_for // 60:.0f}" if idle_for >= 60 else ""
    found = f"find {join(folders)} -prune {idle} -exec du -sk {{}} + 2>/dev/null; true"
    lines = (line.partition("\t") for line in site.run(found, LONG_PATIENCE).splitlines())
    sizes = {one: int(size) for size, _, one in lines if one in folders and size.isdecimal()}
    if sizes:
        site.remove(*(f"{folder}.done" for folder in sizes), *sizes)
    return 1024 * sum(sizes.values())


def _check_place(place: PeerSource) -> str:
    place.check()
    return ""


def _check_copy(site: Site, tree: Tree, manifest: Manifest | None) -> str:
    if not copies.is_intact(site, tree):
        return "files were changed or removed since it was staged"
    wrong = []
    files = {entry.path: entry for entry in manifest or () if entry.is_file}
    for entry, chunks in PeerSource("", site, tree.path, "writes").members(files.values()):
        hasher = blake3()
        for chunk in chunks:
            hasher.update(chunk)
        if not isinstance(entry, HardLink) and hasher.hexdigest() != files[entry.path].content:
            wrong.append(entry.path)
    site.run(removal(tree.path, wrong))  # which its seal then shows
    return _some(wrong, "wrong")


def _some(paths: list[str], state: str) -> str:
    more = f" and {len(paths) - 1:,} more are" if len(paths) > 1 else " is"
    return f"{paths[0]!r}{more} {state}" if paths else ""
