"""The pipe to one `sh` at a site."""

import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from skerry.model.errors import UnreachableError

READ_SIZE = 1024**2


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


def _await(descriptor: int, event: int, patience: float) -> None:
    poller = select.poll()
    poller.register(descriptor, event)
    if not poller.poll(patience * 1000):
        raise UnreachableError(f"no answer for {patience:g} s")
