"""The life of an instance: events go in, instructions come out. No I/O and no clock.

Actions at a cluster are not among them: duties.py derives those from the instance.
"""

from collections.abc import Callable
from typing import Any

from skerry.control import events as ev
from skerry.control.endings import act_on, finish, may_go_on
from skerry.control.events import Event, Instruction, Note, Steps
from skerry.control.records import Attempt, Health, Instance, Phase, Stop, Submission
from skerry.model.states import Cause, Outcome, State


def apply(instance: Instance, event: Event, now: float) -> list[Instruction]:
    handler, phases = _TRANSITIONS[type(event)]
    if isinstance(event, ev.SubmissionEvent):
        if event.submission.phase not in phases:
            return []  # news that was overtaken
    elif instance.state.is_final != isinstance(event, ev.Retried):
        return []
    return [*(handler(instance, event, now) or ()), *_advance(instance)]


# --- Before an engine has it


def _placed(instance: Instance, event: ev.Placed, now: float) -> Steps:
    if not _active(instance):
        instance.state, instance.cluster, instance.reason = State.STAGING, event.cluster, ""
    yield Note("placed", f"placed on {event.cluster}: {event.reason}")


def _staged(instance: Instance, event: ev.Staged, now: float) -> Steps:
    if instance.state is State.STAGING:
        instance.state, instance.reason = State.HELD if instance.is_held else State.QUEUED, ""
        yield Note("staged", f"its files are at {instance.cluster}")


def _delayed(instance: Instance, event: ev.Delayed, now: float) -> Steps:
    if event.reason and event.reason != instance.reason:
        yield Note("delayed", event.reason)
    instance.reason = event.reason


def _refused(instance: Instance, event: ev.Refused, now: float) -> Steps:
    instance.refusals[event.cluster] = event.reason
    yield Note("refused", f"{event.cluster} cannot run it: {event.reason}")
    if not _active(instance) and not instance.is_cancelled:
        instance.state, instance.cluster = State.QUEUED, None
        yield ev.Requeue()


def _found_impossible(instance: Instance, event: ev.FoundImpossible, now: float) -> Steps:
    if not _active(instance):
        yield from finish(instance, State.FAILED, event.reason)


def _dispatched(instance: Instance, event: ev.Dispatched, now: float) -> Steps:
    if not instance.open_attempt:
        instance.attempts.append(Attempt(len(instance.attempts) + 1))
    submission = event.submission
    instance.attempts[-1].submissions.append(submission)
    instance.cluster, instance.reason = submission.cluster, ""
    verb = "queueing" if submission.waits else "starting"
    yield Note("dispatched", f"{verb} on {submission.cluster}: {event.reason}")


# --- What people and the scheduler ask for


def _stop_wanted(instance: Instance, event: ev.StopWanted, now: float) -> Steps:
    for submission in _active(instance):
        if submission.cluster == event.cluster and _can_be_stopped(submission):
            if event.stop is Stop.WITHDRAW and submission.gate:
                continue  # it has won its race, and the scheduler is about to hear so
            submission.stop = event.stop
            yield Note(event.stop, event.reason)


def _cancelled(instance: Instance, event: ev.Cancelled, now: float) -> Steps:
    if instance.is_cancelled:
        return
    instance.is_cancelled, instance.reason = True, event.reason
    for submission in _active(instance):
        if _can_be_stopped(submission) or submission.stop in (Stop.WITHDRAW, Stop.PREEMPT):
            submission.stop, submission.stop_sent = Stop.CANCEL, False
    if _active(instance):
        yield Note("cancelling", event.reason)


def _released(instance: Instance, event: ev.Released, now: float) -> Steps:
    if instance.is_held:
        instance.is_held = False
        instance.state = State.QUEUED if instance.state is State.HELD else instance.state
        yield Note("released", "released")


def _retried(instance: Instance, event: ev.Retried, now: float) -> Steps:
    if instance.state is not State.SUCCEEDED:
        instance.state, instance.reason, instance.cluster = State.QUEUED, "", None
        instance.is_cancelled, instance.failures, instance.losses = False, 0, 0
        instance.refusals.clear()
        instance.health = instance.health and Health.STARTING
        yield Note("retried", "queued again by request")


# --- At the engine


def _submitted(instance: Instance, event: ev.Submitted, now: float) -> Steps:
    event.submission.phase, event.submission.handle = Phase.SUBMITTED, event.handle
    if event.handle:
        yield Note("submitted", f"{event.submission.cluster} knows it as {event.handle}")


def _pending(instance: Instance, event: ev.Pending, now: float) -> Steps:
    attempt = instance.open_attempt
    if attempt and not attempt.started_at and not event.submission.stop:
        event.submission.waits = True
        reason = f"waiting at {event.submission.cluster}: {event.reason}"
        yield from _delayed(instance, ev.Delayed(reason), now)


