import gzip
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skerry.model.errors import InvalidError
from skerry.simulator import traces
from skerry.simulator.traces import read_trace
from skerry.simulator.workload import Trace, TraceJob

PHILLY = """\
timestamp,duration,num_gpus,gpu_time,cluster
2017-10-09 07:01:55,66.5,16,1064.0,blue
2017-10-09 07:00:00,2951.0,1,2951.0,red

"""
SWF = """\
; Version: 2.2
; MaxProcs: 128
1 100  5 600 16 -1 -1 16 3600 -1 1 7 2 11 -1 -1 -1 -1
2 130 -1  -1 -1 -1 -1  4   60 -1 5 7 2 11 -1 -1 -1 -1
3 160  0  30 -1 -1 -1  4   -1 -1 0 8 -1 -1 -1 -1 -1 -1
"""
SACCT = """\
JobID|JobName|User|Account|Submit|Start|End|Timelimit|AllocTRES
7|train "b|ana|nlp|2026-03-01T10:00:00|2026-03-01T10:05:00|2026-03-01T11:05:00|1-00:00:00|\
cpu=32,gres/gpu:a100=8,gres/gpu=8,gres/gpumem=0,mem=64G,node=2
7.batch|batch||nlp|2026-03-01T10:05:00|2026-03-01T10:05:00|2026-03-01T11:05:00||cpu=16,node=1
8_1|prep|bo|cv|2026-03-01T10:01:00|2026-03-01T10:01:00|2026-03-01T10:01:30|UNLIMITED|cpu=2,node=1
9|late|bo|cv|2026-03-01T10:02:00|None|2026-03-01T10:03:00|30:00|
10|now|bo|cv|2026-03-01T10:02:00|2026-03-01T10:02:00|Unknown|30:00|cpu=2,node=1
"""
ENTRY = {"name": "a", "tenant": "t", "user": "u", "num_nodes": 2, "cpus": 4, "accelerators": 1}
HISTORY = json.dumps(
    [
        ENTRY
        | {"submitted_at": 50, "started_at": 60, "ended_at": 90, "replicas": 2, "priority": -1},
        ENTRY | {"submitted_at": 70, "started_at": None, "ended_at": 75, "time_limit": None},
    ]
)


@pytest.mark.parametrize(
    "text",
    [
        PHILLY,
        "\ufeff" + PHILLY.replace("\n", "\r\n"),
        "Exported jobs\n\n" + PHILLY,
        PHILLY.replace(",", ";").replace(".", ","),
        PHILLY.replace(",", "\t").replace("num_gpus", " Num GPUs"),
        PHILLY.replace("2017-10-09 07", "2017/10/9 7"),
        PHILLY.replace("blue\n", "blue\n,,,,\n" + PHILLY.splitlines()[0] + "\n"),
    ],
)
def test_philly_however_it_was_saved(write, text):
    jobs = [TraceJob(0, 2951, 1, tenant="red"), TraceJob(115, 66.5, 16, tenant="blue")]
    assert read_trace(write(text)) == Trace(jobs)


def test_gzip(write):
    assert read_trace(write(gzip.compress(SWF.encode()), "log.swf.gz")) == read_trace(write(SWF))


def test_in_the_standard_workload_format_processors_stand_in_for_accelerators(write):
    jobs = [
        TraceJob(0, 600, 16, 16, tenant="2", user="7", name="11", time_limit=3600),
        TraceJob(60, 30, 4, 4, tenant="8", user="8"),
    ]
    assert read_trace(write(SWF)) == Trace(jobs, skipped=1, unit="processor")


def test_sacct_counts_each_job_and_each_device_once(write):
    jobs = [
        TraceJob(0, 3600, 8, 32, 2, "nlp", "ana", 'train "b', time_limit=86400),
        TraceJob(60, 30, 0, 2, 1, "cv", "bo", "prep"),
    ]
    assert read_trace(write(SACCT)) == Trace(jobs, skipped=2)


COLUMNS = """\
JobID                     Submit    Elapsed          AllocTRES
------------ ------------------- ---------- ------------------ 
7            2026-03-01T10:00:00 1-00:00:01   cpu=4,gres/gpu=2
"""  # noqa: W291 - as sacct writes it


