"""A cache in memcached, shared by nodes.

An object's generation and entries live on one server, picked by its name. There is no failing over
to another, which would miss the invalidations. A generation that was evicted is replaced by a new
random one, so eviction can only cost hits.
"""

import logging
import os
import struct
import threading
import time
from hashlib import blake2b
from typing import Any
from urllib.parse import urlsplit
from zlib import crc32

from skerry.storage.cache.store import Lookup
from skerry.storage.errors import CacheError, ConfigError

try:
    from pymemcache import Client, MemcacheError
except ImportError as error:
    raise ConfigError("a memcached cache needs pymemcache: pip install pymemcache") from error

_PREAMBLE = struct.Struct("<QdH")  # generation, when S3 last vouched for it, etag length
_LARGEST_ENTRY = (1 << 20) - 1024  # memcached's default limit, less the key and preamble
_TIMEOUT, _REST_AFTER_FAILURE = 1.0, 10.0
_UNKNOWN = -1
_FAILURES = (OSError, MemcacheError)


class _Server:
    def __init__(self, address: str) -> None:
        try:
            parts = urlsplit(f"//{address.strip()}")
            self.address = (parts.hostname or "").encode("idna").decode(), parts.port or 11211
        except ValueError:
            parts = None
        if not parts or not parts.hostname:
            raise ConfigError(f"{address!r} is not a memcached server's host:port")
        self.name = address.strip()
        self.resting_until = 0.0
        self._mine = threading.local()

    def connection(self) -> Any:
        mine = self._mine
        if getattr(mine, "pid", None) != os.getpid():
            options = {"no_delay": True, "default_noreply": False}
            mine.client = Client(
                self.address, connect_timeout=_TIMEOUT, timeout=_TIMEOUT, **options
            )
            mine.pid = os.getpid()
        return mine.client

    def ask(self, command: str, *arguments: object) -> Any:
        client = self.connection()
        # Taken away during the command: after an interruption its answer would go to the next.
        self._mine.pid = None
        answer = getattr(client, command)(*arguments)
        self._mine.pid = os.getpid()
        return answer

    def rest(self, error: Exception) -> None:
        if not self.resting_until:
            message = "memcached at %s: %s; reading from S3 until it answers"
            logging.getLogger("skerry.storage").warning(message, self.name, error)
        self.resting_until = time.monotonic() + _REST_AFTER_FAILURE


class Memcached:
    kind = "memcached"

    def __init__(self, addresses: str) -> None:
        self._servers = [_Server(address) for address in sorted(addresses.rstrip("/").split(","))]

    def _server(self, name: bytes) -> _Server:
        return self._servers[crc32(name) % len(self._servers)]

    def read(self, name: bytes, key: bytes, max_age: float) -> bytes | Lookup:
        now, server = time.time(), self._server(name)
        if time.monotonic() < server.resting_until:
            return Lookup(_UNKNOWN, now)
        generation_key, entry_key = _generation_key(name), _entry_key(key)
        try:
            found = server.ask("get_many", [generation_key, entry_key])
            if (token := found.get(generation_key)) is None:
                server.ask("add", generation_key, os.urandom(8))
                token = server.ask("get", generation_key)
        except _FAILURES as error:
            server.rest(error)
            return Lookup(_UNKNOWN, now)
        generation = int.from_bytes(token[:8]) if token else _UNKNOWN
        if len(entry := found.get(entry_key, b"")) < _PREAMBLE.size:
            return Lookup(generation, now)
        written_in, vouched_at, etag_length = _PREAMBLE.unpack_from(entry)
        data: bytes = entry[_PREAMBLE.size + etag_length :]
        # Another node's clock may be a little ahead of ours.
        if written_in == generation and abs(now - vouched_at) < max_age:
            return data
        etag = entry[_PREAMBLE.size : _PREAMBLE.size + etag_length].decode("latin1")
        return Lookup(generation, now, etag if etag.isprintable() else "", data)

    def write(self, name: bytes, key: bytes, lookup: Lookup, etag: str, data: bytes) -> None:
        tag, server = etag.encode("latin1"), self._server(name)
        if lookup.generation == _UNKNOWN or len(tag) > 512 or len(data) > _LARGEST_ENTRY:
            return
        entry = b"".join([_PREAMBLE.pack(lookup.generation, lookup.began, len(tag)), tag, data])
        try:
            server.ask("set", _entry_key(key), entry)
        except OSError as error:
            server.rest(error)
        except MemcacheError:
            return  # too large for this server, or it is out of memory

    def confirm(self, name: bytes, key: bytes, lookup: Lookup) -> None:
        self.write(name, key, lookup, lookup.etag, lookup.data)

    def invalidate(self, name: bytes) -> None:
        server = self._server(name)
        for last_try in (False, True):  # the first may find that an idle connection was closed
            try:
                server.ask("delete", _generation_key(name))
            except _FAILURES as error:
                if last_try:
                    raise CacheError(f"memcached at {server.name}: {error!r}") from error
            else:
                return


def _generation_key(name: bytes) -> str:
    return f"skerry1g{blake2b(name, digest_size=16).hexdigest()}"


def _entry_key(key: bytes) -> str:
    return f"skerry1e{key.hex()}"
