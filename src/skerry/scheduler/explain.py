"""Every cluster's verdict on a job, from the same options that decide where it goes."""

from skerry.model.units import counted, format_duration, format_size
from skerry.scheduler.allowance import why_always_over, why_over
from skerry.scheduler.candidates import refusal_text, shown_to, wanted, why_never
from skerry.scheduler.cluster import Cluster
from skerry.scheduler.options import Option, expected_wait, open_to, option_at
from skerry.scheduler.queue import Job
from skerry.scheduler.state import State
from skerry.scheduler.strategies import choose, key_of, reason_for
from skerry.scheduler.values import Explanation, Transfer, Verdict


def explain(state: State, job: Job, now: float) -> Explanation:
    if seat := state.seats.cluster_of(job.demand.key):
        verdict = _promised(state, job, seat, now) if seat.usable else _ruled_out(job, seat)
        return Explanation(seat.name, verdict.reason, (verdict,))
    options = [option_at(state, job, cluster, gang, now) for cluster, gang in open_to(job)]
    choice = choose(state, job, now)
    options.sort(key=lambda option: (option != choice, key_of(state, job, option)))
    verdicts = {cluster: _submitted(state, job, cluster, now) for cluster in job.submissions}
    if job.promise and job.promise.cluster not in verdicts:
        verdicts[job.promise.cluster] = _promised(state, job, job.promise.cluster, now)
    for option in options:
        verdicts.setdefault(option.cluster, _weighed(state, job, option))
    shown = shown_to(job.demand, state.clusters.values())
    rest = [_ruled_out(job, each) for each in shown if each not in verdicts]
    ranked = (*verdicts.values(), *sorted(rest, key=lambda verdict: verdict.outlook == "never"))

    if not verdicts:
        if not (job.profile.gangs or job.profile.unseen):
            return Explanation(None, refusal_text(job.demand, state.clusters.values()), ranked)
        down = [f"{each.cluster} ({each.reason})" for each in rest if each.outlook != "never"]
        return Explanation(None, f"it waits for {' or '.join(down)}", ranked)
    best = verdicts[job.running] if job.running else ranked[0]
    if job.held and job.demand.key in state.jobs:
        cluster = job.target or options[0].cluster
        there = verdicts[cluster]
        ranked = (there, *(each for each in ranked if each is not there))
        return Explanation(cluster.name, "it is held until `skerry release`", ranked)
    if job.submissions or job.promise:
        return Explanation(best.cluster, best.reason, ranked)
    return Explanation(best.cluster, _why(state, job, options, now), ranked)


def _why(state: State, job: Job, options: list[Option], now: float) -> str:
    if options[0].fit:
        return reason_for(job, options[0])
    if over := why_over(state, job, options[0].cluster, options[0].gang):
        return why_always_over(state, job) or over
    parts = [f"{options[0].cluster.name} has {_no_room(job, options[0])}"]
    if ahead := state.queue.ahead_of(job, now):
        parts.append(f"{counted(ahead, 'job')} ahead of it")
    if roomy := next((option for option in options if option.fit), None):
        size = format_size(state.files.missing(job.needs_on(roomy.cluster), roomy.cluster.name))
        parts.append(f"{roomy.cluster.name} has room, but that is not worth moving {size}")
    return "; ".join(parts)


def _transfers(state: State, job: Job, cluster: Cluster) -> tuple[Transfer, ...]:
    return tuple(state.files.transfer(need, cluster.name) for need in job.needs_on(cluster))


def _weighed(state: State, job: Job, option: Option) -> Verdict:
    cluster = option.cluster
    transfers = _transfers(state, job, cluster)
    if over := why_over(state, job, cluster, option.gang):
        return Verdict(cluster.name, "later", over, None, transfers)
    reason = "room now" if option.fit else _no_room(job, option)
    if option.files_in >= 1:
        reason += f"; its files take about {format_duration(option.files_in)}"
    outlook = "now" if option.fit else "later"
    return Verdict(cluster.name, outlook, reason, option.starts_in, transfers)  # type: ignore[arg-type]


def _no_room(job: Job, option: Option) -> str:
    cluster = option.cluster
    if not cluster.accepts_more():
        return f"its limit of {counted(cluster.view.max_queued or 0, 'job')} already"
    if job.reserved is cluster:
        return "nodes reserved for this job, with others still running on them"
    if cluster.ledger.fit(option.gang, past_fence=True):
        return "room that is kept for an earlier job"
    if cluster.name in job.demand.per_cluster:
        return "no room now"
    return f"no room now for {wanted(job.demand)}"


def _submitted(state: State, job: Job, cluster: Cluster, now: float) -> Verdict:
    submission, transfers = job.submissions[cluster], _transfers(state, job, cluster)
    if job.running is cluster:
        return Verdict(cluster.name, "now", "it is running", 0.0, transfers)
    if submission.withdrawn:
        return Verdict(
            cluster.name, "later", "it is being withdrawn from the queue", None, transfers
        )
    if submission.hold.nodes or cluster not in job.profile.gangs:
        return Verdict(cluster.name, "now", "it is starting", 0.0, transfers)
    wait = expected_wait(state, job, cluster, job.profile.gangs[cluster], now)
    return Verdict(cluster.name, "later", f"it stands in {cluster.name}'s queue", wait, transfers)


def _promised(state: State, job: Job, cluster: Cluster, now: float) -> Verdict:
    transfers = _transfers(state, job, cluster)
    if job.victims:
        reason = f"it waits for {counted(len(job.victims), 'preempted job')} to stop"
        return Verdict(cluster.name, "later", reason, None, transfers)
    seconds, _ = state.files.fetch(job.needs_on(cluster), cluster.name, now)
    until = " until its files are there" if seconds else ""
    return Verdict(cluster.name, "now", f"room is kept for it{until}", seconds, transfers)


def _ruled_out(job: Job, cluster: Cluster) -> Verdict:
    if never := why_never(job.demand, cluster):
        return Verdict(cluster.name, "never", never)
    return Verdict(cluster.name, "unavailable", cluster.view.unavailable or "has not answered yet")
