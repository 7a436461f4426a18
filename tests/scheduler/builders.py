"""Short ways to write clusters and jobs."""

from skerry.model.accelerators import Accelerators, vendor_of
from skerry.model.room import Devices, Node, Request, Room
from skerry.model.units import GIB
from skerry.scheduler import ClusterView, Demand, Need, Scheduler, Shape, Start

GB, TB = 10**9, 10**12
CODE = Need("code", "code", 1000)


def room(gpus=8, cpus=64, gib=256, model="A100"):
    devices = (Devices(vendor_of(model).name, model, tuple(range(gpus))),) if gpus else ()
    return Room(cpus * 1000, gib * GIB, 0, devices)


def cluster(name, nodes=1, gpus=8, cpus=64, gib=256, model="A100", free=None, **terms):
    """`free` is the accelerators that others leave on each node."""
    total = room(gpus, cpus, gib, model)
    left = total if free is None else room(free, cpus, gib, model)
    return ClusterView(name, tuple(Node(f"n{i}", total, left) for i in range(nodes)), **terms)


def shape(accelerators="gpu:1", nodes=1, cpus=1, gib=0, needs=()):
    wanted = tuple(map(Accelerators.parse, accelerators.split()))
    return Shape(Request(cpus * 1000, gib * GIB, 0, wanted), nodes, tuple(needs))


def job(key, accelerators="gpu:1", nodes=1, cpus=1, gib=0, needs=(), at=0.0, on=None, **terms):
    clusters = frozenset(on.split()) if on else None
    return Demand(key, shape(accelerators, nodes, cpus, gib, needs), at, clusters=clusters, **terms)


def scheduler_with(*views, **options):
    scheduler = Scheduler(**options)
    for view in views:
        scheduler.set_cluster(view)
    return scheduler


def put(scheduler, name, *needs):
    for need in needs:
        scheduler.set_copy(name, need.key, need.size, ready=True)


def submit(scheduler, *demands, now=0.0):
    for demand in demands:
        scheduler.enqueue(demand)
    return step(scheduler, now)


def step(scheduler, now):
    """Decide, start what has room, and tell it in words: `start a east`, `stand a hpc`."""
    told = []
    for decision in scheduler.decide(now):
        verb = type(decision).__name__.lower()
        if isinstance(decision, Start) and decision.waits:
            verb = "stand"
        elif isinstance(decision, Start):
            scheduler.started(decision.key, decision.cluster, now)
        told.append(f"{verb} {decision.key} {decision.cluster}")
    return told


def finish(scheduler, key, now):
    scheduler.finish(key, now, succeeded=True)
    return step(scheduler, now)


def free_devices(scheduler, name):
    nodes = scheduler.free_room(name)
    return [sum(len(devices.ids) for devices in node.free.devices) for node in nodes]
