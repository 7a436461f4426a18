"""Requests to the server, over `http.client`, which loads in a fraction of other clients' time."""

import json
import os
import socket
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import SplitResult, quote, urlencode, urlsplit

from skerry.client.login import Login
from skerry.client.personal import PersonalServer
from skerry.home import Home, installed_version
from skerry.model.errors import (
    ForbiddenError,
    InvalidError,
    NotFoundError,
    SkerryError,
    UnauthorizedError,
    UnreachableError,
)

REPLY_PATIENCE = 600.0
RESTART_PATIENCE = 30.0  # how long a request is tried again while a server restarts
CONNECT_PATIENCE = 5.0
BROKEN = (OSError, HTTPException)
_ERRORS = {
    400: InvalidError,
    401: UnauthorizedError,
    403: ForbiddenError,
    404: NotFoundError,
    413: InvalidError,
    422: InvalidError,
}


class _UnixConnection(HTTPConnection):
    def __init__(self, connect: Callable[[], socket.socket]) -> None:
        super().__init__("skerry")
        self._connect = connect

    def connect(self) -> None:
        self.sock = self._connect()
        self.sock.settimeout(REPLY_PATIENCE)


class Connection:
    """Safe across threads and forks. Every request of the API may be repeated, so all are."""

    def __init__(
        self,
        server: str | None,
        token: str | None,
        home: Home,
        ca: str | None = None,
        patience: float | None = None,
    ) -> None:
        """`server` may be several addresses with commas between; they are tried in turn."""
        if login := Login.saved(home, server):
            server, token, ca = login.server, token or login.token, ca or login.ca
        self.server, self._ca, self._patience = server, ca, patience
        self.personal = None if server else PersonalServer(home)
        self._urls = parse_addresses(server) if server else []
        self._headers = {"Skerry-Version": installed_version()}
        if token:
            self._headers["Authorization"] = "Bearer " + _header_value("the token", token)
        if tenant := os.environ.get("SKERRY_TENANT"):
            self._headers["Skerry-Tenant"] = _header_value("SKERRY_TENANT", tenant)
        self._idle: list[tuple[int, HTTPConnection]] = []

    @property
    def address(self) -> str:
        """Of the team's server that answered last."""
        return self._urls[0].geturl()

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
                reply = self._request(connection, method, path, body(), kind, query).read()
            except BaseException:
                connection.close()
                raise
            self._idle.append((os.getpid(), connection))
            try:
                return json.loads(reply)
            except ValueError:
                raise SkerryError(f"what answers at {self.server} is no Skerry server") from None

        return self._patiently(exchange)

    @contextmanager
    def open(
        self, method: str, path: str, body: object = None, **query: object
    ) -> Iterator[HTTPResponse]:
        """For a long reply."""
        data = b"" if body is None else json.dumps(body).encode()
        with ExitStack() as last_try:

            def exchange() -> HTTPResponse:
                last_try.close()
                connection = last_try.enter_context(closing(self._new()))
                return self._request(connection, method, path, data, "application/json", query)

            yield self._patiently(exchange)

    def _patiently(self, exchange: Callable[[], Any]) -> Any:
        deadline, pause = None, 0.0
        while True:
            try:
                return exchange()
            except ssl.SSLCertVerificationError as error:
                raise SkerryError(
                    f"the certificate of {self.server} cannot be trusted: {error.verify_message}."
                    " If your team signs its own, see `skerry login --ca`"
                ) from None
            except BROKEN as error:
                if self.personal:
                    self.personal.raise_if_failed()
                self._urls = self._urls[1:] + self._urls[:1]
                deadline = deadline or time.monotonic() + (self._patience or RESTART_PATIENCE)
                if time.monotonic() > deadline:
                    where = self.server or "the server"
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
        root = self._urls[0].path.rstrip("/") if self._urls else ""
        target = root + path + (f"?{urlencode(given, True, errors='replace')}" if given else "")
        if not self.personal and connection.sock is None:
            connection.connect()  # a host that is down should soon make way for the next
            assert connection.sock
            connection.sock.settimeout(REPLY_PATIENCE)
        connection.request(method, target, body, self._headers | {"Content-Type": kind})
        reply = connection.getresponse()
        if reply.status < 300:
            return reply
        complaint = _complaint(reply.read())
        where = self.server or "the server"
        text = complaint or f"{where} answered {reply.status} {reply.reason}; see its log"
        # The server asks for another try, or a proxy in front of it finds it gone.
        if reply.getheader("Retry-After") or (reply.status in (502, 503, 504) and not complaint):
            raise ConnectionError(text)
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
        url = self._urls[0]
        if url.scheme == "http":
            return HTTPConnection(url.netloc, timeout=CONNECT_PATIENCE)
        return HTTPSConnection(url.netloc, timeout=CONNECT_PATIENCE, context=self._trust)

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self._ca)


def _complaint(body: bytes) -> str:
    """Empty unless the reply is Skerry's own."""
    try:
        problem = json.loads(body)
        return str(problem.get("error") or problem.get("detail") or "")
    except (ValueError, AttributeError):
        return ""


def parse_addresses(servers: str) -> list[SplitResult]:
    return [_parsed(one.strip()) for one in servers.split(",")]


def path_of(collection: str, name: str) -> str:
    """The API's path for one cluster, user and so on."""
    if name in ("", ".", "..") or "/" in name:
        raise InvalidError(f"{name!r} is not a name")
    return f"/v1/{collection}/{quote(os.fsencode(name))}"


def _parsed(server: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(server)
        is_plain = server.isprintable() and " " not in server and not url.username
        if is_plain and url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise InvalidError(f"the server is given as {server!r}; write it like https://host:8750")


def _header_value(what: str, text: str) -> str:
    if not (text := text.strip("\ufeff \t\r\n")).isascii() or not text.isprintable():
        raise InvalidError(f"{what} must be one line of plain text")
    return text
