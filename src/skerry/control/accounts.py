"""Tenants, users and tokens. Only the leader changes them, so it answers from memory."""

import hashlib
import secrets
import threading
import time
from dataclasses import asdict, dataclass, replace
from math import inf

import sqlalchemy as sa

from skerry.control.database import Database, upsert
from skerry.control.schema.accounts import tenants, tokens, users
from skerry.model.accounts import DEFAULT_TENANT, Caller, Role, Tenant
from skerry.model.errors import ForbiddenError, NotFoundError, SkerryError, UnauthorizedError
from skerry.model.fields import did_you_mean

MAX_TOKENS_PER_USER = 100


@dataclass(frozen=True)
class Token:
    id: str
    digest: str
    user: str
    role: Role
    purpose: str
    issued_at: float
    expires_at: float
    is_revoked: bool = False

    @property
    def is_valid(self) -> bool:
        return not self.is_revoked and time.time() < self.expires_at


class Accounts:
    """The mappings are replaced whole, so any thread may read them."""

    def __init__(self, database: Database, owner: Caller | None) -> None:
        """A personal server has an owner, and a team's has none."""
        self.is_team = owner is None
        self._database = database
        self._changing = threading.RLock()
        self.tenants = {
            row.name: Tenant.model_validate(row.spec) if row.spec else Tenant.model_construct()
            for row in database.rows(tenants.select())
        }
        self.users = {
            row.name: Caller(row.tenant, row.name, Role(row.role))
            for row in database.rows(users.select().where(users.c.role.is_not(None)))
        }
        self.tokens = {
            row.id: replace(Token(**row._asdict()), role=Role(row.role))
            for row in database.rows(tokens.select())
        }
        if DEFAULT_TENANT not in self.tenants:
            self._store(tenants, name=DEFAULT_TENANT, spec=None)
            self.tenants[DEFAULT_TENANT] = Tenant.model_construct()
        if owner and self.users.get(owner.user) != owner:
            self.put_user(owner)

    # --- Tenants

    def tenant(self, name: str) -> Tenant:
        if name not in self.tenants:
            raise NotFoundError(f"there is no tenant {name!r}{did_you_mean(name, self.tenants)}")
        return self.tenants[name]

    def put_tenant(self, name: str, tenant: Tenant) -> None:
        with self._changing:
            self._store(tenants, name=name, spec=tenant.model_dump(mode="json"))
            self.tenants = self.tenants | {name: tenant}

    def is_granted(self, tenant: str, uri: str) -> bool:
        """Whether the server may use its own keys on that address, for that tenant."""
        return not self.is_team or self.tenant(tenant).is_granted(uri)

    def check_grant(self, tenant: str, uri: str) -> None:
        if not self.is_granted(tenant, uri):
            raise ForbiddenError(
                f"{uri} is not granted to the tenant {tenant}; an admin can grant it with"
                f" `skerry tenants set {tenant} --grant ADDRESS`"
            )

    # --- Users

    def user(self, name: str) -> Caller:
        if name not in self.users:
            raise NotFoundError(f"there is no user {name!r}{did_you_mean(name, self.users)}")
        return self.users[name]

    def put_user(self, user: Caller) -> None:
        with self._changing:
            self.tenant(user.tenant)
            if not user.is_admin:
                self._keep_an_admin(user.user)
            self._store(users, name=user.user, tenant=user.tenant, role=user.role)
            self.users = self.users | {user.user: user}

    def remove_user(self, name: str) -> None:
        """Their tokens go for good, so none returns with a new user of the same name."""
        with self._changing:
            user = self.user(name)
            self._keep_an_admin(name)
            for token in self.tokens_of(name):
                self.revoke(token)
            self._store(users, name=name, tenant=user.tenant, role=None)
            self.users = {other: self.users[other] for other in self.users if other != name}

    def _keep_an_admin(self, without: str) -> None:
        if [name for name, user in self.users.items() if user.is_admin] == [without]:
            raise SkerryError(f"{without} is the only admin; make another one first")

    # --- Tokens

    def issue(
        self, user: str, role: Role, lifetime: float, purpose: str, not_after: float = inf
    ) -> tuple[Token, str]:
        """The token's text is returned this once, and never stored."""
        with self._changing:
            if len(self.tokens_of(self.user(user).user)) >= MAX_TOKENS_PER_USER:
                raise SkerryError(f"{user} has {MAX_TOKENS_PER_USER} tokens; revoke some first")
            token_id, now = secrets.token_hex(6), time.time()
            text = f"skerry_{token_id}_{secrets.token_hex(24)}"
            token = Token(
                token_id, _digest(text), user, role, purpose, now, min(now + lifetime, not_after)
            )
            self._put_token(token)
        return token, text

    def tokens_of(self, user: str) -> list[Token]:
        return [token for token in self.tokens.values() if token.user == user and token.is_valid]

    def revoke(self, token: Token) -> None:
        with self._changing:
            self._put_token(replace(token, is_revoked=True))

    def identify(self, text: str) -> tuple[Caller, Token]:
        token = self.tokens.get(text.removeprefix("skerry_").partition("_")[0])
        if not token or not secrets.compare_digest(token.digest, _digest(text)):
            raise UnauthorizedError("the server does not know this token; see `skerry login`")
        user = self.users.get(token.user)
        if token.is_revoked or not user:
            raise UnauthorizedError("this token was revoked; ask an admin for a new one")
        if not token.is_valid:
            raise UnauthorizedError("this token has expired; ask an admin for a new one")
        return user if token.role.includes(user.role) else replace(user, role=token.role), token

    def _put_token(self, token: Token) -> None:
        self._store(tokens, **asdict(token))
        self.tokens = self.tokens | {token.id: token}

    def _store(self, table: sa.Table, **row: object) -> None:
        with self._database.write() as connection:
            connection.execute(upsert(table), row)


def _digest(text: str) -> str:
    """192 random bits need no slow hash."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
