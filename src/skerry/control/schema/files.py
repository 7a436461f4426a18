"""What the store holds, and where copies of it lie."""

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Table, Text

from skerry.control.schema.base import Json, metadata

blobs = Table(
    "blobs",
    metadata,
    Column("tenant", Text, sa.ForeignKey("tenants.name"), primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("pack", Text, nullable=False),
    Column("offset", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    sa.Index(None, "tenant", "pack"),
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
    Column("source", Text, nullable=False),  # where its files lie, if not in the store
    Column("is_whole", Boolean, nullable=False),
    Column("used_at", Double, nullable=False),
    sa.Index(None, "tenant", "origin", "used_at"),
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
    Column("files", BigInteger, nullable=False),
    Column("used_at", Double, nullable=False),
    Column("is_pinned", Boolean, nullable=False),
)

datasets = Table(
    "datasets",
    metadata,
    Column("tenant", Text, sa.ForeignKey("tenants.name"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("source", Text, nullable=False),  # as people know it
    Column("tree", Text, nullable=False),
    Column("path", Text, nullable=False),  # of the dataset within its tree
    Column("size", BigInteger, nullable=False),
    Column("files", BigInteger, nullable=False),
    Column("places", Json, nullable=False),  # where it was registered: its folder and its seals
    Column("clusters", Json),  # those that it must stay within
    Column("user", Text, nullable=False),
    Column("job", BigInteger),  # that published it
    Column("added_at", Double, nullable=False),
    Column("is_removed", Boolean, nullable=False),  # the row stays, so that no number is used twice
)

# Jobs that read a confined dataset, or the output of one that did.
confined_jobs = Table(
    "confined_jobs",
    metadata,
    Column("job", BigInteger, sa.ForeignKey("jobs.id"), primary_key=True),
    Column("clusters", Json, nullable=False),
)

# Replicas that have succeeded, of jobs that publish once all have.
publications = Table(
    "publications",
    metadata,
    Column("job", BigInteger, sa.ForeignKey("jobs.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("output", Json),
    Column("note", Text, nullable=False),  # set once the job's output is published
)
