"""Records as rows of the database, and back."""

from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from skerry.control.records import (
    Attempt,
    Health,
    Instance,
    JobRecord,
    Output,
    Phase,
    Replica,
    Stop,
    Submission,
)
from skerry.model.job import Job
from skerry.model.room import Devices, Slot
from skerry.model.states import Cause, Outcome, State

Row = dict[str, Any]


def event_row(job: int, replica: int | None, at: float, kind: str, text: str) -> Row:
    return {"job": job, "replica": replica, "at": at, "kind": kind, "text": _storable(text)}


def _storable(text: str) -> str:
    """What a site says need not be UTF-8, and one such byte would stop every commit."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def new_job_row(job: JobRecord) -> Row:
    spec, request = job.spec, job.spec.resources.request()
    shape = {
        "num_nodes": spec.num_nodes,
        "cpus": request.millicpus / 1000,
        "accelerators": request.accelerators[0].count if request.accelerators else 0,
        "resources": str(request),
        "priority": spec.priority,
        "time_limit": spec.time_limit,
        "replicas": job.num_replicas,
        "kind": spec.kind,
        "entry": next((name for name, role in spec.cast.items() if role.entry), None),
        "members": [instance.label for instance in job.replica(0) if spec.roles],
    }
    return job_row(job) | {
        "id": job.id,
        "tenant": job.tenant,
        "user": job.user,
        "name": spec.name,
        "spec": spec.to_json(),
        "given": job.given,
        "shape": shape,
        "search_path": job.search_path,
        "work_folder": job.work_folder,
        "submitted_at": job.submitted_at,
    }


def job_row(job: JobRecord) -> Row:
    return {
        "secrets": job.secrets if job.unsettled else None,
        "started_at": job.started_at,
        "ended_at": job.ended_at,
        "state": job.state,
        "reason": _storable(job.reason),
        "exit_code": job.exit_code,
        "attempts": job.attempts,
        "counts": {"states": _nonzero(job.states), "clusters": _nonzero(job.clusters)},
        "is_settled": not job.unsettled,
    }


def _nonzero(counts: Mapping[Any, int]) -> dict[str, int]:
    return {key: count for key, count in counts.items() if count}


def read_job(row: sa.Row[Any]) -> JobRecord:
    job = JobRecord(row.id, row.tenant, row.user, Job.model_validate(row.spec), row.submitted_at)
    job.search_path, job.work_folder, job.secrets = row.search_path, row.work_folder, row.secrets
    job.given, job.reason, job.exit_code = row.given, row.reason, row.exit_code
    job.started_at, job.ended_at = row.started_at, row.ended_at
    return job


def replica_row(job: JobRecord, replica: Replica) -> Row:
    where = {"job": job.id, "number": replica.number}
    return where | {"variables": replica.variables, "cluster": replica.cluster}


def instance_row(instance: Instance) -> Row:
    return {
        "job": instance.job.id,
        "position": instance.position,
        "replica": instance.replica.number,
        "role": instance.role,
        "index": instance.index,
        "health": instance.health,
        "state": instance.state,
        "reason": _storable(instance.reason),
        "cluster": instance.cluster,
        "is_held": instance.is_held,
        "is_cancelled": instance.is_cancelled,
        "failures": instance.failures,
        "losses": instance.losses,
        "refusals": instance.refusals or None,
        "output": instance.output and instance.output._asdict(),
    }


def read_instance(row: sa.Row[Any], job: JobRecord, replica: Replica) -> Instance:
    instance = Instance(job, row.position, replica, State(row.state), row.reason, row.cluster)
    instance.is_held, instance.is_cancelled = row.is_held, row.is_cancelled
    instance.failures, instance.losses = row.failures, row.losses
    instance.role, instance.index = row.role, row._mapping["index"]
    instance.health = row.health and Health(row.health)
    instance.refusals = row.refusals or {}
    instance.output = row.output and Output(**row.output)
    return instance


def attempt_row(instance: Instance, attempt: Attempt) -> Row:
    return {
        "job": instance.job.id,
        "instance": instance.position,
        "number": attempt.number,
        "cluster": attempt.cluster,
        "started_at": attempt.started_at,
        "ended_at": attempt.ended_at,
        "outcome": attempt.outcome and attempt.outcome._asdict() | {"waited": attempt.waited},
        "is_closed": attempt.is_closed,
    }


def read_attempt(row: sa.Row[Any]) -> Attempt:
    attempt = Attempt(row.number, [], row.cluster, row.started_at, row.ended_at)
    attempt.outcome, attempt.is_closed = _outcome(row.outcome), row.is_closed
    attempt.waited = row.outcome.get("waited", 0) if row.outcome else 0
    return attempt


def submission_rows(instance: Instance, attempt: Attempt) -> Iterable[Row]:
    for number, submission in enumerate(attempt.submissions, 1):
        yield {
            "job": instance.job.id,
            "instance": instance.position,
            "attempt": attempt.number,
            "number": number,
            "name": submission.name,
            "cluster": submission.cluster,
            "slots": [_slot_row(slot) for slot in submission.slots],
            "server_opens_gate": submission.server_opens_gate,
            "phase": submission.phase,
            "handle": submission.handle,
            "waits": submission.waits,
            "gate": _storable(submission.gate),
            "is_inherited": submission.is_inherited,
            "peers": submission.peers,
            "stop": submission.stop,
            "outcome": submission.outcome and submission.outcome._asdict(),
        }


def read_submission(row: sa.Row[Any]) -> Submission:
    slots = tuple(Slot(slot["node"], _read_devices(slot["devices"])) for slot in row.slots)
    submission = Submission(row.name, row.cluster, slots, row.server_opens_gate, Phase(row.phase))
    submission.handle, submission.waits, submission.gate = row.handle, row.waits, row.gate
    submission.peers = row.peers
    submission.is_inherited = row.is_inherited or submission.phase is Phase.INTENDED
    submission.stop, submission.outcome = row.stop and Stop(row.stop), _outcome(row.outcome)
    return submission


def _slot_row(slot: Slot) -> Row:
    devices = slot.devices
    described = devices and {"vendor": devices.vendor, "model": devices.model, "ids": devices.ids}
    return {"node": slot.node, "devices": described}


def _read_devices(row: Row | None) -> Devices | None:
    return Devices(row["vendor"], row["model"], tuple(row["ids"])) if row else None


def _outcome(row: Row | None) -> Outcome | None:
    return Outcome(Cause(row["cause"]), row["reason"], row["exit_code"]) if row else None
