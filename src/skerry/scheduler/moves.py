"""What to do about one job: start it, send for its files, queue it at an engine, or make room."""

from collections.abc import Iterable
from math import inf

from skerry.model.room import Devices, Slot
from skerry.scheduler import allowance, reservations
from skerry.scheduler.cluster import Cluster
from skerry.scheduler.nodes import Fit
from skerry.scheduler.options import Option, open_to, option_at
from skerry.scheduler.preemption import victims_for
from skerry.scheduler.queue import Job, Submission
from skerry.scheduler.state import State
from skerry.scheduler.strategies import BY_ROOM, choose, reason_for
from skerry.scheduler.values import Decision, Preempt, Seat, Stage, Start, Withdraw

SOONEST_REVIEW = 5.0


class Moves:
    def __init__(self, state: State) -> None:
        self.state = state
        self.decisions: list[Decision] = []

    def settle(self, job: Job) -> None:
        state = self.state
        if (job.submissions or job.promise) and not self._is_free_to_move(job):
            return
        if job.demand.keeps_room and self._use_seat(job):
            return
        if promise := job.promise:
            promise.cluster.ledger.release(promise.hold)  # so that the re-check sees its own room
        option = choose(state, job, state.now)
        state.unpromise(job)
        if option is None:
            self._wait_unplaced(job)
        elif job.held:
            if job.target is None:
                self._place(job, option)
        elif option.fit and option.ready:
            self._take_room(job, option, option.fit)
        else:
            was_promised = promise is not None and promise.cluster is option.cluster
            self._wait(job, option, may_promise=not (was_promised or job.demand.members))

    def _use_seat(self, job: Job) -> bool:
        """Says whether it has room of its own. If not, it waits in the queue like any other."""
        state, key = self.state, job.demand.key
        cluster = state.seats.cluster_of(key)
        if cluster is None or cluster not in job.profile.gangs:
            state.unseat(key)
            return False
        if not cluster.usable:
            state.unplace(job)
            state.unplaced[job] = None
            return True
        option = Option(cluster, job.profile.gangs[cluster], None, self._is_ready(job, cluster))
        self._place(job, option)
        if job.held or not option.ready:
            return True
        if cluster.accepts_more() and (fit := state.seats.claim(key, option.gang)):
            self._start(job, option, fit, "its room was kept for it")
            return True
        # Its last attempt may still show on the devices, or its node is down.
        if job not in cluster.displaced:
            cluster.displaced[job] = state.now
            state.wake_at(job, state.now + state.policy.seat_patience)
        if cluster.has_queue or state.now >= cluster.displaced[job] + state.policy.seat_patience:
            del cluster.displaced[job]
            state.unseat(key)
            return False
        return True

    def _seat(self, job: Job, option: Option, fit: Fit) -> None:
        state, demand = self.state, job.demand
        state.stop_waiting(job)
        del state.jobs[demand.key]
        for key, gang, part in zip(demand.members, option.gang.members, fit.parts, strict=True):
            state.unseat(key)
            state.seats.keep(key, option.cluster, gang, part, state.now)
            state.charge(job, key, part.portion, gang.num_nodes)
        self.decisions.append(Seat(demand.key, option.cluster.name, reason_for(job, option)))

    def _is_free_to_move(self, job: Job) -> bool:
        state = self.state
        if job.running or any(each.withdrawn for each in job.submissions.values()):
            return False
        if (promise := job.promise) and promise.cluster.usable and state.now < promise.until:
            return not job.victims and self._is_ready(job, promise.cluster)
        for cluster, submission in job.submissions.items():
            if not cluster.has_queue:
                return False
            if submission.hold.nodes:
                if state.now < submission.hold.since + state.policy.engine_patience:
                    return False
                # The room is there, and something that we cannot see keeps the job from it.
                cluster.ledger.release(submission.hold)
                job.let_down_by |= {cluster}
                submission.waits = True
        return True

    def _is_ready(self, job: Job, cluster: Cluster) -> bool:
        return self.state.files.ready(job.needs_on(cluster), cluster.name)

    def _wait_unplaced(self, job: Job) -> None:
        self.state.unplace(job)
        self.state.unplaced[job] = None
        if not job.held:
            self.state.queue.add(job)

    def _take_room(self, job: Job, option: Option, fit: Fit) -> None:
        state = self.state
        if job.demand.members:
            self._seat(job, option, fit)
            return
        if not job.submissions or self._may_race(job):
            self._start(job, option, fit, reason_for(job, option))
            return
        standing = list(job.submissions)
        racing = all(each.races for each in job.submissions.values())
        leaving = standing[-1:] if racing else standing
        if all(cluster.usable for cluster in leaving):
            state.promise(job, option.cluster, fit, state.now + state.policy.engine_patience)
            for cluster in leaving:
                job.submissions[cluster].withdrawn = True
                reason = f"{option.cluster.name} has room now"
                self.decisions.append(Withdraw(job.demand.key, cluster.name, reason))
        else:
            state.queue.add(job)  # it may be running there, for all we know

    def _wait(self, job: Job, option: Option, may_promise: bool) -> None:
        state, policy = self.state, self.state.policy
        if job.lane is None:
            state.queue.add(job)
        if job.submissions and not self._worth_leaving_for(job, option):
            self.review_idle_room(job, job.profile.gangs)
            return
        if option.fit:
            self._place(job, option)
            by_room = job.demand.strategy in BY_ROOM
            if may_promise and (by_room or option.files_in < policy.brief_promise):
                lasts = policy.long_promise if by_room else policy.brief_promise
                state.promise(job, option.cluster, option.fit, state.now + lasts)
        elif not (self._preempt(job) or self._stand(job, option)):
            if not job.submissions:
                self._place(job, option)
                allowance.claim(state, job, option.cluster)
                if reservations.may_reserve(state, job, option.cluster, option.gang):
                    reservations.reserve(state, job, option.cluster, option.gang)
            self.review_idle_room(job, job.profile.gangs)

    def _worth_leaving_for(self, job: Job, option: Option) -> bool:
        """Of a job that stands in an engine's queue."""
        if option.ready or job.demand.strategy in BY_ROOM or self._is_near(option):
            return True
        state = self.state
        gangs = job.profile.gangs
        return all(
            option.cost < option_at(state, job, cluster, gangs[cluster], state.now).cost
            for cluster in job.submissions
            if cluster in gangs
        )

    def _is_near(self, option: Option) -> bool:
        return option.files_in + option.charge < self.state.policy.brief_promise

    def review_idle_room(self, job: Job, clusters: Iterable[Cluster]) -> None:
        """It passed up room to stay with its files. Ask again when the wait has grown by half."""
        now = self.state.now
        at = now + max(SOONEST_REVIEW, (now - job.demand.submitted_at) / 2)
        for cluster in clusters:
            if at < cluster.review_at and cluster.ledger.fit(job.profile.gangs[cluster]):
                cluster.review_at = at

    def _place(self, job: Job, option: Option) -> None:
        state, cluster = self.state, option.cluster
        if job.target is cluster:
            return
        if job.reserved is not cluster:
            state.unreserve(job)
        state.place(job, cluster)
        if job.held or not option.ready:
            state.files.expect(job.needs_on(cluster), cluster.name, state.now)
            self.decisions.append(Stage(job.demand.key, cluster.name, reason_for(job, option)))

    def _may_race(self, job: Job) -> bool:
        submissions = job.submissions.values()
        return len(submissions) < self.state.race and all(each.races for each in submissions)

    def may_stand(self, job: Job, cluster: Cluster) -> bool:
        """A bundle may not: an engine would start its members one by one."""
        is_open = cluster.has_queue and cluster.accepts_more(to_wait=True)
        if not is_open or job.demand.members or not self._may_race(job):
            return False
        return not allowance.why_over(self.state, job, cluster, job.profile.gangs[cluster])

    def _stand(self, job: Job, best: Option) -> bool:
        """Nothing has room: join an engine's queue, if that is best or costs next to nothing."""
        state = self.state
        if not job.profile.engines:
            return False
        options = [
            option_at(state, job, cluster, gang, state.now)
            for cluster, gang in open_to(job)
            if self.may_stand(job, cluster)
        ]
        options = [each for each in options if each.cluster is best.cluster or self._is_near(each)]
        if not options:
            return False
        option = min(options, key=lambda each: (each.cluster is not job.target, each.cost))
        if option.ready:
            forecast = allowance.forecast_for(state, job, option.cluster, option.gang)
            assert forecast
            reason = "no cluster has room, and its queue should be the shortest"
            self._start(job, option, forecast.fit, reason, waits=True)
        else:
            self._place(job, option)
        return True

    def _preempt(self, job: Job) -> bool:
        state = self.state
        for cluster, gang in job.profile.gangs.items() if state.preemptible else ():
            if not (cluster.resumable and cluster.usable) or job.submissions or gang.members:
                continue
            option = option_at(state, job, cluster, gang, state.now)
            if not (option.ready or self._is_near(option)):
                continue
            found = victims_for(job, cluster, gang)
            if found and allowance.allows(state, job, found[0]):
                fit, victims = found
                self._place(job, option)
                if not option.ready:
                    return True  # nobody is stopped until the job could start
                state.promise(job, cluster, fit, inf)
                job.victims = tuple(victims)
                for victim in victims:
                    if victim.makes_way_for is None:
                        victim.makes_way_for = []
                        reason = f"a job with priority {job.demand.priority} needs its room"
                        self.decisions.append(Preempt(victim.demand.key, cluster.name, reason))
                    victim.makes_way_for.append(job)
                return True
        return False

    def _start(self, job: Job, option: Option, fit: Fit, reason: str, waits: bool = False) -> None:
        state, cluster, portion = self.state, option.cluster, fit.portion
        races = bool(job.submissions) or (waits and state.race > 1 and job.profile.engines > 1)
        hold = state.new_hold(job, option.gang, portion, state.now)
        state.submit(job, cluster, Submission(hold, state.now, waits, races))
        slots = []
        for node in fit.nodes:
            ids = tuple(range(portion.devices))
            if not cluster.has_queue:
                ids = hold.ids[node.name] = node.pick_ids(portion) if ids else ()
            slots.append(Slot(node.name, Devices(*portion.pool, ids) if ids else None))
        cluster.ledger.take(hold, () if waits else fit.nodes)
        self.decisions.append(
            Start(job.demand.key, cluster.name, tuple(slots), reason, waits, races)
        )
        if waits:
            state.queue.add(job)
            if self._may_race(job):
                self.settle(job)
            else:
                self.review_idle_room(job, job.profile.gangs)
        elif cluster.has_queue:
            state.wake_at(job, state.now + state.policy.engine_patience)
