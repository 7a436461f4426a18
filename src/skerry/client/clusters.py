"""`Client().clusters`."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from skerry.client.connection import Connection, path_of
from skerry.client.drafts import read_text, shown_name
from skerry.model.errors import SkerryError

View = dict[str, Any]


class Clusters:
    """Iterating gives each cluster with the fields of `skerry clusters --json`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __iter__(self) -> Iterator[View]:
        yield from self._connection.call("GET", "/v1/clusters")

    def add_file(self, file: str | os.PathLike[str]) -> list[View]:
        body = {"name": shown_name(file), "text": read_text(file)}
        entries = self._connection.call("POST", "/v1/cluster-files", body)
        return self.add(entries, Path(file).absolute().parent)

    def add(self, entries: Iterable[View], folder: Path | None = None) -> list[View]:
        """Entries with the keys of the cluster file. One replaces the cluster of its name."""
        anchored = [_anchored(entry, folder or Path.cwd()) for entry in entries]
        if self._connection.personal and any(e.get("type") == "kubernetes" for e in anchored):
            from skerry.client import kubeconfig

            anchored = list(map(kubeconfig.pinned, anchored))
        return list(self._connection.call("PUT", "/v1/clusters", anchored))

    def entry(self, name: str) -> View:
        """What it was added with."""
        return dict(self.refresh(name)["entry"])

    def refresh(self, name: str) -> View:
        return dict(self._connection.call("POST", path_of("clusters", name) + "/refresh"))

    def check(self, name: str) -> list[View]:
        """Try what a job will need. Each finding has `what`, and a `problem` if that failed."""
        return list(self._connection.call("POST", path_of("clusters", name) + "/check"))

    def suggest(self, entry: View) -> View:
        """The entry that suits the hosts of an ssh cluster's entry: they may be a login node."""
        anchored = _anchored(entry, Path.cwd())
        return dict(self._connection.call("POST", "/v1/cluster-suggestions", anchored))

    def log_in(self, entry: View) -> list[str]:
        """Open the shared connections that it lacks, at this terminal. Returns their hosts."""
        anchored = _anchored(entry, Path.cwd())
        commands = self._connection.call("POST", "/v1/cluster-logins", anchored)
        if commands and not self._connection.personal:
            lines = "".join(f"\n  {command[-1]}" for command in commands.values())
            raise SkerryError(f"on the server's machine, as its user, run:{lines}")
        for host, command in commands.items():
            if os.spawnv(os.P_WAIT, command[0], command):
                raise SkerryError(f"ssh could not sign in to {host}")
        return list(commands)

    def remove(self, name: str, force: bool = False) -> None:
        self._connection.call("DELETE", path_of("clusters", name), force=force)

    def drain(self, name: str) -> View:
        return dict(self._connection.call("POST", path_of("clusters", name) + "/drain"))

    def resume(self, name: str) -> View:
        return dict(self._connection.call("POST", path_of("clusters", name) + "/resume"))


def _anchored(entry: View, folder: Path) -> View:
    """Paths on this machine must mean the same to a server that runs in another folder."""
    is_here = entry.get("type") == "local" or (
        entry.get("type") == "slurm" and not entry.get("ssh")
    )
    keys = ["ssh_config", "kubeconfig", *(["root"] if is_here else [])]
    paths = {key: folder / os.path.expanduser(entry[key]) for key in keys if entry.get(key)}
    return entry | {key: os.path.normpath(path) for key, path in paths.items()}
