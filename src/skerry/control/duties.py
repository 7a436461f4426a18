"""What a submission is owed at its cluster.

It follows from what is stored, so a server that has just started owes what the dead one did.
"""

from enum import Enum

from skerry.control.records import Instance, Phase, Stop, Submission


class Action(Enum):
    LAUNCH = "launch"
    OPEN_GATE = "open the gate of"
    STOP = "stop"
    COLLECT = "collect the output of"
    TIDY = "clean up after"


def owed(instance: Instance, submission: Submission, has_hosts: bool = False) -> Action | None:
    if submission.phase is Phase.TIDIED:
        return None
    if submission.phase is Phase.COLLECTED:
        return Action.TIDY
    if submission.phase is Phase.ENDED:
        return Action.COLLECT
    if submission.stop:
        return None if submission.stop_sent else Action.STOP
    if submission.phase is Phase.INTENDED:
        # An earlier one at this cluster uses the same output folder until it has been tidied.
        earlier = (s for s in instance.submissions if s.cluster == submission.cluster)
        if has_hosts:  # each has its own folder, and one that was given up may never be back
            earlier = (s for s in earlier if s.stop is not Stop.ABANDON)
        is_clear = all(s is submission or s.phase is Phase.TIDIED for s in earlier)
        return Action.LAUNCH if is_clear else None
    may_start = submission.gate and (submission.peers or not instance.role)
    return Action.OPEN_GATE if may_start and not submission.gate_sent else None
