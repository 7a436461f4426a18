"""Ways into jobs while they run. These only read the loop's records, so any thread may call."""

import random
from collections.abc import Mapping, Sequence

from skerry.control.fleet import Fleet
from skerry.control.rank_tables import GLOBAL_TABLE, MAX_FACTS, OWN_TABLE
from skerry.control.records import Health, Instance, JobRecord, Phase, Submission
from skerry.control.serving.health import dial
from skerry.engines.engine import folder_of
from skerry.model.errors import InvalidError, SkerryError
from skerry.model.states import State
from skerry.sites.channel import Channel
from skerry.sites.terminal import Terminal


class Running:
    def __init__(self, jobs: Mapping[int, JobRecord], fleet: Fleet) -> None:
        self._jobs, self._fleet = jobs, fleet

    def find(self, job_id: int, position: int = 0) -> tuple[Instance, Submission]:
        job = self._jobs.get(job_id)
        instances = job.instances[position : position + 1] if job and position >= 0 else []
        if found := _running(instances):
            return found[0]
        raise SkerryError(f"job {job_id} is not running")

    def beside(
        self, job_id: int, position: int, rank: int, command: Sequence[str], tty: bool
    ) -> list[str]:
        """The command that a terminal on this machine runs to join a running rank."""
        _, submission = self.find(job_id, position)
        if not 0 <= rank < len(submission.slots):
            raise InvalidError(f"job {job_id} has no rank {rank}")
        engine = self._fleet[submission.cluster].engine
        return engine.beside(submission.name, submission.slots, rank, command, tty)

    def terminal(
        self, job_id: int, position: int, rank: int, command: Sequence[str], tty: bool, term: str
    ) -> Channel:
        """That command, run here for a terminal that is elsewhere."""
        site = self._fleet[self.find(job_id, position)[1].cluster].engine.sites[0]
        environment = {**site.environment(), "TERM": term or "dumb"}
        return Terminal(self.beside(job_id, position, rank, command, tty), environment, tty)

    def dial(self, job_id: int) -> Channel:
        job = self._jobs.get(job_id)
        instances = (
            [i for i in job.instances if i.role and job.spec.cast[i.role].entry] if job else []
        )
        healthy = _running([one for one in instances if one.health is Health.HEALTHY])
        if not healthy:
            raise SkerryError(f"job {job_id} has no healthy entry just now")
        _, submission = random.choice(healthy)
        return dial(self._fleet[submission.cluster].engine, submission)

    def rank_tables(self, job_id: int, position: int) -> dict[str, str]:
        """By file name, those that it has."""
        _, submission = self.find(job_id, position)
        site = self._fleet[submission.cluster].engine.site_of(submission.slots[0])
        paths = {name: f"{folder_of(submission.name)}/{name}" for name in (OWN_TABLE, GLOBAL_TABLE)}
        texts = {name: site.read(path, 0, 16 * MAX_FACTS) for name, path in paths.items()}
        return {name: text.decode(errors="replace") for name, text in texts.items() if text}


def _running(instances: Sequence[Instance]) -> list[tuple[Instance, Submission]]:
    return [
        (instance, submission)
        for instance in instances
        if instance.state is State.RUNNING
        for submission in instance.submissions
        if submission.counts and submission.phase is Phase.SUBMITTED
    ]
