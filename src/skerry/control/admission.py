"""Lets jobs in. A set is checked, and then recorded whole or not at all."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from skerry.control.packing import Packing
from skerry.control.records import Instance, JobRecord, Replica
from skerry.control.services import Caller, Services
from skerry.control.views import find_job
from skerry.model.errors import InvalidError
from skerry.model.fields import did_you_mean
from skerry.model.job import Job, Variant
from skerry.model.limits import MAX_REPLICAS
from skerry.model.sources import scheme_of, split_source
from skerry.scheduler import Scheduler

# Keys and sources of the job file that this version reads, and cannot yet carry out.
_UNSUPPORTED_KEYS = ("publish", "prepare", "image")
_UNSUPPORTED_SOURCES = ("dataset", "s3", "hf")


@dataclass
class Draft:
    """A job as a client sends it, with what is needed to point at a line of its file."""

    spec: Job
    filename: str = ""
    lines: Mapping[str, int] = field(default_factory=dict)  # of its keys; "" is its first line
    work_folder: str | None = None

    def fault(self, key: str, problem: str) -> InvalidError:
        line = self.lines.get(key) or self.lines.get("")
        return InvalidError(f"{self.filename}:{line}: {problem}" if line else problem)


class Admission:
    """One submit. Until `record`, jobs of the set go by their places in it: -1, -2 and so on."""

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
        self._refuse_cycles()
        now = time.time()
        self.jobs = [
            JobRecord(
                -place, caller.tenant, caller.user, self._resolved(place - 1, lambda i: i), now
            )
            for place in range(1, len(drafts) + 1)
        ]

    def packings(self) -> list[Packing]:
        services = self._services
        return [
            Packing(job, services.catalogue, services.outputs, self._unsent) for job in self.jobs
        ]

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

    def record(
        self, key: str, files: Mapping[str, str], secrets: Mapping[str, str], search_path: str
    ) -> None:
        ledger, vault = self._services.ledger, self._services.vault
        for draft, job in zip(self._drafts, self.jobs, strict=True):
            job.secrets = vault.seal(secrets_of(draft, secrets))
            job.search_path, job.work_folder = search_path, draft.work_folder
        with self._services.database.write() as connection:
            ids = ledger.take_ids(connection, len(self.jobs))
            for index, job in enumerate(self.jobs):
                job.id = ids[index]
                if self._others[index]:
                    job.spec = self._resolved(
                        index, lambda other: ids[-other - 1] if other < 0 else other
                    )
            ledger.add(connection, self.jobs, key, files)

    def _check(self, draft: Draft) -> dict[str, int]:
        """Returns the jobs that it names."""
        spec, fleet = draft.spec, self._services.fleet
        placement = spec.placement
        for name in (*placement.clusters, *placement.assign, *placement.weights):
            if name not in fleet:
                hint = did_you_mean(name, fleet.names) or "; `skerry clusters` lists them"
                raise draft.fault("placement", f"there is no cluster {name!r}{hint}")
        for name in spec.per_cluster:  # a shared file may speak of clusters that we do not have
            if name not in fleet and (
                hint := did_you_mean(name, fleet.names - set(spec.per_cluster), 0.8)
            ):
                raise draft.fault("per_cluster", f"there is no cluster {name!r}{hint}")
        if placement.clusters and (stray := set(placement.assign) - set(placement.clusters)):
            raise draft.fault("placement", f"assign names {min(stray)!r}, and clusters does not")
        others = {name: self._find(draft, "after", name) for name in spec.after}
        for variant in spec.variants():
            if unsupported := [key for key in _UNSUPPORTED_KEYS if getattr(variant, key)]:
                raise draft.fault(
                    unsupported[0], f"this version cannot run a job with {unsupported[0]!r}"
                )
            if variant.workdir:
                self._check_tree(draft, "workdir", variant.workdir)
            for source in variant.inputs.values():
                if scheme_of(source) == "job":
                    name = split_source(source)[0]
                    others[name] = self._find(draft, "inputs", name)
                else:
                    self._check_tree(draft, "inputs", source)
                if ".." in split_source(source)[1].split("/"):
                    raise draft.fault("inputs", f"{source!r} leads out of its folder")
        return others

    def _check_tree(self, draft: Draft, key: str, source: str) -> None:
        scheme = scheme_of(source)
        if scheme in _UNSUPPORTED_SOURCES:
            raise draft.fault(key, f"this version cannot read {source!r}; give a path or job:NAME")
        if scheme != "tree":
            raise draft.fault(key, f"{source!r} is neither a path nor a source that Skerry knows")
        digest, catalogue = split_source(source)[0], self._services.catalogue
        if digest not in self._unsent and not catalogue.tree(self._caller.tenant, digest):
            raise draft.fault(key, f"{source!r} has not been uploaded")

    def _find(self, draft: Draft, key: str, name: str) -> int:
        places = self._places.get(name, [])
        if len(places) > 1:
            raise draft.fault(key, f"{len(places)} jobs of this set are named {name!r}")
        try:
            return places[0] if places else find_job(self._services.database, self._caller, name).id
        except InvalidError as error:
            raise draft.fault(key, f"{error}{did_you_mean(name, self._places)}") from None

    def _refuse_cycles(self) -> None:
        graph = {-place: others.values() for place, others in enumerate(self._others, 1) if others}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = [self._drafts[-place - 1] for place in error.args[1]]
            names = " > ".join(draft.spec.name or "" for draft in cycle)
            raise cycle[0].fault("after", f"these jobs wait for one another: {names}") from None

    def _resolved(self, index: int, to_id: Callable[[int], int]) -> Job:
        """With ids for names, and every job that it reads from under `after`."""
        spec = self._drafts[index].spec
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
    return stem[:200] or "job"


def _likely_key(draft: Draft, refusal: str) -> str:
    """The line to point at."""
    hints = {"image": "image", "limit": "time_limit", "label": "placement"}
    keys = [key for word, key in hints.items() if word in refusal] + ["resources", "num_nodes"]
    return next((key for key in keys if key in draft.lines), "")
