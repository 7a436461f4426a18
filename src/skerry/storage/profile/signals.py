"""Keeps SIGTERM from coming between taking counts and reporting them."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def sigterm_held() -> Iterator[None]:
    """For this thread, and for good for those that it starts meanwhile."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
