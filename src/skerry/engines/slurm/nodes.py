"""Free room by node, from `sinfo`. No I/O."""

import re
from collections import Counter
from collections.abc import Collection
from shlex import quote

from skerry.engines.slurm import options
from skerry.model.accelerators import KINDS, vendor_of
from skerry.model.cluster import Cluster
from skerry.model.room import Devices, Node, Room

# Without a width each field is cut at 20 characters.
_SINFO = (
    "sinfo --all --Node --noheader --Format=NodeList:128,Partition:128,StateLong:64,CPUsState:64"
    ",Memory:16,AllocMem:16,Features:1024,Gres:1024,GresUsed:1024"
)
_ROW = re.compile(
    r"^(\S+) +(\S+?)\*? +(\S+) +\d+/(\d{1,9})/\d+/(\d{1,9}) +(\d{1,12}) +(\d{1,12})"
    r" +(\S+) +(\S+) *(\S*)",
    re.M | re.ASCII,
)
# A node that is powered down (~) or coming up (#) takes jobs; one that does not answer (*), none.
_USABLE = re.compile(r"(idle|mixed|allocated|completing|planned)[+~#%!-]*")
_GRES = re.compile(r"(\w+):(?:(.*):)?(\d{1,4})", re.ASCII)


def command(cluster: Cluster) -> str:
    if not (excluded := options.value(cluster, "--exclude", "-x")):
        return _SINFO
    return f"scontrol show hostnames {quote(excluded)} | sed 's/^/excluded /'; {_SINFO}"


def parse(
    output: str, cluster: Cluster, partitions: Collection[str], disk: int
) -> tuple[Node, ...]:
    """Those that the cluster's jobs can get."""
    constraint = options.value(cluster, "--constraint", "-C")
    excluded = set(re.findall(r"^excluded (\S+)$", output, re.M))
    every, suited = {}, {}
    for row in _ROW.findall(output):
        name, partition, state, idle, cpus, memory, taken, features, gres, in_use = row
        if partition in partitions and name not in excluded:
            have, size = _counts(gres), int(memory) * options.MIB
            total = Room(int(cpus) * 1000, size, disk, _devices(have))
            left = max(size - int(taken) * options.MIB, 0)
            free = Room(int(idle) * 1000, left, disk, _devices(have - _counts(in_use)))
            every[name] = Node(name, total, free if _USABLE.fullmatch(state) else Room())
            if options.satisfies(features.split(","), constraint):
                suited[name] = every[name]
    # A feature that no node has may mean something to a site's plug-in. If not, sbatch says so.
    return tuple((suited or every).values())


def _counts(gres: str) -> Counter[tuple[str, str]]:
    """From text like `gpu:a100:4(S:0-1),npu:8` or `gpu:(null):2(IDX:0,3)`."""
    counts: Counter[tuple[str, str]] = Counter()
    for entry in re.sub(r"\([^)]*\)", "", gres).split(","):
        if (match := _GRES.fullmatch(entry.replace(":no_consume", ""))) and match[1] in KINDS:
            counts[match[1], match[2] or ""] += int(match[3])
    return counts


def _devices(counts: Counter[tuple[str, str]]) -> tuple[Devices, ...]:
    return tuple(
        Devices(vendor_of(model, kind).name, model, tuple(range(count)))
        for (kind, model), count in counts.items()
        if count
    )
