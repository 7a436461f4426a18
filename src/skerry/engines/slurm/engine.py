"""The Slurm engine. Jobs go by their names, which are ours alone, and never by their ids."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import inf
from shlex import join, quote
from typing import NamedTuple

from skerry.artifacts.copies import free_disk
from skerry.engines import wrapper
from skerry.engines.engine import (
    Engine,
    Finding,
    Launch,
    Poll,
    RefusedError,
    Survey,
    folder_of,
)
from skerry.engines.slurm import aftermath, checks, jobs, nodes, options, rules, script
from skerry.engines.slurm.commands import Commands
from skerry.engines.slurm.login import LoginNode
from skerry.model.cluster import Cluster
from skerry.model.errors import SkerryError
from skerry.model.room import Room, Slot
from skerry.model.units import counted
from skerry.sites.channel import Channel
from skerry.sites.shell import ScriptError
from skerry.sites.site import Site

RULES_HOLD_FOR = 60.0


class _Standing(NamedTuple):
    """What changes too slowly to be worth a round trip in every survey."""

    asked_at: float
    rules: rules.Rules
    free_disk: int | None


class SlurmEngine(Engine):
    has_queue = True
    poll_interval = 10.0  # the wrappers' files bring the quick news

    def __init__(self, cluster: Cluster, wake: Callable[[bool], None]) -> None:
        super().__init__(cluster, wake)
        self._login = LoginNode(cluster, wake)
        self._site = self._login.sites[0]
        self._slurm = Commands(self._site, cluster)
        self._standing: _Standing | None = None

    @property
    def sites(self) -> Sequence[Site]:
        return [self._site]

    @property
    def aside(self) -> Engine:
        return self._login

    def survey(self) -> Survey:
        _, allowed, disk = self._recent(RULES_HOLD_FOR)
        said = self._squeezed(nodes.command(self.cluster))
        found = nodes.parse(said, self.cluster, allowed.partitions, disk or 0)
        if not found:
            raise SkerryError(f"sinfo shows no node in {', '.join(allowed.partitions)}")
        if allowed.closed:
            found = tuple(replace(node, free=Room()) for node in found)
        runtime = self._login.images.runtime_name(self._site)
        return Survey(found, allowed.max_time, allowed.max_queued, runtime, disk)

    def check(self) -> Iterator[Finding]:
        yield from checks.findings(self._slurm, self._site, self.cluster, self._recent(0).rules)

    def submit(self, launch: Launch, may_exist: bool) -> str:
        if may_exist and (earlier := self._find(launch.name)) is not None:
            return earlier
        allowed = self._recent(inf).rules  # surveys keep them fresh
        if not allowed.min_nodes <= len(launch.slots) <= allowed.max_nodes:
            bound = "at most" if len(launch.slots) > allowed.max_nodes else "at least"
            count = min(max(len(launch.slots), allowed.min_nodes), allowed.max_nodes)
            raise RefusedError(f"its partition takes jobs of {bound} {counted(count, 'node')}")
        site, asked = self._site, options.of_job(launch, self.cluster, allowed)
        batch = {"batch": script.batch_script(launch, site, asked)}
        hand_over = script.submission(launch, site.root, asked, may_exist)
        if names_nodes := options.preferred_nodes(launch, self.cluster):
            hand_over += f" || exit\n{script.any_node_later(launch)}"
        try:
            with site.together():
                self._login.images.write(site, launch, script.settings(launch, allowed), batch)
                said = self._slurm.run(hand_over)
        except ScriptError as error:
            if (accepted := self._find(launch.name)) is not None:
                return accepted  # only its reply was lost
            complaint = f"sbatch: {jobs.tidy_complaint(str(error))}"
            if names_nodes and not jobs.is_passing(complaint):  # such as for a reservation
                return self.submit(replace(launch, prefers_its_slots=False), may_exist)
            raise (SkerryError if jobs.is_passing(complaint) else RefusedError)(complaint) from None
        ids = re.findall(r"^(\d+)(?:;\S+)?$", said, re.M)  # a site's plug-in may print too
        return ids[-1] if ids else ""

    def poll(self, site: Site) -> Poll:
        has_one_partition = "," not in (self.cluster.partition or "")
        said = self._squeezed(f"{aftermath.LIST}; {jobs.COMMAND}")
        found = jobs.parse(said)
        seen = {name: jobs.sighting(rows, has_one_partition) for name, rows in found.items()}
        return Poll(seen | aftermath.explained(site, said, seen))

    def stop(self, name: str, slots: Sequence[Slot]) -> None:
        try:
            self._slurm.run(f'scancel --quiet --user="$(id -u)" --name={quote(name)}')
        except ScriptError as error:
            raise SkerryError(f"scancel: {jobs.tidy_complaint(str(error))}") from None

    def load_image(self, reference: str) -> str:
        return self._login.load_image(reference)

    def has_image(self, site: Site, reference: str) -> bool:
        return self._login.has_image(site, reference)

    def beside(
        self, name: str, slots: Sequence[Slot], rank: int, command: Sequence[str], tty: bool
    ) -> list[str]:
        there = join(wrapper.beside(self._site, name, rank, command))
        step = '--jobid="$job" --nodelist="$node" --overlap -N1 -n1 --cpu-bind=none --quiet'
        return self._site.terminal_command(
            f"cd {quote(self._site.root)} || exit\n"
            f"read -r job node <{folder_of(name)}/node.{rank} || exit\n"
            f"{self._slurm.prelude}srun {step} {'--pty' if tty else '--unbuffered'} {there}",
            tty,
        )

    def dial(self, name: str, slots: Sequence[Slot], address: str, port: int) -> Channel:
        return self._login.dial(name, slots, address, port)

    def _recent(self, max_age: float) -> _Standing:
        if not self._standing or time.monotonic() - self._standing.asked_at > max_age:
            allowed = rules.Rules.parse(self._slurm.run(rules.SCRIPT), self.cluster)
            self._standing = _Standing(time.monotonic(), allowed, free_disk(self._site))
        return self._standing

    def _squeezed(self, command: str) -> str:
        """Its output without the padding, and its own exit status."""
        return self._slurm.run(f"""said=$({command}) && printf '%s\\n' "$said" | tr -s ' '""")

    def _find(self, name: str) -> str | None:
        """The id of an earlier submit that got through; empty if Slurm has forgotten it since."""
        if rows := jobs.parse(self._squeezed(f"{jobs.COMMAND} --name={quote(name)}")).get(name):
            return str(rows[0].id)
        has_run = self._site.run(f"[ ! -e {folder_of(name)}/{script.LOG} ] || echo yes")
        return "" if has_run else None
