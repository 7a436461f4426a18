"""What is done at a cluster for one submission. Each step blocks, and is safe to repeat."""

from collections.abc import Sequence
from dataclasses import dataclass

from skerry.control import events as ev
from skerry.control import rank_tables
from skerry.control.logs import Logs
from skerry.control.outputs import Outputs
from skerry.control.records import Instance, Output, Stop, Submission
from skerry.control.secrets import Mask, Vault
from skerry.control.supplies import LastOutput, Supply
from skerry.engines.engine import Engine, Launch, RefusedError, folder_of
from skerry.model.errors import SkerryError, UnreachableError
from skerry.model.states import Cause, Outcome
from skerry.ranktable import RankTableError
from skerry.sites.shell import ScriptError
from skerry.sites.site import Site, try_each

COLLECT_TRIES = 3


class NotLaunchedError(Exception):
    """Nothing was sent to the engine, so the job is free to be placed again."""

    def __init__(self, reason: str, missing: Supply | None = None) -> None:
        super().__init__(reason)
        self.missing = missing


@dataclass(frozen=True)
class Errand:
    """One step for one submission. The loop changes none of what a step reads while it runs."""

    engine: Engine
    instance: Instance
    submission: Submission
    outputs: Outputs
    failures: int

    @property
    def sites(self) -> list[Site]:
        return self.engine.sites_of(self.submission.slots)

    @property
    def folder(self) -> str:
        return folder_of(self.submission.name)

    @property
    def output_path(self) -> str:
        return self.outputs.path(self.instance.job.id, self.instance.position)

    def launch(self, launch: Launch, supplies: Sequence[Supply]) -> ev.SubmissionEvent:
        submission, may_exist = self.submission, self.submission.may_exist

        def check(site: Site) -> None:
            if not site.read(f"{self.folder}/settings", 0, 1):
                self._check(site, supplies)

        try:
            try_each(self.sites, check)
        except UnreachableError as error:
            if may_exist:
                raise
            raise NotLaunchedError(str(error)) from None
        submission.may_exist = True
        try:
            return ev.Submitted(submission, self.engine.submit(launch, may_exist))
        except RefusedError as error:
            return ev.Ended(submission, Outcome(Cause.REFUSED, str(error)))

    def _check(self, site: Site, supplies: Sequence[Supply]) -> None:
        """Scratch space gets purged, and a job can write to its input."""
        if len(self.instance.attempts) > 1 and not self.instance.output:
            site.remove(self.output_path)  # an older attempt's
        for supply in supplies:
            if isinstance(supply, LastOutput) and len(self.engine.sites) > 1:
                supply.restore(site)
            elif not supply.is_at(site):
                reason = f"its {supply.need.name} there was changed or removed"
                raise NotLaunchedError(reason, missing=supply)

    def open_gate(self) -> ev.SubmissionEvent:
        try:  # a service's are written when it is briefed
            tables = {} if self.instance.role else rank_tables.of_job(self.engine, self.submission)
        except RankTableError as error:
            outcome = Outcome(Cause.REFUSED, f"cannot make its rank table: {error}")
            return ev.Broke(self.submission, outcome)

        def open_at(site: Site) -> None:
            with site.together():  # if it has expired, the wrappers are about to report that
                site.replace(tables)
                site.claim(f"{self.folder}/gate", self.submission.gate)

        try_each(self.sites, open_at)
        return ev.GateOpened(self.submission)

    def stop(self, purpose: Stop, has_begun: bool) -> ev.SubmissionEvent:
        """Whoever writes the gate first decides: if we do, the script can never start."""
        submission, gates = self.submission, []
        is_gentle = purpose is Stop.PREEMPT and self.instance.job.spec.resume
        wish = "pause" if is_gentle else "stop"  # what extensions/resume.sh looks for

        def close_gate(site: Site) -> None:
            with site.together():
                site.write({}, [self.folder])
                if purpose is not Stop.WITHDRAW:
                    site.replace({f"{self.folder}/{wish}": f"{purpose}\n"})
                gates.append(site.claim(f"{self.folder}/gate", "closed"))

        def was_opened() -> bool:
            return has_begun or any(not gate.startswith(("closed", "expired")) for gate in gates)

        try:
            try_each(self.sites, close_gate)
        except SkerryError:
            if purpose is not Stop.WITHDRAW:  # what can be reached should not idle meanwhile
                self.engine.stop(submission.name, submission.slots)
            raise
        if purpose is Stop.WITHDRAW and was_opened():
            return ev.WithdrawnTooLate(submission)
        if not (is_gentle and was_opened()):  # otherwise it ends by itself, after its checkpoint
            self.engine.stop(submission.name, submission.slots)
        if was_opened():
            return ev.StopSent(submission)
        return ev.Ended(submission, Outcome(Cause.NOT_STARTED, "it was stopped before it began"))

    def collect(self, logs: Logs, vault: Vault) -> ev.Collected:
        job, submission, before = self.instance.job, self.submission, self.instance.output
        try:
            logs.collect(job.id, self.engine, submission, Mask(vault.open(job.secrets).values()))
            if not submission.counts or not self.instance.attempts[-1].started_at:
                return ev.Collected(submission, before)
            where = submission.cluster, self.sites, self.output_path
            return ev.Collected(
                submission, *self.outputs.collect(job.tenant, *where, before, job.id)
            )
        except UnreachableError:
            raise
        except (SkerryError, OSError) as error:
            if self.failures + 1 < COLLECT_TRIES or len(self.sites) > 1:
                raise
            only_copy = Output(0, "", submission.cluster, self.sites[0].name)
            note = f"its output stays at {submission.cluster}, as the only copy: {error}"
            return ev.Collected(submission, only_copy, note)

    def tidy(self, for_good: bool) -> ev.SubmissionEvent:
        name, output = self.submission.name, self.instance.output
        # Without its settings, a wrapper that comes late starts nothing.
        paths = [f"{self.folder}/settings", f"{self.folder}/main", self.folder]
        paths += [f"news/{name}.{rank}" for rank in range(len(self.submission.slots))]
        self.engine.forget(name)
        for site in self.sites:
            if self.submission.is_inherited:
                site.write({f"retired/{name}": ""}, ["retired"])
            has_only_copy = output and not output.digest and output.site == site.name
            try:
                site.remove(*paths, *([self.output_path] if for_good and not has_only_copy else []))
            except ScriptError:  # files of another user, which a container can leave
                if self.failures + 1 < COLLECT_TRIES:
                    raise
        return ev.Tidied(self.submission, for_good)
