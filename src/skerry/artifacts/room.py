"""Whether a site's disk can take a transfer."""

from collections.abc import Sequence
from typing import NamedTuple

from skerry.artifacts.manifest import Totals
from skerry.model.errors import SkerryError
from skerry.model.units import counted, format_size
from skerry.sites.site import Site

DISK = "df -Pk . | tail -n 1; df -Pi . 2>/dev/null | tail -n 1"
SLACK = 2048  # what a file leaves unused of its last block, on average


class NoRoomError(SkerryError):
    def __init__(self, message: str, size: int, files: int) -> None:
        super().__init__(message)
        self.size, self.files = size, files  # how much more is needed


class Disk(NamedTuple):
    site: Site
    size: int | None  # what is free; None where the file system does not say
    files: int | None

    @classmethod
    def parse(cls, site: Site, lines: Sequence[str]) -> "Disk":
        blocks, files = (_available(line) for line in [*lines, "", ""][:2])
        return cls(site, blocks and blocks * 1024, files)

    def require(self, totals: Totals, less: int = 0) -> None:
        size, where = totals.size - less + SLACK * totals.entries, self.site
        no_room = f"no room in {where.root} at {where.name}"
        if self.size is not None and self.size < size:
            sizes = f"{format_size(size)} is needed and {format_size(self.size)} is free"
            raise NoRoomError(f"{no_room}: {sizes}", size - self.size, 0)
        if self.files is not None and self.files < totals.entries:
            counts = f"it has {counted(totals.entries, 'file')}, and {self.files:,} more fit"
            raise NoRoomError(f"{no_room}: {counts}", 0, totals.entries - self.files)


def _available(line: str) -> int | None:
    """From `df -P`: name, total, used, available. Some file systems count no files."""
    numbers = [word for word in line.partition("%")[0].split()[-4:-1] if word.isdecimal()]
    return int(numbers[2]) if len(numbers) == 3 and int(numbers[0]) else None
