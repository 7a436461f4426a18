"""Reading a trace: the Philly CSV, the Standard Workload Format, sacct's output, or our history.

Each reader yields a job for each record, or None for one that never ran or has not ended.
"""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from pathlib import Path

from skerry.model.accelerators import KINDS
from skerry.model.errors import InvalidError
from skerry.model.units import format_size
from skerry.simulator.tables import LARGEST, Row, find_header, read_table
from skerry.simulator.workload import Trace, TraceJob

MAX_BYTES = 1024**3
MAX_JOBS = 5_000_000
SPREADSHEET_DAYS = 30_000, 60_000  # the years 1982 to 2064
# Start and End are in local time, so their difference is wrong when the clocks change.
SACCT = "sacct -aXP -S START -o JobID,JobName,User,Account,Submit,End,Elapsed,Timelimit,AllocTRES"
SWF_FIELDS = (
    *("job", "submit time", "wait time", "run time", "processors", "cpu time", "memory"),
    *("requested processors", "requested time", "requested memory", "status", "user", "group"),
    *("executable", "queue", "partition", "preceding job", "think time"),
)

Records = Iterator[TraceJob | None]


def read_trace(path: Path) -> Trace:
    jobs, skipped = [], 0
    for job in _records(str(path), _text(path)):
        if job is None:
            skipped += 1
        else:
            jobs.append(job)
        if len(jobs) > MAX_JOBS:
            raise InvalidError(f"{path}: more than {MAX_JOBS:,} jobs; simulate a part of it")
    if not jobs:
        raise InvalidError(f"{path}: no job in it has run to an end, so there is nothing to replay")
    jobs.sort(key=lambda job: job.submitted_at)
    first = jobs[0].submitted_at
    last = jobs[-1].submitted_at
    if SPREADSHEET_DAYS[0] < first <= last < SPREADSHEET_DAYS[1] and (first % 1 or last % 1):
        raise InvalidError(
            f"{path}: times such as {first:g} look like a spreadsheet's count of days; "
            "save them as dates, such as 2017-10-09 07:01:55"
        )
    jobs = [replace(job, submitted_at=job.submitted_at - first) for job in jobs]
    if any(job.accelerators for job in jobs):
        return Trace(jobs, skipped)
    return Trace([replace(job, accelerators=ceil(job.cpus)) for job in jobs], skipped, "processor")


