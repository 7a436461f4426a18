"""The Data page: datasets down, clusters across."""

from fastapi import APIRouter, Request
from starlette.responses import Response

from skerry.server.dashboard.access import Visiting
from skerry.server.dashboard.job_list import Words
from skerry.server.dashboard.rendering import render
from skerry.server.datasets import library

SHOWN_VERSIONS = 200

router = APIRouter()


@router.get("/data")
def page(call: Visiting, request: Request, q: Words = "") -> Response:
    versions = library(call).listing()
    found = [one for one in versions if q.strip().lower() in one["name"].lower()]
    found.sort(key=lambda one: (one["name"], -one["version"]))
    return render(
        request,
        "data",
        q=q,
        has_data=bool(versions),
        versions=found[:SHOWN_VERSIONS],
        left_out=len(found[SHOWN_VERSIONS:]),
        transfers=[(one, transfer) for one in versions for transfer in one["transfers"]],
        clusters=sorted(call.services.fleet.seen_by(call.caller)),
    )
