"""What a job takes with it: its supplies, and the demand that the scheduler sees."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from blake3 import blake3

from skerry.artifacts.copies import Tree
from skerry.control.catalogue import Catalogue
from skerry.control.outputs import Outputs, Part
from skerry.control.records import Instance, JobRecord
from skerry.control.supplies import JobOutput, LastOutput, StoredTree, Supply
from skerry.model.job import Job
from skerry.model.sources import input_variable, scheme_of, split_source
from skerry.scheduler import Demand, Need, Shape


@dataclass
class Luggage:
    """One variant of a job, with all that it needs at a cluster."""

    spec: Job
    supplies: list[Supply] = field(default_factory=list)
    code: str = ""  # paths are under the site's root
    paths: dict[str, str] = field(default_factory=dict)
    producer: str | None = None

    def shape(self) -> Shape:
        needs = {supply.need.key: supply.need for supply in self.supplies}
        return Shape(self.spec.resources.request(), self.spec.num_nodes, tuple(needs.values()))


class Packing:
    """A job's luggage for each cluster. Make it once the jobs that it reads from have ended."""

    def __init__(
        self, job: JobRecord, catalogue: Catalogue, outputs: Outputs, unsent: Mapping[str, int] = {}
    ) -> None:
        self._unsent = unsent
        self._job, self._catalogue, self._outputs = job, catalogue, outputs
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
            time_limit=spec.time_limit,
            resumable=spec.resume is not None,
            producer=self._usual.producer,
        )

    def luggage(self, instance: Instance, cluster: str) -> Luggage:
        luggage = self._special.get(cluster, self._usual)
        if last := self.last_output(instance):
            return replace(luggage, supplies=[*luggage.supplies, last])
        return luggage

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
        luggage = Luggage(spec)
        if spec.workdir:
            tree = Tree("code", split_source(spec.workdir)[0])
            luggage.supplies.append(self._stored(tree, "work folder"))
            luggage.code = tree.path
        for name, source in spec.inputs.items():
            which, path = split_source(source)
            supply: StoredTree | JobOutput
            if scheme_of(source) == "tree":
                supply = self._stored(Tree("input", which), name)
            else:
                supply = self._output_of(int(which), path, name)
                luggage.producer = next((part.output.cluster for part in supply.parts), None)
            luggage.supplies.append(supply)
            luggage.paths[input_variable(name)] = f"{supply.tree.path}/{path}".rstrip("/")
        return luggage

    def _stored(self, tree: Tree, name: str) -> StoredTree:
        facts = self._catalogue.tree(self._job.tenant, tree.digest)
        size, origin = (
            (facts.size, facts.origin) if facts else (self._unsent.get(tree.digest, 0), "")
        )
        need = Need(tree.kind, tree.path, size, name)
        store = self._catalogue.store(self._job.tenant)
        return StoredTree(need, tree, store, origin and f"{tree.kind}/{origin}")

    def _output_of(self, job_id: int, path: str, name: str) -> JobOutput:
        parts = self._outputs.parts(job_id)
        contents = [(part.prefix, part.output.digest or part.path) for part in parts]
        tree = Tree("input", blake3(ascii([contents, path]).encode()).hexdigest())
        need = Need("input", tree.path, sum(part.output.size for part in parts), name)
        return JobOutput(need, tree, self._outputs, self._job.tenant, parts, path)
