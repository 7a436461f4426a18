"""`skerry.Client`, and the jobs that it hands out."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from http.client import HTTPResponse
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from skerry.client.connection import BROKEN, Connection
from skerry.client.observer import Observer
from skerry.client.values import HistoryEvent, LogChunk, Status
from skerry.home import Home
from skerry.model.errors import InvalidError, SkerryError, UnreachableError

if TYPE_CHECKING:
    from skerry.client.applies import Applies
    from skerry.client.clusters import Clusters
    from skerry.client.data import Data
    from skerry.client.forwarding import Forwarder
    from skerry.client.submission import Submission
    from skerry.model.job import Job

FilePath = str | os.PathLike[str]
PAGE = 5000
LONGEST_WAIT = 30.0  # of one request
MAX_BREAKS = 5  # of a log stream, with nothing read in between


class Client:
    """With no `server` and no SKERRY_SERVER, it starts a personal server when it needs one."""

    def __init__(
        self,
        server: str | None = None,
        token: str | None = None,
        home: FilePath | None = None,
        observer: Observer | None = None,
    ) -> None:
        self.home, self.observer = Home(home), observer or Observer()
        server = server or os.environ.get("SKERRY_SERVER")
        self.connection = Connection(server, token or os.environ.get("SKERRY_TOKEN"), self.home)

    def submit(self, job: "Job", hold: bool = False) -> "JobHandle":
        """Its paths are relative to the current folder."""
        return self.submit_many([job], hold)[0]

    def submit_many(self, jobs: Iterable["Job"], hold: bool = False) -> list["JobHandle"]:
        """One set, recorded whole or not at all. Its jobs may name one another."""
        return [JobHandle(self, one) for one in self._submission().add_jobs(jobs).submit(hold)]

    def submit_files(
        self,
        files: Iterable[FilePath],
        envs: Mapping[str, str] | None = None,
        on: str | None = None,
        hold: bool = False,
    ) -> list["JobHandle"]:
        ids = self._submission().add_files(files, envs, on).submit(hold)
        return [JobHandle(self, one) for one in ids]

    def allocate(
        self,
        file: FilePath,
        envs: Mapping[str, str] | None = None,
        on: str | None = None,
        idle: str | None = None,
    ) -> "JobHandle":
        """Hold the nodes that the file asks for, with its files there, and run nothing."""
        keys = {"idle_timeout": idle} if idle else {}
        return JobHandle(
            self, self._submission().add_files([file], envs, on, keys).submit(False)[0]
        )

    def explain(
        self, job: "Job | FilePath", envs: Mapping[str, str] | None = None, on: str | None = None
    ) -> list[dict[str, Any]]:
        """Each cluster's verdict on a job, or on each job of a file. Nothing is uploaded."""
        if isinstance(job, str | os.PathLike):
            return self._submission().add_files([job], envs, on).explain()
        return self._submission().add_jobs([job]).explain()

    def job(self, reference: str | int) -> "JobHandle":
        """By its id, or the latest with that name."""
        return JobHandle(self, self.wait([str(reference)], timeout=0, may_time_out=True)[0].id)

    def jobs(
        self, states: Sequence[str] = (), name: str | None = None, limit: int | None = 100
    ) -> list[Status]:
        """The newest first."""
        found: list[Status] = []
        while size := PAGE if limit is None else min(PAGE, limit - len(found)):
            before = found[-1].id if found else None
            query = {"state": list(states), "name": name, "before": before, "limit": size}
            page = self.connection.call("GET", "/v1/jobs", None, **query)
            found += map(Status.of, page)
            if len(page) < size:
                break
        return found

    def wait(
        self,
        jobs: Iterable["JobHandle | str"],
        timeout: float | None = None,
        may_time_out: bool = False,
    ) -> list[Status]:
        """Until all have ended. Raises `TimeoutError`, unless `may_time_out`."""
        deadline = None if timeout is None else time.monotonic() + timeout
        references, statuses = [str(job) for job in jobs], list[Status]()
        while len(statuses) < len(references):
            left = LONGEST_WAIT if deadline is None else max(deadline - time.monotonic(), 0)
            asked = references[len(statuses) : len(statuses) + PAGE]
            body = {"jobs": asked, "patience": min(left, LONGEST_WAIT)}
            page = [Status.of(one) for one in self.connection.call("POST", "/v1/wait", body)]
            references[len(statuses) : len(statuses) + PAGE] = [status.id for status in page]
            unfinished = next((status for status in page if not status.state.is_final), None)
            if unfinished and not left and not may_time_out:
                raise TimeoutError(f"job {unfinished.id} is still {unfinished.state}")
            statuses += page[: page.index(unfinished)] if unfinished and left else page
        return statuses

    def stream(
        self, jobs: Iterable["JobHandle | str"], **wanted: Any
    ) -> Iterator[LogChunk | HistoryEvent | Status]:
        """Logs, with each job's status at its end; with `follow=True`, its history as well.

        `replica`, `role`, `attempt` and `rank` choose among the logs, and `tail` counts lines. It
        goes on through a restart of the server, without a gap or a repeat.
        """
        left, offsets, breaks = [str(job) for job in jobs], dict[str, int](), 0
        while left:
            body = wanted | {"jobs": left, "offsets": offsets}
            with self.connection.open("POST", "/v1/logs", body) as reply:
                for news in _read_frames(reply, offsets):
                    breaks = 0
                    if isinstance(news, Status):
                        left = [one for one in left if one not in (news.id, news.name)]
                    if news:
                        yield news
            if left and (breaks := breaks + 1) > MAX_BREAKS:
                raise UnreachableError("the server keeps breaking off the log; see its own log")

    def needs_server_because(
        self, jobs: Iterable["JobHandle | str"], patience: float = 0
    ) -> str | None:
        """None once the jobs would run to their end with this machine off."""
        body = {"jobs": [str(job) for job in jobs], "patience": patience}
        reason: str | None = self.connection.call("POST", "/v1/reliance", body)[
            "needs_server_because"
        ]
        return reason

    def profile(self, job: str) -> dict[str, Any]:
        return self.job(job).profile()

    @property
    def applies(self) -> "Applies":
        from skerry.client.applies import Applies

        return Applies(self.connection)

    @property
    def clusters(self) -> "Clusters":
        from skerry.client.clusters import Clusters

        return Clusters(self.connection)

    @property
    def data(self) -> "Data":
        from skerry.client.data import Data

        return Data(self.connection, self.home, self.observer)

    def _submission(self) -> "Submission":
        from skerry.client.submission import Submission

        return Submission(self.connection, self.home, self.observer)


