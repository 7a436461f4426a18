"""Browsers that are signed in."""

from sqlalchemy import Boolean, Column, Double, LargeBinary, Table, Text

from skerry.control.schema.base import metadata

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("digest", Text, primary_key=True),  # of a cookie, or of a link's code
    Column("is_link", Boolean, nullable=False),
    Column("token", LargeBinary),  # sealed; none on a personal server
    Column("expires_at", Double, nullable=False),
)
