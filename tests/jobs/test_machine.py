"""The state machine, against engines that do anything that a real one may, in any order."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skerry.control import events as ev
from skerry.control import machine
from skerry.control.duties import Action, owed
from skerry.control.records import JobRecord, Phase, Replica, Stop, Submission
from skerry.model.job import Job
from skerry.model.room import Slot
from skerry.model.states import Cause, Outcome, State

NOT_STARTED = Outcome(Cause.NOT_STARTED)
ENDS = [
    Outcome(Cause.EXIT, "", 0),
    Outcome(Cause.EXIT, "", 1),
    *map(Outcome, (Cause.LOST, Cause.PAUSED, Cause.CRASH, Cause.STOPPED, Cause.TIME_LIMIT)),
]


def hosts_of(submission):
    return {slot.node for slot in submission.slots}


class World:
    def __init__(self, retries, races):
        job = JobRecord(1, "tenant", "user", Job(run="x", retries=retries), 0)
        job.add_replica(Replica(0, {}), is_held=False)
        self.instance, self.races = job.instances[0], races
        self.gates = {}  # whoever writes one first decides
        self.running, self.starts = set(), []

    def tell(self, event):
        was = self.instance.state
        machine.apply(self.instance, event, 1.0)
        assert self.instance.state is was or not was.is_final
        assert not (self.instance.state.is_final and self.running)

    def wishes(self):
        """What the scheduler and the user may do now."""
        instance = self.instance
        if instance.state.is_final:
            return
        yield lambda: self.tell(ev.Cancelled("by the user"))
        attempt = instance.open_attempt
        standing = [one for one in instance.submissions if one.counts]
        is_decided = attempt and (attempt.outcome or any(one.gate for one in standing))
        for cluster in "ab":
            if any(one.cluster == cluster for one in standing):
                for stop in (Stop.WITHDRAW, Stop.PREEMPT):
                    yield lambda c=cluster, s=stop: self.tell(ev.StopWanted(c, s, ""))
            elif not (instance.is_cancelled or is_decided) and (self.races or not standing):
                new = Submission(str(len(instance.submissions)), cluster, (Slot(""),), self.races)
                yield from [lambda new=new: self.tell(ev.Dispatched(new, ""))] * 4

    def duties(self):
        """What is bound to happen sooner or later."""
        for one in self.instance.submissions:
            if action := owed(self.instance, one, hosts_of):
                yield lambda one=one, action=action: self.tell(self.carry_out(one, action))
            if one.phase is not Phase.SUBMITTED:
                continue
            if one in self.running:
                yield from (lambda one=one, end=end: self.end(one, end) for end in ENDS)
            elif self.gates.get(one) == "open" or not (self.races or one in self.gates):
                yield lambda one=one: self.begin(one)
            elif not (one.gate or one.stop):
                yield lambda one=one: self.tell(ev.Arrived(one, "open"))

    def carry_out(self, one, action):
        match action:
            case Action.LAUNCH:
                return ev.Submitted(one, "")
            case Action.OPEN_GATE:
                self.gates.setdefault(one, "open")
                return ev.GateOpened(one)
            case Action.STOP if self.gates.setdefault(one, "closed") == "closed":
                return ev.Ended(one, NOT_STARTED)
            case Action.STOP:
                return ev.WithdrawnTooLate(one) if one.stop is Stop.WITHDRAW else ev.StopSent(one)
            case Action.COLLECT:
                return ev.Collected(one, None)
        return ev.Tidied(one, self.instance.state.is_final)

    def begin(self, one):
        assert not self.running, "two copies at once"
        self.gates[one] = "open"
        self.running.add(one)
        self.starts.append(len(self.instance.attempts))
        self.tell(ev.Began(one, 1.0))

    def end(self, one, outcome):
        self.running.remove(one)
        self.tell(ev.Ended(one, outcome))

    def restart_server(self):
        for one in self.instance.submissions:
            one.gate_sent = one.stop_sent = False


@settings(max_examples=500)
@given(st.integers(0, 2), st.booleans(), st.lists(st.integers(0, 1000), min_size=10, max_size=80))
def test_no_attempt_runs_twice_and_a_cancel_leaves_nothing(retries, races, choices):
    world = World(retries, races)
    for choice in choices:
        steps = [world.restart_server, *world.wishes(), *list(world.duties()) * 4]
        steps[choice % len(steps)]()
    assert len(world.starts) == len(set(world.starts))
    assert world.instance.failures <= retries + 1

    world.tell(ev.Cancelled("at last"))
    for _ in range(200):
        next(world.duties(), lambda: None)()
    assert world.instance.is_settled
    if world.instance.state is State.SUCCEEDED:
        assert world.instance.attempts[-1].outcome.is_success


def begun(spec, *hosts):
    """An instance whose first attempt began at the time 100."""
    job = JobRecord(1, "tenant", "user", Job(run="x", **spec), 0)
    job.add_replica(Replica(0, {}), is_held=False)
    first = Submission("first", "a", tuple(map(Slot, hosts or "h")))
    for event in (ev.Dispatched(first, ""), ev.Submitted(first, ""), ev.Began(first, 100)):
        machine.apply(job.instances[0], event, 100)
    return job.instances[0], first


@pytest.mark.parametrize(
    ("before", "after", "action"),
    [("x", "y", Action.LAUNCH), ("xy", "yz", Action.LAUNCH), ("x", "x", None), ("x", "xy", None)],
)
def test_an_attempt_that_was_given_up_is_waited_for_only_on_hosts_that_are_back(
    before, after, action
):
    instance, first = begun({}, *before)
    second = Submission("second", "a", tuple(map(Slot, after)))
    for event in (ev.Abandoned(first, ""), ev.Dispatched(second, "")):
        machine.apply(instance, event, 200)
    assert owed(instance, second, hosts_of) is action


@pytest.mark.parametrize(
    ("spec", "state"),
    [
        ({"resume": {}}, State.QUEUED),
        ({"resume": {}, "time_limit": 61}, State.QUEUED),
        ({"resume": {}, "time_limit": 60}, State.FAILED),
        ({"time_limit": 61}, State.FAILED),
    ],
)
def test_an_engines_time_limit_pauses_a_job_that_can_resume_and_has_time_left(spec, state):
    instance, first = begun(spec)
    for event in (ev.Ended(first, Outcome(Cause.CUT_OFF, "", 124), 160), ev.Collected(first, None)):
        machine.apply(instance, event, 200)
    assert (instance.state, instance.failures) == (state, state is State.FAILED)


def test_between_two_segments_it_is_queued():
    instance, first = begun({"resume": {}})
    machine.apply(instance, ev.SegmentEnded(first, "Priority"), 200)
    assert instance.state is State.QUEUED
    assert instance.reason == "waiting at a for its next segment: Priority"
    machine.apply(instance, ev.SegmentBegan(first), 300)
    assert (instance.state, instance.reason) == (State.RUNNING, "")


def test_a_chains_waits_do_not_count_against_its_time_limit():
    instance, first = begun({"resume": {}, "time_limit": 100})
    end = ev.Ended(first, Outcome(Cause.CUT_OFF, "", 124), at=1100, waited=940)
    for event in (end, ev.Collected(first, None)):
        machine.apply(instance, event, 1100)
    assert (instance.state, instance.time_used()) == (State.QUEUED, 60)
