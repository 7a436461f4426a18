"""Runs exchanges: generators that yield requests, are sent the responses, and return a result.

Each operation is written once in that form, retries included. `run` performs one, and `run_many`
keeps several in flight on the calling thread.
"""

import os
import time
from collections import deque
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

import pycurl

from skerry.storage.s3.curl import Group, Handle, Request, Response, idle_groups, idle_handles

T = TypeVar("T")
Exchange = Generator[Request, Response, T]


def run(exchange: Exchange[T], first_response: Response | None = None) -> T:
    """`first_response` is given if the exchange's first request has been made already."""
    try:
        request = next(exchange)
        if first_response:
            request = exchange.send(first_response)
        while True:
            request = exchange.send(perform(request))
    except StopIteration as finished:
        result: T = finished.value
        return result


def perform(request: Request) -> Response:
    if request.delay:
        time.sleep(request.delay)
    try:
        handle = idle_handles.pop()
    except IndexError:
        handle = Handle()
    handle.prepare(request)
    try:
        handle.perform()
    except pycurl.error as error:
        response = handle.response(*error.args)
    else:
        response = handle.response()
    idle_handles.append(handle)  # not after an interruption, which leaves half an answer in it
    return response


@dataclass(eq=False)
class _Task(Generic[T]):
    exchange: Exchange[T]
    request: Request | None = None  # None once it has finished
    send_at: float = 0.0
    result: T | None = None
    error: OSError | None = None


class _Batch(Generic[T]):
    def __init__(self) -> None:
        self._group: Group | None = None
        self._unsent: list[_Task[T]] = []
        self._sent: dict[Handle, _Task[T]] = {}

    def __len__(self) -> int:
        return len(self._unsent) + len(self._sent)

    def start(self, exchange: Exchange[T]) -> _Task[T]:
        task = _Task(exchange)
        self._advance(task, None)
        return task

    def work(self, wait: bool) -> None:
        group = self._take_group()
        next_retry = self._send_what_is_due(group)
        for handle, code, message in group.work(next_retry if wait else 0):
            self._advance(*self._release(group, handle, code, message))
        self._group = group

    def close(self) -> None:
        if self._group and self._group.pid == os.getpid():
            for handle in list(self._sent):
                self._release(self._group, handle)
            idle_groups.append(self._group)

    def _take_group(self) -> Group:
        """`work` puts the group back when it succeeds: one that was interrupted is not reused."""
        group, self._group = self._group, None
        if group and group.pid == os.getpid():
            return group
        self._unsent += self._sent.values()  # after a fork, the answers are the parent's
        self._sent.clear()
        try:
            return idle_groups.pop()
        except IndexError:
            return Group()

    def _send_what_is_due(self, group: Group) -> float:
        """Return the seconds until more is due, or 1."""
        now, seconds = time.monotonic(), 1.0
        waiting, self._unsent = self._unsent, []
        for task in waiting:
            if task.request and task.send_at <= now:
                handle = group.spare_handles.pop() if group.spare_handles else Handle()
                handle.prepare(task.request)
                group.add_handle(handle)
                self._sent[handle] = task
            else:
                self._unsent.append(task)
                seconds = min(seconds, task.send_at - now)
        return seconds

    def _advance(self, task: _Task[T], response: Response | None) -> None:
        task.request = None
        try:
            task.request = task.exchange.send(response) if response else next(task.exchange)
        except StopIteration as finished:
            task.result = finished.value
        except OSError as error:
            task.error = error  # raised in its turn, after the results before it
        else:
            task.send_at = time.monotonic() + task.request.delay
            self._unsent.append(task)

    def _release(
        self, group: Group, handle: Handle, code: int = 0, message: str = ""
    ) -> tuple[_Task[T], Response]:
        group.remove_handle(handle)
        group.spare_handles.append(handle)
        return self._sent.pop(handle), handle.response(code, message)


def run_many(
    exchanges: Iterable[Exchange[T]], concurrency: int, ahead: int = 0
) -> Generator[T, None, None]:
    """Yield the results in order. To get past a slow one, up to `ahead` more are held, finished.

    There is no thread. While the caller works on a result, the requests in flight are answered
    into the kernel's socket buffers.
    """
    batch: _Batch[T] = _Batch()
    tasks = map(batch.start, exchanges)
    window: deque[_Task[T]] = deque()
    try:
        while True:
            while len(batch) < concurrency and len(window) < concurrency + ahead:
                if (task := next(tasks, None)) is None:
                    break
                window.append(task)
            if not window:
                return
            if batch:
                batch.work(wait=window[0].request is not None)
            if window[0].request is None:
                if window[0].error:
                    raise window[0].error
                yield cast("T", window.popleft().result)
    finally:
        batch.close()
