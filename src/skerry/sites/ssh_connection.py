"""One connection by the user's own OpenSSH and configuration, which many sessions share.

Once a host has refused it, nothing tries again until a person runs `skerry clusters login`:
repeated tries lock accounts, and ring phones.
"""

import hashlib
import os
import re
import socket
import subprocess
import tempfile
import threading
import time
from shlex import join, quote

from skerry.home import Home
from skerry.model.errors import NeedsLoginError, UnreachableError
from skerry.sites.site import PATIENCE

REST = 2.0  # seconds for which a failure to connect answers every caller

_ALWAYS = ("ClearAllForwardings=yes", "PermitLocalCommand=no", "RemoteCommand=none")
_SESSION = (
    *("ControlMaster=no", "BatchMode=yes", "LogLevel=ERROR"),
    "EscapeChar=none",  # a team's member types at the job, and never at the server's ssh
)
_UNATTENDED = (
    "BatchMode=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=4",
)
# What cost a second factor outlives the server, and sits out a ten-minute outage.
_ATTENDED = ("ControlPersist=yes", "ServerAliveInterval=30", "ServerAliveCountMax=20")
_REFUSAL = re.compile(
    r"^.*(Permission denied \(|Host key verification failed|Too many authentication).*", re.M
)


class SshConnection:
    def __init__(
        self, host: str, config: str | None, cluster: str, purpose: str, kept_for: str
    ) -> None:
        """`kept_for` is how long it stays open with no session."""
        self._host, self._cluster, self._kept_for = host, cluster, kept_for
        # One for each cluster: two entries for one host would run out of sessions together.
        key = hashlib.sha256(ascii([cluster, host, config]).encode()).hexdigest()[:16]
        self._socket = Home().runtime_folder() / f"{purpose}-{key}"
        # Files, so that they outlive a server.
        self._refusal = self._socket.with_suffix(".refused")
        self._welcome = self._socket.with_name(f"unattended-{self._socket.name}")
        self._ssh = ["ssh", *(["-F", config] if config else []), "-S", str(self._socket)]
        self._connecting = threading.Lock()
        self._failure = 0.0, ""

    @property
    def needs_no_person(self) -> bool:
        return self._welcome.exists()

    def session(self, *flags: str, remote: str = "", may_sign_in: bool = False) -> list[str]:
        """Where the connection is gone or full, ssh opens one of its own, but for this proxy."""
        self._ensure_connection()
        options = _SESSION if may_sign_in else (*_SESSION, "ProxyCommand=false")
        return self._command(options, *flags, remote=remote)

    def login_command(self) -> list[str] | None:
        """For a person's terminal, where ssh can ask for a code. None if it is signed in."""
        if self._is_connected():
            return None
        self._socket.unlink(missing_ok=True)
        self._welcome.unlink(missing_ok=True)
        opening = join(self._opening(_ATTENDED))
        return ["/bin/sh", "-c", f"{opening} && rm -f {quote(str(self._refusal))}"]

    def settings(self) -> dict[str, str]:
        done = subprocess.run(self._command((), "-G"), capture_output=True, text=True)
        return dict(line.partition(" ")[::2] for line in done.stdout.splitlines())

    def _opening(self, options: tuple[str, ...]) -> list[str]:
        """Of the ciphers that the user allows, AES-GCM comes first: processors have it built in."""
        allowed = self.settings().get("ciphers", "").split(",")
        ciphers = ",".join(sorted(allowed, key=lambda cipher: "-gcm@" not in cipher))
        return self._command((*options, f"Ciphers={ciphers}") if ciphers else options, "-MNf")

    def _ensure_connection(self) -> None:
        with self._connecting:
            if self._is_connected():
                return
            if self._refusal.exists():
                raise self._needs_login()
            failed_at, why = self._failure
            if time.monotonic() - failed_at > REST:
                if not (why := self._sign_in()):
                    self._welcome.touch()
                    return
                self._failure = time.monotonic(), why
            if refusal := _REFUSAL.search(why):
                self._refusal.write_text(refusal[0].strip())
                self._failure = 0.0, ""
                raise self._needs_login()
            raise UnreachableError(why.splitlines()[-1])

    def _sign_in(self) -> str:
        """Returns ssh's complaint, if it failed."""
        self._socket.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # /tmp gets cleaned
        self._socket.unlink(missing_ok=True)
        with tempfile.TemporaryFile() as said:  # a pipe would stay open in the background
            try:
                status = subprocess.call(
                    self._opening((*_UNATTENDED, f"ControlPersist={self._kept_for}")),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=said,
                    # BatchMode does not reach a jump host's ssh.
                    env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
                    start_new_session=True,
                    timeout=PATIENCE,
                )
            except subprocess.TimeoutExpired:
                return f"{self._host} did not let us in within {PATIENCE:g} s"
            except OSError as error:
                return f"cannot start ssh: {error.strerror}"
            said.seek(0)
            complaint = said.read().decode(errors="replace").strip()
        return "" if status == 0 else complaint or f"ssh {self._host} failed"

    def _is_connected(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            return probe.connect_ex(str(self._socket)) == 0

    def _command(self, options: tuple[str, ...], *flags: str, remote: str = "") -> list[str]:
        chosen = [f"-o{option}" for option in (*_ALWAYS, *options)]
        return [*self._ssh, *chosen, *flags, "--", self._host, *filter(None, [remote])]

    def _needs_login(self) -> NeedsLoginError:
        said = self._refusal.read_text().rstrip(".")
        return NeedsLoginError(f"{said}; run `skerry clusters login {self._cluster}`")
