"""From reports to a table and verdicts."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skerry.storage.profile.render import to_json, to_text
from skerry.storage.profile.summary import summarise
from skerry.storage.profile.verdicts import verdicts

SECONDS = {"queued": 4.0, "staging": 1.5, "running": 100.0}
MILLISECOND = "20"


def row(rank=0, backend="s3", operation="get", hits=10_000, size=4096, **others):
    figures = {"misses": 0, "errors": {}, "seconds": 1.0, "callers": 1}
    names = {"rank": rank, "backend": backend, "operation": operation}
    return (
        names
        | figures
        | {"hits": hits, "bytes": hits * size, "histogram": {MILLISECOND: hits}}
        | others
    )


def report(*rows, node=0):
    return {"version": 1, "replica": 0, "node": node, "host": "h", "rows": list(rows)}


TABLE = """\
queued 4.0 s, staging 1.5 s, running 1.7 min

RANK    BACK END  OPERATION   CALLS     HIT  MISS  ERROR      BYTES     TIME       P50     P99
rank 0  s3        get        10,000  10,000     0      0   39.1 MiB   30.0 s  741.5 µs  1.0 ms
rank 1  s3        get        20,003  20,000     1      2   78.1 MiB   40.0 s  741.5 µs  1.0 ms
all     s3        get        30,003  30,000     1      2  117.2 MiB  1.2 min  741.5 µs  1.0 ms

Errors in s3 get: NetworkError 2
Slowest: rank 1, whose average thread or worker waited 40.0 s

Unreadable reports, left out: 1

4 KiB reads, one at a time: use get_many. They take 35% of each reader's time."""


def test_the_table():
    first = report(row(seconds=30.0), row(1, seconds=20.0, errors={"NetworkError": 2}))
    retried_attempt = report(row(1, seconds=20.0, callers=0, misses=1))
    assert to_text(summarise([first, retried_attempt, "junk"], SECONDS)) == TABLE


LARGE = 50 << 20
CASES = {
    "small reads": ([row(seconds=60.0)], ["4 KiB reads, one at a time"]),
    "small reads that cost little": ([row()], ["not the bottleneck: no rank waited over 1%"]),
    "small reads, already batched": ([row(operation="get_many", seconds=60.0)], []),
    "small reads, already on many threads": ([row(seconds=3000.0, callers=64)], []),
    "too few to judge": ([row(hits=5, seconds=60.0)], []),
    "large reads": ([row(size=LARGE, seconds=60.0)], []),
    "a straggler": (
        [row(r, size=LARGE, seconds=s) for r, s in enumerate([5, 6, 40])],
        ["Rank 2 waited 40"],
    ),
    "one rank saves": ([row(0), row(1), row(0, operation="put", seconds=40.0)], []),
    "a long tail": (
        [row(size=LARGE, seconds=60.0, histogram={"20": 9800, "30": 200})],
        ["One read in 100"],
    ),
    "confirmed hits": (
        [row(backend="cache:disk", seconds=50.0), row(operation="confirm", seconds=0)],
        ["raise the cache's max_age"],
    ),
    "a small cache": (
        [row(backend="cache:disk", hits=500, misses=9500), row(size=LARGE, seconds=50.0)],
        ["served 5% of reads"],
    ),
    "checks": ([row(operation="stat", seconds=30.0)], ["10,000 checks"]),
    "misses": ([row(misses=500)], ["500 of 10,500 reads found nothing"]),
    "denials": ([row(errors={"AccessDeniedError": 3})], ["denied 3 times"]),
    "throttling": ([row(errors={"TransientError": 900})], ["900 of 10,900 requests"]),
    "no I/O": ([], []),
}


@pytest.mark.parametrize(("rows", "expected"), CASES.values(), ids=CASES)
def test_verdicts(rows, expected):
    found = verdicts(summarise([report(*rows)], SECONDS))
    assert len(found) == len(expected), found
    assert all(words in verdict for words, verdict in zip(expected, found, strict=True)), found


def test_time_before_the_run():
    found = verdicts(summarise([], {"queued": 900, "staging": 500, "running": 100}))
    assert [verdict.split(" took")[0] for verdict in found] == ["Staging", "The queue"]


ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.sampled_from([0, 10**400, 2**64 - 1, "99", "\x1b[2J", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text("09x", max_size=3), inner, max_size=2)
    ),
    max_leaves=3,
)
DAMAGED = st.one_of(
    ANY_JSON,
    st.dictionaries(st.sampled_from(list(report())), ANY_JSON, max_size=1).map(
        lambda d: report(row()) | d
    ),
    st.dictionaries(st.sampled_from(list(row())), ANY_JSON, max_size=2).map(
        lambda d: report(row() | d)
    ),
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(DAMAGED, max_size=3), st.sampled_from([0.0, 0.001, 100.0]))
def test_no_report_can_crash_it_or_reach_the_terminal(reports, running):
    summary = summarise([*reports, report(row(backend="sound"))], {"running": running})
    assert summary.totals["sound", "get"].hits == 10_000
    assert to_text(summary).replace("\n", "").isprintable()
    json.dumps(to_json(summary), allow_nan=False)
