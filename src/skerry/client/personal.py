"""The client's side of the personal server: finding it, starting it, and seeing it stop."""

import fcntl
import os
import socket
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from skerry.home import Home
from skerry.model.errors import SkerryError

if TYPE_CHECKING:
    from subprocess import Popen

PATIENCE = 60.0
MAX_LOG_BYTES = 10 * 1024**2


class PersonalServer:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._child: Popen[bytes] | None = None
        self._log_start = 0

    def connect(self) -> socket.socket:
        """Clients that race all start one, and a lock lets just one of those live."""
        self.home.create()
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            connection = socket.socket(socket.AF_UNIX)
            try:
                connection.connect(str(self.home.runtime_folder() / "socket"))
            except (FileNotFoundError, ConnectionRefusedError):
                connection.close()
            else:
                return connection
            self.raise_if_failed(patience=0)
            if (self._child is None or self._child.poll() is not None) and not self._is_locked():
                self._start()
            time.sleep(0.005)
        raise SkerryError(f"the server does not answer; see {self.home.log}")

    def is_running(self) -> bool:
        """By its socket: to try the lock could make a starting server think that it had lost."""
        if not self.home.exists:
            return False
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.home.runtime_folder() / "socket")) == 0

    def await_exit(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while self._is_locked():
            if time.monotonic() > deadline:
                raise SkerryError(f"the server has not stopped; see {self.home.log}")
            time.sleep(0.01)

    def other_host(self) -> str | None:
        with suppress(OSError):
            if (host := os.readlink(self.home.path / "host")) != socket.gethostname():
                return host
        return None

    def take_over(self) -> None:
        if self.other_host():
            (self.home.path / "host").unlink()

    def raise_if_failed(self, patience: float = 0.2) -> None:
        """If the server that we started has exited with a complaint, that is the error."""
        deadline = time.monotonic() + patience
        while self._child and self._child.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        if self._child and self._child.poll() == 1:
            self._child = None
            said = self.home.log.read_bytes()[self._log_start :][-2000:].decode(errors="replace")
            raise SkerryError(f"the server cannot start: {said.strip()}")

    def _is_locked(self) -> bool:
        folder = os.open(self.home.runtime_folder(), os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(folder)
        return False

    def _start(self) -> None:
        import subprocess

        with suppress(FileNotFoundError):
            if self.home.log.stat().st_size > MAX_LOG_BYTES:
                self.home.log.replace(self.home.log.with_suffix(".log.1"))
        with open(
            os.open(self.home.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab"
        ) as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "skerry.server"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=_server_environment() | {"SKERRY_HOME": str(self.home.path)},
                start_new_session=True,
            )


def _server_environment() -> dict[str, str]:
    """It needs the user's ssh agent and cloud settings. Jobs get none of this."""
    environment = dict(os.environ)
    for name in ("PYTHONPATH", "KUBECONFIG"):
        if environment.get(name):
            paths = environment[name].split(os.pathsep)
            environment[name] = os.pathsep.join(map(os.path.abspath, paths))
    return environment
