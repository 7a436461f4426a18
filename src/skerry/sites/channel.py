"""A pipe to a site: to one `sh` there, or to a port."""

import os
import select
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

from skerry.model.errors import UnreachableError

READ_SIZE = 1024**2
CONNECT_PATIENCE = 5.0


class Channel(Protocol):
    """Every method raises `UnreachableError` when the pipe breaks or stays silent too long."""

    def send(self, data: bytes, patience: float) -> None: ...

    def end_input(self) -> None: ...

    def receive(self, patience: float) -> bytes:
        """Some of the shell's standard output; never empty."""

    def is_open(self) -> bool: ...

    def close(self) -> None: ...


class ProcessChannel:
    """A shell behind a child process: `sh` itself, or `ssh HOST sh`."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        diagnose: Callable[[str], UnreachableError] | None = None,
    ) -> None:
        """`diagnose` is given what the process said as it ended."""
        self._diagnose = diagnose
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the channel
        # Pipes would wake us for every few KiB that ssh takes, and halve a transfer's rate.
        (self._input, its_input), (self._output, its_output) = _pair(), _pair()
        try:
            with its_input, its_output:
                self._process = subprocess.Popen(
                    command,
                    stdin=its_input.fileno(),
                    stdout=its_output.fileno(),
                    stderr=self._complaints,
                    env=environment,
                    start_new_session=True,
                )
        except OSError as error:
            self._close_ends()
            raise UnreachableError(f"cannot start {command[0]}: {error.strerror}") from None

    def send(self, data: bytes, patience: float) -> None:
        try:
            _send(self._input, data, patience)
        except OSError:
            raise self._broken() from None

    def end_input(self) -> None:
        self._input.close()

    def receive(self, patience: float) -> bytes:
        with suppress(OSError):
            if data := _receive(self._output, patience):
                return data
        raise self._broken()

    def is_open(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        if self.is_open():
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._close_ends()

    def _close_ends(self) -> None:
        for stream in (self._input, self._output, self._complaints):
            stream.close()

    def _broken(self) -> UnreachableError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._complaints.seek(0)
        said = self._complaints.read(8192).decode(errors="replace").strip()
        return self._diagnose(said) if self._diagnose else UnreachableError(said or "sh ended")


class SocketChannel:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection

    @classmethod
    def to(cls, address: str, port: int) -> "SocketChannel":
        with _as_unreachable():
            connection = socket.create_connection((address, port), CONNECT_PATIENCE)
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return cls(connection)

    def send(self, data: bytes, patience: float) -> None:
        with _as_unreachable():
            _send(self._socket, data, patience)

    def end_input(self) -> None:
        with _as_unreachable():
            self._socket.shutdown(socket.SHUT_WR)

    def receive(self, patience: float) -> bytes:
        with _as_unreachable():
            if data := _receive(self._socket, patience):
                return data
        raise UnreachableError("the connection closed")

    def is_open(self) -> bool:
        return self._socket.fileno() >= 0

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # wakes a thread that waits to receive
        self._socket.close()


@contextmanager
def _as_unreachable() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:  # a closed socket has no descriptor to poll
        raise UnreachableError(getattr(error, "strerror", None) or str(error)) from None


def _pair() -> tuple[socket.socket, socket.socket]:
    ends = socket.socketpair()
    for end in ends:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, READ_SIZE)
    return ends


def _send(end: socket.socket, data: bytes, patience: float) -> None:
    rest = memoryview(data)
    while rest:
        _await(end, select.POLLOUT, patience)
        with suppress(BlockingIOError):
            rest = rest[end.send(rest, socket.MSG_DONTWAIT) :]


def _receive(end: socket.socket, patience: float) -> bytes:
    _await(end, select.POLLIN, patience)
    return end.recv(READ_SIZE)


def _await(end: socket.socket, event: int, patience: float) -> None:
    poller = select.poll()
    poller.register(end, event)
    if not poller.poll(patience * 1000):
        raise UnreachableError(f"no answer for {patience:g} s")
