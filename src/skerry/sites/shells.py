"""A site's open shells, and how many may be at work for each purpose."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from skerry.model.errors import SkerryError, UnreachableError
from skerry.sites.channel import Channel
from skerry.sites.shell import Shell
from skerry.sites.strands import SecondStrand

# sshd allows ten sessions on a connection. Transfers never take those that short calls need.
SHORT_CALLS, TRANSFERS = 4, 4


class Shells:
    def __init__(self, connect: Callable[[], Channel], on_break: Callable[[], None]) -> None:
        self._connect, self._on_break = connect, on_break
        self._idle: list[Shell] = []
        self._short_calls = threading.Semaphore(SHORT_CALLS)
        self._transfers = threading.Semaphore(TRANSFERS)
        self._second_streams = threading.Semaphore(1)

    @contextmanager
    def for_short_call(self) -> Iterator[Shell]:
        with self._short_calls, self._borrowed() as shell:
            yield shell

    @contextmanager
    def for_transfer(self) -> Iterator[Shell]:
        with self._transfers, self._borrowed() as shell:
            yield shell

    def second_stream(self) -> AbstractContextManager[bool]:
        """Whether a transfer may use one more. There are few, so one transfer at a time may."""
        return _if_free(self._second_streams)

    @contextmanager
    def second_strand(self, patience: float) -> Iterator[SecondStrand | None]:
        with ExitStack() as stack:
            second, take = None, stack.enter_context
            if take(self.second_stream()) and take(_if_free(self._transfers)):
                with suppress(SkerryError):  # the site lacks a tool, or allows no more sessions
                    second = SecondStrand(take(self._borrowed()), patience)
            yield second

    def close(self) -> None:
        while shell := self._idle_shell():
            shell.close()

    @contextmanager
    def _borrowed(self) -> Iterator[Shell]:
        shell = self._idle_shell() or Shell(self._connect())
        try:
            yield shell
        except UnreachableError:
            self._on_break()  # the others share its connection
            raise
        finally:
            if shell.is_reusable():
                self._idle.append(shell)
            else:
                shell.close()

    def _idle_shell(self) -> Shell | None:
        while True:
            try:
                shell = self._idle.pop()
            except IndexError:
                return None
            if shell.is_reusable():
                return shell
            shell.close()


@contextmanager
def _if_free(lane: threading.Semaphore) -> Iterator[bool]:
    is_ours = lane.acquire(blocking=False)
    try:
        yield is_ours
    finally:
        if is_ours:
            lane.release()
