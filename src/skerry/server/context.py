"""What every route is given."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeVar

import sqlalchemy as sa
from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.types import Scope

from skerry.control import views
from skerry.control.control import Control
from skerry.control.services import Services
from skerry.home import Home, installed_version
from skerry.model.accounts import Caller, Role
from skerry.model.documents import describe_faults
from skerry.model.errors import ForbiddenError, InvalidError
from skerry.server.bell import Bell
from skerry.server.rules import Rule, rule_for

Model = TypeVar("Model", bound=BaseModel)


@dataclass
class Context:
    control: Control
    bell: Bell
    home: Home
    host_names: frozenset[str] = frozenset()  # that a team's server answers to
    version: str = field(default_factory=installed_version)
    started_at: float = field(default_factory=time.time)
    last_request_at: float = field(default_factory=time.monotonic)
    open_requests: int = 0
    stopping: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass
class Call:
    """One request: the server, and who asks."""

    context: Context
    control: Control
    services: Services
    caller: Caller
    token_id: str = ""
    rule: Rule | None = None
    detail: str | None = None  # for the audit trail

    def job(self, reference: str) -> sa.Row[Any]:
        row = views.find_job(self.services.database, self.caller, reference)
        if self.rule and self.rule.is_for_own_jobs:
            self.require_own(row)
        return row

    async def jobs(self, references: Sequence[str]) -> list[sa.Row[Any]]:
        """For reading. Ten thousand look-ups on the event loop would stall every other request."""
        return await run_in_threadpool(
            views.find_jobs, self.services.database, self.caller, references
        )

    def require(self, role: Role, deed: str) -> None:
        if not self.caller.role.includes(role):
            who = "an admin" if role is Role.ADMIN else "a member or an admin"
            raise ForbiddenError(f"only {who} may {deed}, and this is a {self.caller.role}'s token")

    def require_own(self, job: sa.Row[Any]) -> None:
        if job.user != self.caller.user and not self.caller.is_admin:
            raise ForbiddenError(f"job {job.id} is {job.user}'s; only they or an admin may do that")

    def note(self, detail: str) -> None:
        """What the request changes, where its path does not say."""
        self.detail = detail

    def move_to(self, tenant: str) -> None:
        if tenant != self.caller.tenant:
            self.require(Role.ADMIN, "work in another tenant")
            self.services.accounts.tenant(tenant)
            self.caller = replace(self.caller, tenant=tenant)


def begin_call(context: Context, scope: Scope, caller: Caller, token_id: str = "") -> Call:
    control = context.control
    call = scope["skerry.call"] = Call(context, control, control.services, caller, token_id)
    return call


def act_as(request: Request, caller: Caller) -> Call:
    return begin_call(request.app.state.context, request.scope, caller)


def sign_in(request: Request, token: str) -> Call:
    context: Context = request.app.state.context
    caller, found = context.control.services.accounts.identify(token)
    return begin_call(context, request.scope, caller, found.id)


async def admit(request: Request) -> Call:
    """Runs before every route of a team's server, whether or not the route asks for it."""
    services: Services = request.app.state.context.control.services
    if not services.accounts.is_team:
        return act_as(request, services.owner)  # nobody else can reach the socket
    call: Call = request.scope["skerry.call"]
    call.rule = rule = rule_for(request.method, request.scope["route"].path)
    call.require(rule.role, rule.deed or "do that")
    return call


def validated(model: type[Model], given: object) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise InvalidError(describe_faults(error.errors())) from None


Asked = Annotated[Call, Depends(admit)]
