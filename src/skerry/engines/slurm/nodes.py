"""Free room by node, from `sinfo`. No I/O."""

import re
from collections import Counter
from collections.abc import Collection

from skerry.model.accelerators import KINDS, vendor_of
from skerry.model.room import Devices, Node, Room

MIB = 1024**2
# Without a width each field is cut at 20 characters.
COMMAND = (
    "sinfo --all --Node --noheader --Format=NodeList:128,Partition:128,StateLong:64,CPUsState:64"
    ",Memory:16,AllocMem:16,Gres:1024,GresUsed:1024"
)
_ROW = re.compile(
    r"^(\S+) +(\S+?)\*? +(\S+) +\d+/(\d+)/\d+/(\d+) +(\d+) +(\d+) +(\S+) *(\S*)", re.M | re.ASCII
)
# A node that is powered down (~) or coming up (#) takes jobs; one that does not answer (*), none.
_USABLE = re.compile(r"(idle|mixed|allocated|completing|planned)[+~#%!-]*")
_GRES = re.compile(r"(\w+):(?:(.*):)?(\d{1,4})", re.ASCII)


def parse(output: str, partitions: Collection[str], disk: int) -> tuple[Node, ...]:
    nodes = {}
    for name, partition, state, idle, cpus, memory, taken, gres, in_use in _ROW.findall(output):
        if partition in partitions:
            have, size = _counts(gres), int(memory) * MIB
            total = Room(int(cpus) * 1000, size, disk, _devices(have))
            left = max(size - int(taken) * MIB, 0)
            free = Room(int(idle) * 1000, left, disk, _devices(have - _counts(in_use)))
            nodes[name] = Node(name, total, free if _USABLE.fullmatch(state) else Room())
    return tuple(nodes.values())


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
