"""A site behind the user's own OpenSSH and configuration, over one shared connection.

Only that connection ever signs in. Once a host has refused it, nothing tries again until a person
runs `skerry clusters login`: repeated tries lock accounts, and ring phones.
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
from skerry.sites.channel import Channel, ProcessChannel
from skerry.sites.shell import printing
from skerry.sites.site import PATIENCE, Site

REST = 2.0  # seconds for which a failure to connect answers every caller
FAR = 0.008  # seconds of a round trip at which a session carries 250 MB/s at most

_ALWAYS = ("ClearAllForwardings=yes", "PermitLocalCommand=no", "RemoteCommand=none")
# Without the shared connection ssh would open one of its own, but for this proxy.
_SESSION = (
    *("ControlMaster=no", "ProxyCommand=false", "BatchMode=yes", "LogLevel=ERROR"),
    "EscapeChar=none",  # a team's member types at the job, and never at the server's ssh
)
_UNATTENDED = (
    *("BatchMode=yes", "ConnectTimeout=10", "ControlPersist=60"),
    *("ServerAliveInterval=5", "ServerAliveCountMax=4"),
)
# What cost a second factor outlives the server, and sits out a ten-minute outage.
_ATTENDED = ("ControlPersist=yes", "ServerAliveInterval=30", "ServerAliveCountMax=20")
_REFUSAL = re.compile(
    r"^.*(Permission denied \(|Host key verification failed|Too many authentication).*", re.M
)


class SshSite(Site):
    def __init__(self, name: str, root: str, host: str, config: str | None, cluster: str) -> None:
        super().__init__(name, root)
        self._host, self._cluster = host, cluster
        # One for each cluster: two entries for one host would run out of sessions together.
        key = hashlib.sha256(ascii([cluster, host, config]).encode()).hexdigest()[:16]
        self._socket = Home().runtime_folder() / f"ssh-{key}"
        self._refusal = self._socket.with_suffix(".refused")  # a file, so that it outlives a server
        self._ssh = ["ssh", *(["-F", config] if config else []), "-S", str(self._socket)]
        self._connecting = threading.Lock()
        self._failure = 0.0, ""

    @property
    def is_held_back(self) -> bool:
        return self._round_trip >= FAR

    def connect(self) -> Channel:
        self._ensure_connection()
        return ProcessChannel(self._command(_SESSION, "-T", remote="sh"), diagnose=self._broken)

    def dial(self, address: str, port: int) -> Channel:
        """A connection to a port that the host can reach."""
        self._ensure_connection()
        target = f"[{address}]:{port}"
        return ProcessChannel(self._command(_SESSION, "-W", target), diagnose=self._broken)

    def terminal_command(self, script: str, tty: bool) -> list[str]:
        self._ensure_connection()
        # The login shell may be csh or fish, which quote differently: it sees only octal escapes.
        remote = "exec sh -c " + quote(f'eval "$({printing(os.fsencode(script))})"')
        return self._command(_SESSION, "-t" if tty else "-T", remote=remote)

    def login_command(self) -> list[str] | None:
        """For a person's terminal, where ssh can ask for a code. None if it is signed in."""
        if self._is_connected():
            return None
        self._socket.unlink(missing_ok=True)
        opening = join(self._opening(_ATTENDED))
        return ["/bin/sh", "-c", f"{opening} && rm -f {quote(str(self._refusal))}"]

    def public_name(self) -> tuple[str, str, str]:
        """The user, host and port behind the alias, which means nothing on another machine."""
        settings = self._settings()
        return settings.get("user", ""), settings.get("hostname", ""), settings.get("port", "22")

    def _settings(self) -> dict[str, str]:
        done = subprocess.run(self._command((), "-G"), capture_output=True, text=True)
        return dict(line.partition(" ")[::2] for line in done.stdout.splitlines())

    def _opening(self, options: tuple[str, ...]) -> list[str]:
        """Of the ciphers that the user allows, AES-GCM comes first: processors have it built in."""
        allowed = self._settings().get("ciphers", "").split(",")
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
                    self._opening(_UNATTENDED),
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

    def _broken(self, said: str) -> UnreachableError:
        if "Session open refused" in said:
            return UnreachableError(f"{self._host} allows no more sessions (sshd's MaxSessions)")
        closed = f"the connection to {self._host} closed"
        return UnreachableError(": ".join([closed, *said.splitlines()[:1]]))
