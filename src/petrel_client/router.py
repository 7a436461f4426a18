"""Sends each of Petrel's addresses to the storage that serves it."""

import os
from functools import cached_property
from hashlib import blake2b
from math import inf

from petrel_client import clusters
from petrel_client.clusters import Route
from petrel_client.common import exception, log
from petrel_client.common.config import Config
from petrel_client.common.io_profile import Profiler
from skerry.storage import Cache
from skerry.storage.cache.store import Lookup, Store
from skerry.storage.uri import Uri, parse_origin, split


class Router:
    def __init__(self, conf_path: Uri | None) -> None:
        # Programs build a client whether or not they will read from S3, so a missing file is an
        # error only once they do.
        self._config: Config | str
        try:
            self._config = Config(conf_path)
        except exception.ConfigFileNotFoundError as error:
            self._config = error.args[0]
        self._start()

    def __getstate__(self) -> dict[str, Config | str]:
        return {"_config": self._config}

    def __setstate__(self, state: dict[str, Config | str]) -> None:
        vars(self).update(state)
        self._start()

    def _start(self) -> None:
        self._routes: dict[str, tuple[Route, str]] = {}
        settings = self._config.default() if isinstance(self._config, Config) else None
        if settings:
            log.configure(settings)
        Profiler.configure(settings)

    def route(self, uri: Uri) -> tuple[Route, str]:
        """Return the storage, and the address as it should be given there."""
        origin, path = split(uri)
        route, prefix = self._routes.get(origin) or self._routes.setdefault(
            origin, self._open(origin)
        )
        return route, prefix + path

    def _open(self, origin: str) -> tuple[Route, str]:
        scheme, name = parse_origin(origin)
        if scheme != "s3":
            prefix = "" if not origin else "/" if scheme == "file" else f"{origin}://"
            return clusters.local_route(), prefix
        cluster = clusters.cluster_named(self._required_config(), name)
        return clusters.route_to(cluster, self._cache), f"{cluster.name}:s3://"

    def _required_config(self) -> Config:
        if isinstance(self._config, str):
            raise exception.ConfigFileNotFoundError(
                f"{self._config}, and remote addresses need it: a section for each cluster with "
                "host_base, access_key and secret_key, and default_cluster in [DEFAULT]"
            )
        return self._config

    @cached_property
    def _cache(self) -> Cache | None:
        return clusters.cache_of(self._required_config())

    @cached_property
    def _store(self) -> Store:
        if not self._cache:
            raise exception.InvalidMcUriError("mc:// needs a cache, and none is configured")
        return self._cache.open()

    def read_cache(self, uri: str) -> bytes | None:
        found = self._store.read(*_cache_names(uri), inf)
        return None if isinstance(found, Lookup) else found

    def write_cache(self, uri: str, data: bytes) -> None:
        name, key = _cache_names(uri)
        self._store.invalidate(name)
        if isinstance(lookup := self._store.read(name, key, 0), Lookup):
            self._store.write(name, key, lookup, "", data)


def is_cache_uri(uri: Uri) -> bool:
    return os.fspath(uri)[:5].lower() == "mc://"


def _cache_names(uri: str) -> tuple[bytes, bytes]:
    name = f"mc://{uri[5:]}".encode()
    return name, blake2b(name, digest_size=16).digest()
