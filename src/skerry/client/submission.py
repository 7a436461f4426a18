"""One submit: job files or jobs, their snapshots and their secrets, sent as one set."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from skerry.client.connection import Connection
from skerry.client.drafts import Draft, read_text, shown_name
from skerry.client.observer import Observer
from skerry.home import Home
from skerry.model.errors import InvalidError
from skerry.model.limits import MAX_JOBS_PER_SUBMIT
from skerry.model.sources import split_source

if TYPE_CHECKING:
    from skerry.client.uploads import Uploads
    from skerry.model.job import Job

LARGE_UPLOAD = 8 * 1024**2


class Submission:
    def __init__(self, connection: Connection, home: Home, observer: Observer) -> None:
        self._connection, self._home, self._observer = connection, home, observer
        self._drafts: list[Draft] = []
        self._files: dict[str, str] = {}

    def add_jobs(self, jobs: Iterable["Job"]) -> Self:
        here = Path.cwd()
        self._drafts += [Draft(job.to_json(), here) for job in jobs]
        return self

    def add_files(
        self,
        files: Iterable[str | os.PathLike[str]],
        envs: Mapping[str, str] | None,
        on: str | None,
        allocation: Mapping[str, str] | None = None,
    ) -> Self:
        for file in files:
            name = shown_name(file)
            text = self._files[name] = read_text(file)
            body = {"name": name, "text": text, "envs": dict(envs or {}), "cluster": on}
            folder = Path(file).absolute().parent
            parsed = self._connection.call(
                "POST", "/v1/job-files", body | {"allocation": allocation}
            )
            self._drafts += [Draft(folder=folder, **job) for job in parsed]
        return self

    def submit(self, hold: bool) -> list[str]:
        if not self._drafts:
            return []
        if len(self._drafts) > MAX_JOBS_PER_SUBMIT:
            raise InvalidError(f"one submit may have at most {MAX_JOBS_PER_SUBMIT:,} jobs")
        secrets = {name: value for draft in self._drafts for name, value in draft.secrets().items()}
        if uploads := self._snapshots():
            if uploads.bytes_missing() > LARGE_UPLOAD:  # a refusal should come first
                self._connection.call("POST", "/v1/check", self._question(uploads))
            uploads.send()
        body = self._question(None) | {
            "key": os.urandom(16).hex(),
            "files": self._files,
            "secrets": secrets,
            "search_path": os.environ.get("PATH", ""),
            "hold": hold,
        }
        return list(self._connection.call("POST", "/v1/jobs", body)["ids"])

    def visit(self, job_id: str) -> list[dict[str, list[str]]]:
        if uploads := self._snapshots():
            uploads.send()
        path = f"/v1/jobs/{job_id}/visits"
        return list(self._connection.call("POST", path, self._question(None)))

    def explain(self) -> list[dict[str, Any]]:
        return list(self._connection.call("POST", "/v1/explain", self._question(self._snapshots())))

    def for_retry(self, needs: dict[str, Any], refresh_code: bool) -> dict[str, Any]:
        """Secrets are erased when a job ends, so they are sent again."""
        secrets = Draft({"secrets": needs["secrets"]}, Path()).secrets()
        folders = needs["work_folders"] if refresh_code else []
        if refresh_code and not folders:
            raise InvalidError("the job has no workdir to refresh")
        self._drafts = [Draft({"workdir": folder}, Path()) for folder in folders]
        if uploads := self._snapshots():
            uploads.send()
        trees = {
            draft.work_folder: split_source(draft.spec["workdir"])[0] for draft in self._drafts
        }
        return {"secrets": secrets, "work_folders": trees}

    def _snapshots(self) -> "Uploads | None":
        variants = (variant for draft in self._drafts for variant in draft.variants)
        if not any(variant.get("workdir") or variant.get("inputs") for variant in variants):
            return None
        from skerry.client.uploads import Uploads

        uploads = Uploads(self._connection, self._home, self._observer)
        for draft in self._drafts:
            uploads.add(draft)
        return uploads

    def _question(self, uploads: "Uploads | None") -> dict[str, Any]:
        jobs = [draft.to_json() for draft in self._drafts]
        return {"jobs": jobs, "unsent": uploads.unsent() if uploads else {}}
