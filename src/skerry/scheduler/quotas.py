"""The most accelerators that each tenant may hold, or stand in engines' queues for."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from skerry.model.accelerators import VENDORS, Accelerators
from skerry.scheduler.nodes import Pool

Amount = tuple[Pool, int]


class Quotas:
    def __init__(self) -> None:
        self.limits: dict[str, Mapping[str, int]] = {}  # by tenant, then by model or kind
        self._held: dict[str, Counter[Pool]] = {}
        self._charges: dict[str, tuple[str, Pool, int]] = {}  # by the job's key

    def charge(self, key: str, tenant: str, pool: Pool, count: int) -> None:
        """In place of what it was charged before, so a race counts once."""
        self.refund(key)
        if count:
            self._charges[key] = tenant, pool, count
            self._held.setdefault(tenant, Counter())[pool] += count

    def refund(self, key: str) -> str | None:
        """Returns the tenant, if it has a quota."""
        if key not in self._charges:
            return None
        tenant, pool, count = self._charges.pop(key)
        self._held[tenant][pool] -= count
        return tenant if tenant in self.limits else None

    def held(self, tenant: str, but_for: str) -> list[Amount]:
        amounts = list(self._held.get(tenant, {}).items())
        if own := self._charges.get(but_for):
            amounts.append((own[1], -own[2]))
        return amounts

    def exceeded(self, tenant: str, wanted: list[Amount], held: list[Amount]) -> str | None:
        """The first quota that this much more would break."""
        for name, limit in self.limits.get(tenant, {}).items():
            if (more := total(name, wanted)) and more + total(name, held) > limit:
                return name
        return None


def total(quota: str, amounts: Iterable[Amount]) -> int:
    return sum(count for pool, count in amounts if count and _counts_against(quota, pool))


@lru_cache(maxsize=4096)
def _counts_against(quota: str, pool: Pool) -> bool:
    return Accelerators.parse(f"{quota}:1").accepts(VENDORS[pool[0]].kind, pool[1])
