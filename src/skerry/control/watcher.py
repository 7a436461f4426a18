"""Watches a cluster's submissions, with one call for each site however many jobs there are."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from skerry.control import events as ev
from skerry.control.loop import backoff
from skerry.control.records import Submission
from skerry.engines.engine import Engine, Poll
from skerry.engines.reports import Rank, judge
from skerry.engines.wrapper import gate_line
from skerry.sites.site import Site

# Reports are read often just after a change, when the next one is likely, and then at leisure.
QUICKEST, SLOWEST, PART_OF_QUIET = 0.03, 0.5, 0.02
POLL_SETTLING = 1.0  # a poll this soon after a submit may not show it yet

Tell = Callable[[ev.SubmissionEvent], None]


@dataclass
class _Watch:
    submission: Submission
    tell: Tell
    was_stopped: bool
    sites: list[Site]  # by rank
    since: float = field(default_factory=time.monotonic)
    told: set[type] = field(default_factory=set)
    reason: str = ""
    segment_news: ev.SubmissionEvent | None = None  # the last that was told
    evidence: object = None  # what it was last judged on


@dataclass
class _Look:
    """What one site last showed. The reports are always read after the poll."""

    wake: threading.Event = field(default_factory=threading.Event)
    watches: dict[str, _Watch] = field(default_factory=dict)
    reports: dict[str, list[str]] = field(default_factory=dict)
    poll: Poll | None = None
    polled_at: float = float("-inf")
    next_poll_at: float = 0.0
    read_at: float = 0.0  # by the wall clock
    changed_at: float = 0.0
    is_unjudged: bool = False  # a watch was added or changed

    def poll_for(self, watch: _Watch) -> Poll | None:
        return self.poll if self.polled_at >= watch.since + POLL_SETTLING else None


class Watcher:
    def __init__(
        self, engine: Engine, on_contact: Callable[[Site, Exception | None], None]
    ) -> None:
        self._engine = engine
        self._on_contact = on_contact
        self._looks: dict[Site, _Look] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def watch(self, submission: Submission, tell: Tell, is_running: bool) -> None:
        sites = [self._engine.site_of(slot) for slot in submission.slots]
        watch = _Watch(submission, tell, submission.stop_sent, sites)
        if is_running:  # a server that has just started need not record that again
            watch.told.add(ev.Began)
        if not submission.waits:
            watch.segment_news = ev.SegmentBegan(submission)
        with self._lock:
            for site in set(sites):
                look = self._looks.get(site) or self._start(site)
                look.is_unjudged = True
                known = look.watches.setdefault(submission.name, watch)
                was_stopped, known.was_stopped = known.was_stopped, submission.stop_sent
                if known is watch or submission.stop_sent != was_stopped:
                    look.changed_at = watch.since
                    look.wake.set()

    def wake(self, poll: bool) -> None:
        for look in list(self._looks.values()):
            if poll:
                look.next_poll_at = 0
            look.wake.set()

    def unwatch(self, submission: Submission) -> None:
        with self._lock:
            for look in self._looks.values():
                look.watches.pop(submission.name, None)

    def close(self) -> None:
        self._is_closed = True
        self.wake(False)

    def _start(self, site: Site) -> _Look:
        look = self._looks[site] = _Look(next_poll_at=time.monotonic() + POLL_SETTLING + 0.1)
        threading.Thread(target=self._run, args=[site, look], name="watcher", daemon=True).start()
        return look

    def _run(self, site: Site, look: _Look) -> None:
        failures, took = 0, 0.0
        while not self._is_closed:
            quiet = time.monotonic() - look.changed_at
            pause = min(max(QUICKEST, PART_OF_QUIET * quiet, took), SLOWEST)
            look.wake.wait(pause if look.watches else None)
            look.wake.clear()
            if not look.watches:
                continue
            try:
                began_at = time.thread_time()
                self._look_at(site, look)
                took = time.thread_time() - began_at  # thousands of reports must not fill a core
            except Exception as error:  # noqa: BLE001 - whatever failed, it says nothing of the jobs
                self._on_contact(site, error)
                time.sleep(min(backoff(failures), 5))
                failures += 1
            else:
                if failures:
                    self._on_contact(site, None)
                failures = 0

    def _look_at(self, site: Site, look: _Look) -> None:
        poll, polled_at, poll_error = look.poll, look.polled_at, None
        if (now := time.monotonic()) >= look.next_poll_at:
            look.next_poll_at = now + self._engine.poll_interval
            try:
                poll, polled_at = self._engine.poll(site), now
            except Exception as error:  # noqa: BLE001 - the wrappers' reports may still be there
                poll_error = error
        began_at = time.time()
        reports = site.read_folder("news")
        with self._lock:
            is_due, look.is_unjudged = look.is_unjudged or poll is not look.poll, False
            if reports != look.reports:
                look.changed_at, is_due = now, True
            look.poll, look.polled_at, look.reports = poll, polled_at, reports
            for watch in list(look.watches.values()) if is_due else ():
                if self._has_news(watch):
                    self._judge(watch, max(look.read_at, watch.submission.made_at))
            look.read_at = began_at
        if poll_error:
            raise poll_error

    def _has_news(self, watch: _Watch) -> bool:
        """Far cheaper than judging, and most of ten thousand jobs have none."""
        name, evidence = watch.submission.name, list[object]([watch.was_stopped])
        for rank, site in enumerate(watch.sites):
            look = self._looks[site]
            poll = look.poll_for(watch)
            if poll is None and self._engine.polls_are_free:
                look.next_poll_at = min(look.next_poll_at, watch.since + POLL_SETTLING)
            seen = poll and (poll.boot, poll.sightings.get(name))
            evidence += look.reports.get(f"{name}.{rank}"), seen
        before, watch.evidence = watch.evidence, evidence
        return evidence != before

    def _judge(self, watch: _Watch, not_before: float) -> None:
        submission, name = watch.submission, watch.submission.name
        ranks = []
        for rank, site in enumerate(watch.sites):
            look = self._looks[site]
            poll = look.poll_for(watch)
            ranks.append(Rank.of(name, rank, look.reports.get(f"{name}.{rank}", ()), poll))
        reports = [rank.report for rank in ranks]

        def tell_once(event: ev.SubmissionEvent) -> None:
            if type(event) not in watch.told:
                watch.told.add(type(event))
                watch.tell(event)

        def when(times: list[float]) -> float:
            """A node's clock counts only for what happened while we were not looking."""
            now = time.time()
            return now if now - not_before < 2 or not times else min(max(*times, not_before), now)

        if starts := [report.started_at for report in reports if report.started_at]:
            tell_once(ev.Began(submission, when(starts)))
            if (news := _segment_news(submission, ranks)) != watch.segment_news:
                watch.segment_news = news
                watch.tell(news)
        elif submission.server_opens_gate and all(r.address and not r.cause for r in reports):
            gate = gate_line(reports[0].ports, [report.address for report in reports])
            tell_once(ev.Arrived(submission, gate))
        elif (seen := ranks[0].sighting) and seen.reason not in ("", watch.reason):
            watch.reason = seen.reason
            watch.tell(ev.Pending(submission, seen.reason))

        verdict = judge(ranks, watch.was_stopped, self._engine.has_queue)
        if verdict and verdict.is_over:
            at = when([report.ended_at for report in reports if report.ended_at])
            tell_once(ev.Ended(submission, verdict.outcome, at, reports[0].waits(at)))
        elif verdict:
            tell_once(ev.Broke(submission, verdict.outcome))


def _segment_news(submission: Submission, ranks: list[Rank]) -> ev.SubmissionEvent:
    if not all(rank.report.is_between_segments for rank in ranks):
        return ev.SegmentBegan(submission)
    return ev.SegmentEnded(submission, ranks[0].sighting.reason if ranks[0].sighting else "")
