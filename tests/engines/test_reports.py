"""What follows from the ranks' reports, in whichever order they come."""

from itertools import permutations

import pytest

from skerry.engines.reports import Rank, Report, judge
from skerry.model.states import Cause

RUNNING = ["arrived 1 - 10.0.0.1 15000 -", "running 5"]


@pytest.mark.parametrize("has_queue", [False, True])
@pytest.mark.parametrize(
    "ends", list(permutations(["exit 6 exit 3", "exit 6 peer 1", "exit 6 exit 0"]))
)
def test_the_rank_that_failed_is_the_cause_whoever_reports_first(ends, has_queue):
    verdicts = []
    for count in range(1, 4):
        lines = [[*RUNNING, end] if rank < count else RUNNING for rank, end in enumerate(ends)]
        ranks = [Rank.of("job", rank, lines[rank], None) for rank in range(3)]
        verdicts.append(judge(ranks, False, has_queue))
    assert {(one.outcome.cause, one.outcome.exit_code) for one in verdicts if one} == {
        (Cause.EXIT, 3)
    }
    assert verdicts[-1].is_over


def test_the_waits_between_segments_are_added_up():
    lines = [*RUNNING, "paused 1 10", RUNNING[0], "running 45", "paused 2 10"]
    report = Report.parse(lines)
    assert (report.started_at, report.is_between_segments, report.waits(until=60)) == (5, True, 35)
    assert Report.parse([*lines, "running 70"]).waits(until=99) == 45
