"""Which clusters could ever run a job, and why the others could not."""

from collections import Counter
from collections.abc import Collection, Iterable

from skerry.model.room import Request, Room
from skerry.model.units import counted, format_duration, format_size
from skerry.scheduler.cluster import Cluster
from skerry.scheduler.ledger import Ledger
from skerry.scheduler.nodes import Gang, bundle_of, gang_of, pools_of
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
    if shape.parts:
        return bundle_of(tuple(map(gang_on, shape.parts)))
    return gang_of(shape.request, shape.num_nodes)


def profile_key(demand: Demand) -> tuple[object, ...]:
    variants = demand.per_cluster.items()
    return (
        gang_on(demand.shape),
        _images(demand.shape),
        demand.clusters,
        demand.time_limit,
        demand.resumable,
        demand.has_secrets,
        tuple(demand.labels.items()),
        tuple(demand.weights.items()) if demand.strategy == "weighted" else None,
        tuple((name, gang_on(shape), _images(shape)) for name, shape in variants)
        if variants
        else (),
    )


def _images(shape: Shape) -> tuple[bool, ...]:
    """Whether it has one, or each of its parts."""
    if shape.parts:
        return tuple(_images(part)[0] for part in shape.parts)
    return (any(need.kind == "image" for need in shape.needs),)


def broken_term(demand: Demand, cluster: Cluster) -> str:
    """Why the job may not run there, whatever the hardware."""
    view = cluster.view
    if not view.serves(demand.tenant, demand.user):
        return "does not serve the job's tenant and user"
    if demand.has_secrets and not view.takes_secrets:
        return "is shared by several users, and takes no secrets"
    if demand.clusters is not None and view.name not in demand.clusters:
        return "is not among the job's clusters"
    if demand.strategy == "weighted" and demand.weights and not demand.weights.get(view.name):
        return "has no weight"
    for label, value in demand.labels.items():
        if view.labels.get(label) != value:
            return f"lacks the label {label}={value}"
    if view.max_time and (demand.time_limit or 0) > view.max_time and not demand.resumable:
        limit = format_duration(view.max_time)
        return f"allows at most {limit} of run time, unless the job has `resume`"
    if view.nodes is None:
        return ""  # whether it runs images is found out with its nodes
    images = _images(demand.shape_on(view.name))
    if any(images) and not view.runs_images:
        return "cannot run images"
    return "needs an image, and the job names none" if view.needs_image and not all(images) else ""


def why_never(demand: Demand, cluster: Cluster) -> str:
    """Why the job could never run there; empty if it could, or if that is not known yet."""
    if (term := broken_term(demand, cluster)) or cluster.view.nodes is None:
        return term
    gang = gang_on(demand.shape_on(cluster.name))
    return "" if cluster.ledger.portions(gang) else _too_small(gang, cluster.ledger)


def _too_small(gang: Gang, ledger: Ledger) -> str:
    if not ledger.totals:
        return "has no nodes"
    if gang.members:
        misfit = next((each for each in gang.members if not ledger.portions(each)), None)
        return _too_small(misfit, ledger) if misfit else "is too small for all of them at once"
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
    nodes: Counter[Request] = Counter()
    for shape in demand.shape.parts or (demand.shape,):
        nodes[shape.request] += shape.num_nodes
    unit = "rank" if demand.members else "node"  # a bundle's members may share nodes
    return " and ".join(f"{counted(n, unit)} with {request}" for request, n in nodes.items())


def shown_to(demand: Demand, clusters: Iterable[Cluster]) -> list[Cluster]:
    """A tenant learns nothing of the clusters of others."""
    return [cluster for cluster in clusters if cluster.view.serves(demand.tenant, demand.user)]


def refusal_text(demand: Demand, fleet: Collection[Cluster]) -> str:
    if not fleet:
        return "there is no cluster; add one with `skerry clusters add`"
    if not (clusters := shown_to(demand, fleet)):
        return f"no cluster serves tenant {demand.tenant}; an admin can add one"
    reasons = {cluster.name: why_never(demand, cluster) for cluster in clusters}
    for name in sorted((demand.clusters or set()) - reasons.keys()):
        reasons[name] = "is not a known cluster"
    too_big = any(not broken_term(demand, cluster) for cluster in clusters)
    head = f"no cluster can fit {wanted(demand)}" if too_big else "no cluster can run this job"
    width = max(map(len, reasons))
    return "\n".join([head, *(f"  {name:{width}}  {why}" for name, why in reasons.items())])
