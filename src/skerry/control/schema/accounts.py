"""Who may use the server."""

import sqlalchemy as sa
from sqlalchemy import Column, Table, Text

from skerry.control.schema.base import metadata

tenants = Table("tenants", metadata, Column("name", Text, primary_key=True))

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("tenant", Text, sa.ForeignKey("tenants.name"), nullable=False),
)
