"""A job's buttons. Each is the API's own function, under the API's own rule."""

import json
from dataclasses import replace

from fastapi import APIRouter

from skerry.model.errors import ForbiddenError, SkerryError
from skerry.server import jobs
from skerry.server.context import Call
from skerry.server.dashboard.access import Visiting
from skerry.server.replies import Json
from skerry.server.rules import rule_for

router = APIRouter(prefix="/jobs/{job}")


@router.post("/cancel")
def cancel(call: Visiting, job: str) -> Json:
    return jobs.cancel(_ruled(call, "cancel"), job)


@router.post("/release")
def release(call: Visiting, job: str) -> Json:
    return jobs.release(_ruled(call, "release"), job)


@router.post("/retry")
def retry(call: Visiting, job: str) -> Json:
    if names := json.loads(bytes(jobs.retry_needs(_ruled(call, "retry"), job).body))["secrets"]:
        raise SkerryError(
            f"secrets are erased when a job ends: set {', '.join(names)} in a terminal,"
            f" and run `skerry retry {call.job(job).id}` there"
        )
    return jobs.retry(call, job, jobs.Retry())


def may_steer(call: Call, job_id: int) -> bool:
    try:
        _ruled(replace(call), "cancel").job(str(job_id))
    except ForbiddenError:
        return False
    return True


def _ruled(call: Call, verb: str) -> Call:
    call.rule = rule = rule_for("POST", f"/v1/jobs/{{job}}/{verb}")
    call.require(rule.role, rule.deed)
    return call
