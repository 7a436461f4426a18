"""Hosts with no scheduler and no shared folder. Each is a site of its own."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

from skerry.engines import discovery
from skerry.engines.engine import Survey
from skerry.engines.hosts import HostsEngine
from skerry.model.cluster import Cluster
from skerry.model.errors import NeedsLoginError, SkerryError
from skerry.model.room import Slot
from skerry.sites.channel import Channel
from skerry.sites.site import Site
from skerry.sites.ssh import SshSite

GLANCE = 0.5  # seconds that a survey waits for a host that was away the last time


class SshEngine(HostsEngine):
    def __init__(self, cluster: Cluster, wake: Callable[[bool], None]) -> None:
        super().__init__(cluster, wake)
        self._sites = {
            host: SshSite(host, cluster.root_at(host), host, cluster.ssh_config, cluster.name)
            for host in cluster.host_names
        }
        self._askers = ThreadPoolExecutor(len(self._sites), "survey")
        self._asked: dict[str, Future[discovery.Host]] = {}
        self._errors: dict[str, SkerryError] = {}

    @property
    def sites(self) -> Sequence[Site]:
        return list(self._sites.values())

    def site_of(self, slot: Slot) -> Site:
        return self._sites[slot.node]

    def slot_at(self, site: Site) -> Slot:
        return Slot(site.name)

    def survey(self) -> Survey:
        hosts = self._ask_hosts()
        if not hosts:
            raise max(self._errors.values(), key=lambda error: isinstance(error, NeedsLoginError))
        nodes = tuple(self._node(host, name) for name, host in hosts.items())
        runtimes = {self.images.runtime_name(self._sites[name]) for name in hosts}
        return Survey(
            nodes,
            image_runtime="" if "" in runtimes else ", ".join(sorted(runtimes)),
            free_disk=min(host.room.disk for host in hosts.values()),
            absent={name: str(error) for name, error in self._errors.items()},
        )

    def dial(self, name: str, slots: Sequence[Slot], address: str, port: int) -> Channel:
        return self._sites[slots[0].node].dial(address, port)

    def close(self) -> None:
        self._askers.shutdown(wait=False, cancel_futures=True)
        super().close()

    def _look_at(self, site: Site) -> discovery.Host:
        self.images.runtime(site)
        return discovery.Host.at(site, with_devices=site.name not in self._declared)

    def _ask_hosts(self) -> dict[str, discovery.Host]:
        """All at once. A dead host takes long to say so, and must not hold up every survey."""
        for name, site in self._sites.items():
            last = self._asked.get(name)
            if last and last.done() and not last.exception():
                self._errors.pop(name, None)  # it is back, though it may have answered late
            if not last or last.done():
                self._asked[name] = self._askers.submit(self._look_at, site)
        wait(asked for name, asked in self._asked.items() if name not in self._errors)
        wait(self._asked.values(), GLANCE if len(self._errors) < len(self._sites) else None)
        hosts = {}
        for name, asked in self._asked.items():
            if asked.done():
                try:
                    hosts[name] = asked.result()
                    self._errors.pop(name, None)
                except SkerryError as error:
                    self._errors[name] = error
        return hosts
