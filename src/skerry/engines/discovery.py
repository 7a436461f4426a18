"""What a host has, by asking its shell: the same script serves this machine and ssh hosts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from skerry.engines import vendor_tools
from skerry.engines.vendor_tools import Device
from skerry.model.accelerators import Accelerators, vendor_of
from skerry.model.cluster import DeclaredNode
from skerry.model.room import Devices, Node, Room
from skerry.sites.site import Site

SCRIPT = """\
unset OMP_NUM_THREADS OMP_THREAD_LIMIT
echo "cpus $(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)"
awk '/^MemTotal:/ { printf "memory %.0f\\n", $2 * 1024 }' /proc/meminfo 2>/dev/null ||
    echo "memory $(sysctl -n hw.memsize)"
for limit in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
    [ ! -r $limit ] || echo "memory $(cat $limit)"
done
df -Pk . | awk 'NR == 2 { printf "disk %.0f\\n", $4 * 1024 }'
"""


@dataclass(frozen=True)
class Host:
    room: Room  # without devices
    gpus: tuple[Device, ...]

    @classmethod
    def parse(cls, output: str) -> "Host":
        said: dict[str, list[str]] = defaultdict(list)
        for key, _, value in (line.partition(" ") for line in output.splitlines()):
            said[key].append(value.strip())

        def least(key: str) -> int:
            return min((int(value) for value in said[key] if value.isdecimal()), default=0)

        room = Room(least("cpus") * 1000, least("memory"), least("disk"))
        return cls(room, vendor_tools.parse(said))

    @classmethod
    def at(cls, site: Site, with_devices: bool) -> "Host":
        return cls.parse(site.run(SCRIPT + (vendor_tools.SCRIPT if with_devices else "")))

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


def _by_model(devices: Iterable[Device]) -> tuple[Devices, ...]:
    ids: dict[tuple[str, str], list[int]] = defaultdict(list)
    for device in devices:
        ids[device.vendor, device.model].append(device.index)
    return tuple(Devices(*kind, tuple(indexes)) for kind, indexes in ids.items())
