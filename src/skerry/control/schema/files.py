"""What the store holds, and where copies of it lie."""

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Double, Table, Text

from skerry.control.schema.base import metadata

blobs = Table(
    "blobs",
    metadata,
    Column("tenant", Text, sa.ForeignKey("tenants.name"), primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("pack", Text, nullable=False),
    Column("offset", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

trees = Table(
    "trees",
    metadata,
    Column("tenant", Text, sa.ForeignKey("tenants.name"), primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("origin", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("files", BigInteger, nullable=False),
    Column("is_whole", Boolean, nullable=False),
)

copies = Table(
    "copies",
    metadata,
    Column("cluster", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("origin", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("handle", Text, nullable=False),  # what a launch needs to know of it
    Column("staged_at", Double, nullable=False),
)
