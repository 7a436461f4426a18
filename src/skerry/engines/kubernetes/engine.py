"""A Kubernetes namespace as an engine."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from skerry.artifacts.copies import free_disk
from skerry.engines import wrapper
from skerry.engines.engine import Engine, Finding, Launch, Poll, RefusedError, Survey, folder_of
from skerry.engines.kubernetes import checks, images, manifests
from skerry.engines.kubernetes.mirror import Mirror
from skerry.engines.kubernetes.nodes import (
    Amounts,
    Machine,
    Pool,
    needs_accelerator_nodes,
    occupant,
    surveyed,
)
from skerry.engines.kubernetes.objects import Objects
from skerry.engines.kubernetes.tracker import Tracker
from skerry.model.cluster import Cluster
from skerry.model.errors import SkerryError, UnreachableError
from skerry.model.room import Slot
from skerry.sites.channel import Channel
from skerry.sites.kubernetes import specs
from skerry.sites.kubernetes.api import Api, ApiError
from skerry.sites.kubernetes.site import KubernetesSite, kubectl_exec
from skerry.sites.kubernetes.specs import Object
from skerry.sites.kubernetes.streams import PortForward
from skerry.sites.site import Site

NEWS_SPACING = 0.05  # a burst of events wakes the server once
_HOLDS_ROOM = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"


class KubernetesEngine(Engine):
    has_queue = True
    poll_interval = 1.0
    polls_are_free = True

    def __init__(self, cluster: Cluster, wake: Callable[[bool], None]) -> None:
        super().__init__(cluster, wake)
        self.api = api = Api(cluster)
        self.objects = Objects(api)
        self._site = KubernetesSite(cluster, api)
        self._tracker = Tracker(api, cluster.gang_timeout, self._tell_soon, self._fence)
        self._machines = Mirror(api, "/api/v1/nodes", Machine.of)
        self._occupants = Mirror(api, "/api/v1/pods", occupant, fieldSelector=_HOLDS_ROOM)
        self._news_is_due = threading.Lock()

    @property
    def sites(self) -> Sequence[Site]:
        return [self._site]

    def survey(self) -> Survey:
        try:
            machines = self._usable_machines()
            if not machines:  # nothing could run Skerry's own pod
                self.api.get("/version")
                return Survey((), image_runtime="kubernetes")
            # This also proves the link, which a silent watch does not.
            disk = free_disk(self._site)
        except UnreachableError:
            self._drop_mirrors()
            raise
        nodes = surveyed(machines, self._others())
        return Survey(nodes, image_runtime="kubernetes", free_disk=disk)

    def submit(self, launch: Launch, may_exist: bool) -> str:
        api, name = self.api, launch.name
        job = api.find(api.path("jobs", name)) if may_exist else None
        if job and job["metadata"].get("labels", {}).get(manifests.SUBMISSION) != name:
            raise RefusedError(f"someone else has a Job named {name}")
        try:
            job = job or self._create(launch)
            self._tracker.expect(job)
            if launch.secrets:  # from now on it goes with the Job
                api.apply(api.path("secrets", name), manifests.secret(launch, job), "skerry")
            if launch.entry:
                api.apply(api.path("services", launch.entry), manifests.service(launch, job), name)
        except ApiError as error:
            # A conflict is our own earlier try, and a quota has room again when a job ends.
            if job or error.status == 409 or "exceeded quota" in str(error):
                raise
            raise RefusedError(f"Kubernetes refuses it: {error}") from None
        return ""

    def poll(self, site: Site) -> Poll:
        return Poll(self._tracker.poll())

    def stop(self, name: str, slots: Sequence[Slot]) -> None:
        self._delete("jobs", name)
        # Sooner than the garbage collector would, and also if someone has orphaned them.
        ours = specs.selector(manifests.labels_of(name))
        self.api.delete(self.api.path("pods"), labelSelector=ours)

    def forget(self, name: str) -> None:
        self._delete("jobs", name)
        self._delete("secrets", name)  # it has no owner if the Job was refused

    def load_image(self, reference: str) -> str:
        machines = self._usable_machines()
        nodes = images.likely_nodes(machines, surveyed(machines, self._others()), reference)
        images.pull(self.api, self.cluster, reference, nodes)
        return reference

    def beside(
        self, name: str, slots: Sequence[Slot], rank: int, command: Sequence[str], tty: bool
    ) -> list[str]:
        inside = wrapper.beside(self._site, name, rank, command)
        return kubectl_exec(self.cluster, self._pod(name, rank), inside, tty)

    def dial(self, name: str, slots: Sequence[Slot], address: str, port: int) -> Channel:
        return PortForward(self.api, self._pod(name, 0), port)

    def check(self) -> Iterator[Finding]:
        yield from checks.rights(self.api)
        yield from checks.nodes(machines := self._usable_machines())
        if machines:
            yield checks.shared_folder(self.api, self.cluster, self._site, machines)
        if self.cluster.queue:
            yield checks.queue(self.api, self.cluster.queue)

    def close(self) -> None:
        self._drop_mirrors()
        super().close()

    def _create(self, launch: Launch) -> Object:
        api, cluster, site = self.api, self.cluster, self._site
        if launch.entry:
            self._try_service(launch)
        pool = self._pool(launch)
        spec: Object = {"securityContext": self._folder_owner}
        request, count = launch.job.resources.request(), len(launch.slots)
        if not pool and needs_accelerator_nodes(self._usable_machines(), request, count):
            spec["tolerations"] = specs.tolerating(*specs.VENDOR_OF)
        job = manifests.job(launch, cluster, wrapper.command(site, "run", launch.name), pool, spec)
        settings = manifests.settings(launch, cluster)
        wrapper.write(site, launch, cluster, settings, with_secrets=False)
        if launch.secrets:
            api.apply(api.path("secrets", launch.name), manifests.secret(launch), "skerry")
        return api.create(api.path("jobs"), job)

    def _try_service(self, launch: Launch) -> None:
        """It needs its Job for an owner, and a refusal must come before that runs."""
        path = self.api.path("services", launch.entry)
        there = self.api.find(path)
        if there and manifests.ENTRY not in there["metadata"].get("labels", {}):
            raise RefusedError(f"someone else has a Service named {launch.entry}")
        self.api.apply(path, manifests.service(launch), launch.name, dryRun="All")

    def _delete(self, resource: str, name: str) -> None:
        """By label too, so never someone else's of the same name."""
        ours = specs.selector(manifests.labels_of(name))
        path = self.api.path(resource)
        self.api.delete(path, labelSelector=ours, fieldSelector=f"metadata.name={name}")

    def _usable_machines(self) -> list[Machine]:
        spec = specs.overlay(self.cluster)["spec"]
        return [machine for machine in self._machines.read() if machine.admits(spec)]

    def _others(self) -> list[tuple[str, Amounts]]:
        """Without the right to see other namespaces, jobs wait in Kubernetes and not here."""
        try:
            return self._occupants.read()
        except ApiError as error:
            if error.status != 403:
                raise
        own = self.api.path("pods")
        self._occupants = Mirror(self.api, own, occupant, fieldSelector=_HOLDS_ROOM)
        return self._occupants.read()

    def _pool(self, launch: Launch) -> Pool | None:
        if not (devices := launch.slots[0].devices):
            return None
        for machine in self._usable_machines():
            for pool in machine.pools:
                if (pool.vendor, pool.model) == (devices.vendor, devices.model):
                    return pool
        raise RefusedError(f"it no longer has a node with {devices}")

    @cached_property
    def _folder_owner(self) -> Object:
        """The folder is private, so every image runs as the user that made it."""
        match self._site.run("id -u; id -g").split():
            case [user, group] if user.isdecimal() and group.isdecimal():
                return {"runAsUser": int(user), "runAsGroup": int(group)}
        raise RefusedError("the default_image has no working `id` command")

    def _pod(self, name: str, rank: int) -> str:
        if pod := self._tracker.pod(name, rank):
            return pod
        raise SkerryError(f"rank {rank} has no running pod")

    def _fence(self, name: str) -> None:
        self._site.replace({f"{folder_of(name)}/{manifests.FENCE}": "its node is lost\n"})

    def _tell_soon(self) -> None:
        def tell() -> None:
            self._news_is_due.release()
            self.wake(True)

        if self._news_is_due.acquire(blocking=False):
            timer = threading.Timer(NEWS_SPACING, tell)
            timer.daemon = True
            timer.start()

    def _drop_mirrors(self) -> None:
        self._tracker.close()
        self._machines.drop()
        self._occupants.drop()
