"""Hosts with no scheduler of their own, where Skerry picks the nodes and the devices."""

from abc import abstractmethod
from collections.abc import Sequence
from shlex import join

from skerry.engines import processes, wrapper
from skerry.engines.engine import Engine, Launch, Poll
from skerry.model.accelerators import VENDORS
from skerry.model.room import Slot
from skerry.sites.site import Site, try_each

# A job sees the devices that it was given and no others. Some vendors' libraries read one
# another's variables, so the rest are emptied only for a job that was given none.
_NO_DEVICES = " ".join(f"{vendor.visible_devices}=" for vendor in VENDORS.values())


class HostsEngine(Engine):
    @abstractmethod
    def _known(self, launch: Launch) -> str:
        """Settings that spare the wrapper a search."""

    @abstractmethod
    def _start(self, site: Site, name: str, rank: int) -> None: ...

    def submit(self, launch: Launch, may_exist: bool) -> str:
        settings = self._known(launch) + _device_settings(launch.slots)
        for site in self.sites_of(launch.slots):
            wrapper.write(site, launch, self.cluster, settings)
        for rank, slot in enumerate(launch.slots):  # a second wrapper for a rank leaves at once
            self._start(self.site_of(slot), launch.name, rank)
        return ""

    def poll(self, site: Site) -> Poll:
        return processes.poll(site)

    def stop(self, name: str, slots: Sequence[Slot]) -> None:
        try_each(range(len(slots)), lambda r: processes.stop(self.site_of(slots[r]), name, r))

    def beside(
        self, name: str, slots: Sequence[Slot], rank: int, command: Sequence[str], tty: bool
    ) -> list[str]:
        site = self.site_of(slots[rank])
        script = join([*wrapper.command(site, "beside", name), str(rank), *command])
        return site.terminal_command(f"exec {script}", tty)


def _device_settings(slots: Sequence[Slot]) -> str:
    if not slots[0].devices:
        return f"export {_NO_DEVICES}\n"
    variable = VENDORS[slots[0].devices.vendor].visible_devices
    cases = "".join(
        f"{rank}) devices={','.join(map(str, slot.devices.ids))} ;; "
        for rank, slot in enumerate(slots)
        if slot.devices
    )
    # nvidia-smi numbers GPUs by their bus, and CUDA by their speed unless it is told.
    return f"case $rank in {cases}esac\nexport {variable}=$devices CUDA_DEVICE_ORDER=PCI_BUS_ID\n"
