"""Trees whose files the store does not hold: listed once to pin them, and read when staged."""

import os
import time
from collections.abc import Iterator, Mapping

from skerry.artifacts.listings import shape
from skerry.artifacts.manifest import Manifest
from skerry.artifacts.sources import peer
from skerry.artifacts.sources.source import Source, StoreSource
from skerry.control.datasets import Place, Version
from skerry.control.services import Services
from skerry.model.errors import InvalidError
from skerry.model.sources import HubAddress, scheme_of, split_s3
from skerry.sites.site import Site


class Origins:
    """The modules for S3 and the Hub are slow to load, and most servers never need them."""

    def __init__(self, services: Services) -> None:
        self._catalogue, self._fleet = services.catalogue, services.fleet
        self._accounts = services.accounts

    def listing(self, tenant: str, uri: str) -> tuple[Manifest, str]:
        """What is at an s3:// or hf:// address now, and its path within that tree."""
        if scheme_of(uri) == "s3":
            from skerry.artifacts.sources import s3

            self._accounts.check_grant(tenant, uri)
            return s3.pin(uri), split_s3(uri)[1]
        from skerry.artifacts.sources import hub

        return hub.pin(uri, self._may_sign_in(tenant, uri)), HubAddress.parse(uri).path

    def pin(self, tenant: str, uri: str) -> tuple[Manifest, str]:
        manifest, path = self.listing(tenant, uri)
        is_hub = scheme_of(uri) == "hf"
        origin = str(HubAddress.parse(uri)._replace(revision="")) if is_hub else manifest.source
        self._catalogue.store(tenant).add_tree(manifest, origin)
        return manifest, path

    def changed(self, tenant: str, pinned: Manifest) -> list[str]:
        """The files that its address no longer has as they were."""
        return [entry.path for entry in pinned.without(self.listing(tenant, pinned.source)[0])]

    def source(self, tenant: str, uri: str) -> Source | None:
        """For a manifest's `source`. None for a tree that lies only at its places."""
        match scheme_of(uri):
            case "s3":
                from skerry.artifacts.sources.s3 import S3Source

                return S3Source(uri)
            case "hf":
                from skerry.artifacts.sources.hub import HubSource

                return HubSource(uri, self._may_sign_in(tenant, uri))
        return None if uri else StoreSource(self._catalogue.store(tenant))

    def at_places(self, places: Mapping[str, Place]) -> Iterator[peer.PeerSource]:
        for cluster, place in places.items():
            for name, seal in place["seals"].items():
                if cluster in self._fleet and (site := self._fleet[cluster].site(name)):
                    yield peer.PeerSource(cluster, site, place["folder"], "targets", seal)

    def register(
        self, tenant: str, name: str, folders: Mapping[str, tuple[str, list[Site]]]
    ) -> tuple[Manifest, dict[str, Place]]:
        """List the folder that each cluster has, at each of its sites. They must be alike.

        Folders that are like the latest version, and have not changed, are more places of it.
        """
        store, last = self._catalogue.store(tenant), self._catalogue.datasets.latest(tenant, name)
        first: tuple[str, Manifest] | None = None
        places: dict[str, Place] = {}
        for cluster, (folder, sites) in folders.items():
            places[cluster] = {"folder": folder, "seals": {}}
            for site in sites:
                manifest, seal = peer.pin(site, folder, "targets", f"at://{tenant}/{name}")
                places[cluster]["seals"][site.name] = seal
                first = first or (f"{site.name}:{folder}", manifest)
                _require_alike(*first, f"{site.name}:{folder}", manifest)
        assert first
        if last and last.places and not _has_changed(last, places):
            known = store.manifest(last.tree)
            _require_alike(str(last), known, *first)
            return known, last.places | places
        store.add_tree(first[1], first[1].source)
        return first[1], places

    def _may_sign_in(self, tenant: str, uri: str) -> bool:
        repository = HubAddress.parse(uri)._replace(revision="", path="")
        return self._accounts.is_granted(tenant, str(repository))


def version_of(
    tenant: str, user: str, name: str, source: str, manifest: Manifest, path: str = ""
) -> Version:
    size, files, _ = manifest.totals
    shown = os.fsencode(source).decode(errors="replace")
    return Version(tenant, name, shown, manifest.digest, path, size, files, {}, user, time.time())


def _has_changed(last: Version, places: Mapping[str, Place]) -> bool:
    return any(last.places.get(cluster, place) != place for cluster, place in places.items())


def _require_alike(name: str, manifest: Manifest, other_name: str, other: Manifest) -> None:
    if other is manifest:
        return
    differing = set(map(shape, manifest))
    differing.symmetric_difference_update(map(shape, other))
    if paths := sorted({one.partition(" ")[2] for one in differing}):
        more = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
        raise InvalidError(
            f"{other_name} differs from {name} in {paths[0]!r}{more};"
            " make them alike, or give it another name"
        )
