"""Hosts with no scheduler of their own, where Skerry picks the nodes and the devices."""

from collections.abc import Callable, Mapping, Sequence
from shlex import join

from skerry.engines import processes, wrapper
from skerry.engines.discovery import Host
from skerry.engines.engine import Engine, Launch, Poll
from skerry.engines.images import Images
from skerry.model.accelerators import VENDORS
from skerry.model.cluster import Cluster
from skerry.model.errors import UnreachableError
from skerry.model.room import Node, Slot
from skerry.sites.site import Site, try_each

# A job sees the devices that it was given and no others. Some vendors' libraries read one
# another's variables, so the rest are emptied only for a job that was given none.
NO_DEVICES = f"export {' '.join(f'{vendor.visible_devices}=' for vendor in VENDORS.values())}\n"


class HostsEngine(Engine):
    def __init__(self, cluster: Cluster, wake: Callable[[bool], None]) -> None:
        super().__init__(cluster, wake)
        self.images = Images(cluster)
        self._declared = {node.name: node for node in cluster.nodes}
        self._npus: dict[str, list[int]] = {}  # the physical ids that each host last showed

    def _node(self, host: Host, name: str) -> Node:
        if name in self._declared:
            return host.declared(self._declared[name])
        self._npus[name] = sorted(one.index for one in host.gpus if one.vendor == "ascend")
        return host.discovered(name)

    def _known(self, launch: Launch) -> str:
        """Settings that spare the wrapper a search."""
        return ""

    def _start(self, site: Site, name: str, rank: int) -> None:
        processes.start(site, name, rank)

    def submit(self, launch: Launch, may_exist: bool) -> str:
        settings = self._known(launch) + _device_settings(launch.slots, self._npus)

        def start_at(site: Site) -> None:
            with site.together():
                self.images.write(site, launch, settings)
                for rank, slot in enumerate(launch.slots):
                    if self.site_of(slot) is site:  # a second wrapper for a rank leaves at once
                        self._start(site, launch.name, rank)

        try_each(self.sites_of(launch.slots), start_at)
        return ""

    def load_image(self, reference: str) -> str:
        at_each(self.sites, lambda site: self.images.load(site, reference))
        return reference

    def has_image(self, site: Site, reference: str) -> bool:
        return self.images.has(site, reference)

    def poll(self, site: Site) -> Poll:
        return processes.poll(site)

    def stop(self, name: str, slots: Sequence[Slot]) -> None:
        try_each(range(len(slots)), lambda r: processes.stop(self.site_of(slots[r]), name, r))

    def beside(
        self, name: str, slots: Sequence[Slot], rank: int, command: Sequence[str], tty: bool
    ) -> list[str]:
        site = self.site_of(slots[rank])
        script = join(wrapper.beside(site, name, rank, command))
        return site.terminal_command(f"exec {script}", tty)


def at_each(sites: Sequence[Site], action: Callable[[Site], object]) -> None:
    """Side by side. A host that is away is passed over: the check before a launch sees its lack."""
    away: dict[Site, UnreachableError] = {}

    def unless_away(site: Site) -> None:
        try:
            action(site)
        except UnreachableError as error:
            away[site] = error

    try_each(sites, unless_away)
    if len(away) == len(sites):
        raise away[sites[0]]


def _device_settings(slots: Sequence[Slot], npus: Mapping[str, list[int]]) -> str:
    if not slots[0].devices:
        return NO_DEVICES
    vendor, cases = VENDORS[slots[0].devices.vendor], ""
    for rank, slot in enumerate(slots):
        ids = slot.devices.ids if slot.devices else ()
        # Ascend's variable counts a host's NPUs from 0, though a container may hold 4 and 5 alone.
        there = npus.get(slot.node, []) if vendor.name == "ascend" else []
        numbers = [there.index(one) if one in there else one for one in ids]
        cases += f"{rank}) devices={_listed(ids)} {vendor.visible_devices}={_listed(numbers)} ;; "
    # nvidia-smi numbers GPUs by their bus, and CUDA by their speed unless it is told.
    exported = f"{vendor.visible_devices} CUDA_DEVICE_ORDER=PCI_BUS_ID"
    return f"case $rank in {cases}esac\nexport {exported}\n"


def _listed(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))
