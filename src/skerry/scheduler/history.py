"""What the past says: how long a job will run, and how much each tenant has had."""

from dataclasses import dataclass

from skerry.scheduler.policy import Policy

Family = tuple[object, ...]
NEWS = 0.2  # the weight of the latest run in a family's mean
MAX_FAMILIES = 100_000
SHORTEST = 0.01
LEAST_USE = 1.0  # accelerators; less is not worth sharing out


class RunTimes:
    """A moving mean for each family of jobs. The narrowest family that has run gives the guess."""

    def __init__(self, policy: Policy) -> None:
        self._default = policy.run_time
        self._news = policy.news
        self._means: dict[Family, tuple[float, int]] = {}

    def families(self, tenant: str, user: str, name: str, weight: float) -> tuple[Family, ...]:
        wide = ((tenant, weight), (tenant,))
        if not name:
            return ((tenant, user, weight), *wide) if user else wide
        return ((tenant, user, name, weight), (tenant, user, weight), *wide)

    def known(self, families: tuple[Family, ...]) -> tuple[Family, ...]:
        """Without a name that has not run yet, so that jobs with new names share a lane."""
        return families[1:] if len(families) == 4 and families[0] not in self._means else families

    def learn(self, families: tuple[Family, ...], run_time: float) -> None:
        for family in families:
            mean, runs = self._means.pop(family, (0.0, 0))
            self._means[family] = (
                mean + (run_time - mean) * max(self._news, 1 / (runs + 1)),
                runs + 1,
            )
        while len(self._means) > MAX_FAMILIES:
            del self._means[next(iter(self._means))]

    def predict(self, families: tuple[Family, ...], time_limit: float | None) -> float:
        for family in families:
            if known := self._means.get(family):
                guess = known[0] if time_limit is None else min(known[0], time_limit)
                return max(guess, SHORTEST)
        return time_limit or self._default


@dataclass(slots=True)
class Use:
    """Accelerators held now, and their fading mean."""

    held: float = 0.0
    mean: float = 0.0
    at: float = 0.0

    def mean_at(self, now: float, half_life: float) -> float:
        fade: float = 0.5 ** (max(now - self.at, 0) / half_life)
        return self.held + (self.mean - self.held) * fade


class FairShare:
    def __init__(self, policy: Policy) -> None:
        self._half_life = policy.share_half_life
        self._tenants: dict[str, Use] = {}
        self.weights: dict[str, float] = {}
        self._all = Use()
        self._total = LEAST_USE

    def hold(self, tenant: str, weight: float, now: float) -> None:
        """The tenant now holds this much more, or less."""
        if tenant not in self._tenants:
            self._tenants[tenant] = Use()
        for use in (self._tenants[tenant], self._all):
            use.mean, use.at = use.mean_at(now, self._half_life), max(now, use.at)
            use.held = max(use.held + weight, 0)

    def take_stock(self, now: float) -> None:
        """Shares are of this total until next time, so one tenant's start lowers no other's."""
        self._total = max(self._all.held + self._all.mean_at(now, self._half_life), LEAST_USE)

    def share(self, tenant: str, now: float) -> float:
        """Its part of what all tenants hold now and have held lately, over its weight."""
        if (use := self._tenants.get(tenant)) is None:
            return 0.0
        part = (use.held + use.mean_at(now, self._half_life)) / self._total
        return part / self.weights.get(tenant, 1.0)
