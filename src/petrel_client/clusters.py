"""From petreloss.conf to Skerry's endpoints and cache."""

import logging
import os
from configparser import ConfigParser
from typing import Any, NamedTuple

from petrel_client.common import exception
from petrel_client.common.config import Config, Section
from skerry.storage import Cache, ConfigError, Endpoint, Storage

LOG = logging.getLogger(__name__)
_NOT_CLUSTERS = ("dfs", "cache", "mc")


class Route(NamedTuple):
    """Writes go by `cached` even where reads do not: another section may cache the same bucket."""

    usual: Storage
    cached: Storage
    direct: Storage


def local_route() -> Route:
    files = Storage(cache=False)
    return Route(files, files, files)


def cluster_named(config: Config, name: str) -> Section:
    known = ", ".join(other for other, _ in config.items() if other not in _NOT_CLUSTERS) or "none"
    name = name or config.default().get("default_cluster") or ""
    if not name:
        raise exception.NoDefaultClusterNameError(
            f"{config.path} sets no default_cluster in [DEFAULT]; set one, or write "
            f"name:s3://bucket/key (its clusters: {known})"
        )
    if name not in config:
        raise exception.InvalidClusterNameError(f"{config.path} has no [{name}], only: {known}")
    return config[name]


def route_to(cluster: Section, cache: Cache | None) -> Route:
    endpoints = {cluster.name: _endpoint(cluster)}
    direct = Storage(endpoints=endpoints, cache=False)
    cached = Storage(endpoints=endpoints, cache=cache) if cache else direct
    return Route(
        cached if _wants_cache(cluster) or _cache_forced(cluster) else direct, cached, direct
    )


def _endpoint(cluster: Section) -> Endpoint:
    if cluster.get_boolean("fake"):
        raise exception.InvalidConfigError(f"{cluster.where} fake = true is not supported")
    url = cluster["endpoint_url"]
    if "://" not in url:
        raise exception.ConfigKeyValueError(
            f"{cluster.where} the endpoint has no scheme; write https://{url} or http://{url}"
        )
    verify = cluster["verify_ssl"]
    is_flag = verify.lower() in ConfigParser.BOOLEAN_STATES or "/" not in verify
    addressing: Any = cluster.get("addressing_style", "auto")
    try:
        return Endpoint(
            url,
            cluster.get("access_key"),
            cluster.get("secret_key"),
            region=cluster.get("region_name"),
            anonymous="access_key" not in cluster,
            verify=cluster.get_boolean("verify_ssl") if is_flag else verify,
            addressing=addressing,
            attempts=max(cluster.get_int("get_retry_max"), 1),
        )
    except ConfigError as error:
        raise exception.ConfigKeyValueError(f"{cluster.where} {error}") from None


def _wants_cache(section: Section) -> bool:
    return section.get_boolean("enable_mc") or section.get_boolean("enable_cache")


def _cache_forced(section: Section) -> bool:
    """$SKERRY_CACHE serves the sections that say nothing either way."""
    silent = "enable_mc" not in section and "enable_cache" not in section
    return silent and bool(os.environ.get("SKERRY_CACHE"))


def cache_of(config: Config) -> Cache | None:
    """A job's environment knows the node better than a file that is the same everywhere."""
    if cache := Cache.from_environment():
        return cache
    if not any(_wants_cache(section) for _, section in config.items()):
        return None
    section = config.get("cache") or config.get("mc") or config.default()
    if not (place := section.get("cache_path") or _memcached_servers(section)):
        LOG.warning(
            "%s asks for a cache, but names none that is here: reading without. "
            "Set cache_path or mc_server_list_path in [cache]",
            config.path,
        )
        return None
    given = {name: section.get(f"cache_{name}") for name in ("size", "max_age")}
    try:
        return Cache(place, **{name: value for name, value in given.items() if value})
    except ConfigError as error:
        raise exception.ConfigKeyValueError(f"{section.where} {error}") from None


def _memcached_servers(section: Section) -> str | None:
    path = os.path.expanduser(section.get("mc_server_list_path") or "")
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            lines = [line.partition("#")[0].strip() for line in file]
    except OSError:
        return None
    servers = [
        ":".join(line.split()[:2]) if ":" not in line else line.split()[0] for line in lines if line
    ]
    return f"memcached://{','.join(servers)}" if servers else None
