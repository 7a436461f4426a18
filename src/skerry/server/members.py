"""How requests name the instances of a job: by replica and, in a service, by role or label."""

from typing import Any

import sqlalchemy as sa

from skerry.model.errors import InvalidError


def positions(row: sa.Row[Any], replica: int | None, role: str | None) -> list[int] | None:
    """None for all of them. `role` is `decode` or `decode-1`."""
    members = row.shape["members"] or [""]
    if (replica or 0) >= row.shape["replicas"]:
        raise InvalidError(f"job {row.id} has no replica {replica}")
    if replica is None and role is None:
        return None
    chosen = [
        n for n, label in enumerate(members) if role in (None, label, label.rpartition("-")[0])
    ]
    if not chosen:
        known = f"; it has {', '.join(members[:20])}" if row.shape["members"] else ""
        raise InvalidError(f"job {row.id} has no role {role!r}{known}")
    replicas = range(row.shape["replicas"]) if replica is None else [replica]
    return [number * len(members) + member for number in replicas for member in chosen]


def place_of(row: sa.Row[Any], position: int) -> tuple[int | None, str | None]:
    """An instance's replica and label, each only where the job has several."""
    members = row.shape["members"] or [None]
    replica, member = divmod(position, len(members))
    return replica if row.shape["replicas"] > 1 else None, members[member]
