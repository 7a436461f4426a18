"""How each strategy ranks the clusters for one job. The least key wins; on a tie, the cheaper."""

from collections.abc import Callable
from random import Random

from skerry.scheduler import headroom
from skerry.scheduler.options import Option, near_files, option_at, room_for, shortlist
from skerry.scheduler.queue import Job
from skerry.scheduler.state import State

Key = tuple[float, ...]


def _missing(state: State, job: Job, option: Option) -> int:
    return state.files.missing(job.needs_on(option.cluster), option.cluster.name)


def _locality(state: State, job: Job, option: Option) -> Key:
    return (_missing(state, job, option),)


def _cheapest(state: State, job: Job, option: Option) -> Key:
    return option.cluster.view.price or 0.0, _missing(state, job, option)


def _capacity(state: State, job: Job, option: Option) -> Key:
    return -option.cluster.ledger.copies(option.gang), _missing(state, job, option)


def _weighted(state: State, job: Job, option: Option) -> Key:
    return (-job.demand.weights.get(option.cluster.name, 0),)


def _random(state: State, job: Job, option: Option) -> Key:
    return (Random(f"{state.seed}/{job.demand.key}/{option.cluster.name}").random(),)


# These choose among the clusters that have room. `soonest` weighs waiting as well.
BY_ROOM: dict[str, tuple[Callable[[State, Job, Option], Key], str]] = {
    "headroom": (headroom.rank, "it ranks first by headroom and cached files"),
    "locality": (_locality, "it lacks the fewest bytes of those with room"),
    "cheapest": (_cheapest, "it is the cheapest with room"),
    "capacity": (_capacity, "it has the most room"),
    "weighted": (_weighted, "it has the greatest weight of those with room"),
    "random": (_random, "it was drawn from those with room"),
}
STRATEGIES = ("soonest", *BY_ROOM, "replicate")


def key_of(state: State, job: Job, option: Option) -> Key:
    strategy = job.demand.strategy
    if strategy not in BY_ROOM:
        spare = option.fit.spare if option.fit else 0
        return option.cost, not option.ready, option.cluster is not job.target, spare
    if option.fit is None:
        return 2, _missing(state, job, option), option.cluster is not job.target, option.room_in
    if option.cluster is job.target and job.promise and strategy != "headroom":
        return (0,)
    return 1, *BY_ROOM[strategy][0](state, job, option)


def choose(state: State, job: Job, now: float) -> Option | None:
    """The best of its candidates that can be used now."""
    by_room = job.demand.strategy in BY_ROOM and len(job.profile.gangs) > 1
    if not by_room and (at_once := _at_once(state, job, now)):
        return at_once
    options = [option_at(state, job, *pair, now) for pair in shortlist(state, job, by_room)]
    return min(options, key=lambda option: key_of(state, job, option), default=None)


def _at_once(state: State, job: Job, now: float) -> Option | None:
    """Nothing beats room where the files are, and that takes no forecast to find."""
    best: Option | None = None
    least = 0
    for cluster, gang in near_files(state, job):
        fit = room_for(state, job, cluster, gang, now)
        if fit and state.files.ready(job.needs_on(cluster), cluster.name):
            spare = -1 if cluster is job.target else fit.spare
            if best is None or spare < least:
                best, least = Option(cluster, gang, fit, ready=True), spare
    return best


def reason_for(job: Job, option: Option) -> str:
    if len(job.profile.gangs) == 1:
        return "it is the only cluster that can run the job"
    if option.fit is None:
        return "it is busy, but the job should start there soonest"
    if job.demand.strategy in BY_ROOM:
        return BY_ROOM[job.demand.strategy][1]
    if not option.ready:
        return "it has room, and the files can be there soonest"
    return "it has room and the job's files" if job.needs_on(option.cluster) else "it has room"
