"""Unreachable is not lost: a job waits for its cluster, unless it said for how long."""

import time
from collections.abc import Callable, Iterable
from functools import partial

from skerry.control import events as ev
from skerry.control.driver import Driver
from skerry.control.loop import Loop
from skerry.control.records import Instance, Phase, Submission
from skerry.model.units import format_duration


class Absences:
    def __init__(
        self,
        loop: Loop,
        tell: Callable[[Instance, ev.Event], None],
        look_again: Callable[[Driver], None],
    ) -> None:
        self._loop, self._tell, self._look_again = loop, tell, look_again
        self._away: set[Instance] = set()

    def forget(self, instance: Instance) -> None:
        self._away.discard(instance)

    def review(self, driver: Driver, instances: Iterable[Instance]) -> None:
        for instance in list(instances) if driver.away or self._away else ():
            for submission in instance.submissions:
                if submission.cluster == driver.name and submission.counts:
                    self._review(driver, instance, submission)

    def _review(self, driver: Driver, instance: Instance, submission: Submission) -> None:
        sites = driver.engine.sites_of(submission.slots)
        away = [(*driver.away[site], site.name) for site in sites if site in driver.away]
        if not away or submission.phase >= Phase.ENDED:
            if instance in self._away:
                self._away.remove(instance)
                self._tell(instance, ev.Delayed(""))
            return
        since, why, site = min(away)
        patience = instance.job.spec.retry_unreachable_after
        left = since + patience - time.time() if patience else None
        if patience and left is not None and left <= 0:
            reason = f"{site} was out of reach for {format_duration(patience)}"
            self._tell(instance, ev.Abandoned(submission, reason))
        elif instance not in self._away:
            self._away.add(instance)
            reason = f"{site} is out of reach, and the job is left alone: {why}"
            self._tell(instance, ev.Delayed(reason))
            if left is not None:
                self._loop.later(left + 0.05, partial(self._look_again, driver))
