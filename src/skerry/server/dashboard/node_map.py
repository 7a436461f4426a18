"""Clusters as they are drawn: their nodes, and who has each device."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from skerry.control.driver import Driver
from skerry.control.records import JobRecord, Phase, Submission
from skerry.model.room import Node, Room
from skerry.server.context import Call

SURVEY_INTERVAL = 15.0  # an open page must not keep a login node busy


class Use(NamedTuple):
    used: float
    total: float


class Block(NamedTuple):
    """Neighbouring devices that are used alike."""

    use: str  # free, job, busy, other (not through Skerry, or down), unknown
    job: JobRecord | None
    model: str
    ids: list[int]


class Standing(NamedTuple):
    """What one attempt holds now."""

    job: JobRecord
    submission: Submission

    @property
    def accelerators(self) -> int:
        return sum(len(slot.devices.ids) for slot in self.submission.slots if slot.devices)


@dataclass
class ClusterMap:
    driver: Driver
    nodes: Sequence[Node]
    tenant: str  # whose jobs may be named
    standing: list[Standing] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.name, self.type = self.driver.name, self.driver.cluster.type
        self.state, self.reason = self.driver.health()
        self.is_known = self.state in ("ready", "draining")
        self.absent: Mapping[str, str] = self.driver.survey.absent if self.driver.survey else {}

    @cached_property
    def models(self) -> dict[str, Use]:
        """By accelerator model."""
        total = _by_model([node.total for node in self.nodes])
        free = _by_model([node.free for node in self.nodes])
        return {model: Use(total[model] - free[model], total[model]) for model in sorted(total)}

    @cached_property
    def cpus(self) -> Use:
        total = sum(node.total.millicpus for node in self.nodes)
        return Use((total - sum(node.free.millicpus for node in self.nodes)) / 1000, total / 1000)

    @property
    def accelerators(self) -> Use:
        uses = self.models.values()
        return Use(sum(use.used for use in uses), sum(use.total for use in uses))

    def load(self, node: Node) -> Use:
        """Of its accelerators, or else of its CPUs."""
        if total := sum(len(devices.ids) for devices in node.total.devices):
            return Use(total - sum(len(devices.ids) for devices in node.free.devices), total)
        return Use((node.total.millicpus - node.free.millicpus) / 1000, node.total.millicpus / 1000)

    def blocks(self, node: Node) -> Iterator[Block]:
        for devices in node.total.devices:
            uses = [(self._use(node, devices.model, one), one) for one in devices.ids]
            if self.driver.engine.has_queue:  # it tells how many are free, and not which
                uses.sort(key=lambda pair: pair[0][0] == "free")
            for (use, job), alike in groupby(uses, key=lambda pair: pair[0]):
                yield Block(use, job, devices.model or devices.kind, [one for _, one in alike])

    def _use(self, node: Node, model: str, device: int) -> tuple[str, JobRecord | None]:
        if job := self._holders.get((node.name, model, device)):
            return ("job", job) if job.tenant == self.tenant else ("busy", None)
        if not self.is_known or node.name in self.absent:
            return "unknown", None
        if any(free.model == model and device in free.ids for free in node.free.devices):
            return "free", None
        return "busy" if self.driver.engine.has_queue else "other", None

    @cached_property
    def _holders(self) -> dict[tuple[str, str, int], JobRecord]:
        """An engine with a queue picks nodes itself, so there our slots say nothing."""
        return {
            (slot.node, slot.devices.model, device): one.job
            for one in (() if self.driver.engine.has_queue else self.standing)
            for slot in one.submission.slots
            if slot.devices
            for device in slot.devices.ids
        }


def cluster_maps(call: Call, drivers: Sequence[Driver]) -> list[ClusterMap]:
    """As last seen. A survey is started and not awaited, so a slow cluster delays no page."""
    for driver in drivers:
        if not driver.needs_login:
            driver.ask(SURVEY_INTERVAL)

    def snapshot() -> list[ClusterMap]:
        scheduler, tenant = call.control.scheduler, call.caller.tenant
        maps = {d.name: ClusterMap(d, scheduler.free_room(d.name), tenant) for d in drivers}
        for one in _standing(call):
            if one.submission.cluster in maps:
                maps[one.submission.cluster].standing.append(one)
        return list(maps.values())

    return call.control.loop.call(snapshot)


def _standing(call: Call) -> Iterator[Standing]:
    for job in [job for job in call.control.queue.jobs.values() if job.attempts]:
        for instance in [instance for instance in job.instances if instance.attempts]:
            for submission in instance.attempts[-1].submissions:
                if submission.counts and submission.phase < Phase.ENDED and not submission.waits:
                    yield Standing(job, submission)


def _by_model(rooms: Sequence[Room]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for devices in (devices for room in rooms for devices in room.devices):
        counts[devices.model or devices.kind] += len(devices.ids)
    return counts
