"""A job's logs at the terminal, and the exit code that stands for its end."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from skerry.cli.terminal import printable, say
from skerry.client.values import HistoryEvent, LogChunk, Status
from skerry.model.states import FINAL_STATES, State
from skerry.model.units import format_duration

LONGEST_LINE = 64 * 1024
_ROUTINE = {"queued", "staged", "submitted", "running", "cancelling", *FINAL_STATES}
_PLACING = {"placed", "dispatched"}


class LogPrinter:
    """One log passes through untouched. Several are merged by whole lines, each with its label."""

    def __init__(self, jobs: Sequence[Status] = (), leave_out: Collection[str] = ()) -> None:
        self._names, self._leave_out = distinct_names(jobs), leave_out
        self._unfinished: dict[tuple[str, bytes, int], bytes] = {}

    def write(self, chunk: LogChunk) -> None:
        data, label = chunk.data, self._label(chunk)
        if label:
            key = chunk.job, label, chunk.attempt
            lines = (self._unfinished.pop(key, b"") + data).splitlines(keepends=True)
            if not lines[-1].endswith((b"\n", b"\r")):
                if len(lines[-1]) < LONGEST_LINE:
                    self._unfinished[key] = lines.pop()
                else:
                    lines[-1] += b"\n"
            data = label.join([b"", *lines])
        _emit(data)

    def finish(self, job: str) -> None:
        for key in [key for key in self._unfinished if key[0] == job]:
            _emit(key[1] + self._unfinished.pop(key) + b"\n")

    def _label(self, chunk: LogChunk) -> bytes:
        chunk = chunk._replace(**dict.fromkeys(self._leave_out, None))  # type: ignore[arg-type]
        parts = [printable(self._names[chunk.job])] if len(self._names) > 1 else []
        parts += [f"replica {chunk.replica}"] if chunk.replica is not None else []
        parts += [chunk.member] if chunk.member else []
        parts += [f"rank {chunk.rank}"] if chunk.rank is not None else []
        return f"[{' '.join(parts)}] ".encode() if parts else b""


def distinct_names(jobs: Sequence[Status]) -> dict[str, str]:
    """By id: each job's name, or its id where the name would not tell it from the others."""
    names = {job.id: job.name for job in jobs}
    uses = Counter(names.values())
    return {
        job: name if uses[name] == 1 and not name.isdecimal() else job
        for job, name in names.items()
    }


def _emit(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def show(
    news: Iterable[LogChunk | HistoryEvent | Status], printer: LogPrinter, since: float = 0
) -> list[Status]:
    """Print the logs and what a person would want of the history; returns the jobs' last states."""
    statuses, told, reasons = [], set(), set()
    for one in news:
        if isinstance(one, LogChunk):
            printer.write(one)
        elif isinstance(one, Status):
            printer.finish(one.id)
            statuses.append(one)
        elif one.kind not in _ROUTINE and one.at >= since:
            gist, _, why = one.text.partition(":") if one.kind in _PLACING else (one.text, "", "")
            if one.replica and (one.job, gist) in told:
                continue  # a sweep's replicas mostly say the same
            text = gist if (one.job, why) in reasons else one.text
            say(f"job {one.job}{f' replica {one.replica}' if one.replica else ''}: {text}")
            told.add((one.job, gist))
            reasons.add((one.job, why))
    return statuses


def ending(status: Status) -> str:
    text = f"job {status.id} {status.state}"
    if status.cluster and status.started_at:
        text += f" on {status.cluster}"
    if status.started_at and status.ended_at:
        text += f" after {format_duration(max(status.ended_at - status.started_at, 0))}"
    return f"{text}: {status.reason}" if status.reason else text


def exit_code(statuses: Sequence[Status]) -> int:
    """That of the first job that failed; 130 for a cancelled one, as for Ctrl-C."""
    failed = [status.exit_code or 1 for status in statuses if status.state is State.FAILED]
    return failed[0] if failed else 130 if any(s.state is State.CANCELLED for s in statuses) else 0
