"""Locks between the processes of one machine. The kernel frees them when their holder dies.

These are POSIX record locks, which belong to a process: a forked child does not inherit them, and
closing *any* descriptor of the file drops them. So a locked file is opened once and never closed.
"""

import errno
import fcntl
import os
import threading
import time


def try_lock(fd: int, byte: int) -> bool:
    try:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
    except (BlockingIOError, PermissionError):
        return False
    return True


class FileLock:
    """Shuts out other threads and processes. Reentrant, as signal handlers save checkpoints."""

    def __init__(self, fd: int, byte: int) -> None:
        self._fd, self._byte = fd, byte
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._threads = threading.RLock()
        self._depth = 0

    def __enter__(self) -> None:
        self._threads.acquire()
        self._depth += 1
        try:
            self._wait_for_other_processes()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        try:
            if not self._depth:
                fcntl.lockf(self._fd, fcntl.LOCK_UN, 1, self._byte)
        finally:
            self._threads.release()

    def _wait_for_other_processes(self) -> None:
        while True:
            try:
                fcntl.lockf(self._fd, fcntl.LOCK_EX, 1, self._byte)
                return
            except OSError as error:
                # The kernel knows nothing of threads, so it sees deadlocks where there are none.
                if error.errno != errno.EDEADLK:
                    raise
                time.sleep(0.001)
