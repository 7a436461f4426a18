"""This machine, as one discovered node or as several declared ones."""

import itertools
import os
import random
import socket
import sys
import time
from collections.abc import Callable, Sequence
from functools import cached_property

from skerry.engines import discovery, processes, wrapper
from skerry.engines.engine import Launch, RefusedError, Survey
from skerry.engines.hosts import HostsEngine
from skerry.engines.shell_text import assignments
from skerry.model.cluster import Cluster
from skerry.model.room import Slot
from skerry.sites.channel import Channel, SocketChannel
from skerry.sites.local import LocalSite, ordinary_environment
from skerry.sites.site import Site

PORTS = range(15000, 29000)  # below those that the kernel hands out
# A job binds its port a while after it was found free, so no port is offered twice in a row.
_ports = itertools.islice(itertools.cycle(PORTS), random.randrange(len(PORTS)), None)


class LocalEngine(HostsEngine):
    def __init__(self, cluster: Cluster, wake: Callable[[bool], None]) -> None:
        super().__init__(cluster, wake)
        assert cluster.root
        self._site = LocalSite(cluster.name, cluster.root)
        self._spawner = processes.Spawner(on_exit=lambda: wake(False))
        self._environment = ordinary_environment()
        # For the job alone: each of the wrapper's programs would spend a fifth of its time on it.
        self._language = f"LANG={self._environment.pop('LANG')}"

    @property
    def sites(self) -> Sequence[Site]:
        return [self._site]

    def survey(self) -> Survey:
        host = discovery.Host.at(self._site, with_devices=not self.cluster.nodes)
        nodes = tuple(self._node(host, name) for name in self._declared or [socket.gethostname()])
        runtime = self.images.runtime_name(self._site)
        return Survey(
            nodes, image_runtime=runtime, free_disk=host.room.disk, is_static=not host.gpus
        )

    def dial(self, name: str, slots: Sequence[Slot], address: str, port: int) -> Channel:
        return SocketChannel.to(address, port)

    def close(self) -> None:
        self._spawner.close()
        super().close()

    def _known(self, launch: Launch) -> str:
        more = "".join(f",{_free_port()}" for _ in launch.job.port_variables)
        return self._of_this_machine + assignments(port=_free_port(), more_ports=more)

    def _start(self, site: Site, name: str, rank: int) -> None:
        self._spawner.spawn([*wrapper.command(site, "run", name), str(rank)], self._environment)

    @cached_property
    def _of_this_machine(self) -> str:
        reset = "--default-signal=INT,QUIT"
        reset = self._site.run(f"! env {reset} true || printf %s {reset}")
        settings = assignments(address="127.0.0.1", launcher=f"env {reset} {self._language}")
        if sys.platform != "linux":
            return settings
        return settings + assignments(
            interface="lo",
            booted_at=round(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)),
            is_subreaper="1" if os.path.exists("/proc/thread-self/children") else "",
        )


def _free_port() -> int:
    for port in itertools.islice(_ports, len(PORTS)):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise RefusedError("this machine has no free port for MASTER_PORT")
