"""Who is signed in. A link works once, and is exchanged for a cookie."""

import hashlib
import secrets
import time
from typing import NamedTuple

from skerry.control.schema.dashboard import sign_ins
from skerry.control.services import Services

LINK_LIFE = 600
COOKIE_LIFE = 14 * 86400


class Credentials(NamedTuple):
    token: str = ""  # empty on a personal server, which has only its owner
    tenant: str = ""  # for an admin who works in another


class SignIn(NamedTuple):
    cookie: str
    credentials: Credentials

    @property
    def csrf_token(self) -> str:
        return _digest(f"csrf {self.cookie}")


class SignIns:
    """Only digests are stored, so a copy of the database signs nobody in."""

    def __init__(self, services: Services) -> None:
        self._database, self._vault = services.database, services.vault

    def invite(self, credentials: Credentials) -> str:
        """Returns the code of a link."""
        return self._add(credentials, is_link=True)

    def redeem(self, code: str) -> Credentials | None:
        """Those of whoever asked for the link, the first time."""
        taking = sign_ins.delete().filter_by(digest=_digest(code), is_link=True).returning(sign_ins)
        with self._database.write() as connection:
            row = connection.execute(taking).first()
        return self._opened(row.token) if row and row.expires_at > time.time() else None

    def begin(self, credentials: Credentials) -> str:
        """Returns the cookie."""
        return self._add(credentials, is_link=False)

    def find(self, cookie: str) -> SignIn | None:
        query = sign_ins.select().filter_by(digest=_digest(cookie), is_link=False)
        rows = self._database.rows(query.where(sign_ins.c.expires_at > time.time()))
        return SignIn(cookie, self._opened(rows[0].token)) if rows else None

    def end(self, cookie: str) -> None:
        with self._database.write() as connection:
            connection.execute(sign_ins.delete().filter_by(digest=_digest(cookie)))

    def end_all(self) -> None:
        with self._database.write() as connection:
            connection.execute(sign_ins.delete())

    def _add(self, credentials: Credentials, is_link: bool) -> str:
        secret, now = secrets.token_urlsafe(32), time.time()
        row = {
            "digest": _digest(secret),
            "is_link": is_link,
            "token": self._vault.seal(credentials._asdict() if credentials.token else {}),
            "expires_at": now + (LINK_LIFE if is_link else COOKIE_LIFE),
        }
        with self._database.write() as connection:
            connection.execute(sign_ins.delete().where(sign_ins.c.expires_at < now))
            connection.execute(sign_ins.insert(), row)
        return secret

    def _opened(self, sealed: bytes | None) -> Credentials:
        return Credentials(**self._vault.open(sealed))


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
