"""Asking for a cache."""

import os
import re
from dataclasses import dataclass
from typing import Self

from skerry.storage.cache.store import Store
from skerry.storage.errors import ConfigError

MEMCACHED = "memcached://"
SMALLEST, LARGEST = 1 << 20, 1 << 60
_QUANTITY = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]*)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in {"": 1024, "i": 1024, "ib": 1024, "b": 1000}.items()
}


def _quantity(value: float | str, units: dict[str, int], what: str) -> float:
    if not isinstance(value, str):
        return value
    found = _QUANTITY.fullmatch(value.strip().lower())
    if not found or found[2] not in units:
        raise ConfigError(f"{value!r} is not {what}")
    return float(found[1]) * units[found[2]]


def _folder(text: str) -> str:
    """Only the node knows where its disk is, so a job file has to say `$TMPDIR/cache`."""
    folder = os.path.expanduser(os.path.expandvars(text))
    if unset := re.search(r"\$\{?\w+\}?", folder):
        raise ConfigError(f"the cache's folder is {text!r}, but {unset[0]} is not set")
    return os.path.abspath(folder)


@dataclass(frozen=True, init=False)
class Cache:
    """`place` is a folder on the node's own disk, or `memcached://host:port[,host:port...]`.

    `max_age` is how long a change made by someone else may go unseen. At 0, S3 confirms every hit
    by its etag. Use "inf" for data that never changes.
    """

    place: str
    size: int
    max_age: float

    def __init__(
        self, place: str | os.PathLike[str], size: int | str = "10GiB", max_age: float | str = 0
    ) -> None:
        place = os.fspath(place)
        if not place.startswith(MEMCACHED):
            if not place or "://" in place:
                raise ConfigError(f"a cache is a folder or {MEMCACHED}host:port, not {place!r}")
            place = _folder(place)
        capacity = _quantity(size, _BYTES, "a size, such as 500MiB or 2TB")
        if not SMALLEST <= capacity <= LARGEST:
            problem = "too small; give a unit, as in 50GiB" if capacity < SMALLEST else "too large"
            raise ConfigError(f"a cache of {capacity:.0f} bytes is {problem}")
        if isinstance(max_age, str) and max_age.strip().lower() == "inf":
            max_age = float("inf")
        seconds = _quantity(max_age, _SECONDS, "a time, such as 0, 90s, 12h or inf")
        if not seconds >= 0:
            raise ConfigError(f"max_age must be 0 or more, not {max_age}")
        vars(self).update(place=place, size=int(capacity), max_age=seconds)

    @classmethod
    def from_environment(cls) -> Self | None:
        if not (place := os.environ.get("SKERRY_CACHE")):
            return None
        given = {
            name: os.environ.get(f"SKERRY_CACHE_{name.upper()}") for name in ("size", "max_age")
        }
        try:
            return cls(place, **{name: value for name, value in given.items() if value})
        except ConfigError as error:
            raise ConfigError(f"SKERRY_CACHE, _SIZE or _MAX_AGE: {error}") from None

    def open(self) -> Store:
        if self.place.startswith(MEMCACHED):
            from skerry.storage.cache.memcached import Memcached

            return Memcached(self.place.removeprefix(MEMCACHED))
        from skerry.storage.cache.folder import open_disk_cache

        return open_disk_cache(self.place, self.size)
