"""Work that many threads ask for at once, such as the launches of a sweep."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from weakref import WeakValueDictionary


@dataclass
class _Work:
    lock: threading.Lock = field(default_factory=threading.Lock)
    began_at: float = 0.0
    answer: bool = False


_wanted: WeakValueDictionary[Hashable, _Work] = WeakValueDictionary()
_finding = threading.Lock()


@contextmanager
def turn(what: Hashable) -> Iterator[_Work]:
    with _finding:
        work = _wanted.setdefault(what, _Work())
    with work.lock:
        yield work


def shared_check(what: Hashable, check: Callable[[], bool]) -> bool:
    """One runs at a time, and answers all who had asked before it began."""
    asked_at = time.monotonic()
    with turn(what) as last:
        if last.began_at <= asked_at:
            began_at = time.monotonic()
            last.answer, last.began_at = check(), began_at
        return last.answer
