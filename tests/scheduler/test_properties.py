"""Random clusters, jobs, cancels, failures and outages. `World` checks every decision."""

import os
import subprocess
import sys
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.scheduler.world import World

seeds = st.integers(0, 2**32)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(seeds)
def test_never_over_capacity_gangs_whole_every_job_runs_and_all_room_comes_back(seed):
    world = World(seed).run()
    assert world.demands == {}
    for name in world.views:
        assert all(node.free == node.total for node in world.scheduler.free_room(name))


@settings(derandomize=True, deadline=None, max_examples=20)
@given(seeds)
def test_explaining_changes_no_decision(seed):
    assert World(seed).run().plan == World(seed, asks=True).run().plan


def test_the_worlds_call_for_every_kind_of_decision():
    kinds = Counter(type(each).__name__ for seed in range(30) for _, each in World(seed).run().plan)
    assert kinds.keys() == {"Stage", "Start", "Seat", "Withdraw", "Preempt"}


def test_the_same_input_gives_the_same_plan_in_any_process(pytestconfig):
    script = (
        "from tests.scheduler.world import World; print([World(s).run().plan for s in range(9)])"
    )
    plans = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=pytestconfig.rootpath,
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
        )
        for hash_seed in "12"
    }
    assert len(plans) == 1


def test_the_scheduler_loads_no_heavy_library():
    script = "import sys, skerry.scheduler; print({'numpy', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
