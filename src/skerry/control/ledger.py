"""Jobs between memory and the database."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from skerry.control import bulk, schema
from skerry.control.bulk import Rows
from skerry.control.database import Database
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
from skerry.model.accelerators import Accelerators
from skerry.model.job import Job
from skerry.model.room import Devices, Request, Slot
from skerry.model.states import Cause, Outcome, State
from skerry.scheduler import Demand, Shape

Row = dict[str, Any]
_UPDATE_JOB = schema.jobs.update().where(schema.jobs.c.id == sa.bindparam("job"))
_TAKE_IDS = sa.text("UPDATE installation SET last_job = last_job + :count RETURNING last_job")


@dataclass
class Changes:
    """What the next transaction has to write."""

    instances: dict[Instance, None] = field(default_factory=dict)
    events: list[Row] = field(default_factory=list)

    def note(self, job: int, instance: int | None, at: float, kind: str, text: str) -> None:
        self.events.append(_event_row(job, instance, at, kind, text))


class Ledger:
    def __init__(self, database: Database) -> None:
        self.database = database
        # What else is written with each commit: usage, and the webhook's calls.
        self.side_books: list[Callable[[sa.Connection, Changes], None]] = []
        with database.write() as connection:
            found = connection.execute(schema.installation.select()).first()
            self.installation: str = found.id if found else secrets.token_hex(4)
            self.is_unused = not (found and found.last_job)
            if not found:
                connection.execute(
                    schema.installation.insert().values(id=self.installation, last_job=0)
                )

    def take_ids(self, connection: sa.Connection, count: int) -> range:
        last = connection.execute(_TAKE_IDS, {"count": count}).scalar_one()
        return range(last - count + 1, last + 1)

    def add(
        self,
        connection: sa.Connection,
        sets: Sequence[tuple[Sequence[JobRecord], str, Mapping[str, str]]],
    ) -> None:
        """Each set of jobs comes with its client's key, and the text of its files."""
        batches = [
            {"key": key, "tenant": its[0].tenant, "files": dict(files)}
            | {"first_job": its[0].id, "last_job": its[-1].id}
            for its, key, files in sets
        ]
        jobs = [job for its, _, _ in sets for job in its]
        instances = [instance for job in jobs for instance in job.instances]
        replicas = dict.fromkeys((one.job, one.replica) for one in instances)
        queued = [_event_row(job.id, None, job.submitted_at, "queued", "queued") for job in jobs]
        parts = [
            Rows("insert", schema.batches, batches),
            Rows("insert", schema.jobs, [_new_job_row(job) for job in jobs]),
            Rows("insert", schema.replicas, [_replica_row(*one) for one in replicas]),
            Rows("insert", schema.instances, [_instance_row(one) for one in instances]),
            Rows("insert", schema.events, queued),
        ]
        bulk.write(connection, parts)

    def save(self, changes: Changes) -> None:
        instances = list(changes.instances)
        attempts = [(instance, attempt) for instance in instances for attempt in instance.attempts]
        submissions = [row for pair in attempts for row in _submission_rows(*pair)]
        jobs = {instance.job for instance in instances}
        parts = [
            Rows("update", schema.jobs, [_job_row(job) | {"id": job.id} for job in jobs]),
            Rows("upsert", schema.instances, [_instance_row(one) for one in instances]),
            Rows("upsert", schema.attempts, [_attempt_row(*pair) for pair in attempts]),
            Rows("upsert", schema.submissions, submissions),
            Rows("insert", schema.events, changes.events),
        ]
        with self.database.write() as connection:
            bulk.write(connection, parts)
            for write in self.side_books:
                write(connection, changes)

    def respecify(self, job: JobRecord) -> None:
        with self.database.write() as connection:
            connection.execute(_UPDATE_JOB, {"job": job.id, "spec": job.spec.to_json()})

    def unsettled(self) -> list[JobRecord]:
        return self._load(schema.jobs.c.is_settled == sa.false())

    def job(self, job_id: int) -> JobRecord:
        return self._load(schema.jobs.c.id == job_id)[0]

    def state(self, job_id: int) -> State:
        """One that was forgotten for its age has no output any more, like one that never ran."""
        found = self.database.rows(sa.select(schema.jobs.c.state).filter_by(id=job_id))
        return State(found[0].state) if found else State.CANCELLED

    def unsuccessful_kin(self, job_id: int) -> list[int]:
        """The job and those tied to it in its set, as far as they failed or were cancelled."""
        jobs, batches = schema.jobs, schema.batches
        query = (
            sa.select(jobs.c.id, jobs.c.spec["after"].label("after"))
            .join(batches, jobs.c.id.between(batches.c.first_job, batches.c.last_job))
            .where(batches.c.first_job <= job_id, batches.c.last_job >= job_id)
            .where(jobs.c.state.in_([State.FAILED, State.CANCELLED]))
        )
        links: dict[int, set[int]] = defaultdict(set)
        found = {row.id: row.after or () for row in self.database.rows(query)}
        for one, others in found.items():
            for other in filter(found.__contains__, map(int, others)):
                links[one].add(other)
                links[other].add(one)
        kin, frontier = set(), {job_id} & found.keys()
        while frontier:
            kin |= frontier
            frontier = {other for one in frontier for other in links[one]} - kin
        return sorted(kin)

    def recent_runs(self, count: int) -> Iterable[tuple[Demand, float]]:
        """Plain jobs that succeeded, the oldest first, for the scheduler to learn from."""
        jobs = schema.jobs
        seconds = (jobs.c.ended_at - jobs.c.started_at).label("seconds")
        query = sa.select(jobs.c.tenant, jobs.c.user, jobs.c.name, jobs.c.shape, seconds)
        query = query.filter_by(state=State.SUCCEEDED, attempts=1).order_by(jobs.c.id.desc())
        for row in reversed(self.database.rows(query.limit(count))):
            devices = row.shape["accelerators"]
            wanted = (Accelerators("gpu", "", devices),) if devices else ()
            request = Request(round(row.shape["cpus"] * 1000), accelerators=wanted)
            shape = Shape(request, row.shape["num_nodes"])
            yield Demand("", shape, 0, row.tenant, row.user, row.name), row.seconds or 0

    def _load(self, which: sa.ColumnElement[bool]) -> list[JobRecord]:
        def rows_of(table: sa.Table) -> Iterable[sa.Row[Any]]:
            chosen = table.c.job.in_(sa.select(schema.jobs.c.id).where(which))
            return connection.execute(table.select().where(chosen).order_by(*table.primary_key))

        with self.database.read() as connection:
            job_rows = connection.execute(schema.jobs.select().where(which).order_by("id"))
            jobs = {row.id: _job(row) for row in job_rows}
            replicas: dict[int, list[Replica]] = defaultdict(list)
            for row in rows_of(schema.replicas):
                replicas[row.job].append(Replica(row.number, row.variables, row.cluster))
            for row in rows_of(schema.instances):
                job = jobs[row.job]
                job.instances.append(_instance(row, job, replicas[row.job][row.replica]))
            for row in rows_of(schema.attempts):
                jobs[row.job].instances[row.instance].attempts.append(_attempt(row))
            for row in rows_of(schema.submissions):
                attempt = jobs[row.job].instances[row.instance].attempts[row.attempt - 1]
                attempt.submissions.append(read_submission(row))
        for job in jobs.values():
            for instance in job.instances:
                job.count(instance)
        return list(jobs.values())


