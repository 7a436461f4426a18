"""One job, as the Python API hands it out."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from skerry.client.connection import BROKEN
from skerry.client.values import LogChunk, Status
from skerry.model.errors import InvalidError, SkerryError

if TYPE_CHECKING:
    from skerry.client.api import Client
    from skerry.client.forwarding import Forwarder

FilePath = str | os.PathLike[str]


class JobHandle:
    def __init__(self, client: "Client", job_id: str) -> None:
        self.id = job_id
        self._client = client

    def __str__(self) -> str:
        return self.id

    def __repr__(self) -> str:
        return f"<job {self.id}>"

    def status(self, replica: int | None = None) -> Status:
        return Status.of(self._call("GET", "", replica=replica))

    def wait(self, timeout: float | None = None) -> Status:
        return self._client.wait([self], timeout)[0]

    def logs(
        self,
        replica: int | None = None,
        attempt: int | None = None,
        rank: int | None = None,
        role: str | None = None,
    ) -> str:
        """What it has written so far, one log after another."""
        news = self._client.stream([self], replica=replica, attempt=attempt, rank=rank, role=role)
        return b"".join(one.data for one in news if isinstance(one, LogChunk)).decode(
            errors="replace"
        )

    def cancel(self, replica: int | None = None) -> Status:
        """Returns once the wish is recorded; `wait` for the end to be confirmed."""
        return Status.of(self._call("POST", "/cancel", replica=replica))

    def release(self) -> Status:
        return Status.of(self._call("POST", "/release"))

    def retry(self, refresh_code: bool = False) -> list["JobHandle"]:
        """Run again what did not succeed, here and in its set."""
        body = self._client._submission().for_retry(self._call("GET", "/retry"), refresh_code)
        return [JobHandle(self._client, one) for one in self._call("POST", "/retry", body)["ids"]]

    def explain(self, replica: int | None = None) -> dict[str, Any]:
        return dict(self._call("GET", "/explanation", replica=replica))

    def profile(self) -> dict[str, Any]:
        return dict(self._call("GET", "/profile"))

    def command_beside(
        self, command: Sequence[str], replica: int, role: str | None, rank: int, tty: bool
    ) -> list[str]:
        """What to run on this machine to join a rank. For personal servers."""
        where = {"replica": replica, "role": role, "rank": rank}
        return list(
            self._call("POST", "/beside", where | {"command": command, "tty": tty})["command"]
        )

    def run_beside(
        self, command: Sequence[str], replica: int, role: str | None, rank: int, tty: bool
    ) -> int:
        """The server runs it, with this process's input and output. Returns its exit code."""
        from skerry.client.terminal import attach
        from skerry.client.tunnel import Sender

        connection, path = self._client.connection, f"/v1/jobs/{quote(self.id)}/terminal"
        where = {"replica": replica, "role": role, "rank": rank}
        how = {"command": command, "tty": tty, "term": os.environ.get("TERM", "")}
        with connection.open("POST", path, where | how) as reply:
            return attach(reply, Sender(connection, reply), tty)

    def visit(self, file: FilePath, envs: Mapping[str, str]) -> list[dict[str, list[str]]]:
        """Update this allocation's work folder; returns each rank's `start` and `stop` commands."""
        return self._client._submission().add_files([file], envs, None).visit(self.id)

    def forwarder(self, port: int = 0) -> "Forwarder":
        """A `socketserver` on this machine's loopback that leads to the service's entry role."""
        from skerry.client.forwarding import Forwarder

        status = self.status()
        if status.state.is_final:
            raise SkerryError(f"job {self.id} has ended: {status.state}")
        if not status.entry:
            lack = "has no role with entry: true" if status.kind == "service" else "is no service"
            raise InvalidError(f"job {self.id} {lack}")
        return Forwarder(self._client.connection, self.id, port, self._client.observer.notice)

    def fetch(
        self, folder: FilePath, include: Sequence[str] = (), replica: int | None = None
    ) -> int:
        """Copy its output into the folder; returns the number of files."""
        from skerry.artifacts.archive import CHUNK, read_archive
        from skerry.artifacts.unpack import unpack

        path, query = f"/v1/jobs/{self.id}/output", {"include": include, "replica": replica}
        with self._client.connection.open("GET", path, None, **query) as reply:
            size = int(reply.getheader("skerry-size") or 0) or None
            with self._client.observer.progress(f"fetching job {self.id}", size) as advance:

                def chunks() -> Iterator[bytes]:
                    try:
                        while chunk := reply.read(CHUNK):
                            advance(len(chunk))
                            yield chunk
                    except BROKEN:
                        raise SkerryError(
                            f"the output of job {self.id} broke off; see the server's log"
                        ) from None

                return unpack(read_archive(chunks()), Path(folder))

    def _call(self, method: str, path: str, body: object = None, **query: object) -> Any:
        return self._client.connection.call(
            method, f"/v1/jobs/{quote(self.id)}{path}", body, **query
        )
