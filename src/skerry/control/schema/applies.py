"""What `skerry apply` has been given: a set of objects, and a row for each cluster and object."""

import sqlalchemy as sa
from sqlalchemy import Boolean, Column, Float, Integer, LargeBinary, Table, Text

from skerry.control.schema.base import Json, metadata

applies = Table(
    "applies",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("origin", Text, nullable=False),  # the files' paths at the client
    Column("placement", Json, nullable=False),
    Column("is_deleted", Boolean, nullable=False),
    Column("applied_at", Float, nullable=False),
)

applied_objects = Table(
    "applied_objects",
    metadata,
    Column("apply", Text, sa.ForeignKey("applies.id"), primary_key=True),
    Column("cluster", Text, primary_key=True),
    Column("key", Text, primary_key=True),  # group/Kind/name
    Column("version", Text, nullable=False),
    Column("position", Integer, nullable=False),  # in the order of applying
    Column("replicas", Integer),
    Column("body", LargeBinary),  # sealed, as it may be a Secret; none once it is to be removed
    Column("revision", Text, nullable=False),
    Column("is_done", Boolean, nullable=False, index=True),
    Column("problem", Text, nullable=False),
)
