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
    Instance,
    JobRecord,
    Replica,
)
from skerry.control.rows import (
    Row,
    attempt_row,
    event_row,
    instance_row,
    job_row,
    new_job_row,
    read_attempt,
    read_instance,
    read_job,
    read_submission,
    replica_row,
    submission_rows,
)
from skerry.model.accelerators import Accelerators
from skerry.model.room import Request
from skerry.model.states import State
from skerry.scheduler import Demand, Shape

_UPDATE_JOB = schema.jobs.update().where(schema.jobs.c.id == sa.bindparam("job"))
_NOT_DERIVED = [column for column in schema.jobs.c if column.name not in ("shape", "counts")]
_TAKE_IDS = sa.text("UPDATE installation SET last_job = last_job + :count RETURNING last_job")


@dataclass
class Changes:
    """What the next transaction has to write."""

    instances: dict[Instance, None] = field(default_factory=dict)
    events: list[Row] = field(default_factory=list)

    def note(self, job: int, replica: int | None, at: float, kind: str, text: str) -> None:
        self.events.append(event_row(job, replica, at, kind, text))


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
        queued = [event_row(job.id, None, job.submitted_at, "queued", "queued") for job in jobs]
        parts = [
            Rows("insert", schema.batches, batches),
            Rows("insert", schema.jobs, [new_job_row(job) for job in jobs]),
            Rows("insert", schema.replicas, [replica_row(*one) for one in replicas]),
            Rows("insert", schema.instances, [instance_row(one) for one in instances]),
            Rows("insert", schema.events, queued),
        ]
        bulk.write(connection, parts)

    def save(self, changes: Changes) -> None:
        instances = list(changes.instances)
        attempts = [(instance, attempt) for instance in instances for attempt in instance.attempts]
        submissions = [row for pair in attempts for row in submission_rows(*pair)]
        jobs = {instance.job for instance in instances}
        parts = [
            Rows("update", schema.jobs, [job_row(job) | {"id": job.id} for job in jobs]),
            Rows("upsert", schema.instances, [instance_row(one) for one in instances]),
            Rows("upsert", schema.attempts, [attempt_row(*pair) for pair in attempts]),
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
            query = table.select().where(chosen).order_by(*table.primary_key)
            return connection.execute(query).all()

        with self.database.read() as connection:
            job_rows = connection.execute(sa.select(*_NOT_DERIVED).where(which).order_by("id"))
            jobs = {row.id: read_job(row) for row in job_rows.all()}
            replicas: dict[int, list[Replica]] = defaultdict(list)
            for row in rows_of(schema.replicas):
                replicas[row.job].append(Replica(row.number, row.variables, row.cluster))
            for row in rows_of(schema.instances):
                job = jobs[row.job]
                job.instances.append(read_instance(row, job, replicas[row.job][row.replica]))
            for row in rows_of(schema.attempts):
                jobs[row.job].instances[row.instance].attempts.append(read_attempt(row))
            for row in rows_of(schema.submissions):
                attempt = jobs[row.job].instances[row.instance].attempts[row.attempt - 1]
                attempt.submissions.append(read_submission(row))
        for job in jobs.values():
            for instance in job.instances:
                job.count(instance)
        return list(jobs.values())
