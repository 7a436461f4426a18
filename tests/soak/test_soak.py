"""Jobs through a storm of faults. SKERRY_SOAK_JOBS sets how many, SKERRY_SOAK_SEED the storm."""

import itertools
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from skerry import Client, Job
from skerry.model.states import State
from tests.driver import until
from tests.soak.world import World

IS_FULL = "SKERRY_SOAK_JOBS" in os.environ
JOBS = int(os.environ.get("SKERRY_SOAK_JOBS", "100"))
SEED = int(os.environ.get("SKERRY_SOAK_SEED", "1"))
LIVE = [state for state in State if not state.is_final]
JOBS_PER_FAULT = 40  # at most, so that there is work in every stage whenever one strikes

pytestmark = [pytest.mark.xdist_group("lab"), pytest.mark.timeout(900 + 2 * JOBS)]

# Every start leaves a line. The lock is held until the last process of the attempt has gone.
SCRIPT = """\
umask 0
cd {tally}
exec 9>>$NUMBER.$SKERRY_NODE_RANK.lock
flock -n 9 && alone=alone || alone=overlap
echo $NUMBER $SKERRY_JOB_ID $SKERRY_ATTEMPT $SKERRY_NODE_RANK $SKERRY_CLUSTER $alone >>starts
sleep {seconds}
echo $NUMBER >$SKERRY_OUTPUT/number && [ $SKERRY_ATTEMPT -gt {failures} ]
"""


def a_job(number, chance, tally):
    failures, seconds = chance.random() < 0.1, chance.choice([0, 0, 0.5, 1, 3])
    where = chance.choices([["hpc"], ["boxes"], ["local"], []], [1, 2, 2, 5])[0]
    return Job(
        name=f"soak-{number}",
        run=SCRIPT.format(tally=tally, seconds=seconds, failures=int(failures)),
        envs={"NUMBER": number},
        num_nodes=2 if chance.random() < 0.1 else 1,
        placement={"clusters": where},
        retries=50,  # a full disk fails a job, as it would anywhere
    )


class Load:
    """Submits singly and in sets, through the wires, and cancels a job now and then."""

    def __init__(self, world):
        self._world, self._chance = world, random.Random(SEED)
        self._client = Client(world.addresses, world.team.token)
        self.accepted, self.cancelled = {}, set()

    def add(self, count):
        chance, end = self._chance, min(len(self.accepted) + count, JOBS)
        while (first := len(self.accepted)) < end:
            numbers = range(first, min(first + chance.choice([1, 1, 1, 6]), end))
            handles = self._client.submit_many(
                [a_job(n, chance, self._world.tally) for n in numbers]
            )
            self.accepted |= dict(zip((handle.id for handle in handles), numbers, strict=True))
            time.sleep(chance.random() * 0.4)
            if chance.random() < 0.1:
                self.cancelled.add(handles[0].cancel().id)


def test_no_job_is_lost_and_none_runs_twice(tmp_path, monkeypatch):
    monkeypatch.setattr("skerry.client.connection.RESTART_PATIENCE", 120)  # for a busy machine
    chance, faults = random.Random(SEED), Counter()
    with World() as world, ThreadPoolExecutor(1) as pool:
        team, load = world.open(tmp_path).team, Load(world)
        storm = itertools.chain.from_iterable(
            chance.sample(World.FAULTS, len(World.FAULTS)) for _ in itertools.count()
        )
        step = min(JOBS_PER_FAULT, -(-JOBS // len(World.FAULTS)))
        while len(load.accepted) < JOBS or len(faults) < len(World.FAULTS):
            adding, fault = pool.submit(load.add, step), next(storm)
            time.sleep(0.5 + chance.random())
            fault(world, 1 + 2 * chance.random())
            faults[fault.__name__] += 1
            adding.result()
            world.await_servers()
            unfinished(team, at_most=3 * JOBS_PER_FAULT)
        unfinished(team, at_most=0)

        jobs = {job.id: job for job in team.client.jobs(limit=None)}
        assert {id: job.name for id, job in jobs.items()} == {
            id: f"soak-{number}" for id, number in load.accepted.items()
        }

        starts = [line.split() for line in (world.tally / "starts").read_text().splitlines()]
        lost = sum(wire.lost_replies for wire in (*world.api_wires, *world.ssh_wires.values()))
        print(f"\n{len(jobs)} jobs, with starts at {dict(Counter(start[4] for start in starts))}")
        print(f"faults: {dict(faults)}; {lost} replies lost")
        print(f"seconds until the standby led: {sorted(round(one, 1) for one in world.takeovers)}")

        assert [start for start in starts if start[-1] != "alone"] == []
        attempts = Counter((number, attempt, rank) for number, _, attempt, rank, *_ in starts)
        assert [attempt for attempt, count in attempts.items() if count > 1] == []
        for job in (job for job in jobs.values() if job.state == "succeeded"):
            number = str(load.accepted[job.id])
            assert all(attempts[number, str(job.attempts), str(r)] for r in range(job.num_nodes))
            team.client.job(job.id).fetch(folder := tmp_path / "outputs" / job.id)
            assert (folder / "number").read_text().split() == [number], team.history(job.id)
        until(lambda: not world.leftovers(), 120, world.leftovers)
        strays = [
            job
            for job in jobs.values()
            if job.state != "succeeded" and job.id not in load.cancelled
        ]
        assert not strays, [team.history(job.id) for job in strays[:3]]

    assert lost and {start[4] for start in starts} == {"hpc", "boxes", "local"}
    if IS_FULL:  # `make soak` has the machine to itself
        assert max(world.takeovers) < 5


def unfinished(team, at_most):
    def few_enough():
        time.sleep(0.5)
        return len(team.client.jobs(LIVE, limit=at_most + 1)) <= at_most

    until(few_enough, 400, lambda: [team.status(job.id) for job in team.client.jobs(LIVE, limit=3)])
