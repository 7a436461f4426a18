"""Picks the back end for an address. libcurl and the cache load only when one needs them."""

import os
from collections.abc import Mapping
from functools import lru_cache

from skerry.storage.backend import Backend
from skerry.storage.cache.settings import Cache
from skerry.storage.errors import ConfigError
from skerry.storage.local import JobInputs, LocalFiles
from skerry.storage.s3.endpoint import Account, Endpoint
from skerry.storage.uri import parse_origin


def open(origin: str, endpoints: Mapping[str, Endpoint], cache: Cache | None) -> Backend:
    scheme, name = parse_origin(origin)
    if scheme == "file":
        return LocalFiles()
    if scheme == "input":
        return JobInputs()
    settings = tuple(item for item in os.environ.items() if item[0].startswith(("AWS_", "SSL_")))
    try:
        account = _account(endpoints.get(name) or Endpoint(profile=name), settings)
    except ConfigError as error:
        if name in endpoints:
            raise
        known = ", ".join(filter(None, endpoints)) or "none"
        raise ConfigError(f"no endpoint {name!r} (named endpoints: {known}). {error}") from error
    if cache:
        from skerry.storage.cache.tier import CachedObjects

        return CachedObjects(name, account, cache.open(), cache.max_age)
    from skerry.storage.s3.backend import S3Objects

    return S3Objects(name, account)


@lru_cache(maxsize=64)
def _account(endpoint: Endpoint, _aws_variables: object) -> Account:
    """Reading the AWS files is slow, and people write `Storage().get(...)` in a loop."""
    return Account(endpoint)
