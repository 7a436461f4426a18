"""The login node as a plain host: images are pulled there, and `prepare` runs there."""

from collections.abc import Callable, Sequence

from skerry.engines.engine import Survey
from skerry.engines.hosts import HostsEngine
from skerry.model.cluster import Cluster
from skerry.model.room import Slot
from skerry.sites.channel import Channel, SocketChannel
from skerry.sites.local import LocalSite
from skerry.sites.site import Site
from skerry.sites.ssh import SshSite


class LoginNode(HostsEngine):
    def __init__(self, cluster: Cluster, wake: Callable[[bool], None]) -> None:
        super().__init__(cluster, wake)
        name, root = cluster.name, cluster.root_at()
        self._site = (
            SshSite(name, root, cluster.ssh, cluster.ssh_config, name)
            if cluster.ssh
            else LocalSite(name, root)
        )

    @property
    def sites(self) -> Sequence[Site]:
        return [self._site]

    def survey(self) -> Survey:
        return Survey(())  # it has no room for jobs

    def dial(self, name: str, slots: Sequence[Slot], address: str, port: int) -> Channel:
        if isinstance(self._site, SshSite):
            return self._site.dial(address, port)
        return SocketChannel.to(address, port)
