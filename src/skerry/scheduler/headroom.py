"""The rule of the JCC scheduler's advisor."""

from skerry.scheduler.options import Option
from skerry.scheduler.queue import Job
from skerry.scheduler.state import State

STORAGE_WEIGHT = 1.2
READY_BONUS = 2.0


def ratios(option: Option) -> list[tuple[float, float]]:
    """Available over needed, with its weight, for each resource that the job asks for."""
    assert option.fit
    wanted, nodes = option.fit.portion, option.gang.num_nodes
    idle = option.cluster.ledger.idle(wanted.pool)
    resources = (
        (idle.millicpus, wanted.millicpus, 1.0),
        (idle.devices, wanted.devices, 1.0),
        (idle.memory, wanted.memory, STORAGE_WEIGHT),
        (idle.disk, wanted.disk, STORAGE_WEIGHT),
    )
    return [(free / (needed * nodes), weight) for free, needed, weight in resources if needed]


def level(state: State, option: Option) -> int:
    """Of a cluster that has room: 1 with room to spare, otherwise 2."""
    factor = state.policy.headroom_factor
    return 1 if all(ratio >= factor for ratio, _ in ratios(option)) else 2


def resource_score(option: Option) -> float:
    found = ratios(option)
    return sum(ratio * weight for ratio, weight in found) / max(len(found), 1)


def file_score(state: State, job: Job, option: Option) -> float:
    """Code, data and image count alike, whatever their sizes."""
    score = 0.0
    needs = job.needs_on(option.cluster)
    for kind in ("code", "input", "image"):
        transfers = [state.files.transfer(n, option.cluster.name) for n in needs if n.kind == kind]
        if transfers and all(transfer.action == "none" for transfer in transfers):
            score += 1 + READY_BONUS
        elif size := sum(transfer.need.size for transfer in transfers):
            score += 1 - sum(transfer.bytes_to_move for transfer in transfers) / size
    return score


def rank(state: State, job: Job, option: Option) -> tuple[float, ...]:
    files, resources = file_score(state, job, option), resource_score(option)
    at_level = level(state, option)
    if at_level == 1 and option.cluster is job.target:
        return (-1,)  # the re-check keeps the early choice
    scores = (-files, -resources) if at_level == 1 else (-resources, -files)
    return option.cluster.name != job.demand.producer, at_level, *scores
