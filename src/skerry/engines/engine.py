"""What Skerry asks of an engine. Every method is safe to repeat, and may block."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from skerry.model.cluster import Cluster
from skerry.model.errors import SkerryError
from skerry.model.job import Job
from skerry.model.room import Node, Slot
from skerry.model.states import Outcome
from skerry.sites.channel import Channel
from skerry.sites.site import Site

GATE_TIMEOUT = 120


class RefusedError(SkerryError):
    """The engine will never take this job. Any other error is worth another try."""


@dataclass(frozen=True)
class Survey:
    nodes: tuple[Node, ...]
    max_time: float | None = None
    max_queued: int | None = None
    image_runtime: str = ""  # apptainer, docker, kubernetes and so on; empty if there is none
    free_disk: int | None = None
    absent: Mapping[str, str] = field(default_factory=dict)  # hosts that did not answer, and why
    is_static: bool = False  # nobody else can take its room, so this never goes stale


@dataclass(frozen=True)
class Launch:
    """One submission of one attempt. Its name is unique to it and to this installation."""

    name: str
    job: Job  # as it runs on this cluster
    slots: tuple[Slot, ...]
    variables: Mapping[str, str] = field(default_factory=dict)  # the job's own envs outrank these
    paths: Mapping[str, str] = field(default_factory=dict)  # variables for paths under the root
    code: str = ""  # the staged work folder, under the root
    image: str = ""  # as `Engine.load_image` returned it
    still_there: tuple[str, ...] = ()  # shell conditions, at the root, that a purge makes false
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    time_limit: float | None = None  # what is left of it, over all its segments
    segment: float | None = None  # it has `resume`, and must pause before it has run this long
    gate_timeout: float = GATE_TIMEOUT
    server_opens_gate: bool = False
    is_aside: bool = False  # a job's `prepare`: one node, no accelerator, and no queue to stand in
    is_one_of_many: bool = False  # its work folder had better be on the node's own disk
    prefers_its_slots: bool = False  # on other nodes it could take the room of its service's others
    entry: str = ""  # for a service's entry role: a DNS label for the cluster to know its port by

    @property
    def folder(self) -> str:
        return folder_of(self.name)

    @property
    def needs_rank_table(self) -> bool:
        return needs_rank_table(self.slots)


def needs_rank_table(slots: Sequence[Slot]) -> bool:
    return bool(slots[0].devices and slots[0].devices.vendor == "ascend")


def folder_of(name: str) -> str:
    return f"jobs/{name}"


@dataclass(frozen=True)
class Sighting:
    """What the engine says of one submission."""

    reason: str = ""  # why it waits, in the engine's words
    ended: bool = False  # nothing of it runs any more, or ever will
    outcome: Outcome | None = None  # why it ended; before it has, why it is bound to fail
    live_ranks: frozenset[int] | None = None  # where ranks end one by one


@dataclass(frozen=True)
class Poll:
    """A submission that the engine had accepted before the poll began, and omits, has ended."""

    sightings: Mapping[str, Sighting]
    boot: str = ""  # changes when the host restarts


@dataclass(frozen=True)
class Finding:
    """One thing that `skerry clusters check` tried."""

    what: str
    problem: str = ""  # empty if it works
    advice: str = ""


class Engine(ABC):
    has_queue = False  # it picks nodes itself, and a job may wait there
    poll_interval = 5.0  # seconds from one poll of a site to the next, at least
    polls_are_free = False  # it keeps a watch open, and `poll` only reads what that has seen

    def __init__(self, cluster: Cluster, wake: Callable[[bool], None]) -> None:
        """`wake` says that there may be news; `wake(True)`, that `poll` has some too."""
        self.cluster = cluster
        self.wake = wake

    @property
    @abstractmethod
    def sites(self) -> Sequence[Site]:
        """One, unless the hosts share no folder. No I/O."""

    def site_of(self, slot: Slot) -> Site:
        return self.sites[0]

    def sites_of(self, slots: Sequence[Slot]) -> list[Site]:
        return list(dict.fromkeys(map(self.site_of, slots)))

    @property
    def aside(self) -> "Engine":
        """The engine for launches that are `is_aside`, at the same sites."""
        return self

    def slot_at(self, site: Site) -> Slot:
        return Slot("")

    def check(self) -> Iterator[Finding]:
        """Try what is particular to this engine; the site and the survey have been tried."""
        yield from ()

    @abstractmethod
    def survey(self) -> Survey: ...

    @abstractmethod
    def submit(self, launch: Launch, may_exist: bool) -> str:
        """Write its files and hand it over; returns the engine's own id for it, if any.

        With `may_exist` an earlier try may have got through, so look before submitting again.
        """

    @abstractmethod
    def poll(self, site: Site) -> Poll:
        """All our submissions at the site, in one call."""

    @abstractmethod
    def stop(self, name: str, slots: Sequence[Slot]) -> None:
        """Ask for its end, whether it waits, runs or is unknown. Polls confirm the end."""

    def load_image(self, reference: str) -> str:
        """Make the image ready to run here, holding no accelerator; returns `Launch.image`."""
        raise RefusedError(f"{self.cluster.name} cannot run images")

    def has_image(self, site: Site, reference: str) -> bool:
        """Whether what `load_image` made is still there: scratch space gets purged."""
        return True

    def forget(self, name: str) -> None:  # noqa: B027 - most engines keep nothing
        """Remove what the engine still keeps of a submission that has ended."""

    @abstractmethod
    def beside(
        self, name: str, slots: Sequence[Slot], rank: int, command: Sequence[str], tty: bool
    ) -> list[str]:
        """A command for the user's terminal that runs `command` next to a running rank."""

    @abstractmethod
    def dial(self, name: str, slots: Sequence[Slot], address: str, port: int) -> Channel:
        """A connection to a port of a running rank 0, through the site's own access.

        `receive` raises `UnreachableError` once the other side has closed it.
        """

    def close(self) -> None:
        for site in self.sites:
            site.close()