def _text(path: Path) -> str:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InvalidError(f"{path}: larger than {format_size(MAX_BYTES)}; simulate a part")
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidError(f"{path}:{line}: this is not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _records(name: str, text: str) -> Records:
    if text.lstrip().startswith(("[", "{")):
        return _history(name, text)
    lines = re.split(r"\r\n?|\n", text)
    if (header := find_header(lines, {"num_gpus", "timestamp"})) is not None:
        return _philly(name, lines, header)
    if (header := find_header(lines, {"submit", "jobid", "jobidraw"})) is not None:
        return _sacct(name, lines, header)
    first = next((line for line in lines if line.strip() and line.lstrip()[0] != ";"), "")
    if re.fullmatch(r"\s*\d+(\s+-?[\d.]+){4,}\s*", first):
        return _swf(name, lines)
    raise InvalidError(
        f"{name}: not a trace that can be read. It should be one of:\n"
        "  a CSV file with the columns timestamp, duration and num_gpus\n"
        "  a log in the Standard Workload Format\n"
        f"  the output of `{SACCT}`\n"
        "  the output of `skerry jobs --json --all`"
    )


def _required(row: Row, column: str, value: float | None) -> float:
    if value is None:
        raise row.fault(column, "given")
    return value


def _philly(name: str, lines: list[str], header: int) -> Records:
    columns, rows = read_table(name, lines, header)
    if lacking := [each for each in ("timestamp", "duration", "num_gpus") if each not in columns]:
        raise InvalidError(f"{name}:{header + 1}: there is no column {' or '.join(lacking)}")
    for row in rows:
        yield TraceJob(
            submitted_at=_required(row, "timestamp", row.moment("timestamp")),
            run_time=_required(row, "duration", row.span("duration")),
            accelerators=int(_required(row, "num_gpus", row.count("num_gpus"))),
            tenant=row.text("cluster"),
            user=row.text("user"),
            name=row.text("name"),
        )


def _swf(name: str, lines: list[str]) -> Records:
    for number, line in enumerate(lines, 1):
        fields = line.partition(";")[0].split()
        if not fields:
            continue
        if len(fields) < len(SWF_FIELDS):
            raise InvalidError(f"{name}:{number}: {len(fields)} fields, but the format has 18")
        pairs = zip(SWF_FIELDS, fields, strict=False)
        row = Row(f"{name}:{number}", {k: v for k, v in pairs if not re.fullmatch(r"-1(\.0*)?", v)})
        run_time = row.number("run time")
        processors = row.count("processors") or row.count("requested processors")
        # Statuses 2 to 4 mark the parts of a job that also has a line for the whole.
        if run_time is None or not processors or row.text("status") in ("2", "3", "4"):
            yield None
            continue
        yield TraceJob(
            submitted_at=_required(row, "submit time", row.number("submit time")),
            run_time=run_time,
            accelerators=0,
            cpus=processors,
            tenant=row.text("group", "user"),
            user=row.text("user"),
            name=row.text("executable"),
            time_limit=row.number("requested time") or None,
        )


def _sacct(name: str, lines: list[str], header: int) -> Records:
    columns, rows = read_table(name, lines, header)
    has = set(columns)
    for what, enough in {
        "Submit": "submit" in has,
        "Start and End, or Elapsed": {"start", "end"} <= has or has & {"elapsed", "elapsedraw"},
        "AllocTRES or AllocCPUS": has & {"alloctres", "reqtres", "alloccpus", "ncpus"},
    }.items():
        if not enough:
            raise InvalidError(f"{name}:{header + 1}: the columns lack {what}; use `{SACCT}`")
    for row in rows:
        if "." not in row.text("jobid", "jobidraw"):  # a step is part of its job
            yield _sacct_job(row)


def _sacct_job(row: Row) -> TraceJob | None:
    if any(column in row.cells and row.is_blank(column) for column in ("start", "end")):
        return None
    if row.text("state").upper().startswith(("PENDING", "RUNNING", "SUSPENDED")):
        return None
    run_time = row.span("elapsedraw" if "elapsedraw" in row.cells else "elapsed")
    if run_time is None:
        run_time = _run_time(row, "start", "end")
    column = "alloctres" if "alloctres" in row.cells else "reqtres"
    parts = (part.partition("=") for part in row.text(column).lower().split(","))
    tres = Row(row.where, {key.strip(): value for key, _, value in parts})
    cpus = tres.count("cpu") or row.count("alloccpus") or row.count("ncpus")
    if not cpus:
        return None  # cancelled before it was given anything
    accelerators = 0
    for kind in KINDS:
        # Slurm may give the total, the count of each model, or both.
        models = [key for key in tres.cells if key.startswith(f"gres/{kind}:")]
        accelerators += tres.count(f"gres/{kind}") or sum(tres.count(key) or 0 for key in models)
    minutes = row.number("timelimitraw")
    return TraceJob(
        submitted_at=_required(row, "submit", row.moment("submit")),
        run_time=run_time,
        accelerators=accelerators,
        cpus=cpus,
        num_nodes=tres.count("node") or row.count("nnodes") or row.count("allocnodes"),
        tenant=row.text("account", "user"),
        user=row.text("user"),
        name=row.text("jobname"),
        time_limit=minutes * 60 if minutes else row.span("timelimit") or None,
    )


def _run_time(row: Row, start: str, end: str) -> float:
    seconds = _required(row, end, row.moment(end)) - _required(row, start, row.moment(start))
    if seconds < 0:
        raise row.fault(end, f"after {start}")
    return seconds


def _history(name: str, text: str) -> Records:
    try:
        entries = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidError(f"{name}: not valid JSON: {error}") from None
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and {"submitted_at", "started_at", "ended_at"} <= entry.keys()
        for entry in entries
    ):
        raise InvalidError(f"{name}: this JSON is not the output of `skerry jobs --json --all`")
    total = 0
    for number, entry in enumerate(entries, 1):
        cells = {key: str(value) for key, value in entry.items() if value is not None}
        row = Row(f"{name}: entry {number}", cells)
        if row.is_blank("started_at") or row.is_blank("ended_at"):
            yield None
            continue
        nodes = row.count("num_nodes") or 1
        job = TraceJob(
            submitted_at=_required(row, "submitted_at", row.moment("submitted_at")),
            run_time=_run_time(row, "started_at", "ended_at"),
            accelerators=(row.count("accelerators") or 0) * nodes,
            cpus=(row.number("cpus") or 1) * nodes,
            num_nodes=nodes,
            tenant=row.text("tenant"),
            user=row.text("user"),
            name=row.text("name"),
            priority=row.count("priority", -LARGEST) or 0,
            time_limit=row.number("time_limit") or None,
        )
        replicas = row.count("replicas") or 1
        if (total := total + replicas) > MAX_JOBS:
            raise row.fault("replicas", f"at most {MAX_JOBS:,} in all")
        yield from [job] * replicas
