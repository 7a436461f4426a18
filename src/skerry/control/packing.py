"""What a job takes with it: its supplies, and the demand that the scheduler sees."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from skerry.artifacts.copies import Tree
from skerry.control.catalogue import TreeFacts
from skerry.control.images import ImageSupply
from skerry.control.outputs import Part
from skerry.control.preparing import Prepared
from skerry.control.records import Instance, JobRecord
from skerry.control.services import Services
from skerry.control.supplies import LastOutput, Supply
from skerry.control.trees import DatasetTree, JobOutput, LateListing, StoredTree, TreeSupply
from skerry.model.accounts import Caller
from skerry.model.job import Job
from skerry.model.sources import input_variable, scheme_of, split_s3, split_source, split_version
from skerry.scheduler import Demand, Need, Shape


@dataclass
class Luggage:
    """One variant of a job, with all that it needs at a cluster."""

    spec: Job
    supplies: list[Supply] = field(default_factory=list)
    code: str = ""  # paths are under the site's root, but for those of registered datasets
    paths: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, tuple[TreeSupply, str]] = field(default_factory=dict)  # and a path in each
    producer: str | None = None

    def shape(self) -> Shape:
        needs = {supply.need.key: supply.need for supply in self.supplies}
        return Shape(self.spec.resources.request(), self.spec.num_nodes, tuple(needs.values()))


class Packing:
    """A job's luggage for each cluster. Make it once the jobs that it reads from have ended."""

    def __init__(self, job: JobRecord, services: Services, unsent: Mapping[str, int] = {}) -> None:
        self._job, self._services, self._outputs = job, services, services.outputs
        self._caller, self._unsent = Caller(job.tenant, job.user), unsent
        spec, placement = job.spec, job.spec.placement
        self._usual = self._pack(spec)
        self._special = {cluster: self._pack(spec.on(cluster)) for cluster in spec.per_cluster}
        named = placement.clusters or [name for name, count in placement.assign.items() if count]
        self.demand = Demand(
            key="",
            shape=self._usual.shape(),
            submitted_at=job.submitted_at,
            tenant=job.tenant,
            user=job.user,
            name=spec.name or "",
            per_cluster={cluster: luggage.shape() for cluster, luggage in self._special.items()},
            clusters=frozenset(named) or None,
            labels=placement.labels,
            strategy=placement.strategy,
            weights=placement.weights,
            priority=spec.priority,
            has_secrets=any(variant.secrets for variant in spec.variants()),
            time_limit=spec.time_limit,
            resumable=spec.resume is not None,
            producer=self._usual.producer,
        )

    def luggage(self, instance: Instance, cluster: str) -> Luggage:
        luggage, last = self._special.get(cluster, self._usual), self.last_output(instance)
        paths = {
            variable: f"{supply.folder_at(cluster)}/{path}".rstrip("/")
            for variable, (supply, path) in luggage.inputs.items()
        }
        supplies = [*luggage.supplies, last] if last else luggage.supplies
        return replace(luggage, supplies=supplies, paths=luggage.paths | paths)

    def supplies(self, cluster: str) -> list[Supply]:
        return self._special.get(cluster, self._usual).supplies

    def all_supplies(self) -> list[Supply]:
        return [one for each in (self._usual, *self._special.values()) for one in each.supplies]

    def demand_of(self, instance: Instance, clusters: frozenset[str]) -> Demand:
        """`clusters` are all that the server has."""
        demand = self.demand
        allowed = (
            frozenset([instance.replica.cluster]) if instance.replica.cluster else demand.clusters
        )
        if instance.refusals:
            allowed = (clusters if allowed is None else allowed).difference(instance.refusals)
        if last := self.last_output(instance):
            ran_on = instance.submissions[-1].slots[0].devices

            def going_on(shape: Shape) -> Shape:
                # A checkpoint seldom loads on another vendor's accelerators.
                wanted = shape.request.accelerators
                same = tuple(one for one in wanted if ran_on and one.could_be_of(ran_on.vendor))
                request = replace(shape.request, accelerators=same or wanted)
                return Shape(request, shape.num_nodes, (*shape.needs, last.need))

            special = {name: going_on(shape) for name, shape in demand.per_cluster.items()}
            demand = replace(demand, shape=going_on(demand.shape), per_cluster=special)
        return replace(demand, key=instance.key, clusters=allowed, held=instance.is_held)

    def last_output(self, instance: Instance) -> LastOutput | None:
        if not instance.output:
            return None
        ended = sum(attempt.is_closed for attempt in instance.attempts)
        need = Need("input", f"output/{instance.key}/{ended}", instance.output.size, "last output")
        part = Part(instance.output, self._outputs.path(instance.job.id, instance.position))
        return LastOutput(need, self._outputs, self._job.tenant, part)

    def _pack(self, spec: Job) -> Luggage:
        services, job, luggage = self._services, self._job, Luggage(spec)
        code = self._stored("code", spec.workdir, "work folder") if spec.workdir else None
        image = ImageSupply(spec.image, job.id, services.fleet) if spec.image else None
        luggage.supplies += filter(None, [code, image])
        luggage.code = code.tree.path if code else ""
        for name, source in spec.inputs.items():
            supply, _ = luggage.inputs[input_variable(name)] = self._input(name, source)
            luggage.supplies.append(supply)
            if isinstance(supply, JobOutput):
                luggage.producer = next((part.output.cluster for part in supply.parts), None)
        if spec.prepare:
            store = services.catalogue.store(job.tenant)
            prepared = Prepared(
                spec,
                job.tenant,
                store,
                code,
                image,
                lambda: services.vault.open(job.secrets),
                job.search_path,
            )
            luggage.supplies.append(prepared)
            luggage.paths["SKERRY_PREPARED"] = prepared.path
        return luggage

    def _input(self, name: str, source: str) -> tuple[TreeSupply, str]:
        services, caller, (which, path) = self._services, self._caller, split_source(source)
        match scheme_of(source):
            case "job":
                return JobOutput(services, caller, int(which), path, name), path
            case "s3":
                path = split_s3(source)[1]
                return LateListing(services, caller, self._job.id, source, name), path
            case "dataset":
                dataset, number = split_version(which)
                datasets = services.catalogue.datasets
                [version] = datasets.where(tenant=caller.tenant, name=dataset, number=number)
                path = f"{version.path}/{path}".strip("/")
                return DatasetTree(services, caller, version, name), path
        return self._stored("input", source, name), path

    def _stored(self, kind: Literal["code", "input"], source: str, name: str) -> StoredTree:
        catalogue, digest = self._services.catalogue, split_source(source)[0]
        facts = catalogue.tree(self._job.tenant, digest) or TreeFacts(self._unsent.get(digest, 0))
        tree = Tree(catalogue.installation, kind, digest)
        return StoredTree(self._services, self._caller, tree, facts, name)