class JobHandle:
    def __init__(self, client: Client, job_id: str) -> None:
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
        where = {"replica": replica, "role": role, "rank": rank}
        return list(
            self._call("POST", "/beside", where | {"command": command, "tty": tty})["command"]
        )

    def commands_inside(
        self, file: FilePath, envs: Mapping[str, str], tty: bool
    ) -> list[dict[str, list[str]]]:
        """Update this allocation's work folder; returns each rank's `start` and `stop` commands."""
        return self._client._submission().add_files([file], envs, None).visit(self.id, tty)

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

        path, query = f"/v1/jobs/{self.id}/output", {"include": list(include), "replica": replica}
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


def _read_frames(
    reply: HTTPResponse, offsets: dict[str, int]
) -> Iterator[LogChunk | HistoryEvent | Status | None]:
    """Until the stream ends or breaks. None is a heartbeat."""
    try:
        while (line := reply.readline()).endswith(b"\n"):
            frame = json.loads(line)
            if "size" in frame:
                if len(data := reply.read(frame["size"])) < frame["size"]:
                    return
                offsets[frame["stream"]] = frame["offset"] + len(data)
                yield LogChunk._make([*(frame[key] for key in LogChunk._fields[:-1]), data])
            elif event := frame.get("event"):
                offsets[frame["job"]] = event["id"]
                yield HistoryEvent(
                    frame["job"], event["at"], event["replica"], event["kind"], event["text"]
                )
            else:
                yield Status.of(frame["end"]) if frame else None
    except BROKEN:
        return
