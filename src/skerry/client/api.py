"""`skerry.Client`."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from http.client import HTTPResponse
from typing import TYPE_CHECKING, Any

from skerry.client.connection import BROKEN, Connection
from skerry.client.handle import FilePath, JobHandle
from skerry.client.observer import Observer
from skerry.client.values import HistoryEvent, LogChunk, Status
from skerry.home import Home
from skerry.model.errors import UnreachableError

if TYPE_CHECKING:
    from skerry.client.applies import Applies
    from skerry.client.clusters import Clusters
    from skerry.client.data import Data
    from skerry.client.submission import Submission
    from skerry.model.job import Job

Jobs = Iterable[JobHandle | str] | JobHandle | str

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

    def submit(self, job: "Job", hold: bool = False) -> JobHandle:
        """Its paths are relative to the current folder."""
        return self.submit_many([job], hold)[0]

    def submit_many(self, jobs: Iterable["Job"], hold: bool = False) -> list[JobHandle]:
        """One set, recorded whole or not at all. Its jobs may name one another."""
        return [JobHandle(self, one) for one in self._submission().add_jobs(jobs).submit(hold)]

    def submit_files(
        self,
        files: Iterable[FilePath] | FilePath,
        envs: Mapping[str, str] | None = None,
        on: str | None = None,
        hold: bool = False,
    ) -> list[JobHandle]:
        files = [files] if isinstance(files, str | os.PathLike) else files
        ids = self._submission().add_files(files, envs, on).submit(hold)
        return [JobHandle(self, one) for one in ids]

    def allocate(
        self,
        file: FilePath,
        envs: Mapping[str, str] | None = None,
        on: str | None = None,
        idle: str | None = None,
    ) -> JobHandle:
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

    def job(self, reference: str | int) -> JobHandle:
        """By its id, or the latest with that name."""
        return JobHandle(self, self.wait([str(reference)], timeout=0, may_time_out=True)[0].id)

    def jobs(
        self, states: Sequence[str] = (), name: str | None = None, limit: int | None = 100
    ) -> list[Status]:
        """The newest first."""
        found: list[Status] = []
        while size := PAGE if limit is None else min(PAGE, limit - len(found)):
            before = found[-1].id if found else None
            query = {"state": states, "name": name, "before": before, "limit": size}
            page = self.connection.call("GET", "/v1/jobs", None, **query)
            found += map(Status.of, page)
            if len(page) < size:
                break
        return found

    def wait(
        self,
        jobs: Jobs,
        timeout: float | None = None,
        may_time_out: bool = False,
    ) -> list[Status]:
        """Until all have ended. Raises `TimeoutError`, unless `may_time_out`."""
        deadline = None if timeout is None else time.monotonic() + timeout
        references, statuses = _references(jobs), list[Status]()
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

    def cancel(self, jobs: Jobs, replica: int | None = None) -> None:
        """Together, so that none starts in the room that another leaves."""
        references = _references(jobs)
        for start in reversed(range(0, len(references), PAGE)):
            body = {"jobs": references[start : start + PAGE]}
            self.connection.call("POST", "/v1/cancel", body, replica=replica)

    def stream(self, jobs: Jobs, **wanted: Any) -> Iterator[LogChunk | HistoryEvent | Status]:
        """Logs, with each job's status at its end; with `follow=True`, its history as well.

        `replica`, `role`, `attempt` and `rank` choose among the logs, and `tail` counts lines. It
        goes on through a restart of the server, without a gap or a repeat.
        """
        left, offsets, breaks = _references(jobs), dict[str, int](), 0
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

    def needs_server_because(self, jobs: Jobs, patience: float = 0) -> str | None:
        """None once the jobs would run to their end with this machine off."""
        body = {"jobs": _references(jobs), "patience": patience}
        answer: dict[str, str | None] = self.connection.call("POST", "/v1/reliance", body)
        return answer["needs_server_because"]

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


def _references(jobs: Jobs) -> list[str]:
    """`"12"` is job 12, and not jobs 1 and 2."""
    return [str(jobs)] if isinstance(jobs, JobHandle | str) else [str(job) for job in jobs]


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
