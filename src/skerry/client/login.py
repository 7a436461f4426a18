"""The team's server that `skerry login` has chosen for this home."""

import json
import os
from typing import NamedTuple

from skerry.home import Home
from skerry.model.errors import InvalidError

FILE = "login.json"


class Login(NamedTuple):
    server: str
    token: str
    ca: str | None = None  # in PEM

    @classmethod
    def saved(cls, home: Home, server: str | None) -> "Login | None":
        """Its token is never sent to another server than the one that it was given for."""
        file = home.path / FILE
        if not os.access(file, os.F_OK):
            return None
        try:
            login = cls(**json.loads(file.read_bytes()))
        except (OSError, ValueError, TypeError):
            raise InvalidError(f"cannot read {file}; `skerry logout` removes it") from None
        return login if not server or server.rstrip("/") == login.server.rstrip("/") else None

    def save(self, home: Home) -> None:
        home.create()
        draft = home.path / f"{FILE}.draft"
        draft.touch(0o600)
        draft.write_text(json.dumps(self._asdict()))
        draft.rename(home.path / FILE)
