"""Routes that take job files and jobs."""

from collections.abc import Collection
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from skerry.control.drafts import Draft
from skerry.model.documents import parse_file
from skerry.model.errors import InvalidError, NotFoundError
from skerry.model.fields import Text, plain_key
from skerry.model.job import Job
from skerry.model.limits import MAX_JOBS_PER_SUBMIT
from skerry.model.yaml_text import Mapping
from skerry.server.context import Asked, validated
from skerry.server.replies import Json

router = APIRouter(prefix="/v1")


class JobFile(BaseModel):
    name: str
    text: str
    envs: dict[str, str] = {}
    cluster: str | None = None
    allocation: dict[str, str] | None = None  # makes it one, with these further keys


class SentJob(BaseModel):
    spec: dict[str, Any]
    filename: str = ""
    lines: dict[str, int] = Field(default_factory=dict)  # `= {}` is deep-copied for each job
    work_folder: str | None = None


class Question(BaseModel):
    jobs: Annotated[list[SentJob], Field(min_length=1, max_length=MAX_JOBS_PER_SUBMIT)]
    unsent: dict[str, Annotated[int, Field(ge=0, lt=2**62)]] = {}

    def drafts(self) -> list[Draft]:
        return [
            Draft(validated(Job, j.spec), j.filename, j.lines, j.work_folder) for j in self.jobs
        ]


class Submit(Question):
    key: Annotated[Text, Field(min_length=1, max_length=100)]
    files: dict[str, str] = {}
    secrets: dict[str, str] = {}
    search_path: Text = ""
    hold: bool = False


@router.post("/job-files")
def read_job_file(call: Asked, file: JobFile) -> Json:
    """Clients leave YAML and validation to the server, and start the sooner for it."""
    if file.cluster:  # which is not the file's fault, if it is wrong
        try:
            call.services.fleet.named(file.cluster, call.caller)
        except NotFoundError as error:
            raise InvalidError(str(error)) from None

    def amend(job: Mapping) -> None:
        nested = (part for key, part in job.items() if plain_key(key) in ("per_cluster", "roles"))
        variants = [one for part in nested if isinstance(part, Mapping) for one in part.values()]
        for variant in (job, *variants) if file.envs else ():
            if isinstance(variant, Mapping):
                _inner(variant, "envs").update(file.envs)
        for key in list(job):
            if plain_key(key) == "sweep" and file.envs:
                _leave_out_of_sweep(job, key, file.envs)
            elif file.allocation is not None and plain_key(key) in ("resume", "retries", "publish"):
                del job[key]  # they are for the run, which an allocation does not make
        if file.allocation is not None:
            job.update(file.allocation, kind="allocation")
        if file.cluster:
            _inner(job, "placement").update(clusters=[file.cluster], assign={})

    return Json(
        [
            {
                "spec": job.to_json(),
                "filename": file.name,
                "lines": {"": mapping.line} | {plain_key(k): v for k, v in mapping.lines.items()},
            }
            for job, mapping in parse_file(Job, file.text, file.name, amend)
        ]
    )


@router.post("/jobs")
def submit(call: Asked, sent: Submit) -> Json:
    """All of them or none. Sending the same `key` again gives the same ids."""
    ids = call.control.submit(
        call.caller, sent.drafts(), sent.key, sent.files, sent.secrets, sent.search_path, sent.hold
    )
    call.note(f"job {ids[0]}" if len(ids) == 1 else f"jobs {ids[0]} to {ids[-1]}")
    return Json({"ids": [str(one) for one in ids]})


@router.post("/check")
def check(call: Asked, sent: Question) -> Json:
    call.control.check(call.caller, sent.drafts(), sent.unsent)
    return Json({})


@router.post("/explain")
def explain(call: Asked, sent: Question) -> Json:
    return Json(call.control.explanations.of_file(call.caller, sent.drafts(), sent.unsent))


@router.post("/jobs/{job}/visits")
def visit(call: Asked, job: str, sent: Question) -> Json:
    """Make an allocation ready for one run; returns what to run beside its ranks."""
    draft, *others = sent.drafts()
    if others:
        raise others[0].fault("", "--in runs one job, and this file has several")
    return Json(call.control.visits.prepare(call.job(job).id, draft))


def _leave_out_of_sweep(job: Mapping, key: str, names: Collection[str]) -> None:
    """`-e` outranks the sweep."""
    rows = job[key] if isinstance(job[key], list) else [job[key]]
    for row in (row for row in rows if isinstance(row, Mapping)):
        for name in names:
            row.pop(name, None)
    if job[key] == {}:
        del job[key]


def _inner(mapping: Mapping, key: str) -> dict[str, Any]:
    """A copy of the mapping under `key`, in its place: an alias may share the original."""
    typed = next((one for one in mapping if plain_key(one) == key), key)
    old, new = mapping.get(typed), Mapping(mapping.line)
    if isinstance(old, Mapping):
        new.update(old)
        new.lines = old.lines
    if isinstance(old, Mapping) or not old:
        mapping[typed] = new
    return new
