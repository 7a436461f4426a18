"""A call to the team's own address when a job ends: at least once, through restarts too."""

import hmac
import json
import logging
import time
import urllib.request
from http.client import HTTPException
from typing import Any

import sqlalchemy as sa

from skerry.control.database import Database, upsert
from skerry.control.ledger import Changes
from skerry.control.records import JobRecord
from skerry.control.schema.accounts import deliveries
from skerry.model.settings import Webhook
from skerry.model.states import FINAL_STATES

log = logging.getLogger(__name__)
PATIENCE = 10.0
LONGEST_PAUSE = 600.0
MAX_FAILURES = 150  # about a day


def record(connection: sa.Connection, changes: Changes) -> None:
    """In the transaction that ends the job."""
    ending = {event["job"] for event in changes.events if event["kind"] in FINAL_STATES}
    jobs = {one.job for one in changes.instances if one.job.id in ending}
    rows = [
        {"id": f"{job.id}-{job.ended_at}", "body": _body(job), "failures": 0, "due_at": 0}
        for job in jobs
        if job.state.is_final
    ]
    if rows:
        connection.execute(upsert(deliveries), rows)


def deliver(database: Database, webhook: Webhook) -> None:
    """All that are due, until one fails."""
    due = deliveries.select().where(deliveries.c.due_at <= sa.bindparam("now"))
    while rows := database.rows(due.order_by("due_at", "id").limit(100), now=time.time()):
        for row in rows:
            problem = _post(webhook, row.id, row.body)
            with database.write() as connection:
                connection.execute(_settled(row, problem))
            if problem:
                log.warning("the webhook failed for job %s: %s", row.body["job"]["id"], problem)
                return


def _settled(row: sa.Row[Any], problem: str) -> sa.Executable:
    if not problem or row.failures >= MAX_FAILURES:
        return deliveries.delete().filter_by(id=row.id)
    due_at = time.time() + min(2**row.failures, LONGEST_PAUSE)
    return deliveries.update().filter_by(id=row.id).values(failures=row.failures + 1, due_at=due_at)


def _post(webhook: Webhook, delivery: str, body: object) -> str:
    data = json.dumps(body).encode()
    headers = {"Content-Type": "application/json", "Skerry-Delivery": delivery}
    if webhook.secret:
        signature = hmac.new(webhook.secret.encode(), data, "sha256").hexdigest()
        headers["Skerry-Signature"] = f"sha256={signature}"
    try:
        _OPENER.open(urllib.request.Request(webhook.url, data, headers), timeout=PATIENCE).close()
    except (OSError, HTTPException) as error:
        return str(error) or type(error).__name__
    return ""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST would turn into a GET, and pass for delivered."""

    def redirect_request(self, *_: object) -> None:
        return None


_OPENER = urllib.request.build_opener(_NoRedirects)


def _body(job: JobRecord) -> dict[str, Any]:
    facts = {
        "id": str(job.id),
        "name": job.spec.name,
        "state": job.state,
        "reason": job.reason,
        "exit_code": job.exit_code,
        "cluster": ",".join(sorted(+job.clusters)) or None,
        "tenant": job.tenant,
        "user": job.user,
        "submitted_at": job.submitted_at,
        "started_at": job.started_at,
        "ended_at": job.ended_at,
    }
    # Chat services show `text` and obey the markup in it, so it has none of the user's own words.
    return {"event": "job.ended", "text": f"Job {job.id} of {job.user}: {job.state}", "job": facts}
