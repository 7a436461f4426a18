"""Lets jobs in. A set is checked, and then recorded whole or not at all."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import sqlalchemy as sa

from skerry.control.drafts import Draft
from skerry.control.images import Pins
from skerry.control.inputs import Inputs
from skerry.control.packing import Packing
from skerry.control.records import JobRecord, Replica
from skerry.control.schema.files import confined_jobs
from skerry.control.services import Services
from skerry.control.views import find_job
from skerry.model.accounts import Caller
from skerry.model.errors import InvalidError, NotFoundError
from skerry.model.fields import did_you_mean
from skerry.model.job import Job, Variant
from skerry.model.limits import MAX_REPLICAS
from skerry.model.sources import scheme_of, split_source
from skerry.scheduler import Scheduler, bundle


class Admission:
    """One submit. Until `number`, jobs of the set go by their places in it: -1, -2 and so on."""

    def __init__(
        self,
        services: Services,
        caller: Caller,
        drafts: Sequence[Draft],
        unsent: Mapping[str, int] = {},
    ) -> None:
        """`unsent` has the sizes of trees that a client which only asks has not uploaded."""
        self._unsent = unsent
        self._services, self._caller, self._drafts = services, caller, drafts
        self._places: dict[str, list[int]] = {}
        for place, draft in enumerate(drafts, 1):
            self._places.setdefault(draft.spec.name or "", []).append(-place)
        self._others = [self._check(draft) for draft in drafts]
        self._specs, self._bounds = self._pinned(self._order())
        now = time.time()
        self.jobs = [
            JobRecord(
                -place, caller.tenant, caller.user, self._resolved(place - 1, lambda i: i), now
            )
            for place in range(1, len(drafts) + 1)
        ]

    def packings(self) -> list[Packing]:
        """A service's demand is for all its roles together."""
        packings = []
        for job in self.jobs:
            roles = [role for role, _ in job.spec.members()]
            each = {
                role: Packing(job.as_role(role), self._services, self._unsent)
                for role in dict.fromkeys(roles)
            }
            packings.append(each[roles[0]])
            if job.spec.kind == "service":
                packings[-1].demand = bundle("", [each[role].demand for role in roles])
        return packings

    def divide(self, scheduler: Scheduler, packings: Sequence[Packing], is_held: bool) -> None:
        """On the loop's thread: refuse what can never run, and make each job's instances."""
        total = 0
        for draft, job, packing in zip(self._drafts, self.jobs, packings, strict=True):
            shares = dict(job.spec.placement.assign)
            pinned = [replace(packing.demand, clusters=frozenset([n])) for n in shares if shares[n]]
            for demand in (packing.demand, *pinned):
                if refusal := scheduler.refusal(demand):
                    raise draft.fault(_likely_key(draft, refusal), refusal)
            if not shares and (job.spec.num_replicas > 1 or packing.demand.strategy == "replicate"):
                shares = scheduler.divide(packing.demand, job.spec.num_replicas, time.time()) or {}
            total += sum(shares.values()) or job.spec.num_replicas
            if total > 2 * MAX_REPLICAS:
                raise draft.fault("", f"one submit may have at most {2 * MAX_REPLICAS:,} replicas")
            for replica in _replicas(job.spec, shares):
                job.add_replica(replica, is_held)

    def seal(self, secrets: Mapping[str, str], search_path: str) -> None:
        for draft, job in zip(self._drafts, self.jobs, strict=True):
            job.secrets = self._services.vault.seal(secrets_of(draft, secrets))
            job.search_path, job.work_folder = search_path, draft.work_folder

    def number(self, ids: range) -> None:
        for index, job in enumerate(self.jobs):
            job.id = ids[index]
            if self._others[index]:
                job.spec = self._resolved(
                    index, lambda other: ids[-other - 1] if other < 0 else other
                )

    def confine(self, connection: sa.Connection) -> None:
        """In the transaction that records the jobs."""
        for index, clusters in self._bounds.items():
            row = {"job": self.jobs[index].id, "clusters": clusters}
            connection.execute(confined_jobs.insert(), row)

    def _check(self, draft: Draft) -> dict[str, int]:
        """Returns the jobs that it names."""
        spec, fleet = draft.spec, self._services.fleet.seen_by(self._caller)
        placement = spec.placement
        for name in (*placement.clusters, *placement.assign, *placement.weights):
            if name not in fleet:
                hint = did_you_mean(name, fleet) or "; `skerry clusters` lists them"
                raise draft.fault("placement", f"there is no cluster {name!r}{hint}")
        for name in spec.per_cluster:  # a shared file may speak of clusters that we do not have
            if name not in fleet and (
                hint := did_you_mean(name, fleet.keys() - spec.per_cluster.keys(), 0.8)
            ):
                raise draft.fault("per_cluster", f"there is no cluster {name!r}{hint}")
        if placement.clusters and (stray := set(placement.assign) - set(placement.clusters)):
            raise draft.fault("placement", f"assign names {min(stray)!r}, and clusters does not")
        others = {name: self._find(draft, "after", name) for name in spec.after}
        for variant in spec.variants():
            for source in variant.inputs.values():
                if scheme_of(source) == "job":
                    name = split_source(source)[0]
                    others[name] = self._find(draft, "inputs", name)
        return others

    def _pinned(self, order: Sequence[int]) -> tuple[list[Job], dict[int, list[str]]]:
        """The specs with the versions of today, and the clusters that some must stay within."""
        services, specs = self._services, [draft.spec for draft in self._drafts]
        inputs = Inputs(services, self._caller, self._unsent)
        images = Pins(services.fleet.seen_by(self._caller).values())
        bounds: dict[int, list[str]] = {}

        def bounds_of(job: int) -> list[str] | None:
            return (
                bounds.get(-job - 1) if job < 0 else services.catalogue.datasets.bounds_of_job(job)
            )

        for index in order:
            draft, others = self._drafts[index], self._others[index]
            spec, within = inputs.pin(draft, {name: bounds_of(others[name]) for name in others})
            bounds |= {index: within} if within else {}
            try:
                specs[index] = images.pin(spec)
            except NotFoundError as error:
                raise draft.fault("image", str(error)) from None
        return specs, bounds

    def _find(self, draft: Draft, key: str, name: str) -> int:
        places = self._places.get(name, [])
        if len(places) > 1:
            raise draft.fault(key, f"{len(places)} jobs of this set are named {name!r}")
        try:
            return places[0] if places else find_job(self._services.database, self._caller, name).id
        except InvalidError as error:
            raise draft.fault(key, f"{error}{did_you_mean(name, self._places)}") from None

    def _order(self) -> list[int]:
        """The drafts' indices, each after those that it waits for."""
        graph = {-place: others.values() for place, others in enumerate(self._others, 1)}
        try:
            return [-place - 1 for place in TopologicalSorter(graph).static_order() if place < 0]
        except CycleError as error:
            cycle = [self._drafts[-place - 1] for place in error.args[1]]
            names = " > ".join(draft.spec.name or "" for draft in cycle)
            raise cycle[0].fault("after", f"these jobs wait for one another: {names}") from None

    def _resolved(self, index: int, to_id: Callable[[int], int]) -> Job:
        """With ids for names, and every job that it reads from under `after`."""
        spec = self._specs[index]
        ids = {name: to_id(other) for name, other in self._others[index].items()}
        changes: dict[str, object] = (
            {} if spec.name else {"name": _default_name(self._drafts[index])}
        )
        if ids:
            special = {
                name: v.model_copy(update=_inputs(v, ids)) for name, v in spec.per_cluster.items()
            }
            after = tuple(map(str, dict.fromkeys(ids.values())))
            changes |= {"after": after, "per_cluster": special, **_inputs(spec, ids)}
        return spec.model_copy(update=changes) if changes else spec


