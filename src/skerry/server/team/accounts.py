"""Routes about tenants, users, tokens and the audit trail."""

from dataclasses import asdict
from functools import partial
from math import inf
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from skerry.control.accounts import Token
from skerry.control.control import Control
from skerry.model.accounts import Caller, Role, Tenant
from skerry.model.errors import ForbiddenError, InvalidError, NotFoundError
from skerry.model.fields import Duration, Name, Text
from skerry.server.context import Asked, Call, validated
from skerry.server.replies import Json

router = APIRouter(prefix="/v1")

View = dict[str, Any]
UserName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9._@+-]{0,99}$")]
TOKEN_LIFETIME = 90 * 86400.0


class UserChange(BaseModel):
    tenant: str | None = None
    role: Role | None = None


class TokenWish(BaseModel):
    user: str | None = None
    role: Role | None = None
    lifetime: Duration = TOKEN_LIFETIME
    purpose: Annotated[Text, Field(max_length=200)] = ""


@router.get("/me")
async def me(call: Asked) -> Json:
    token = call.services.accounts.tokens[call.token_id]
    return Json(asdict(call.caller) | {"token": token.id, "expires_at": token.expires_at})


@router.get("/tenants")
async def list_tenants(call: Asked) -> Json:
    names = call.services.accounts.tenants if call.caller.is_admin else [call.caller.tenant]
    return Json([_tenant(call, name) for name in sorted(names)])


@router.patch("/tenants/{name}")
def set_tenant(call: Asked, name: Name, changes: dict[str, Any]) -> Json:
    """Add it, or change the given keys: `weight`, `quota`, `max_jobs`, `grants`."""
    accounts = call.services.accounts
    if twins := [one for one in accounts.tenants if one != name and one.lower() == name.lower()]:
        raise InvalidError(f"{name!r} differs from the tenant {twins[0]!r} in case alone")
    tenant = validated(Tenant, accounts.tenants.get(name, Tenant()).model_dump() | changes)
    call.note(tenant.model_dump_json())
    accounts.put_tenant(name, tenant)
    call.control.loop.call(partial(tell_scheduler, call.control, name))
    return Json(_tenant(call, name))


@router.get("/users")
async def list_users(call: Asked) -> Json:
    users, caller = call.services.accounts.users, call.caller
    shown = [users[n] for n in sorted(users) if caller.is_admin or users[n].tenant == caller.tenant]
    return Json(list(map(asdict, shown)))


@router.patch("/users/{name}")
def set_user(call: Asked, name: UserName, change: UserChange) -> Json:
    """A new user is a member of the caller's tenant, unless the body says otherwise."""
    accounts = call.services.accounts
    old = accounts.users.get(name, Caller(call.caller.tenant, name, Role.MEMBER))
    user = Caller(change.tenant or old.tenant, name, change.role or old.role)
    call.note(f"{user.role} of {user.tenant}")
    accounts.put_user(user)
    return Json(asdict(user))


@router.delete("/users/{name}")
def remove_user(call: Asked, name: str) -> Json:
    call.services.accounts.remove_user(name)
    return Json({})


@router.get("/tokens")
async def list_tokens(call: Asked) -> Json:
    """The caller's own that still work; for an admin, everyone's."""
    tokens = sorted(_own_tokens(call), key=lambda token: (token.user, token.issued_at))
    return Json([_token(token) for token in tokens if token.is_valid])


@router.post("/tokens")
def issue_token(call: Asked, wish: TokenWish) -> Json:
    """Only an admin's token makes one that outlives it, so an expiry cannot be put off."""
    accounts, caller = call.services.accounts, call.caller
    if wish.user not in (None, caller.user):
        call.require(Role.ADMIN, "make a token for someone else")
    user = accounts.user(wish.user or caller.user)
    most = user.role if caller.is_admin else caller.role
    if not most.includes(wish.role or most):
        raise ForbiddenError(f"a token for {user.user} can be at most a {most}'s")
    not_after = inf if caller.is_admin else accounts.tokens[call.token_id].expires_at
    token, text = accounts.issue(
        user.user, wish.role or most, wish.lifetime, wish.purpose, not_after
    )
    call.note(f"{token.id} for {token.user}, as {token.role}")
    return Json(_token(token) | {"token": text})


@router.delete("/tokens/{token}")
def revoke_token(call: Asked, token: str) -> Json:
    found = next((one for one in _own_tokens(call) if one.id == token), None)
    if not found:
        raise NotFoundError("there is no token with that id; `skerry tokens` lists them")
    if not call.caller.role.includes(found.role) and found.id != call.token_id:
        raise ForbiddenError(f"a {call.caller.role}'s token cannot revoke one that may do more")
    call.services.accounts.revoke(found)
    return Json({})


@router.get("/audit")
def audit(
    call: Asked,
    since: Annotated[float, Query(ge=0, le=2**40)] = 0,
    user: str | None = None,
    before: Annotated[int | None, Query(ge=0, lt=2**62)] = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> Json:
    """The newest first; `before` an id gives the next page."""
    return Json(call.services.audit.entries(since, user, before, limit))


def tell_scheduler(control: Control, name: str) -> None:
    tenant = control.services.accounts.tenant(name)
    control.scheduler.set_tenant(name, tenant.weight, tenant.quota)


def _tenant(call: Call, name: str) -> View:
    fleet = (
        call.services.fleet
        if call.caller.is_admin
        else call.services.fleet.seen_by(call.caller).values()
    )
    clusters = sorted(driver.name for driver in fleet if name in driver.given.tenants)
    return {"name": name, "clusters": clusters} | call.services.accounts.tenant(name).model_dump()


def _own_tokens(call: Call) -> list[Token]:
    tokens = call.services.accounts.tokens.values()
    return [token for token in tokens if call.caller.is_admin or token.user == call.caller.user]


def _token(token: Token) -> View:
    return {k: value for k, value in asdict(token).items() if k not in ("digest", "is_revoked")}
