"""A cache on the node's disk, shared by its processes: one file, used as a ring.

    header | generations | index | ring of entries

Entries are appended at a head that only grows, and the oldest are overwritten, so the file cannot
outgrow its size and there is nothing to evict. A hit takes no lock: find the slot, `pread` the
bytes, and check that the head has not come round to them meanwhile.

A writer moves the head, then writes the bytes, then the slot, which has a checksum. So if it is
killed or the disk is full, at any point, no slot leads to bytes that are not all there. That order
holds in the page cache but not across a power cut, so the file is emptied after a restart.
"""

import contextlib
import fcntl
import logging
import mmap
import os
import struct
import time
from zlib import crc32

from skerry.storage.cache.store import Lookup
from skerry.storage.locks import FileLock

_HEADER = struct.Struct("<QQ48s")  # head, size, boot id
_GENERATIONS_AT = 64
# key, position, generation, when S3 last vouched for it, data length, etag length; then a checksum
_SLOT = struct.Struct("<16sQQdIH")
_SLOT_SIZE = _SLOT.size + 4
_WHOLE_SLOT = crc32(crc32(b"").to_bytes(4, "little"))  # any bytes and their own CRC have this CRC
_BUCKET_SIZE = 16 * _SLOT_SIZE
_BYTES_PER_BUCKET, _MOST_BUCKETS = 32 << 10, 1 << 21
_LARGEST_ENTRY = 1 << 30

log = logging.getLogger("skerry.storage")


class DiskCache:
    kind = "disk"

    def __init__(self, fd: int, lock: FileLock, size: int) -> None:
        self._fd, self._lock = fd, lock
        with lock:
            self._adopt_or_create(size)

    def _adopt_or_create(self, size: int) -> None:
        with open("/proc/sys/kernel/random/boot_id", "rb") as file:
            boot = file.read().ljust(48)
        header = os.pread(self._fd, _HEADER.size, 0).ljust(_HEADER.size, b"\0")
        _, old_size, old_boot = _HEADER.unpack(header)
        keep = old_boot == boot and (old_size == size or self._others_have_it_open())
        if keep and old_size != size:
            log.warning("the cache is in use with a size of %d bytes, which it keeps", old_size)
            size = old_size
        self._buckets = min(size // _BYTES_PER_BUCKET, _MOST_BUCKETS)
        self._generation_count = max(self._buckets, 4096)
        self._index_at = _GENERATIONS_AT + 8 * self._generation_count
        self._ring_at = self._index_at + self._buckets * _BUCKET_SIZE
        self._ring_size = size - self._ring_at
        if not keep:
            self._start_empty(_HEADER.pack(0, size, boot))
        fcntl.flock(self._fd, fcntl.LOCK_SH)
        self._map = mmap.mmap(self._fd, self._ring_at)
        self._head = memoryview(self._map)[:8].cast("Q")
        self._generations = memoryview(self._map)[_GENERATIONS_AT : self._index_at].cast("Q")

    def _start_empty(self, header: bytes) -> None:
        os.ftruncate(self._fd, 0)
        try:
            # Touching a mapped hole on a full disk is a SIGBUS.
            os.posix_fallocate(self._fd, 0, self._ring_at)
        except OSError:
            os.ftruncate(self._fd, 0)  # give back what little room there was
            raise
        os.pwrite(self._fd, header, 0)

    def _others_have_it_open(self) -> bool:
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False

    def _bucket(self, key: bytes) -> int:
        return self._index_at + crc32(key) % self._buckets * _BUCKET_SIZE

    def _find(self, key: bytes) -> tuple[bytes, int, int, float, int, int] | None:
        bucket = self._bucket(key)
        at = self._map.find(key, bucket, bucket + _BUCKET_SIZE)
        if at < 0:
            return None
        slot = self._map[at : at + _SLOT_SIZE]
        if crc32(slot) != _WHOLE_SLOT or not slot.startswith(key):
            return None
        return _SLOT.unpack_from(slot)

    def _read_ring(self, position: int, length: int) -> bytes | None:
        try:
            data = os.pread(self._fd, length, self._ring_at + position % self._ring_size)
        except OSError:
            return None
        intact = len(data) == length and self._head[0] - position <= self._ring_size
        return data if intact else None

    def read(self, name: bytes, key: bytes, max_age: float) -> bytes | Lookup:
        now = time.time()
        generation = self._generations[crc32(name) % self._generation_count]
        if slot := self._find(key):
            _, position, written_in, vouched_at, length, etag_length = slot
            if (data := self._read_ring(position, length)) is not None:
                if written_in == generation and 0 <= now - vouched_at < max_age:
                    return data
                if etag := self._read_etag(position, length, etag_length):
                    return Lookup(generation, now, etag, data)
        return Lookup(generation, now)

    def _read_etag(self, position: int, length: int, etag_length: int) -> str:
        return (self._read_ring(position + length, etag_length) or b"").decode("latin1")

    def write(self, name: bytes, key: bytes, lookup: Lookup, etag: str, data: bytes) -> None:
        tag = etag.encode("latin1") if len(etag) < 1024 else b""
        length = len(data) + len(tag)
        if length > min(self._ring_size // 4, _LARGEST_ENTRY):
            return
        with self._lock, contextlib.suppress(OSError):
            position = self._head[0]
            if (room := self._ring_size - position % self._ring_size) < length:
                position += room
            self._head[0] = position + length
            offset = self._ring_at + position % self._ring_size
            if os.pwritev(self._fd, [data, tag], offset) == length:
                self._write_slot(key, position, lookup, len(data), len(tag))

    def confirm(self, name: bytes, key: bytes, lookup: Lookup) -> None:
        with self._lock:
            if slot := self._find(key):
                _, position, _, _, length, etag_length = slot
                if self._read_etag(position, length, etag_length) == lookup.etag:
                    self._write_slot(key, position, lookup, length, etag_length)

    def _write_slot(self, key: bytes, position: int, lookup: Lookup, *lengths: int) -> None:
        bucket = self._bucket(key)
        slots = range(bucket, bucket + _BUCKET_SIZE, _SLOT_SIZE)
        at = self._map.find(key, slots.start, slots.stop)
        if at not in slots:
            at = min(slots, key=self._slot_end)
        fields = _SLOT.pack(key, position, lookup.generation, lookup.began, *lengths)
        self._map[at : at + _SLOT_SIZE] = fields + crc32(fields).to_bytes(4, "little")

    def _slot_end(self, at: int) -> int:
        """Where the slot's entry ends: 0 for an empty slot, and lowest for the oldest."""
        _, position, _, _, length, etag_length = _SLOT.unpack_from(self._map, at)
        return int(position + length + etag_length)

    def invalidate(self, name: bytes) -> None:
        self._generations[crc32(name) % self._generation_count] = int.from_bytes(os.urandom(8))
