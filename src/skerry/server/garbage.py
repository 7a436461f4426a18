"""When Python's collector may scan the whole heap: with 100,000 jobs that stops us for seconds.

Left to itself it scans whenever the heap has grown, and a queue that grows makes no garbage.
"""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

from skerry.control.queue import Queue

NEVER = 2**30
FEWEST_JOBS = 2000  # whose records are worth a scan
LONGEST_REST = 86400.0  # for what little garbage is not of jobs


@contextmanager
def loading() -> Iterator[None]:
    """What is made meanwhile counts as old, without a scan to find that out."""
    gc.disable()
    yield
    gc.freeze()
    gc.unfreeze()
    gc.set_threshold(10_000, 10, NEVER)
    gc.enable()


class Collector:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._settled, self._scanned_at = 0, time.monotonic()

    def scan_if_due(self) -> None:
        """Once it would free as many jobs as it has to pass over."""
        queue, now = self._queue, time.monotonic()
        is_worth_it = queue.num_settled - self._settled >= max(len(queue.jobs), FEWEST_JOBS)
        if is_worth_it or now - self._scanned_at > LONGEST_REST:
            self._settled, self._scanned_at = queue.num_settled, now
            gc.collect()