def _arrived(instance: Instance, event: ev.Arrived, now: float) -> Steps:
    winner = event.submission
    if not winner.stop and not winner.gate:
        winner.gate, winner.waits, instance.cluster = event.gate, False, winner.cluster
        yield ev.MarkStarted(winner.cluster)
        yield from _drop_rivals(instance, winner)


def _cleared(instance: Instance, event: ev.Cleared, now: float) -> None:
    event.submission.peers = event.peers


def _health_changed(instance: Instance, event: ev.HealthChanged, now: float) -> Steps:
    if instance.health is not event.health:
        instance.health = event.health
        yield Note(event.health, f"{event.health}: {event.reason}")


def _gate_opened(instance: Instance, event: ev.GateOpened, now: float) -> None:
    event.submission.gate_sent = True


def _began(instance: Instance, event: ev.Began, now: float) -> Steps:
    attempt, submission = instance.open_attempt, event.submission
    if attempt and submission in _active(instance) and not attempt.started_at:
        attempt.started_at, attempt.cluster = event.at, submission.cluster
        instance.cluster, submission.waits = submission.cluster, False
        if submission.stop is Stop.WITHDRAW:
            submission.stop = None
        if not instance.is_cancelled:
            instance.reason = ""
        yield ev.MarkStarted(submission.cluster)
        again = f" (attempt {attempt.number})" if attempt.number > 1 else ""
        yield Note("running", f"running on {submission.cluster}{again}")


def _segment_ended(instance: Instance, event: ev.SegmentEnded, now: float) -> Steps:
    submission = event.submission
    if submission in _active(instance) and not submission.stop:
        waiting = f"waiting at {submission.cluster} for its next segment"
        instance.reason = f"{waiting}: {event.reason}" if event.reason else waiting
        if not submission.waits:
            submission.waits = True
            yield Note("paused", waiting)


def _segment_began(instance: Instance, event: ev.SegmentBegan, now: float) -> Steps:
    submission = event.submission
    if submission in _active(instance) and submission.waits and not submission.stop:
        submission.waits, instance.reason = False, ""
        yield Note("running", f"running on {submission.cluster} again")


def _broke(instance: Instance, event: ev.Broke, now: float) -> None:
    if event.submission.stop in (None, Stop.WITHDRAW):
        event.submission.stop, event.submission.outcome = Stop.FAILURE, event.outcome


def _stop_sent(instance: Instance, event: ev.StopSent, now: float) -> None:
    event.submission.phase, event.submission.stop_sent = Phase.SUBMITTED, True


def _withdrawn_too_late(instance: Instance, event: ev.WithdrawnTooLate, now: float) -> None:
    event.submission.phase = Phase.SUBMITTED
    if event.submission.stop is Stop.WITHDRAW:
        event.submission.stop = None


def _abandoned(instance: Instance, event: ev.Abandoned, now: float) -> Steps:
    if event.submission in _active(instance):
        yield from _end_attempt(instance, event.submission, Outcome(Cause.LOST, event.reason), now)
        event.submission.stop, event.submission.stop_sent = Stop.ABANDON, False


def _ended(instance: Instance, event: ev.Ended, now: float) -> Steps:
    submission, counted = event.submission, event.submission.counts
    outcome, at = _true_outcome(submission, event.outcome), event.at or now
    if counted:
        instance.attempts[-1].waited = event.waited
    if outcome.cause is Cause.CUT_OFF:
        cause = Cause.PAUSED if may_go_on(instance, at) else Cause.TIME_LIMIT
        outcome = outcome._replace(cause=cause)
    submission.outcome = outcome
    never_ran = outcome.cause in (Cause.NOT_STARTED, Cause.REFUSED)
    submission.phase = Phase.COLLECTED if never_ran else Phase.ENDED
    if not counted:
        return
    if outcome.cause is Cause.NOT_STARTED:
        yield ev.Requeue() if submission.gate else ev.MarkLeft(submission.cluster)
        if not submission.stop or submission.stop is Stop.FAILURE:
            yield Note("left", f"left {submission.cluster}: {outcome.reason}")
    elif outcome.cause is Cause.REFUSED:
        yield from _drop_rivals(instance, submission)
        yield from _refused(instance, ev.Refused(submission.cluster, outcome.reason), now)
    else:
        yield from _end_attempt(instance, submission, outcome, at)


