"""A server and its clusters in miniature, which checks each decision against the real room."""

from dataclasses import replace
from heapq import heappop, heappush
from itertools import count
from random import Random

from skerry.model.room import Node
from skerry.scheduler import Need, Scheduler, Seat, Stage, Start, Withdraw, bundle
from skerry.scheduler.strategies import STRATEGIES
from tests.scheduler.builders import GB, cluster, job, room

NEEDS = [Need("code", "code", 1000), Need("input", "small", GB), Need("input", "large", 200 * GB)]


class World:
    def __init__(self, seed, engines=True, asks=False):
        self.random = random = Random(seed)
        self.asks = asks  # whether to ask for explanations all the time
        self.race = random.choice([1, 2])
        self.scheduler = Scheduler(race=self.race, seed=seed)
        self.now, self.events, self.order, self.plan = 0.0, [], count(), []
        self.demands, self.ready, self.down = {}, set(), set()
        self.running = {}  # key: cluster, and the devices on each node
        self.pending = {}  # (key, cluster): Start
        self.leaving = set()
        self.bundles = {}  # key: its members
        self.seated = {}  # key: cluster
        self.restarts = {}  # how many each member has left
        self.quota = random.choice([None, None, 4, 8])  # of tenant t
        self.scheduler.set_tenant(
            "t", 2, {random.choice(["gpu", "a100"]): self.quota} if self.quota else {}
        )
        self.views = {}
        for name in "abc"[: random.randint(1, 3)]:
            self.views[name] = cluster(
                name,
                nodes=random.randint(1, 3),
                gpus=random.choice([2, 4, 8]),
                cpus=8,
                gib=32,
                has_queue=engines and random.random() < 0.5,
                max_queued=random.choice([None, None, 3]),
                tenants=random.choice([None, None, None, frozenset("u")]),
            )
            self.look(name)
            if random.random() < 0.3:
                begins = random.uniform(0, 1000)
                self.after(begins, self.set_down, name, True)
                self.after(begins + 300, self.set_down, name, False)
        for number in range(random.randint(1, 40)):
            self.after(random.choice([0, random.uniform(0, 1000)]), self.submit, f"j{number}")
            if random.random() < 0.15:
                self.after(random.uniform(0, 1500), self.end, f"j{number}", False)
        for number in range(random.randint(0, 3)):
            self.after(random.uniform(0, 1000), self.submit_bundle, f"s{number}")
        for need in NEEDS:
            self.after(random.uniform(0, 1500), self.drop, random.choice(list(self.views)), need)

    def after(self, seconds, action, *arguments):
        heappush(self.events, (self.now + seconds, next(self.order), action, arguments))

    def run(self):
        for _ in range(20_000):
            due = self.scheduler.next_decision_at()
            if due is not None and (not self.events or due < self.events[0][0]):
                self.now = max(due, self.now)
            elif self.events:
                self.now, _, action, arguments = heappop(self.events)
                action(*arguments)
            else:
                return self
            for key in self.demands if self.asks else ():
                assert self.scheduler.explain(key, self.now).reason
            for decision in self.scheduler.decide(self.now):
                self.plan.append((self.now, decision))
                do = {
                    Stage: self.stage,
                    Start: self.start,
                    Withdraw: self.withdraw,
                    Seat: self.seat,
                }
                do.get(type(decision), self.preempt)(decision)
        raise AssertionError("the scheduler never comes to rest")

    def submit(self, key):
        random = self.random
        demand = job(
            key,
            random.choice(["", "gpu:1", "gpu:1", "gpu:2", "gpu:4", "gpu:8 gpu:2"]),
            nodes=random.choice([1, 1, 1, 2, 3]),
            cpus=random.choice([1, 1, 4, 8]),
            gib=random.choice([0, 8, 32]),
            needs=random.sample(NEEDS, random.randint(0, 2)),
            at=self.now,
            on=random.choice([None, None, "a", "a b"]),
            tenant=random.choice("tu"),
            name=random.choice("xyz"),
            strategy=random.choice(["soonest", random.choice(STRATEGIES)]),
            priority=random.choice([0, 0, 0, 1]),
            time_limit=random.choice([None, 2000]),
            resumable=random.random() < 0.3,
            held=random.random() < 0.1,
        )
        if self.scheduler.refusal(demand) is None:
            self.demands[key] = demand
            self.scheduler.enqueue(demand)
            self.after(200, self.scheduler.release, key)

    def submit_bundle(self, key):
        random, tenant = self.random, self.random.choice("tu")
        members = [
            job(
                f"{key}.{number}",
                random.choice(["", "gpu:1", "gpu:2", "gpu:4"]),
                nodes=random.choice([1, 1, 2]),
                cpus=random.choice([1, 2]),
                needs=random.sample(NEEDS, random.randint(0, 1)),
                at=self.now,
                tenant=tenant,
                strategy=random.choice(STRATEGIES),
                time_limit=2000,
            )
            for number in range(random.randint(1, 3))
        ]
        if self.scheduler.refusal(demand := bundle(key, members)) is None:
            self.demands[key], self.bundles[key] = demand, members
            self.scheduler.enqueue(demand)

    def seat(self, seat):
        del self.demands[seat.key]
        for member in self.bundles.pop(seat.key):
            self.seated[member.key], self.restarts[member.key] = seat.cluster, 2
            pinned = replace(member, clusters=frozenset([seat.cluster]), keeps_room=True)
            self.after(self.random.choice([0, 100]), self.offer, pinned)

    def offer(self, demand):
        self.demands[demand.key] = demand
        self.scheduler.enqueue(demand)
        name = self.seated[demand.key]
        is_sure = not self.views[name].has_queue and self.views[name].max_queued is None
        if is_sure and name not in self.down and not demand.shape.needs:
            self.after(0.001, self.check_begun, demand.key)

    def check_begun(self, key):
        assert key in self.running, "a member lost its room"

    def free(self, name):
        """By node: CPUs, GiB and the ids of devices."""
        free = {
            node.name: [8, 32, set(node.total.devices[0].ids)] for node in self.views[name].nodes
        }
        for key, (where, ranks) in self.running.items():
            request = self.demands[key].shape.request
            for node, ids in ranks.items() if where == name else ():
                assert ids <= free[node][2], "a device is given twice"
                free[node][0] -= request.millicpus // 1000
                free[node][1] -= request.memory >> 30
                free[node][2] -= ids
                assert min(free[node][:2]) >= 0, "a node is over capacity"
        return free

    def look(self, name):
        view = self.views[name]
        if view.has_queue:
            free = self.free(name)
            rooms = {node: room(len(ids), cpus, gib) for node, (cpus, gib, ids) in free.items()}
            view = replace(
                view, nodes=tuple(Node(n.name, n.total, rooms[n.name]) for n in view.nodes)
            )
        unavailable = "unreachable" if name in self.down else ""
        self.scheduler.set_cluster(replace(view, seen_at=self.now, unavailable=unavailable))

    def set_down(self, name, down):
        (self.down.add if down else self.down.discard)(name)
        self.look(name)

    def drop(self, name, need):
        if (name, need) in self.ready:
            self.ready.remove((name, need))
            self.scheduler.drop_copy(name, need.key)

    def stage(self, stage):
        for need in self.demands[stage.key].shape.needs:
            self.after(0.1 + need.size / GB, self.arrive, stage.cluster, need)

    def arrive(self, name, need):
        self.ready.add((name, need))
        self.scheduler.set_copy(name, need.key, need.size, ready=True)

    def start(self, start):
        key, name = start.key, start.cluster
        demand, view = self.demands[key], self.views[name]
        assert name not in self.down and name in (demand.clusters or name)
        assert view.serves(demand.tenant, demand.user)
        assert not demand.held or self.now >= demand.submitted_at + 200
        assert key not in self.running and key not in self.leaving
        assert all((name, need) in self.ready for need in demand.shape.needs)
        assert len({slot.node for slot in start.slots}) == demand.shape.num_nodes, "a broken gang"
        counts = {len(slot.devices.ids) if slot.devices else 0 for slot in start.slots}
        assert counts in ([{each.count} for each in demand.shape.request.accelerators] or [{0}])
        others = [each for each in self.pending.values() if each.key == key]
        assert not others or all(each.races for each in [start, *others])
        assert len(others) < self.race
        there = [where for _, where in self.pending] + [where for where, _ in self.running.values()]
        assert there.count(name) < (view.max_queued or 1000)
        if view.has_queue:
            self.pending[key, name] = start
            self.after(1, self.run_engine, name)
        else:
            assert not start.waits
            ranks = {s.node: set(s.devices.ids if s.devices else ()) for s in start.slots}
            self.begin(key, name, ranks)
        self.check_quota()

    def check_quota(self):
        held = {key: sum(map(len, ranks.values())) for key, (_, ranks) in self.running.items()}
        for (key, _), start in self.pending.items():  # a race counts once
            count = sum(len(slot.devices.ids) for slot in start.slots if slot.devices)
            held[key] = min(count, held.get(key, count))
        ours = sum(count for key, count in held.items() if self.demands[key].tenant == "t")
        assert ours <= (self.quota or ours), "a tenant is over its quota"

    def run_engine(self, name):
        """It takes no advice: it fills its last nodes first."""
        for start in [each for each in self.pending.values() if each.cluster == name]:
            request, devices = self.demands[start.key].shape.request, start.slots[0].devices
            wanted = len(devices.ids) if devices else 0
            roomy = [
                (node, set(sorted(ids)[:wanted]))
                for node, (cpus, gib, ids) in self.free(name).items()
                if cpus * 1000 >= request.millicpus
                and gib << 30 >= request.memory
                and len(ids) >= wanted
            ]
            if len(roomy) >= len(start.slots) and start.key not in self.running:
                del self.pending[start.key, name]
                self.begin(start.key, name, dict(roomy[-len(start.slots) :]))
        self.after(self.random.uniform(1, 20), self.look, name)

    def begin(self, key, name, ranks):
        place = self.running[key] = name, ranks
        self.free(name)
        self.leaving.discard(key)
        self.scheduler.started(key, name, self.now)
        for other in self.views:
            self.leave(key, other)
        seconds = self.random.choice([1, 30, 300, 1900])
        self.after(seconds, self.end_run, key, place, self.random.random() < 0.8)

    def withdraw(self, withdraw):
        assert (withdraw.key, withdraw.cluster) in self.pending
        self.leaving.add(withdraw.key)
        self.after(2, self.leave, withdraw.key, withdraw.cluster)

    def leave(self, key, name):
        if self.pending.pop((key, name), None):
            self.leaving.discard(key)
            self.scheduler.left(key, name)

    def preempt(self, preempt):
        demand = self.demands[preempt.key]
        assert demand.resumable
        assert any(other.priority > demand.priority for other in self.demands.values())
        self.after(10, self.end_run, preempt.key, self.running[preempt.key], False, demand)

    def end_run(self, key, place, succeeded, again=None):
        if self.running.get(key) is place:
            demand = self.demands[key]
            self.end(key, succeeded)
            if self.restarts.get(key):
                self.restarts[key] -= 1
                self.after(20, self.offer, demand)
            elif demand.keeps_room:
                self.scheduler.forget(key)
            if again:
                self.demands[key] = replace(again, held=False)
                self.scheduler.enqueue(self.demands[key])

    def end(self, key, succeeded):
        self.demands.pop(key, None)
        self.leaving.discard(key)
        for name in self.views:
            self.pending.pop((key, name), None)
        if place := self.running.pop(key, None):
            self.scheduler.finish(key, self.now, succeeded)
            if self.views[place[0]].has_queue:
                self.after(1, self.run_engine, place[0])
        else:
            self.scheduler.forget(key)
