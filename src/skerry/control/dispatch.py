"""Carries out what submissions are owed, one step of each at a time, until it succeeds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from skerry.control import events as ev
from skerry.control.actions import Errand, NotLaunchedError
from skerry.control.duties import Action, owed
from skerry.control.launches import launch_of
from skerry.control.loop import backoff, described
from skerry.control.packing import Luggage
from skerry.control.publishing import published
from skerry.control.records import Instance, Phase, Submission
from skerry.control.services import Services
from skerry.control.staging import Staging
from skerry.model.states import Cause, Outcome, State
from skerry.sites.site import Site

Step = Callable[[], ev.SubmissionEvent]


@dataclass
class _Trouble:
    action: Action
    failures: int = 0
    is_resting: bool = False


class Dispatch:
    """Used from the loop's thread alone, apart from the steps themselves."""

    def __init__(
        self,
        services: Services,
        staging: Staging,
        luggage_of: Callable[[Instance, str], Luggage],
        tell: Callable[[Instance, ev.Event], None],
    ) -> None:
        self._loop, self._fleet, self._staging = services.loop, services.fleet, staging
        self._outputs, self._logs, self._vault = services.outputs, services.logs, services.vault
        self._published = partial(published, services)
        self._luggage_of, self._tell = luggage_of, tell
        self._under_way: set[Submission] = set()
        self._watched: set[Submission] = set()
        self._troubles: dict[Submission, _Trouble] = {}
        self._due: dict[Submission, Instance] = {}
        self.is_urgent = False  # a step that someone waits for is due

    @property
    def has_due(self) -> bool:
        return bool(self._due)

    def review(self, instance: Instance) -> None:
        """After any change. Watching begins at once; actions wait for the commit."""
        for submission in instance.submissions:
            if submission.phase is Phase.SUBMITTED and submission.cluster in self._fleet:
                self._watched.add(submission)
                is_running = instance.state is State.RUNNING
                watcher = self._fleet[submission.cluster].watcher
                watcher.watch(submission, partial(self._post, instance), is_running)
            elif submission in self._watched:
                self._watched.remove(submission)
                if submission.cluster in self._fleet:
                    self._fleet[submission.cluster].watcher.unwatch(submission)
            if action := self._next(instance, submission):
                self._due[submission] = instance
                self.is_urgent |= action is not Action.TIDY

    def act(self) -> None:
        """After the commit."""
        due, self._due, self.is_urgent = self._due, {}, False
        for submission, instance in due.items():
            if action := self._next(instance, submission):
                self._begin(instance, submission, action)

    def _next(self, instance: Instance, submission: Submission) -> Action | None:
        if submission in self._under_way:
            return None
        action = owed(instance, submission, self._sites_of)
        trouble = self._troubles.get(submission)
        return None if trouble and trouble.is_resting and trouble.action is action else action

    def _sites_of(self, submission: Submission) -> set[Site]:
        if submission.cluster not in self._fleet:
            return set()
        return set(self._fleet[submission.cluster].engine.sites_of(submission.slots))

    def _begin(self, instance: Instance, submission: Submission, action: Action) -> None:
        self._under_way.add(submission)
        if submission.cluster not in self._fleet:
            event = _without_cluster(instance, submission, action)
            self._loop.post(partial(self._done, instance, event))
            return
        driver, trouble = self._fleet[submission.cluster], self._troubles.get(submission)
        failures = trouble.failures if trouble and trouble.action is action else 0
        errand = Errand(driver.engine, instance, submission, self._outputs, failures)

        def fail(error: Exception) -> None:
            trouble = _Trouble(action, failures + 1, is_resting=True)
            self._loop.post(partial(self._failed, instance, submission, trouble, error))

        def work() -> None:
            try:
                self._loop.post(partial(self._done, instance, step()))
            except Exception as error:  # noqa: BLE001 - any failure is shown, and tried again
                fail(error)

        try:
            step = self._step(errand, action)
        except Exception as error:  # noqa: BLE001 - likewise, and the other steps are still due
            fail(error)
            return
        is_slow = action in (Action.COLLECT, Action.TIDY)
        (driver.collections if is_slow else driver.actions).submit(work)

    def _step(self, errand: Errand, action: Action) -> Step:
        instance, submission = errand.instance, errand.submission
        match action:
            case Action.LAUNCH:
                luggage = self._luggage_of(instance, submission.cluster)
                launch = launch_of(
                    errand,
                    luggage,
                    self._vault.open(instance.job.secrets),
                    partial(self._staging.handle, submission.cluster),
                    self._fleet[submission.cluster].max_time,
                )
                return partial(errand.launch, launch, luggage.supplies)
            case Action.OPEN_GATE:
                return errand.open_gate
            case Action.STOP:
                attempt = next(a for a in instance.attempts if submission in a.submissions)
                has_begun = bool(attempt.started_at) and attempt.cluster == submission.cluster
                assert submission.stop
                return partial(errand.stop, submission.stop, has_begun)
            case Action.COLLECT:
                return lambda: self._published(instance, errand.collect(self._logs, self._vault))
            case Action.TIDY:
                return partial(errand.tidy, instance.state.is_final)

    def _done(self, instance: Instance, event: ev.SubmissionEvent) -> None:
        submission = event.submission
        self._under_way.remove(submission)
        if self._troubles.pop(submission, None) and not instance.is_cancelled:
            self._tell(instance, ev.Delayed(""))
        self._tell(instance, event)

    def _failed(
        self, instance: Instance, submission: Submission, trouble: _Trouble, error: Exception
    ) -> None:
        self._under_way.remove(submission)
        if isinstance(error, NotLaunchedError):
            if error.missing:
                self._staging.drop_copies(submission.cluster, error.missing.need.key)
            elif submission.cluster in self._fleet:
                self._fleet[submission.cluster].doubt()
            self._tell(instance, ev.Ended(submission, Outcome(Cause.NOT_STARTED, str(error))))
            return
        self._troubles[submission] = trouble
        if submission.counts:
            what = f"cannot {trouble.action.value} it at {submission.cluster}"
            self._tell(instance, ev.Delayed(f"{what}: {described(error)}"))

        def try_again() -> None:
            trouble.is_resting = False
            self.review(instance)

        self._loop.later(backoff(trouble.failures - 1), try_again)
        self.review(instance)

    def _post(self, instance: Instance, event: ev.Event) -> None:
        self._loop.post(partial(self._tell, instance, event))


def _without_cluster(
    instance: Instance, submission: Submission, action: Action
) -> ev.SubmissionEvent:
    """Its cluster was removed by force, so there is nothing left to do there."""
    if action is Action.TIDY:
        return ev.Tidied(submission, for_good=True)
    if action is Action.COLLECT:
        return ev.Collected(submission, instance.output)
    return ev.Ended(submission, Outcome(Cause.STOPPED, f"{submission.cluster} was removed"))
