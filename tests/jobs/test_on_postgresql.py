"""The tests that lean on the database most, once more against a team's server."""

# ruff: noqa: F401
import pytest

from tests.jobs.test_life import (
    test_one_rank_fails_and_the_others_are_released,
    test_output_comes_back_after_a_failure_and_a_cancel,
    test_two_gangs_that_each_need_everything_take_turns,
)
from tests.jobs.test_run import (
    test_a_hostile_name_stays_text,
    test_a_retry_finds_what_the_last_attempt_left,
    test_the_python_api,
)
from tests.jobs.test_sets import (
    test_a_failure_cancels_what_needs_it_and_retry_runs_only_that,
    test_a_set_with_a_fault_is_not_recorded,
    test_a_sweep_is_one_job,
    test_max_parallel_holds_through_a_restart_and_one_replica_can_be_cancelled,
    test_ten_thousand_replicas_come_and_go,
)
from tests.services.test_services import test_it_outlives_the_server_and_a_cancel_frees_everything


@pytest.fixture
def skerry(team):
    return team
