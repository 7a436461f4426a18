"""Clusters, and the jobs that run on them."""

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Table, Text

from skerry.control.schema.base import Json, Serial, metadata

installation = Table(
    "installation",
    metadata,
    Column("id", Text, primary_key=True),  # part of every name that we give to an engine
    Column("last_job", BigInteger, nullable=False),
)

clusters = Table(
    "clusters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("spec", Json, nullable=False),
    Column("is_draining", Boolean, nullable=False),
    Column("nodes", Json),  # as last seen, so that a file is judged while the cluster is away
)

batches = Table(
    "batches",
    metadata,
    Column("key", Text, primary_key=True),  # the client's, so that a repeated submit counts once
    Column("tenant", Text, sa.ForeignKey("tenants.name"), primary_key=True),
    Column("first_job", BigInteger, nullable=False),
    Column("last_job", BigInteger, nullable=False),
    Column("files", Json, nullable=False),  # the original text, by file name
    sa.Index(None, "last_job"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Serial, primary_key=True, autoincrement=False),
    Column("tenant", Text, sa.ForeignKey("tenants.name"), nullable=False),
    Column("user", Text, sa.ForeignKey("users.name"), nullable=False),
    Column("name", Text, nullable=False),
    Column("spec", Json, nullable=False),
    Column("given", Json),
    Column("shape", Json, nullable=False),  # the part of the spec that listings show
    Column("search_path", Text, nullable=False),
    Column("work_folder", Json),  # where the submitter has it
    Column("secrets", LargeBinary),
    Column("submitted_at", Double, nullable=False),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("state", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("exit_code", Integer),
    Column("attempts", Integer, nullable=False),
    Column("counts", Json, nullable=False),  # instances by state and by cluster
    Column("is_settled", Boolean, nullable=False),
    sa.Index(None, "is_settled", "id"),
    sa.Index(None, "tenant", "name", "id"),
    sa.Index(None, "tenant", "state", "id"),
)

replicas = Table(
    "replicas",
    metadata,
    Column("job", BigInteger, sa.ForeignKey("jobs.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("variables", Json, nullable=False),
    Column("cluster", Text),
    sqlite_with_rowid=False,
)

instances = Table(
    "instances",
    metadata,
    Column("job", BigInteger, sa.ForeignKey("jobs.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("replica", Integer, nullable=False),
    Column("role", Text, nullable=False),
    Column("index", Integer, nullable=False),
    Column("health", Text),
    Column("state", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("cluster", Text),
    Column("is_held", Boolean, nullable=False),
    Column("is_cancelled", Boolean, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("losses", Integer, nullable=False),
    Column("refusals", Json),
    Column("output", Json),
    sqlite_with_rowid=False,
)

attempts = Table(
    "attempts",
    metadata,
    Column("job", BigInteger, sa.ForeignKey("jobs.id"), primary_key=True),
    Column("instance", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("cluster", Text),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("outcome", Json),
    Column("is_closed", Boolean, nullable=False),
    sqlite_with_rowid=False,
)

submissions = Table(
    "submissions",
    metadata,
    Column("job", BigInteger, sa.ForeignKey("jobs.id"), primary_key=True),
    Column("instance", Integer, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("cluster", Text, nullable=False),
    Column("slots", Json, nullable=False),
    Column("server_opens_gate", Boolean, nullable=False),
    Column("phase", Integer, nullable=False),
    Column("handle", Text, nullable=False),
    Column("waits", Boolean, nullable=False),
    Column("gate", Text, nullable=False),
    Column("is_inherited", Boolean, nullable=False),
    Column("peers", Text, nullable=False),
    Column("stop", Text),
    Column("outcome", Json),
    sqlite_with_rowid=False,
)

events = Table(
    "events",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("job", BigInteger, sa.ForeignKey("jobs.id"), nullable=False, index=True),
    Column("replica", Integer),  # none for the job as a whole
    Column("at", Double, nullable=False),
    Column("kind", Text, nullable=False),
    Column("text", Text, nullable=False),
)
