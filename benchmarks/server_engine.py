"""The `skerry` command, with an engine that runs nothing in the place of the local one.

Its jobs report that they run as soon as they are handed over, and go on for good, unless their
script is `true`. So the server does all its own work for them, and no cluster's.
"""

import time

from skerry.cli.main import main
from skerry.engines import registry
from skerry.engines.engine import Engine, Poll, Sighting, Survey
from skerry.model.room import Node, Room
from skerry.sites.site import Site

CPUS_PER_NODE = 100


class MemorySite(Site):
    root = "/nowhere"

    def __init__(self, name):
        super().__init__(name, self.root)
        self.news = {}

    def connect(self):
        raise NotImplementedError

    def terminal_command(self, script, tty):
        raise NotImplementedError

    def run(self, script, patience=0):
        return ""

    def read(self, path, offset, limit):
        return b""

    def read_folder(self, path):
        return dict(self.news) if path == "news" else {}


class IdleEngine(Engine):
    def __init__(self, cluster, wake):
        super().__init__(cluster, wake)
        self._site = MemorySite(cluster.name)

    @property
    def sites(self):
        return [self._site]

    def survey(self):
        room = Room(CPUS_PER_NODE * 1000, 2**40, 2**40)
        return Survey(tuple(Node(n.name, room, room) for n in self.cluster.nodes), is_static=True)

    def submit(self, launch, may_exist):
        now = int(time.time())
        end = [f"exit {now} exit 0"] if launch.job.run == "true" else []
        self._site.news[f"{launch.name}.0"] = ["arrived 1 - 192.0.2.1 1 -", f"running {now}", *end]
        return ""

    def poll(self, site):
        return Poll({name.removesuffix(".0"): Sighting() for name in list(self._site.news)})

    def stop(self, name, slots):
        self.forget(name)

    def forget(self, name):
        self._site.news.pop(f"{name}.0", None)

    def beside(self, name, slots, rank, command, tty):
        raise NotImplementedError

    def dial(self, name, slots, address, port):
        raise NotImplementedError


if __name__ == "__main__":
    registry._ENGINES["local"] = (__name__, "IdleEngine")
    main()
