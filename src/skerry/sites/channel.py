"""A pipe to a site: to one `sh` there, or to a port."""

import fcntl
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
        diagnose: Callable[[str], UnreachableError] = UnreachableError,
    ) -> None:
        self._diagnose = diagnose
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the channel
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._complaints,
                bufsize=0,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            self._complaints.close()
            raise UnreachableError(f"cannot start {command[0]}: {error.strerror}") from None
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        os.set_blocking(self._input.fileno(), False)
        for pipe in (self._input, self._output):  # so that both ends of a transfer keep busy
            with suppress(AttributeError, OSError):  # Linux alone, and up to a user's quota
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, READ_SIZE)

    def send(self, data: bytes, patience: float) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._input.fileno(), rest) :]
            except BlockingIOError:
                _await(self._input.fileno(), select.POLLOUT, patience)
            except BrokenPipeError:
                raise self._broken() from None

    def end_input(self) -> None:
        self._input.close()

    def receive(self, patience: float) -> bytes:
        _await(self._output.fileno(), select.POLLIN, patience)
        if data := os.read(self._output.fileno(), READ_SIZE):
            return data
        raise self._broken()

    def is_open(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        if self.is_open():
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        for stream in (self._input, self._output, self._complaints):
            stream.close()

    def _broken(self) -> UnreachableError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._complaints.seek(0)
        said = self._complaints.read(8192).decode(errors="replace").strip()
        return self._diagnose(said or "the connection closed")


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
        rest = memoryview(data)
        while rest:
            with _as_unreachable():
                _await(self._socket.fileno(), select.POLLOUT, patience)
                rest = rest[self._socket.send(rest, socket.MSG_DONTWAIT) :]

    def end_input(self) -> None:
        with _as_unreachable():
            self._socket.shutdown(socket.SHUT_WR)

    def receive(self, patience: float) -> bytes:
        with _as_unreachable():
            _await(self._socket.fileno(), select.POLLIN, patience)
            if data := self._socket.recv(READ_SIZE):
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


def _await(descriptor: int, event: int, patience: float) -> None:
    poller = select.poll()
    poller.register(descriptor, event)
    if not poller.poll(patience * 1000):
        raise UnreachableError(f"no answer for {patience:g} s")
