"""What a submission is owed at its cluster.

It follows from what is stored, so a server that has just started owes what the dead one did.
"""

from collections.abc import Callable, Set
from enum import Enum

from skerry.control.records import Instance, Phase, Stop, Submission


class Action(Enum):
    LAUNCH = "launch"
    OPEN_GATE = "open the gate of"
    STOP = "stop"
    COLLECT = "collect the output of"
    TIDY = "clean up after"


SitesOf = Callable[[Submission], Set[object]]


def owed(instance: Instance, submission: Submission, sites_of: SitesOf) -> Action | None:
    if submission.phase is Phase.TIDIED:
        return None
    if submission.phase is Phase.COLLECTED:
        return Action.TIDY
    if submission.phase is Phase.ENDED:
        return Action.COLLECT
    if submission.stop:
        return None if submission.stop_sent else Action.STOP
    if submission.phase is Phase.INTENDED:
        is_blocked = any(_blocks(other, submission, sites_of) for other in instance.submissions)
        return None if is_blocked else Action.LAUNCH
    may_start = submission.gate and (submission.peers or not instance.role)
    return Action.OPEN_GATE if may_start and not submission.gate_sent else None


def _blocks(earlier: Submission, new: Submission, sites_of: SitesOf) -> bool:
    """An earlier one at the same cluster uses the same output folder until it has been tidied."""
    if earlier is new or earlier.cluster != new.cluster or earlier.phase is Phase.TIDIED:
        return False
    # One that was given up may wait for good on a host that the new one does without.
    return earlier.stop is not Stop.ABANDON or sites_of(earlier) <= sites_of(new)
