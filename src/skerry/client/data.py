"""`Client().data`."""

import os
import socket
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import quote

from skerry.client.connection import Connection
from skerry.client.observer import Observer
from skerry.home import Home
from skerry.model.errors import NotFoundError
from skerry.model.sources import scheme_of, split_version

View = dict[str, Any]


class Data:
    """Iterating gives each version of each dataset, with the fields of `skerry data ls --json`."""

    def __init__(self, connection: Connection, home: Home, observer: Observer) -> None:
        self._connection, self._home, self._observer = connection, home, observer

    def __iter__(self) -> Iterator[View]:
        return iter(self.versions())

    def versions(self, name: str | None = None) -> list[View]:
        return list(self._connection.call("GET", "/v1/datasets", name=name))

    def add(
        self,
        name: str,
        source: str | os.PathLike[str] | None = None,
        *,
        at: Mapping[str, str] | None = None,
        clusters: Iterable[str] | None = None,
    ) -> View:
        """From a path, an s3:// or hf:// address or `job:ID`; or where it lies `at` clusters.

        `clusters` confines it to those; an empty list lets it go anywhere again.
        """
        split_version(name)  # before a long upload
        body: View = {"name": name, "source": os.fspath(source or ""), "at": dict(at or {})}
        body["clusters"] = None if clusters is None else list(clusters)
        if source and not at and not (isinstance(source, str) and scheme_of(source)):
            from skerry.client.uploads import Uploads

            path = Path(os.path.abspath(os.path.expanduser(source)))
            body["source"] = Uploads(self._connection, self._home, self._observer).store(path)
            body["shown"] = f"{socket.gethostname()}:{bytes(path).decode(errors='replace')}"
        return dict(self._connection.call("POST", "/v1/datasets", body))

    def stage(self, name: str, to: str, pin: bool | None = None) -> View:
        """Returns once it is there. A pinned copy is never evicted."""
        began_at, sent, delay = time.monotonic(), 0, ""
        with ExitStack() as stack:
            advance = None
            for news, more in self._follow(name, to, pin):
                sent += more
                if news["delay"] not in (delay, ""):
                    self._observer.notice(f"{(delay := news['delay'])}; trying again")
                if news["route"]:
                    what = f"staging {news['name']} at {to}"
                    advance = advance or stack.enter_context(
                        self._observer.progress(what, news["size"])
                    )
                    advance(more)
        where = {"dataset": news["name"], "cluster": to, "route": news["route"] or None}
        return where | {"bytes_sent": sent, "seconds": time.monotonic() - began_at}

    def remove(self, name: str, cluster: str | None = None) -> View:
        """All its versions, or `name@N`. With `cluster`, only the copy that Skerry made there."""
        return dict(self._connection.call("DELETE", _path(name), cluster=cluster))

    def verify(self, name: str, read: bool = False) -> list[View]:
        """A finding for its source and for each copy. `read` hashes the copies' bytes too."""
        return list(self._connection.call("POST", f"{_path(name)}/verify", read=read))

    def gc(self, idle_for: float | None = None) -> View:
        """Remove copies that were not used for so many seconds, and what the store can spare."""
        return dict(self._connection.call("POST", "/v1/gc", idle_for=idle_for))

    def _follow(self, name: str, to: str, pin: bool | None) -> Iterator[tuple[View, int]]:
        """News of the transfer, with the bytes since the last. After a restart it asks anew."""
        while True:
            order = self._connection.call("POST", f"{_path(name)}/stage", cluster=to, pin=pin)
            name, sent = order["dataset"], 0
            try:
                while True:
                    news = self._connection.call("GET", f"/v1/transfers/{order['order']}")
                    yield news | {"name": name}, news["sent"] - sent
                    if news["is_done"]:
                        return
                    sent = news["sent"]
            except NotFoundError:
                continue


def _path(name: str) -> str:
    split_version(name)
    return f"/v1/datasets/{quote(name)}"
