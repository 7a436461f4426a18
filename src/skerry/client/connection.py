"""Requests to the server, over `http.client`, which loads in a fraction of other clients' time."""

import json
import os
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

from skerry.client.personal import PersonalServer
from skerry.home import Home, installed_version
from skerry.model.errors import InvalidError, NotFoundError, SkerryError, UnreachableError

REPLY_PATIENCE = 600.0
RESTART_PATIENCE = 30.0  # how long a request is tried again while a server restarts
GIVING_WAY = 421
BROKEN = (OSError, HTTPException)
_ERRORS = {400: InvalidError, 404: NotFoundError, 413: InvalidError, 422: InvalidError}


class _UnixConnection(HTTPConnection):
    def __init__(self, connect: Callable[[], socket.socket]) -> None:
        super().__init__("skerry")
        self._connect = connect

    def connect(self) -> None:
        self.sock = self._connect()
        self.sock.settimeout(REPLY_PATIENCE)


class Connection:
    """Safe across threads and forks. Every request of the API may be repeated, so all are."""

    def __init__(self, server: str | None, token: str | None, home: Home) -> None:
        self.personal = None if server else PersonalServer(home)
        self._url = urlsplit(server or "")
        if server and (self._url.scheme not in ("http", "https") or not self._url.hostname):
            raise InvalidError(f"SKERRY_SERVER is {server!r}; write it like https://host:8443")
        self._headers = {"Skerry-Version": installed_version()}
        if token:
            self._headers["Authorization"] = f"Bearer {token.strip()}"
        self._idle: list[tuple[int, HTTPConnection]] = []

    def call(self, method: str, path: str, body: object = None, **query: object) -> Any:
        data = b"" if body is None else json.dumps(body).encode()
        return self.send(method, path, lambda: data, "application/json", **query)

    def send(
        self,
        method: str,
        path: str,
        body: Callable[[], bytes | Iterable[bytes]],
        kind: str,
        **query: object,
    ) -> Any:
        """`body` is called for each try."""

        def exchange() -> Any:
            connection = self._take()
            try:
                reply = json.loads(
                    self._request(connection, method, path, body(), kind, query).read()
                )
            except BaseException:
                connection.close()
                raise
            self._idle.append((os.getpid(), connection))
            return reply

        return self._patiently(exchange)

    @contextmanager
    def open(
        self, method: str, path: str, body: object = None, **query: object
    ) -> Iterator[HTTPResponse]:
        """For a long reply."""
        data = b"" if body is None else json.dumps(body).encode()
        with closing(self._new()) as connection:

            def exchange() -> HTTPResponse:
                connection.close()  # of the last try; it opens again by itself
                return self._request(connection, method, path, data, "application/json", query)

            yield self._patiently(exchange)

    def _patiently(self, exchange: Callable[[], Any]) -> Any:
        deadline, pause = None, 0.0
        while True:
            try:
                return exchange()
            except BROKEN as error:
                if self.personal:
                    self.personal.raise_if_failed()
                deadline = deadline or time.monotonic() + RESTART_PATIENCE
                if time.monotonic() > deadline:
                    where = self._url.geturl() or "the server"
                    raise UnreachableError(f"cannot reach {where}: {error}") from None
                time.sleep(pause)
                pause = min(pause * 2 + 0.02, 1)

    def _request(
        self,
        connection: HTTPConnection,
        method: str,
        path: str,
        body: bytes | Iterable[bytes],
        kind: str,
        query: dict[str, object],
    ) -> HTTPResponse:
        given = {key: value for key, value in query.items() if value is not None}
        target = self._url.path.rstrip("/") + path + (f"?{urlencode(given, True)}" if given else "")
        connection.request(method, target, body, self._headers | {"Content-Type": kind})
        reply = connection.getresponse()
        if reply.status < 300:
            return reply
        text = reply.read().decode(errors="replace")
        if reply.status == GIVING_WAY:
            raise ConnectionError("the server is stopping")
        if reply.getheader("Content-Type") == "application/json":
            problem = json.loads(text)
            text = str(problem.get("error") or problem.get("detail"))
        else:
            text = f"the server answered {reply.status} {reply.reason}; see its log"
        raise _ERRORS.get(reply.status, SkerryError)(text)

    def _take(self) -> HTTPConnection:
        while True:
            try:
                pid, connection = self._idle.pop()
            except IndexError:
                return self._new()
            if pid == os.getpid():
                return connection

    def _new(self) -> HTTPConnection:
        if self.personal:
            return _UnixConnection(self.personal.connect)
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        return kind(self._url.netloc, timeout=REPLY_PATIENCE)