def test_sacct_in_fixed_columns(write):
    assert read_trace(write(COLUMNS)).jobs == [TraceJob(0, 86401, 2, 4)]


def test_the_advised_sacct_columns_give_true_run_times_when_the_clocks_go_back(write):
    text = f"""{traces.SACCT.split()[-1].replace(",", "|")}
7|a|u|t|2026-10-25T02:50:00|2026-10-25T02:10:00|00:20:00|30:00|cpu=2,gres/gpu=1
8|a|u|t|2026-10-25T02:50:00|Unknown|00:25:00|30:00|cpu=2,gres/gpu=1
9|a|u|t|2026-10-25T02:50:00|2026-10-25T02:55:00|00:00:00|30:00|
"""
    assert read_trace(write(text)) == Trace(
        [TraceJob(0, 1200, 1, 2, None, "t", "u", "a", 0, 1800)], 2
    )


def test_our_own_history(write):
    job = TraceJob(0, 30, 2, 8, 2, "t", "u", "a", priority=-1)
    assert read_trace(write(HISTORY)) == Trace([job, job], skipped=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a trace that can be read"),
        (PHILLY.splitlines()[0], "no job in it has run to an end"),
        (PHILLY.replace("duration", "length"), ":1: there is no column duration"),
        (PHILLY.replace("66.5", "-3"), ":2: duration is '-3'; it should be from 0"),
        (PHILLY.replace("66.5", "nan"), ":2: duration is 'nan'"),
        (PHILLY.replace("66.5", ""), ":2: duration is ''; it should be given"),
        (PHILLY.replace("2951.0,1", '"2,951",1'), ":3: duration is '2,951'"),
        (PHILLY.replace(",16,", ",1.5,"), ":2: num_gpus is '1.5'; it should be a whole number"),
        (PHILLY.replace("2017-10-09", "09/10/2017"), ":2: timestamp is '09/10/2017 07:01:55'"),
        (PHILLY.replace(",red", ""), ":3: 4 fields, but the header has 5"),
        (PHILLY.replace(",blue", ',"blue'), ":2: check the quotes from here on"),
        (PHILLY.encode("utf-16"), ":1: this is not UTF-8"),
        ("timestamp,duration,num_gpus\n43017.29,5,1", "look like a spreadsheet's count of days"),
        (SWF + "4 170 0 5 1\n", ":6: 5 fields, but the format has 18"),
        ("JobID|State\n1|COMPLETED\n", "the columns lack Submit; use `sacct -aXP"),
        (COLUMNS.replace("gpu=2", "gpu=+"), ":3: sacct cut a field short"),
        ('{"jobs": []}', "not the output of `skerry jobs --json --all`"),
        (HISTORY.replace("90", "10"), "entry 1: ended_at is '10'; it should be after started_at"),
        (HISTORY.replace('"replicas": 2', '"replicas": 9999999'), "at most 5,000,000 in all"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_a_bad_trace_is_refused_with_its_line_and_cause(write, text, message):
    with pytest.raises(InvalidError) as error:
        read_trace(write(text))
    assert message in str(error.value)


def test_a_file_that_unpacks_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(traces, "MAX_BYTES", 1024)
    with pytest.raises(InvalidError, match="larger than 1 KiB"):
        read_trace(write(gzip.compress(bytes(10**6)), "bomb.gz"))


@settings(
    derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), max_examples=300
)
@given(
    st.sampled_from([PHILLY, SWF, SACCT, COLUMNS, HISTORY]),
    st.integers(0, 600),
    st.integers(0, 5),
    st.text('0123456789-.,:;|"e²\n\0 ', max_size=6),
)
def test_a_damaged_trace_is_replayed_or_refused(write, simulate, text, at, length, damage):
    at %= len(text)
    result = simulate(write(text[:at] + damage + text[at + length :]), "--sites", "a=8,b=16")
    assert result.exit_code in (0, 2), result.exception
    assert "nan" not in result.stdout and " -" not in result.stdout.replace(" - ", "")


def test_sites_that_would_not_fit_in_memory_are_refused(write, simulate):
    result = simulate(write(SWF), "--sites", "a=10240000", "--node-size", 1024)
    assert (result.exit_code, "2,000,000 accelerators" in result.output) == (2, True)
