"""What the wrappers and the engine say, and what follows from it. No I/O."""

import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from skerry.engines.engine import Poll, Sighting
from skerry.model.states import Cause, Outcome


@dataclass
class Report:
    """One rank's lines, as launch.sh describes them. Times are by the node's clock."""

    boot: str = ""
    address: str = ""
    ports: tuple[int, ...] = ()
    devices: str = ""
    started_at: float | None = None
    ended_at: float | None = None
    cause: str = ""
    status: int = 0
    setup_failed: bool = False
    is_between_segments: bool = False  # the engine has its next one in the queue
    ran_until: float = 0  # the latest time at which it is known to have run
    waited: float = 0  # seconds from the end of each segment to the start of the next

    @classmethod
    def parse(cls, lines: Sequence[str]) -> "Report":
        report = cls()
        for line in lines:
            with suppress(ValueError):  # a job can write here too
                match line.split():
                    case ["arrived", _, boot, address, ports, devices]:
                        report.ports, report.cause = tuple(map(int, ports.split(","))), ""
                        report.boot, report.address, report.devices = boot, address, devices
                    case ["running", time]:
                        at = int(time) % 2**40
                        report.started_at, report.waited = report.started_at or at, report.waits(at)
                        report.is_between_segments, report.ran_until = False, at
                    case ["paused", _, seconds]:
                        report.ran_until += int(seconds) % 2**40
                        report.is_between_segments = True
                    case ["setup_failed"]:
                        report.setup_failed = True
                    case ["exit", time, cause, status]:
                        report.status, report.ended_at = int(status) % 256, int(time) % 2**40
                        report.cause = cause
        return report

    def waits(self, until: float) -> float:
        """All its seconds between segments, with those of a wait that is not over."""
        return self.waited + (max(until - self.ran_until, 0) if self.is_between_segments else 0)


@dataclass(frozen=True)
class Rank:
    report: Report
    sighting: Sighting | None  # None until a poll that began after the submit
    is_gone: bool  # by the engine's word
    has_rebooted: bool

    @classmethod
    def of(cls, name: str, rank: int, lines: Sequence[str], poll: Poll | None) -> "Rank":
        report = Report.parse(lines)
        if poll is None:
            return cls(report, None, False, False)
        seen = poll.sightings.get(name, Sighting(ended=True))
        is_gone = seen.ended or (seen.live_ranks is not None and rank not in seen.live_ranks)
        return cls(report, seen, is_gone, bool(poll.boot and report.boot not in ("", poll.boot)))


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    is_over: bool  # otherwise it is bound to fail, and what is left of it must be stopped


def judge(ranks: Sequence[Rank], was_stopped: bool, has_queue: bool) -> Verdict | None:
    """None while all is well, or while it is too early to say."""
    engine = next((r.sighting.outcome for r in ranks if r.sighting and r.sighting.outcome), None)
    own = _own_outcome([rank.report for rank in ranks])
    silent = [index for index, rank in enumerate(ranks) if not rank.report.cause]
    vanished = [index for index in silent if ranks[index].is_gone]

    if not silent:
        assert own
        # A signal may be the engine's doing: a preemption, its time limit, a lack of memory.
        if has_queue and _is_by_signal(own) and not was_stopped:
            if not (engine or ranks[0].is_gone):
                return None
            if engine and engine.cause is not Cause.EXIT:
                return Verdict(engine, True)
        return Verdict(own, True)
    if vanished:
        # Its children may have outlived it, so the end counts only after a stop.
        return Verdict(
            _without_report(ranks, vanished[0], own, engine), was_stopped and vanished == silent
        )
    if engine and engine.cause is not Cause.EXIT:
        return Verdict(engine, False)
    if own and own.cause is Cause.STOPPED:
        # The true cause is still to come: from the engine, or from the peer that failed.
        is_final = not has_queue and any(rank.report.cause == "stopped" for rank in ranks)
        return Verdict(own, False) if is_final else None
    if own and own.cause in (Cause.PAUSED, Cause.TIME_LIMIT):
        return None  # the others end by their own clocks, and may be writing the checkpoint
    return Verdict(own, False) if own and not own.is_success else None


def _own_outcome(reports: Sequence[Report]) -> Outcome | None:
    """The most telling of the ends that ranks have reported so far."""
    ended = [(index, report) for index, report in enumerate(reports) if report.cause]
    blameless = Cause.LOST if any(report.started_at for report in reports) else Cause.NOT_STARTED
    if reports[0].cause == "purged":  # whatever that did to the others
        return Outcome(blameless, "its files there were purged while it waited")
    for index, report in ended:
        if report.cause == "exit" and report.status:
            who = f"rank {index}: " if len(reports) > 1 else ""
            script = "setup" if report.setup_failed else "the script"
            return Outcome(Cause.EXIT, f"{who}{script} {_how(report.status)}", report.status)
    causes = {report.cause for _, report in ended}
    if "time_limit" in causes:
        return Outcome(Cause.TIME_LIMIT, "it reached its time limit", 124)
    if "paused" in causes:
        return Outcome(Cause.PAUSED, "it stopped, to go on later")
    if "not_started" in causes:
        return Outcome(blameless, "its nodes did not all meet at the gate in time")
    if causes - {"exit"}:
        return Outcome(Cause.STOPPED, "it was stopped from outside Skerry")
    return Outcome(Cause.EXIT, "", 0) if ended else None


def _without_report(
    ranks: Sequence[Rank], index: int, own: Outcome | None, engine: Outcome | None
) -> Outcome:
    rank = ranks[index]
    if rank.has_rebooted:
        return Outcome(Cause.LOST, f"the host of rank {index} was restarted")
    if engine and engine.cause is Cause.LOST:
        return engine
    if own and not rank.report.address and (own.exit_code or own.cause is Cause.NOT_STARTED):
        return own  # this rank never began
    if engine and engine.cause is Cause.STOPPED and own and own.exit_code:
        # We stopped it for the failure of a peer, which had lost this one.
        return Outcome(Cause.LOST, f"the node of rank {index} stopped answering")
    if engine and (engine.cause is not Cause.EXIT or engine.is_success):
        return engine
    what = "was killed" if rank.report.address else "failed to start"
    detail = f": {engine.reason}" if engine and engine.reason else ""
    return Outcome(Cause.CRASH, f"the launcher of rank {index} {what}{detail}")


def _is_by_signal(outcome: Outcome) -> bool:
    killed = (128 + signal.SIGTERM, 128 + signal.SIGKILL)
    return outcome.cause is Cause.STOPPED or outcome.exit_code in killed


def _how(status: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(status - 128).name} (exit code {status})"
    return f"exited with code {status}"
