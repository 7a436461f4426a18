"""What follows when an attempt has ended: another one, or the end of its instance."""

from math import inf

from skerry.control import events as ev
from skerry.control.events import Note, Steps
from skerry.control.records import Attempt, Health, Instance, Phase
from skerry.model.states import Cause, Outcome, State

MAX_LOSSES = 20  # a job that takes its node down with it must not go on for ever
SERVICE_RETRIES = 2  # for an instance that has never been healthy
STEADY_AFTER = 60.0  # seconds of a healthy life, after which a restart needs no back-off


def act_on(instance: Instance, attempt: Attempt) -> Steps:
    assert attempt.outcome
    return (
        _keep_up(instance, attempt)
        if instance.role
        else _retry_or_finish(instance, attempt.outcome)
    )


def may_go_on(instance: Instance, stopped_at: float) -> bool:
    """Whether a job that its engine has stopped can resume, and has time of its own left."""
    spec = instance.job.spec
    used = instance.time_used() + instance.attempts[-1].run_time(stopped_at)
    return spec.resume is not None and used < (spec.time_limit or inf)


def _retry_or_finish(instance: Instance, outcome: Outcome) -> Steps:
    instance.losses += outcome.cause is Cause.LOST
    instance.failures += outcome.cause not in (Cause.LOST, Cause.PAUSED)
    if outcome.is_success:
        yield from finish(instance, State.SUCCEEDED, "")
    elif instance.is_cancelled:
        yield from finish(instance, State.CANCELLED, instance.reason)
    elif outcome.cause is Cause.STOPPED:
        yield from finish(instance, State.CANCELLED, outcome.reason)
    elif instance.failures > instance.job.spec.retries or instance.losses > MAX_LOSSES:
        yield from finish(instance, State.FAILED, outcome.reason)
    else:
        instance.state, instance.reason = State.QUEUED, ""
        yield Note("retrying", f"{outcome.reason}; trying again")
        yield ev.Requeue()


def _keep_up(instance: Instance, attempt: Attempt) -> Steps:
    """A service's instance starts again however it ended, unless it has never worked.

    Its time limit is for its whole life.
    """
    assert attempt.outcome and attempt.ended_at
    spec, outcome = instance.job.spec.as_role(instance.role), attempt.outcome
    has_lasted = attempt.run_time(attempt.ended_at) >= STEADY_AFTER
    was_healthy = instance.health in (Health.HEALTHY, Health.UNHEALTHY)
    # With no health check, only time shows that it works.
    if was_healthy and (spec.health or has_lasted or instance.losses):
        instance.losses += 1
    instance.health = Health.RESTARTING if instance.losses else Health.STARTING
    instance.failures = 0 if was_healthy and has_lasted else instance.failures
    instance.failures += outcome.cause not in (Cause.LOST, Cause.PAUSED)
    retries = spec.retries if "retries" in spec.model_fields_set else SERVICE_RETRIES
    reason = outcome.reason or "the script ended"
    if instance.is_cancelled:
        yield from finish(instance, State.CANCELLED, instance.reason)
    elif outcome.cause is Cause.TIME_LIMIT or (not instance.losses and instance.failures > retries):
        yield from finish(instance, State.FAILED, reason)
    else:
        instance.state, instance.reason = State.QUEUED, ""
        yield Note("retrying", f"{reason}; starting again")
        yield ev.Requeue()


def finish(instance: Instance, state: State, reason: str) -> Steps:
    instance.state, instance.reason = state, reason
    if instance.output and instance.output.digest:
        instance.output = instance.output._replace(site="")
    # Output folders were kept for a next attempt. Tidying once more removes them.
    for submission in {(s.cluster, s.slots): s for s in instance.submissions}.values():
        submission.phase = min(submission.phase, Phase.COLLECTED)
    yield Note(state, f"{state}: {reason}" if reason else state)
