"""Finding the disk cache's file, and going without while the disk has no room for it."""

import errno
import logging
import os
import re
import sys

from skerry.storage.cache.disk import DiskCache
from skerry.storage.cache.store import Lookup, Store
from skerry.storage.errors import ConfigError
from skerry.storage.locks import FileLock

_NETWORK = re.compile(r"nfs|lustre|gpfs|cifs|smb|ceph|beegfs|weka|panfs|fuse\.(?!.*overlay)")

# By inode: a process must open the file once only, since closing it would drop its locks.
_files: dict[tuple[int, int], tuple[int, FileLock]] = {}
_caches: dict[int, DiskCache] = {}


def open_disk_cache(folder: str, size: int) -> Store:
    if cache := _open_if_there_is_room(folder, size):
        return cache
    logging.getLogger("skerry.storage").warning("%s is full; reading with no cache", folder)
    return _NoRoom(folder, size)


def _open_if_there_is_room(folder: str, size: int) -> DiskCache | None:
    try:
        fd, lock = _open_file(folder)
        with lock:
            if fd not in _caches:
                _caches[fd] = DiskCache(fd, lock, size)
            return _caches[fd]
    except ConfigError:
        raise
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return None
        raise ConfigError(f"cannot keep a cache in {folder}: {error.strerror}") from error


def _open_file(folder: str) -> tuple[int, FileLock]:
    if sys.platform != "linux":
        raise ConfigError("the disk cache needs Linux; use memcached here")
    os.makedirs(folder, mode=0o700, exist_ok=True)
    path = f"{folder}/skerry-cache-1-{os.geteuid()}"
    if os.path.exists(path) and (known := _files.get(_identity(os.lstat(path)))):
        return known
    if _NETWORK.match(kind := file_system_of(folder)):
        raise ConfigError(f"{folder} is on {kind}; a cache must be on the node's own disk")
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    status = os.fstat(fd)
    if status.st_uid != os.geteuid():
        os.close(fd)
        raise ConfigError(f"{path} belongs to another user; choose another folder for the cache")
    return _files.setdefault(_identity(status), (fd, FileLock(fd, 0)))


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def file_system_of(folder: str) -> str:
    device = os.stat(folder).st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    with open("/proc/self/mountinfo", errors="replace") as mounts:
        kinds = (line.split(" - ")[1].split()[0] for line in mounts if line.split()[2] == number)
        return next(kinds, "")


class _NoRoom:
    kind = "disk"

    def __init__(self, folder: str, size: int) -> None:
        self._folder, self._size = folder, size

    def read(self, name: bytes, key: bytes, max_age: float) -> Lookup:
        return Lookup(0, 0)

    def write(self, name: bytes, key: bytes, lookup: Lookup, etag: str, data: bytes) -> None: ...

    def confirm(self, name: bytes, key: bytes, lookup: Lookup) -> None: ...

    def invalidate(self, name: bytes) -> None:
        # Another process may have found room since.
        if cache := _open_if_there_is_room(self._folder, self._size):
            cache.invalidate(name)
