"""What the profile knows of one operation on one back end."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

Key = TypeVar("Key")

READS = ("get", "get_many", "read")


@dataclass
class Figures:
    """`histogram[n]` counts the hits that took under 2**n nanoseconds, and at least half that."""

    hits: int = 0
    misses: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    bytes: int = 0
    seconds: float = 0.0  # that callers waited, summed over threads and processes
    histogram: Counter[int] = field(default_factory=Counter)
    callers: int = 0  # the most threads and processes that were alive at once

    @property
    def total(self) -> int:
        return self.hits + self.misses + self.errors.total()

    def __add__(self, other: "Figures") -> "Figures":
        return Figures(
            self.hits + other.hits,
            self.misses + other.misses,
            self.errors + other.errors,
            self.bytes + other.bytes,
            self.seconds + other.seconds,
            self.histogram + other.histogram,
            self.callers + other.callers,
        )

    def quantile(self, share: float) -> float | None:
        """Seconds within which that share of the hits ended, interpolated in its bucket."""
        wanted = share * self.histogram.total()
        for bucket, count in sorted((+self.histogram).items()):
            if wanted <= count:
                return float(2 ** (bucket - 1 + wanted / count)) / 1e9
            wanted -= count
        return None

    def to_json(self) -> dict[str, Any]:
        histogram = {str(bucket): count for bucket, count in sorted(self.histogram.items())}
        return vars(self) | {"errors": dict(self.errors), "histogram": histogram}


def sum_by_key(pairs: Iterable[tuple[Key, Figures]]) -> dict[Key, Figures]:
    sums: dict[Key, Figures] = {}
    for key, figures in pairs:
        sums[key] = sums[key] + figures if key in sums else figures
    return sums


def format_size(size: float, gap: str = " ") -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if size < 1024 or unit == "PiB":
            break
        size /= 1024
    return f"{size:.1f}{gap}{unit}"


def format_duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= length:
            return f"{seconds / length:.1f} {unit}"
    return "0 s"
