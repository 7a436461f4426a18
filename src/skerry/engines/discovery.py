"""What a host has, by asking its shell: the same script serves this machine and ssh hosts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from skerry.model.accelerators import Accelerators, vendor_of
from skerry.model.cluster import DeclaredNode
from skerry.model.room import Devices, Node, Room

# A display takes a little of a GPU's memory, and a container hides others' processes.
BUSY_MEMORY_SHARE = 0.1

SCRIPT = """\
echo "cpus $(unset OMP_NUM_THREADS OMP_THREAD_LIMIT; nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)"
awk '/^MemTotal:/ { printf "memory %.0f\\n", $2 * 1024 }' /proc/meminfo 2>/dev/null ||
    echo "memory $(sysctl -n hw.memsize)"
for limit in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
    [ ! -r $limit ] || echo "memory $(cat $limit)"
done
df -Pk . | awk 'NR == 2 { printf "disk %.0f\\n", $4 * 1024 }'
"""
NVIDIA_SCRIPT = """\
if command -v nvidia-smi >/dev/null; then
    ask() { nvidia-smi "$1" --format=csv,noheader,nounits 2>/dev/null; }
    ask --query-gpu=index,uuid,memory.used,memory.total,name | sed 's/^/gpu /'
    ask --query-compute-apps=gpu_uuid | sed 's/^/computing /'
fi
"""


@dataclass(frozen=True)
class Gpu:
    index: int
    model: str
    is_busy: bool


@dataclass(frozen=True)
class Host:
    room: Room  # without devices
    gpus: tuple[Gpu, ...]

    @classmethod
    def parse(cls, output: str) -> "Host":
        said: dict[str, list[str]] = defaultdict(list)
        for key, _, value in (line.partition(" ") for line in output.splitlines()):
            said[key].append(value.strip())

        def least(key: str) -> int:
            return min((int(value) for value in said[key] if value.isdecimal()), default=0)

        gpus = []
        for line in said["gpu"]:
            match [field.strip() for field in line.split(",", 4)]:
                case [index, uuid, used, total, model] if index.isdecimal():
                    is_measured = used.isdecimal() and total.isdecimal()
                    is_full = is_measured and int(used) > BUSY_MEMORY_SHARE * int(total)
                    is_busy = is_full or uuid in said["computing"]
                    gpus.append(Gpu(int(index), model.removeprefix("NVIDIA "), is_busy))
        return cls(Room(least("cpus") * 1000, least("memory"), least("disk")), tuple(gpus))

    def discovered(self, name: str) -> Node:
        idle = [gpu for gpu in self.gpus if not gpu.is_busy]
        total, free = (replace(self.room, devices=_by_model(gpus)) for gpus in (self.gpus, idle))
        return Node(name, total, free)

    def declared(self, node: DeclaredNode) -> Node:
        room = Room(
            round(node.cpus * 1000) if node.cpus else self.room.millicpus,
            node.memory or self.room.memory,
            node.disk or self.room.disk,
            numbered(node.accelerators),
        )
        return Node(node.name, room, room)


def numbered(groups: Iterable[Accelerators]) -> tuple[Devices, ...]:
    """Each vendor's devices count from 0."""
    devices: list[Devices] = []
    for group in groups:
        vendor = vendor_of(group.model, group.kind).name
        first = sum(len(earlier.ids) for earlier in devices if earlier.vendor == vendor)
        devices.append(Devices(vendor, group.model, tuple(range(first, first + group.count))))
    return tuple(devices)


def _by_model(gpus: Iterable[Gpu]) -> tuple[Devices, ...]:
    ids: dict[str, list[int]] = defaultdict(list)
    for gpu in gpus:
        ids[gpu.model].append(gpu.index)
    return tuple(Devices("nvidia", model, tuple(indexes)) for model, indexes in ids.items())
