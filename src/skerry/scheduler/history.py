"""What the past says: how long a job will run, and how much each tenant has had."""

from dataclasses import dataclass, field

from skerry.scheduler.policy import Policy

Family = tuple[object, ...]
NEWS = 0.05  # the least weight of the latest run in a family's mean
COHORT = 32  # how many of a family's latest starts tell how long its jobs run these days
PRIOR_RUNS = 2  # what the family's mean counts for beside them
MAX_FAMILIES = 100_000
SHORTEST = 0.01
LEAST_USE = 1.0  # accelerators; less is not worth sharing out


@dataclass(slots=True)
class Cohort:
    """The latest jobs of a family to start. Those that still run are evidence too."""

    runs: dict[int, tuple[float, float | None]] = field(default_factory=dict)  # start and end
    ended: int = 0
    seconds: float = 0.0  # the sum of their ends, less the sum of their starts

    def add(self, job: int, now: float) -> None:
        self.runs[job] = now, None
        self._count(now, None, +1)
        if len(self.runs) > COHORT:
            self._count(*self.runs.pop(next(iter(self.runs))), -1)

    def end(self, job: int, at: float | None) -> None:
        if job not in self.runs:
            return
        if at is None:
            self._count(*self.runs.pop(job), -1)
        else:
            self.runs[job] = self.runs[job][0], at
            self._count(0.0, at, +1)

    def mean(self, prior: float, now: float) -> float:
        """All the time that they have run, over the number that have ended."""
        seconds = self.seconds + (len(self.runs) - self.ended) * now
        return (seconds + PRIOR_RUNS * prior) / (self.ended + PRIOR_RUNS)

    def _count(self, began_at: float, ended_at: float | None, sign: int) -> None:
        self.seconds += sign * ((ended_at or 0.0) - began_at)
        self.ended += sign * (ended_at is not None)


class RunTimes:
    """A moving mean for each family of jobs. The narrowest family that has run gives the guess."""

    def __init__(self, policy: Policy) -> None:
        self._default = policy.run_time
        self._means: dict[Family, tuple[float, int]] = {}
        self._cohorts: dict[Family, Cohort] = {}
        self.version = 0  # goes up whenever a prediction may have changed

    def families(self, tenant: str, user: str, name: str, weight: float) -> tuple[Family, ...]:
        wide = ((tenant, weight), (tenant,))
        if not name:
            return ((tenant, user, weight), *wide) if user else wide
        return ((tenant, user, name, weight), (tenant, user, weight), *wide)

    def known(self, families: tuple[Family, ...]) -> tuple[Family, ...]:
        """Without a name that has not run yet, so that jobs with new names share a lane."""
        return families[1:] if len(families) == 4 and families[0] not in self._means else families

    def learn(self, families: tuple[Family, ...], run_time: float) -> None:
        self.version += 1
        for family in families:
            mean, runs = self._means.pop(family, (0.0, 0))
            self._means[family] = mean + (run_time - mean) * max(NEWS, 1 / (runs + 1)), runs + 1
        while len(self._means) > MAX_FAMILIES:
            del self._means[oldest := next(iter(self._means))]
            self._cohorts.pop(oldest, None)

    def began(self, families: tuple[Family, ...], job: int, now: float) -> None:
        self.version += 1
        if families[0] not in self._cohorts:
            self._cohorts[families[0]] = Cohort()
        self._cohorts[families[0]].add(job, now)

    def ended(self, families: tuple[Family, ...], job: int, at: float | None) -> None:
        """With no time if it was cut short."""
        if cohort := self._cohorts.get(families[0]):
            self.version += 1
            cohort.end(job, at)

    def predict(self, families: tuple[Family, ...], time_limit: float | None) -> float:
        for family in families:
            if known := self._means.get(family):
                return _bounded(known[0], time_limit)
        return time_limit or self._default

    def predict_lately(
        self, families: tuple[Family, ...], time_limit: float | None, now: float
    ) -> float:
        """Quicker to notice a sweep of long jobs, and too high while one begins: for ranking."""
        guess = self.predict(families, time_limit)
        cohort = self._cohorts.get(families[0])
        return _bounded(cohort.mean(guess, now), time_limit) if cohort else guess


def _bounded(run_time: float, time_limit: float | None) -> float:
    return max(run_time if time_limit is None else min(run_time, time_limit), SHORTEST)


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
        self._weights: dict[str, float] = {}
        self.version = 0  # goes up whenever a share may have changed
        self._all = Use()
        self._total = LEAST_USE

    def set_weight(self, tenant: str, weight: float) -> None:
        self.version += 1
        self._weights[tenant] = weight

    def hold(self, tenant: str, weight: float, now: float) -> None:
        """The tenant now holds this much more, or less."""
        self.version += 1
        if tenant not in self._tenants:
            self._tenants[tenant] = Use()
        for use in (self._tenants[tenant], self._all):
            use.mean, use.at = use.mean_at(now, self._half_life), max(now, use.at)
            use.held = max(use.held + weight, 0)

    def take_stock(self, now: float) -> None:
        """Shares are of this total until next time, so one tenant's start lowers no other's."""
        self.version += 1
        self._total = max(self._all.held + self._all.mean_at(now, self._half_life), LEAST_USE)

    def share(self, tenant: str, now: float) -> float:
        """Its part of what all tenants hold now and have held lately, over its weight."""
        if (use := self._tenants.get(tenant)) is None:
            return 0.0
        part = (use.held + use.mean_at(now, self._half_life)) / self._total
        return part / self._weights.get(tenant, 1.0)