def _true_outcome(submission: Submission, seen: Outcome) -> Outcome:
    """What we see at the end is often just the effect of our own stop."""
    if submission.stop is Stop.FAILURE and submission.outcome:
        is_better = seen.cause is Cause.LOST or submission.outcome.cause is Cause.NOT_STARTED
        return seen if is_better else submission.outcome
    if submission.stop is Stop.PREEMPT and seen.cause is not Cause.NOT_STARTED:
        return seen if seen.is_success else Outcome(Cause.PAUSED, "it made way for another job")
    if submission.stop is Stop.RESTART and seen.cause is not Cause.NOT_STARTED:
        return Outcome(Cause.PAUSED, "its peers have moved")
    return seen


def _collected(instance: Instance, event: ev.Collected, now: float) -> Steps:
    if event.submission.counts:
        instance.output = event.output
    if event.failure:  # a second run would not mend it, so it uses up the retries
        instance.attempts[-1].outcome = Outcome(Cause.CRASH, event.failure)
        instance.failures = instance.job.spec.retries
    event.submission.phase = Phase.COLLECTED
    if event.note:
        yield Note("output", event.note)


def _tidied(instance: Instance, event: ev.Tidied, now: float) -> None:
    if event.for_good or not instance.state.is_final:
        event.submission.phase = Phase.TIDIED


# --- What follows from any event


def _advance(instance: Instance) -> Steps:
    if instance.state.is_final:
        return
    attempt, active = instance.open_attempt, _active(instance)
    if attempt and active:
        if instance.is_cancelled:
            instance.state = State.CANCELLING
        elif all(submission.waits for submission in active):
            instance.state = State.QUEUED
        else:
            instance.state = State.RUNNING if attempt.started_at else State.STARTING
    elif attempt and attempt.outcome:
        attempt.is_closed = True
        yield from act_on(instance, attempt)
    elif instance.is_cancelled:
        yield from finish(instance, State.CANCELLED, instance.reason)
    elif instance.state in (State.STARTING, State.RUNNING):
        instance.state = State.QUEUED


def _end_attempt(instance: Instance, submission: Submission, outcome: Outcome, at: float) -> Steps:
    attempt = instance.attempts[-1]
    if not attempt.outcome:
        attempt.outcome, attempt.ended_at, attempt.cluster = outcome, at, submission.cluster
        yield from _drop_rivals(instance, submission)
        yield ev.FreeRoom(submission.cluster, outcome.is_success)


def _drop_rivals(instance: Instance, winner: Submission) -> Steps:
    """Their gates are ours, and stay shut, so nothing has to wait until they are gone."""
    for rival in _active(instance):
        if rival is not winner:
            rival.stop = Stop.LOST_RACE
            yield ev.MarkLeft(rival.cluster)


def _active(instance: Instance) -> list[Submission]:
    attempt = instance.open_attempt
    return (
        [submission for submission in attempt.submissions if submission.counts] if attempt else []
    )


def _can_be_stopped(submission: Submission) -> bool:
    return submission.phase < Phase.ENDED and not submission.stop


_HANDED_OVER = (Phase.SUBMITTED,)
_NOT_ENDED = (Phase.INTENDED, Phase.SUBMITTED)

# For each event its handler and, for a submission's, the phases in which it still means something.
_TRANSITIONS: dict[
    type[Event], tuple[Callable[[Instance, Any, float], Steps | None], tuple[Phase, ...]]
] = {
    ev.Placed: (_placed, ()),
    ev.Staged: (_staged, ()),
    ev.Delayed: (_delayed, ()),
    ev.Refused: (_refused, ()),
    ev.FoundImpossible: (_found_impossible, ()),
    ev.Dispatched: (_dispatched, ()),
    ev.StopWanted: (_stop_wanted, ()),
    ev.Cancelled: (_cancelled, ()),
    ev.Released: (_released, ()),
    ev.Retried: (_retried, ()),
    ev.Submitted: (_submitted, (Phase.INTENDED,)),
    ev.Pending: (_pending, _HANDED_OVER),
    ev.Arrived: (_arrived, _HANDED_OVER),
    ev.Cleared: (_cleared, _HANDED_OVER),
    ev.HealthChanged: (_health_changed, _HANDED_OVER),
    ev.GateOpened: (_gate_opened, _HANDED_OVER),
    ev.Began: (_began, _HANDED_OVER),
    ev.SegmentEnded: (_segment_ended, _HANDED_OVER),
    ev.SegmentBegan: (_segment_began, _HANDED_OVER),
    ev.Broke: (_broke, _HANDED_OVER),
    ev.StopSent: (_stop_sent, _NOT_ENDED),
    ev.WithdrawnTooLate: (_withdrawn_too_late, _NOT_ENDED),
    ev.Abandoned: (_abandoned, (*_NOT_ENDED, Phase.ENDED)),
    ev.Ended: (_ended, _NOT_ENDED),
    ev.Collected: (_collected, (Phase.ENDED,)),
    ev.Tidied: (_tidied, (Phase.COLLECTED,)),
}