def _event_row(job: int, instance: int | None, at: float, kind: str, text: str) -> Row:
    return {"job": job, "instance": instance, "at": at, "kind": kind, "text": _storable(text)}


def _storable(text: str) -> str:
    """A site's complaint may quote a file name that is not UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _new_job_row(job: JobRecord) -> Row:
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
    return _job_row(job) | {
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


def _job_row(job: JobRecord) -> Row:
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


def _job(row: sa.Row[Any]) -> JobRecord:
    job = JobRecord(row.id, row.tenant, row.user, Job.model_validate(row.spec), row.submitted_at)
    job.search_path, job.work_folder, job.secrets = row.search_path, row.work_folder, row.secrets
    job.given, job.reason, job.exit_code = row.given, row.reason, row.exit_code
    job.started_at, job.ended_at = row.started_at, row.ended_at
    return job


def _replica_row(job: JobRecord, replica: Replica) -> Row:
    where = {"job": job.id, "number": replica.number}
    return where | {"variables": replica.variables, "cluster": replica.cluster}


def _instance_row(instance: Instance) -> Row:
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


def _instance(row: sa.Row[Any], job: JobRecord, replica: Replica) -> Instance:
    instance = Instance(job, row.position, replica, State(row.state), row.reason, row.cluster)
    instance.is_held, instance.is_cancelled = row.is_held, row.is_cancelled
    instance.failures, instance.losses = row.failures, row.losses
    instance.role, instance.index = row.role, row._mapping["index"]
    instance.health = row.health and Health(row.health)
    instance.refusals = row.refusals or {}
    instance.output = row.output and Output(**row.output)
    return instance


def _attempt_row(instance: Instance, attempt: Attempt) -> Row:
    return {
        "job": instance.job.id,
        "instance": instance.position,
        "number": attempt.number,
        "cluster": attempt.cluster,
        "started_at": attempt.started_at,
        "ended_at": attempt.ended_at,
        "outcome": attempt.outcome and attempt.outcome._asdict(),
        "is_closed": attempt.is_closed,
    }


def _attempt(row: sa.Row[Any]) -> Attempt:
    times = row.started_at, row.ended_at
    return Attempt(row.number, [], row.cluster, *times, _outcome(row.outcome), row.is_closed)


def _submission_rows(instance: Instance, attempt: Attempt) -> Iterable[Row]:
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
            "gate": submission.gate,
            "is_inherited": submission.is_inherited,
            "peers": submission.peers,
            "stop": submission.stop,
            "outcome": submission.outcome and submission.outcome._asdict(),
        }


def read_submission(row: sa.Row[Any]) -> Submission:
    slots = tuple(Slot(slot["node"], read_devices(slot["devices"])) for slot in row.slots)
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


def read_devices(row: Row | None) -> Devices | None:
    return Devices(row["vendor"], row["model"], tuple(row["ids"])) if row else None


def _outcome(row: Row | None) -> Outcome | None:
    return Outcome(Cause(row["cause"]), row["reason"], row["exit_code"]) if row else None
