"""Asks an instance whether it is well, through the site's own access."""

import re
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from skerry.control import events as ev
from skerry.control.records import Health, Instance, Phase, Submission
from skerry.control.services import Services
from skerry.engines.engine import Engine
from skerry.engines.wrapper import read_gate
from skerry.model.errors import SkerryError
from skerry.model.states import Cause, Outcome
from skerry.model.units import format_duration
from skerry.sites.channel import Channel

PATIENCE = 10.0
INTERVAL = 5.0
_STATUS_LINE = re.compile(rb"HTTP/\S+ (\d{3})")


def dial(engine: Engine, submission: Submission) -> Channel:
    ports, addresses = read_gate(submission.gate)
    return engine.dial(submission.name, submission.slots, addresses[0], ports[1])


def ask(engine: Engine, submission: Submission, path: str) -> str | None:
    """What is wrong, if anything. None when the site is out of reach, which proves nothing."""
    request = f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    try:
        with closing(dial(engine, submission)) as channel:
            channel.send(request.encode(), PATIENCE)
            reply = b""
            while b"\r\n\r\n" not in reply and len(reply) < 4096:
                reply += channel.receive(PATIENCE)
    except SkerryError as error:
        try:
            engine.site_of(submission.slots[0]).run("true", PATIENCE)
        except SkerryError:
            return None
        return f"{path}: {error}"
    if not (status := _STATUS_LINE.match(reply)):
        return f"{path} does not answer in HTTP"
    return "" if 200 <= int(status[1]) < 400 else f"{path} answered {status[1].decode()}"


class Probe:
    """Watches one submission for as long as it runs. Used from the loop's thread."""

    def __init__(
        self,
        services: Services,
        instance: Instance,
        submission: Submission,
        tell: Callable[[Instance, ev.Event], None],
    ) -> None:
        self._loop, self._fleet = services.loop, services.fleet
        self._instance, self._submission, self._tell = instance, submission, tell
        self._spec = instance.job.spec.as_role(instance.role)
        self._since = time.monotonic()  # its start, or when it was last well

    def send(self) -> None:
        submission, path = self._submission, self._spec.health
        if not self._runs:
            return
        if not path:
            self._tell(self._instance, ev.HealthChanged(submission, Health.HEALTHY, "it runs"))
            return
        driver = self._fleet[submission.cluster]

        def work() -> None:
            self._loop.post(partial(self._heard, ask(driver.engine, submission, path)))

        driver.errands.submit(work)

    @property
    def _runs(self) -> bool:
        one = self._submission
        return one.phase is Phase.SUBMITTED and not one.stop and one.cluster in self._fleet

    def _heard(self, problem: str | None) -> None:
        instance, submission, now = self._instance, self._submission, time.monotonic()
        if not self._runs:
            return
        if not problem:
            self._since = now
        if problem == "" and instance.health is not Health.HEALTHY:
            self._tell(instance, ev.HealthChanged(submission, Health.HEALTHY, "it answers"))
        elif problem and instance.health is Health.HEALTHY:
            self._tell(instance, ev.HealthChanged(submission, Health.UNHEALTHY, problem))
        is_ill = instance.health is Health.UNHEALTHY
        limit = self._spec.health_timeout if is_ill else self._spec.start_timeout
        if now - self._since > limit:
            reason = f"it was not healthy for {format_duration(limit)} ({problem})"
            self._tell(instance, ev.Broke(submission, Outcome(Cause.CRASH, reason)))
        else:  # soon at first, as a small server is up at once and a model loads for minutes
            pause = min(0.2 + (now - self._since) / 10, INTERVAL) if problem else INTERVAL
            self._loop.later(pause, self.send)
