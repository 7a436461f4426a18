"""Secrets: sealed in the database, and masked in logs."""

import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from skerry.model.errors import SkerryError

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


class Vault:
    """The key is a file of its own, so that a copy of the database gives nothing away."""

    def __init__(self, key_file: Path) -> None:
        self._key_file = key_file
        self._making = threading.Lock()

    def seal(self, secrets: Mapping[str, str]) -> bytes | None:
        return self._cipher.encrypt(json.dumps(secrets).encode()) if secrets else None

    def open(self, sealed: bytes | None) -> dict[str, str]:
        if not sealed:
            return {}
        from cryptography.fernet import InvalidToken

        try:
            return dict(json.loads(self._cipher.decrypt(sealed)))
        except InvalidToken:
            raise SkerryError(
                f"its secrets were sealed with another key than {self._key_file};"
                " put that key back and restart the server, or cancel the job and retry it"
            ) from None

    @cached_property
    def _cipher(self) -> "Fernet":
        from cryptography.fernet import Fernet

        with self._making:  # two first submits at once must not make two keys
            if not self._key_file.exists():
                draft = self._key_file.with_suffix(".draft")
                with draft.open("wb") as file:
                    file.write(Fernet.generate_key())
                    file.flush()
                    os.fsync(file.fileno())
                draft.rename(self._key_file)
        return Fernet(self._key_file.read_bytes())


class Mask:
    """Puts as many stars in a secret's place as it has bytes, so that offsets stay true."""

    def __init__(self, secrets: Iterable[str]) -> None:
        values = {os.fsencode(secret.strip()) for secret in secrets} - {b""}
        self._values = sorted(values, key=len, reverse=True)
        self.reach = max(map(len, values), default=0)

    def apply(self, data: bytes) -> bytes:
        masked = None
        for value in self._values:
            at = data.find(value)
            while at >= 0:
                masked = masked or bytearray(data)
                masked[at : at + len(value)] = b"*" * len(value)
                at = data.find(value, at + 1)
        return bytes(masked) if masked else data

    def unfinished(self, data: bytes) -> int:
        """How many of the last bytes could be the start of a secret."""
        for length in range(min(self.reach - 1, len(data)), 0, -1):
            if any(len(v) > length and v.startswith(data[-length:]) for v in self._values):
                return length
        return 0

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        window, sent = b"", 0  # the window starts with bytes that were sent, for their context
        for chunk in chunks:
            window += chunk
            safe = max(sent, len(window) - self.reach)
            yield self.apply(window)[sent:safe]
            keep_from = max(0, safe - self.reach)
            window, sent = window[keep_from:], safe - keep_from
        yield self.apply(window)[sent:]
