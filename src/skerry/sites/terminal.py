"""A command on the server's machine, such as `ssh -t`, whose terminal is at a client."""

import os
import select
import signal
import subprocess
import termios
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from io import FileIO
from typing import IO

from skerry.model.errors import InvalidError, UnreachableError
from skerry.model.terminal import HEADING, WINDOW, Kind, message
from skerry.sites.channel import READ_SIZE

GLANCE = 0.1  # seconds from one look at the process, or at `close`, to the next
HEARTBEAT = 5.0
GRACE = 5.0  # from the hang-up to SIGKILL

File = IO[bytes]  # with no buffer


class Terminal:
    """A `Channel` that carries the messages of `model.terminal`."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], tty: bool) -> None:
        self._command, self._environment, self._tty = command, environment, tty
        self._process: subprocess.Popen[bytes] | None = None
        self._input: File | None = None
        self._outputs: dict[File, Kind] = {}
        self._has_begun = threading.Event()
        self._is_over = False
        # A descriptor that was closed under its user could be another terminal's by then.
        self._sending, self._receiving = threading.Lock(), threading.Lock()

    def send(self, data: bytes, patience: float) -> None:
        kind, body = data[0], data[HEADING.size :]
        is_known = kind == Kind.INPUT or (kind == Kind.RESIZE and len(body) == WINDOW.size)
        if not is_known or data != message(Kind(kind), body):
            raise InvalidError("not a terminal's message")
        with self._sending:
            if self._is_over:
                return
            if not self._process:
                self._start(WINDOW.unpack(body) if kind == Kind.RESIZE else (0, 0))
            assert self._input
            if kind == Kind.RESIZE and self._tty:
                termios.tcsetwinsize(self._input, WINDOW.unpack(body))
            elif kind == Kind.INPUT and body:
                self._write(self._input, body)
            elif kind == Kind.INPUT and not self._tty:
                self._input.close()

    def end_input(self) -> None:
        self.send(message(Kind.INPUT), 0)

    def receive(self, patience: float) -> bytes:
        beat_at = time.monotonic() + HEARTBEAT
        with self._receiving:
            while not self._is_over:
                if self._has_begun.wait(GLANCE) and (news := self._news()):
                    return news
                if time.monotonic() > beat_at:
                    return message(Kind.OUTPUT)
        raise UnreachableError("the command has ended")

    def is_open(self) -> bool:
        return not self._is_over

    def close(self) -> None:
        self._is_over = True
        with self._sending, self._receiving:
            for file in filter(None, [self._input, *self._outputs]):
                file.close()
        for number in (signal.SIGHUP, signal.SIGKILL):
            if self._process and self._process.poll() is None:
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(self._process.pid, number)
                    self._process.wait(GRACE)

    def _start(self, window: tuple[int, int]) -> None:
        try:
            self._input = self._start_at_terminal(window) if self._tty else self._start_on_pipes()
        except (OSError, ValueError) as error:
            self._is_over = True
            raise InvalidError(f"cannot start the command: {error}") from None
        os.set_blocking(self._input.fileno(), False)
        self._has_begun.set()

    def _start_at_terminal(self, window: tuple[int, int]) -> File:
        ours, its = os.openpty()
        with FileIO(its, "r+") as far_end:
            self._outputs = {FileIO(ours): Kind.OUTPUT}
            termios.tcsetwinsize(ours, window)
            # A session's leader owns the first terminal that it opens, so Ctrl-C is a signal.
            self._spawn('exec "$@" <>"$0" >&0 2>&0', os.ttyname(its), far_end)
        return FileIO(os.dup(ours), "w")

    def _start_on_pipes(self) -> File:
        process = self._spawn('exec "$@"', "skerry", subprocess.PIPE)
        assert process.stdin and process.stdout and process.stderr
        self._outputs = {process.stdout: Kind.OUTPUT, process.stderr: Kind.ERROR}
        return process.stdin

    def _spawn(self, script: str, name: str, ends: File | int) -> subprocess.Popen[bytes]:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", script, name, *self._command],
            bufsize=0,
            stdin=ends,
            stdout=ends,
            stderr=ends,
            env=self._environment,
            start_new_session=True,
        )
        return self._process

    def _write(self, file: File, data: bytes) -> None:
        with suppress(OSError, ValueError):  # a command need not read all of its input
            while data and not self._is_over:
                if _ready([file], select.POLLOUT):
                    data = data[file.write(data) or 0 :]

    def _news(self) -> bytes:
        """Its end does not wait for what it left running in the background."""
        assert self._process
        if not self._outputs:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(GLANCE)
        status = self._process.poll()
        if ready := self._outputs and _ready(list(self._outputs), select.POLLIN):
            return b"".join(map(self._read, ready))
        if status is None:
            return b""
        self._is_over = True
        return message(Kind.EXIT, bytes([128 - status if status < 0 else status]))

    def _read(self, file: File) -> bytes:
        with suppress(OSError):  # how a terminal ends
            if (data := file.read(READ_SIZE)) != b"":
                return message(self._outputs[file], data or b"")
        del self._outputs[file]
        file.close()
        return b""


def _ready(files: Sequence[File], event: int) -> list[File]:
    poller = select.poll()
    for file in files:
        poller.register(file, event)
    found = dict(poller.poll(GLANCE * 1000))
    return [file for file in files if file.fileno() in found]
