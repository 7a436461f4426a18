"""Listing a large tree takes minutes, and the launches of a sweep all ask at once."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary


@dataclass
class _Check:
    turn: threading.Lock = field(default_factory=threading.Lock)
    began_at: float = 0.0
    answer: bool = False


_checks: WeakValueDictionary[Hashable, _Check] = WeakValueDictionary()
_finding = threading.Lock()


def shared_check(what: Hashable, check: Callable[[], bool]) -> bool:
    """One runs at a time, and answers all who had asked before it began."""
    asked_at = time.monotonic()
    with _finding:
        last = _checks.setdefault(what, _Check())
    with last.turn:
        if last.began_at <= asked_at:
            began_at = time.monotonic()
            last.answer, last.began_at = check(), began_at
        return last.answer
