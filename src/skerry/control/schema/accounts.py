"""Who may use the server, and the record of what they did."""

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Table, Text

from skerry.control.schema.base import Json, Serial, metadata

tenants = Table(
    "tenants",
    metadata,
    Column("name", Text, primary_key=True),
    Column("spec", Json),
)

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("tenant", Text, sa.ForeignKey("tenants.name"), nullable=False),
    Column("role", Text),  # none once the user is removed; their jobs keep the name
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("user", Text, sa.ForeignKey("users.name"), nullable=False),
    Column("role", Text, nullable=False),  # the most that it allows, whatever its user's role
    Column("purpose", Text, nullable=False),
    Column("issued_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("is_revoked", Boolean, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("at", Double, nullable=False, index=True),
    Column("tenant", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("token", Text, nullable=False),  # its id
    Column("address", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("status", Integer, nullable=False),
)

# One row for each attempt that began. It outlives its job, and so has no foreign key.
usage = Table(
    "usage",
    metadata,
    Column("job", BigInteger, primary_key=True),
    Column("instance", Integer, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("cluster", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("accelerators", Integer, nullable=False),  # on all its nodes
    Column("cpus", Double, nullable=False),
    Column("price", Double),  # per accelerator-hour, when it began
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),
    sa.Index(
        "ix_usage_time", "ended_at", "started_at", "tenant", "cluster", "accelerators", "cpus"
    ),
    sqlite_with_rowid=False,
)

# Webhook calls that are still owed.
deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("body", Json, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("due_at", Double, nullable=False, index=True),
)

leader = Table(
    "leader",
    metadata,
    Column("session", Integer, primary_key=True, autoincrement=False),  # PostgreSQL's process id
    Column("address", Text, nullable=False),
    Column("certificate", Text, nullable=False),
)
