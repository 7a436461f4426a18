"""The tables. A change needs a migration in migrations/versions, and a new `REVISION`."""

from skerry.control.schema.accounts import tenants, users
from skerry.control.schema.applies import applied_objects
from skerry.control.schema.base import metadata
from skerry.control.schema.dashboard import sign_ins
from skerry.control.schema.files import blobs, copies, trees
from skerry.control.schema.work import (
    attempts,
    batches,
    clusters,
    events,
    installation,
    instances,
    jobs,
    replicas,
    submissions,
)

__all__ = [
    "REVISION",
    "applied_objects",
    "attempts",
    "batches",
    "blobs",
    "clusters",
    "copies",
    "events",
    "installation",
    "instances",
    "jobs",
    "metadata",
    "replicas",
    "sign_ins",
    "submissions",
    "tenants",
    "trees",
    "users",
]

REVISION = "0001"
