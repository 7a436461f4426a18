"""One thread owns every live job. Others hand it work, and it alone commits."""

import heapq
import itertools
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Protocol, TypeVar

from sqlalchemy.exc import DBAPIError

from skerry.model.errors import SkerryError

log = logging.getLogger(__name__)
Result = TypeVar("Result")
Work = Callable[[], object]

# News that nothing waits on shares a commit with its neighbours.
COMMIT_SPACING = 0.02


class Owner(Protocol):
    def plan(self) -> float | None:
        """Decide what follows from the work so far; returns the seconds until it wants a turn."""

    @property
    def has_changes(self) -> bool: ...

    @property
    def owes_actions(self) -> bool: ...

    def commit(self) -> None:
        """Record the changes, and only then act on them."""


class Loop:
    def __init__(self) -> None:
        self._inbox: SimpleQueue[Work] = SimpleQueue()
        self._timers: list[tuple[float, int, Work]] = []
        self._order = itertools.count()
        self._replies: list[Work] = []
        self._committed_at = 0.0

    def start(self, owner: Owner) -> None:
        Thread(target=self._run, args=[owner], name="loop", daemon=True).start()

    def post(self, work: Work) -> None:
        self._inbox.put(work)

    def later(self, seconds: float, work: Work) -> None:
        """From the loop's own thread only."""
        heapq.heappush(self._timers, (time.monotonic() + seconds, next(self._order), work))

    def call(self, work: Callable[[], Result]) -> Result:
        """Run it on the loop, and return once what it changed is committed."""
        reply: Future[Result] = Future()

        def answer() -> None:
            try:
                result = work()
            except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
                reply.set_exception(error)
            else:
                self._replies.append(lambda: reply.set_result(result))

        self.post(answer)
        try:
            return reply.result(timeout=60)
        except TimeoutError:
            raise SkerryError("the server cannot write its database; see its log") from None

    def _run(self, owner: Owner) -> None:
        patience: float | None = 0
        while True:
            try:
                self._work(patience)
                patience = self._settle(owner)
            except DBAPIError as error:  # a full disk: nothing is acted on until it is recorded
                log.error("cannot write the database: %s", error.orig)
                time.sleep(patience := 1)
            except Exception:
                log.exception("a step of the loop failed")  # one job's fault must not stop the rest
                time.sleep(patience := 0.1)

    def _work(self, patience: float | None) -> None:
        try:
            self._inbox.get(timeout=patience)()
            for _ in range(self._inbox.qsize()):
                self._inbox.get_nowait()()
        except Empty:
            pass
        while self._timers and self._timers[0][0] <= time.monotonic():
            heapq.heappop(self._timers)[2]()

    def _settle(self, owner: Owner) -> float | None:
        """Plan, commit and reply; returns how long the loop may sleep."""
        waits = [owner.plan()]
        if owner.has_changes or owner.owes_actions:
            due_in = self._committed_at + COMMIT_SPACING - time.monotonic()
            if due_in <= 0 or self._replies or owner.owes_actions:
                owner.commit()
                self._committed_at = time.monotonic()
            else:
                waits.append(due_in)
        while self._replies:
            self._replies.pop()()
        if self._timers:
            waits.append(self._timers[0][0] - time.monotonic())
        return min((max(wait, 0) for wait in waits if wait is not None), default=None)


class Workers:
    """A few threads for calls that block. They start on demand, and never hold up an exit."""

    def __init__(self, name: str, count: int) -> None:
        self._name, self._unstarted = name, count
        self._tasks: SimpleQueue[Work | None] = SimpleQueue()

    def submit(self, work: Work) -> None:
        if self._unstarted:
            self._unstarted -= 1
            Thread(target=self._serve, name=self._name, daemon=True).start()
        self._tasks.put(work)

    def close(self) -> None:
        self._tasks.put(None)

    def _serve(self) -> None:
        while work := self._tasks.get():
            try:
                work()
            except Exception:
                log.exception("a task of %s failed", self._name)  # the thread has more to do
        self._tasks.put(None)


def backoff(failures: int) -> float:
    return float(min(0.5 * 2 ** min(failures, 10), 15))


def described(error: Exception) -> str:
    """For users. What is neither ours nor the system's is a bug, and goes to the log in full."""
    if isinstance(error, SkerryError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    log.error("unexpected error", exc_info=error)
    return f"unexpected {type(error).__name__}; see the server's log"
