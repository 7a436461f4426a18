"""Keeps Python's collector from scanning a large heap.

With 100,000 jobs a full scan stops every thread for seconds, and a standby takes that for a death.
It would find little: the queue takes a settled job's record apart, so that it needs no collector.
"""

import gc
from collections.abc import Iterator, Sized
from contextlib import contextmanager

MANY_JOBS = 20_000
NEVER = 2**30


@contextmanager
def loading() -> Iterator[None]:
    """What is made meanwhile counts as old, without a scan to find that out."""
    gc.disable()
    yield
    gc.freeze()
    gc.unfreeze()
    gc.enable()


def adjust_to(jobs: Sized) -> None:
    gc.set_threshold(10_000, 10, 50 if len(jobs) < MANY_JOBS else NEVER)
