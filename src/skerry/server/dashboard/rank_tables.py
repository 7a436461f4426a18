"""A running instance's Ascend rank tables, judged as `skerry rank-table validate` would."""

from typing import NamedTuple

from fastapi import APIRouter
from starlette.responses import Response

from skerry.model.errors import NotFoundError
from skerry.ranktable import Report, validate
from skerry.ranktable.picture import picture, summary
from skerry.server.context import Call
from skerry.server.dashboard.access import Visiting
from skerry.server.dashboard.outputs import attachment

router = APIRouter()


class Table(NamedTuple):
    name: str
    report: Report
    summary: str
    picture: str


@router.get("/jobs/{job}/rank-tables/{name}")
def download(call: Visiting, job: str, name: str, instance: int = 0) -> Response:
    texts = call.control.running.rank_tables(call.job(job).id, instance)
    if name not in texts:
        raise NotFoundError(f"job {job} has no rank table {name!r}")
    return Response(texts[name], media_type="application/json", headers=attachment(name))


def tables_of(call: Call, job_id: int, position: int) -> list[Table]:
    tables = []
    for name, text in call.control.running.rank_tables(job_id, position).items():
        table = (report := validate(text)).table
        drawn = (summary(table), picture(table)) if table else ("", "")
        tables.append(Table(name, report, *drawn))
    return tables
