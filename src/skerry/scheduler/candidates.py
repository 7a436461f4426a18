"""Which clusters could ever run a job, and why the others could not."""

from collections.abc import Iterable

from skerry.model.room import Room
from skerry.model.units import counted, format_duration, format_size
from skerry.scheduler.cluster import Cluster
from skerry.scheduler.ledger import Ledger
from skerry.scheduler.nodes import Gang, gang_of, pools_of
from skerry.scheduler.values import Demand, Shape


class Profile:
    """The candidates of all the jobs that ask the same of a cluster, the cheapest first."""

    def __init__(self, example: Demand) -> None:
        self.example = example
        self.gang = gang_on(example.shape)
        self.gangs: dict[Cluster, Gang] = {}
        self.engines = 0  # how many of them have a queue
        self.unseen = False  # a cluster that has not answered yet may turn out to be one

    def survey(self, clusters: Iterable[Cluster]) -> None:
        self.gangs, self.unseen = {}, False
        for cluster in clusters:
            if broken_term(self.example, cluster):
                continue
            shape = self.example.per_cluster.get(cluster.name)
            gang = gang_on(shape) if shape else self.gang
            if cluster.view.nodes is None:
                self.unseen = True
            elif cluster.ledger.portions(gang):
                self.gangs[cluster] = gang
        self.engines = sum(cluster.has_queue for cluster in self.gangs)


def gang_on(shape: Shape) -> Gang:
    return gang_of(shape.request, shape.num_nodes)


def profile_key(demand: Demand) -> tuple[object, ...]:
    variants = demand.per_cluster.items()
    return (
        gang_on(demand.shape),
        _has_image(demand.shape),
        demand.clusters,
        demand.time_limit,
        tuple(demand.labels.items()),
        tuple(demand.weights.items()) if demand.strategy == "weighted" else None,
        tuple((name, gang_on(shape), _has_image(shape)) for name, shape in variants)
        if variants
        else (),
    )


def _has_image(shape: Shape) -> bool:
    return bool(shape.needs) and any(need.kind == "image" for need in shape.needs)


def broken_term(demand: Demand, cluster: Cluster) -> str:
    """Why the job may not run there, whatever the hardware."""
    view = cluster.view
    if demand.clusters is not None and view.name not in demand.clusters:
        return "is not among the job's clusters"
    if demand.strategy == "weighted" and demand.weights and not demand.weights.get(view.name):
        return "has no weight"
    for label, value in demand.labels.items():
        if view.labels.get(label) != value:
            return f"lacks the label {label}={value}"
    if view.max_time is not None and (demand.time_limit or 0) > view.max_time:
        return f"allows at most {format_duration(view.max_time)} of run time"
    if view.nodes is None:
        return ""  # whether it runs images is found out with its nodes
    if _has_image(demand.shape_on(view.name)):
        return "" if view.runs_images else "cannot run images"
    return "needs an image, and the job names none" if view.needs_image else ""


def why_never(demand: Demand, cluster: Cluster) -> str:
    """Why the job could never run there; empty if it could, or if that is not known yet."""
    if (term := broken_term(demand, cluster)) or cluster.view.nodes is None:
        return term
    gang = gang_on(demand.shape_on(cluster.name))
    return "" if cluster.ledger.portions(gang) else _too_small(gang, cluster.ledger)


def _too_small(gang: Gang, ledger: Ledger) -> str:
    if not ledger.totals:
        return "has no nodes"
    portions = ledger.alternatives(gang)
    if not portions:
        models = sorted({_model(each) for total in ledger.totals for each in pools_of(total)})
        return f"has {' and '.join(models)} only" if models else "has no accelerators"
    if most := max(map(ledger.nodes_that_cover, portions)):
        return f"has only {counted(most, 'such node')}"
    portion = portions[0]

    def devices(total: Room) -> int:
        return len(pools_of(total).get(portion.pool, ()))

    builds = [total for total in ledger.totals if devices(total) >= portion.devices]
    if not builds:
        return f"has {_model(portion.pool)}, at most {max(map(devices, ledger.totals))} on a node"
    where = f"a node with {_model(portion.pool)}" if portion.devices else "a node"
    if (most := max(total.millicpus for total in builds)) < portion.millicpus:
        return f"has at most {counted(most / 1000, 'CPU')} on {where}"
    if (most := max(total.memory for total in builds)) < portion.memory:
        return f"has at most {format_size(most)} of memory on {where}"
    if (most := max(total.disk for total in builds)) < portion.disk:
        return f"has at most {format_size(most)} of disk on {where}"
    return "has no node with all of that at once"


def _model(pool: tuple[str, str]) -> str:
    return pool[1] or f"{pool[0]} devices"


def wanted(demand: Demand) -> str:
    return f"{counted(demand.shape.num_nodes, 'node')} with {demand.shape.request}"


def refusal_text(demand: Demand, clusters: list[Cluster]) -> str:
    if not clusters:
        return "there is no cluster; add one with `skerry clusters add`"
    reasons = {cluster.name: why_never(demand, cluster) for cluster in clusters}
    for name in sorted((demand.clusters or set()) - reasons.keys()):
        reasons[name] = "is not a known cluster"
    too_big = any(not broken_term(demand, cluster) for cluster in clusters)
    head = f"no cluster can fit {wanted(demand)}" if too_big else "no cluster can run this job"
    width = max(map(len, reasons))
    return "\n".join([head, *(f"  {name:{width}}  {why}" for name, why in reasons.items())])