def secrets_of(draft: Draft, given: Mapping[str, str]) -> dict[str, str]:
    names = [name for variant in draft.spec.variants() for name in variant.secrets]
    if missing := [name for name in names if name not in given]:
        raise draft.fault("secrets", f"the secret {missing[0]} is not set in your environment")
    if unfit := [name for name in names if "\0" in given[name]]:
        raise draft.fault("secrets", f"the secret {unfit[0]} holds a NUL character")
    return {name: given[name] for name in names}


def _inputs(variant: Variant, ids: Mapping[str, int]) -> dict[str, dict[str, str]]:
    inputs = dict(variant.inputs)
    for name, source in inputs.items():
        if scheme_of(source) == "job":
            other, path = split_source(source)
            inputs[name] = f"job:{ids[other]}/{path}".rstrip("/")
    return {"inputs": inputs} if inputs else {}


def _replicas(spec: Job, shares: Mapping[str, int]) -> Iterator[Replica]:
    settings = spec.settings()
    clusters = [cluster for cluster, count in shares.items() for _ in range(count)]
    for number in range(len(clusters) or len(settings)):
        yield Replica(
            number, settings[number % len(settings)], clusters[number] if clusters else None
        )


def _default_name(draft: Draft) -> str:
    stem = re.sub(r"\.(ya?ml|json)$", "", draft.filename.rpartition("/")[2], flags=re.IGNORECASE)
    return "".join(one if one.isprintable() else "?" for one in stem[:200]) or "job"


def _likely_key(draft: Draft, refusal: str) -> str:
    """The line to point at."""
    hints = {"image": "image", "limit": "time_limit", "label": "placement"}
    keys = [key for word, key in hints.items() if word in refusal] + ["resources", "num_nodes"]
    return next((key for key in keys if key in draft.lines), "")
