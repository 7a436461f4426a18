"""A job's output: its files, to browse and to download."""

from collections import Counter
from itertools import chain
from typing import Annotated, NamedTuple
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, Depends, Request
from starlette.responses import StreamingResponse

from skerry.artifacts.manifest import FOLDER, Entry
from skerry.model.errors import NotFoundError
from skerry.server import artifacts
from skerry.server.context import Call
from skerry.server.dashboard.access import Visiting
from skerry.server.jobs import Replica

SHOWN_FILES = 500
BROWSED_FILES = 200_000  # a longer manifest takes seconds to read

router = APIRouter(prefix="/jobs/{job}")


def _path(request: Request) -> str:
    """As the manifest spells it, even if it is not UTF-8."""
    return dict(parse_qsl(request.url.query, errors="surrogateescape")).get("path", "")


Path = Annotated[str, Depends(_path)]


class Folder(NamedTuple):
    entries: list[Entry]  # folders first, each with the size of all that it holds
    left_out: int


@router.get("/output.tar")
def archive(call: Visiting, job: str, replica: Replica = None) -> StreamingResponse:
    response = artifacts.output(call, job, replica)
    which = "" if replica is None else f"-{replica}"
    response.headers.update(attachment(f"job-{call.job(job).id}{which}-output.tar"))
    return response


@router.get("/file")
def file(call: Visiting, job: str, path: Path, replica: Replica = 0) -> StreamingResponse:
    """Never shown in place: a job's HTML must not run as the dashboard's."""
    job_id = call.job(job).id
    found = [e for e in _entries(call, job_id, replica) or () if e.path == path and e.is_file]
    if not found:
        raise NotFoundError(f"job {job_id} has no output file {path!r}")
    entry, chunks = next(call.services.catalogue.store(call.caller.tenant).members(found))
    rest = iter(chunks)
    first = next(rest, b"")  # a failure so far can still be told as one
    headers = attachment(path.rpartition("/")[2]) | {"content-length": str(entry.size)}
    return StreamingResponse(chain([first], rest), 200, headers, "application/octet-stream")


def folder(call: Call, job_id: int, replica: int, path: str) -> Folder | None:
    """None where the output can only be had whole."""
    if (entries := _entries(call, job_id, replica)) is None:
        return None
    prefix, inside, sizes = f"{path}/" if path else "", [], Counter[str]()
    for entry in (entry for entry in entries if entry.path.startswith(prefix)):
        name, slash, _ = entry.path[len(prefix) :].partition("/")
        sizes[prefix + name] += entry.size
        if not slash:
            inside.append(entry)
    inside.sort(key=lambda entry: (entry.kind != FOLDER, entry.path.lower()))
    shown = [entry._replace(size=sizes[entry.path]) for entry in inside[:SHOWN_FILES]]
    return Folder(shown, len(inside) - len(shown))


def _entries(call: Call, job_id: int, replica: int | None) -> list[Entry] | None:
    catalogue, tenant = call.services.catalogue, call.caller.tenant
    for part in call.services.outputs.parts(job_id, replica):
        facts = catalogue.tree(tenant, part.output.digest)
        if facts and facts.files <= BROWSED_FILES:
            return catalogue.store(tenant).manifest(part.output.digest).entries
    return None


def attachment(name: str) -> dict[str, str]:
    encoded = quote(name, safe="", errors="replace")
    return {"content-disposition": f"attachment; filename*=UTF-8''{encoded}"}
