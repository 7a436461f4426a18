"""Who asks, and what a tenant is allowed."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, Field

from skerry.model.accelerators import Accelerators
from skerry.model.fields import Settings, Text

DEFAULT_TENANT = "default"


class Role(StrEnum):
    VIEWER = "viewer"  # reads what its tenant has
    MEMBER = "member"  # also submits, and steers its own jobs
    ADMIN = "admin"  # of the whole server

    def includes(self, other: "Role") -> bool:
        return _RANKS[self] >= _RANKS[other]


_RANKS = {role: rank for rank, role in enumerate(Role)}


@dataclass(frozen=True)
class Caller:
    tenant: str
    user: str
    role: Role = Role.VIEWER

    @property
    def is_admin(self) -> bool:
        return self.role is Role.ADMIN


def _grant(uri: str) -> str:
    scheme, _, rest = uri.partition("://")
    if scheme.lower() not in ("s3", "hf") or not rest.strip("/"):
        raise ValueError(f"{uri!r} is not like s3://bucket/prefix or hf://organisation")
    return f"{scheme.lower()}://{rest.rstrip('/')}"


def _accelerator(name: str) -> str:
    if ":" in name:
        raise ValueError(f"{name!r} is not a model such as A100, nor a kind: gpu or npu")
    Accelerators.parse(name)
    return name


class Tenant(Settings):
    weight: Annotated[float, Field(ge=0.001, le=1e6)] = 1.0
    # The most that it may hold at once: of a model, or of all that are `gpu` or `npu`.
    quota: dict[
        Annotated[str, AfterValidator(_accelerator)], Annotated[int, Field(ge=0, le=10**9)]
    ] = Field(default_factory=dict)
    max_jobs: Annotated[int, Field(ge=0, le=10**9)] = 200_000  # unfinished
    grants: tuple[Annotated[Text, AfterValidator(_grant)], ...] = ()

    def is_granted(self, uri: str) -> bool:
        """`s3://data/a` covers `s3://data/a/x`, and neither `s3://data/ab` nor `s3://data/a/..`."""
        is_covered = any(f"{uri}/".startswith(f"{grant}/") for grant in self.grants)
        return is_covered and ".." not in uri.split("/")
