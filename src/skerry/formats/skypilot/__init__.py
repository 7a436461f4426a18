"""SkyPilot's task files as job files. No field is dropped in silence."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from skerry.formats.job_text import job_text
from skerry.formats.skypilot.fields import Field, Outcomes, Remark, StoppedError, left_out
from skerry.formats.skypilot.task import translate_task
from skerry.model.documents import parse_file
from skerry.model.errors import InvalidError
from skerry.model.job import Job
from skerry.model.yaml_text import read_documents


@dataclass(frozen=True)
class Conversion:
    text: str
    notes: list[Remark]


class ConversionError(InvalidError):
    """Something would be lost that changes the result. The notes are listed too, before it."""

    def __init__(self, filename: str, remarks: list[Remark]) -> None:
        self.remarks = remarks
        notes = [remark.describe(filename) for remark in remarks if not remark.stops]
        stops = [f"  {remark.describe(filename)}" for remark in remarks if remark.stops]
        super().__init__("\n".join([*notes, f"{filename} cannot be converted:", *stops]))


def convert(text: str, filename: str, overrides: Mapping[str, str] = {}) -> Conversion:
    """The job file for a task or a pipeline. `overrides` are values for `envs`."""
    found: list[Remark] = []
    tasks = [Field(doc.value, "", doc.line, found) for doc in read_documents(text, filename)]
    if not tasks:
        raise InvalidError(f"{filename}: there is no task in this file")
    if len(tasks) > 1 and _is_header(tasks[0]):
        tasks.pop(0).settings(set(), _HEADER)
    jobs = _chain(tasks, overrides)
    remarks = sorted(set(found))
    if any(remark.stops for remark in remarks):
        raise ConversionError(filename, remarks)
    converted = job_text(jobs)
    parse_file(Job, converted, f"{filename}, converted")
    return Conversion(converted, remarks)


def _chain(tasks: list[Field], overrides: Mapping[str, str]) -> list[dict[str, Any]]:
    """A pipeline's tasks run one after another, which takes a distinct name for each."""
    jobs: dict[str, dict[str, Any]] = {}
    filled: dict[str, str] = {}
    for number, task in enumerate(tasks, 1):
        with suppress(StoppedError):
            job, bucket = translate_task(task, overrides, filled)
            if len(tasks) == 1:
                return [job]
            name = job.setdefault("name", f"task-{number}")
            if name in jobs or "/" in name or "," in name:
                task.stop(f"give this task a `name` of its own, without / or a comma, not {name!r}")
            if jobs:
                job["after"] = [next(reversed(jobs))]
            if bucket:
                filled[bucket] = name
            jobs[name] = job
    return list(jobs.values())


def _execution(field: Field) -> None:
    if field.text().lower() != "serial":
        field.stop(
            "the tasks of a job group start together and find each other; write them as the "
            "`roles` of a `kind: service` file, or convert each by itself"
        )


_HEADER: Outcomes = {
    "name": left_out("a job set has no name, though each of its jobs has"),
    "execution": _execution,
    "primary_tasks": left_out("it belongs to a job group"),
    "termination_delay": left_out("it belongs to a job group"),
}


def _is_header(document: Field) -> bool:
    return isinstance(document.value, dict) and (
        "execution" in document.value or set(document.value) <= set(_HEADER)
    )
