"""A site behind ssh."""

import os
from contextlib import suppress
from shlex import quote

from skerry.model.errors import UnreachableError
from skerry.sites.channel import Channel, ProcessChannel
from skerry.sites.shell import printing
from skerry.sites.site import Site
from skerry.sites.ssh_connection import SshConnection

FAR = 0.008  # seconds of a round trip at which a session carries 250 MB/s at most


class SshSite(Site):
    def __init__(self, name: str, root: str, host: str, config: str | None, cluster: str) -> None:
        super().__init__(name, root)
        self._host = host
        self._own = SshConnection(host, config, cluster, "ssh", kept_for="1m")
        # People's terminals would take the few sessions that Skerry's own calls need.
        self._for_terminals = SshConnection(host, config, cluster, "terminals", kept_for="30m")

    @property
    def is_held_back(self) -> bool:
        return self._round_trip >= FAR

    def connect(self) -> Channel:
        return ProcessChannel(self._own.session("-T", remote="sh"), diagnose=self._broken)

    def dial(self, address: str, port: int) -> Channel:
        """A connection to a port that the host can reach."""
        return ProcessChannel(self._own.session("-W", f"[{address}]:{port}"), diagnose=self._broken)

    def terminal_command(self, script: str, tty: bool) -> list[str]:
        # The login shell may be csh or fish, which quote differently: it sees only octal escapes.
        remote = "exec sh -c " + quote(f'eval "$({printing(os.fsencode(script))})"')
        flag = "-t" if tty else "-T"
        shared = self._own.session(flag, remote=remote)
        if self._own.needs_no_person:
            with suppress(UnreachableError):  # some hosts allow a user only one connection
                return self._for_terminals.session(flag, remote=remote, may_sign_in=True)
        return shared

    def login_command(self) -> list[str] | None:
        return self._own.login_command()

    def public_name(self) -> tuple[str, str, str]:
        """The user, host and port behind the alias, which means nothing on another machine."""
        settings = self._own.settings()
        return settings.get("user", ""), settings.get("hostname", ""), settings.get("port", "22")

    def _broken(self, said: str) -> UnreachableError:
        if "Session open refused" in said:
            return UnreachableError(f"{self._host} allows no more sessions (sshd's MaxSessions)")
        closed = f"the connection to {self._host} closed"
        return UnreachableError(": ".join([closed, *said.splitlines()[:1]]))
