"""A standby serves the API by passing each request on to the leader."""

import asyncio
import ssl
from collections.abc import AsyncIterator

import httpx2
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from skerry.control.leadership import Leader
from skerry.server.replies import come_back

RELAYED = b"skerry-relayed"
_OF_ONE_HOP = {b"connection", b"keep-alive", b"transfer-encoding", b"expect", b"upgrade", b"date"}


class Relay:
    """To one leader. Use it from the event loop's thread."""

    def __init__(self, leader: Leader) -> None:
        self.leader = leader
        self._url = httpx2.URL(leader.address)
        self._transport = httpx2.AsyncHTTPTransport(
            verify=_pinned(leader.certificate),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
        )
        self._under_way: set[asyncio.Task[None]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if any(name == RELAYED for name, _ in scope["headers"]):
            problem = "the leader's --advertise address leads to a standby"
            await come_back(problem)(scope, receive, send)
            return
        exchange = _Exchange(scope, receive, send)
        passing = asyncio.create_task(exchange.pass_on(self._transport, self._url))
        watching = asyncio.create_task(exchange.await_hang_up())
        self._under_way.add(passing)
        try:
            await asyncio.wait([passing, watching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._under_way.discard(passing)
            passing.cancel()
            watching.cancel()
        if passing.done() and not passing.cancelled():
            passing.result()
        if not exchange.has_begun:
            problem = f"the leader at {self.leader.address} does not answer{exchange.cause}"
            await come_back(problem)(scope, receive, send)

    async def close(self) -> None:
        """A frozen leader would keep its requests waiting for good."""
        for task in self._under_way:
            task.cancel()
        await self._transport.aclose()


class _Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._is_sent = asyncio.Event()
        self.has_begun, self.cause = False, ""

    async def pass_on(self, transport: httpx2.AsyncHTTPTransport, leader: httpx2.URL) -> None:
        scope = self._scope
        query = b"?" + scope["query_string"] if scope["query_string"] else b""
        headers = [pair for pair in scope["headers"] if pair[0] not in _OF_ONE_HOP]
        headers += [(RELAYED, b"1"), (b"x-forwarded-for", scope["client"][0].encode())]
        extensions = {"target": scope["raw_path"] + query, "timeout": {"connect": 5}}
        request = httpx2.Request(
            scope["method"], leader, headers=headers, content=self._body(), extensions=extensions
        )
        try:
            reply = await transport.handle_async_request(request)
            try:
                await self._pass_back(reply)
            finally:
                await reply.aclose()
        except (httpx2.TransportError, ClientDisconnect) as error:
            self.cause = f": {error}"  # a reply that has begun just breaks off, as the leader's did

    async def await_hang_up(self) -> None:
        await self._is_sent.wait()
        await self._receive()

    async def _body(self) -> AsyncIterator[bytes]:
        while not self._is_sent.is_set():
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            if not message.get("more_body"):
                self._is_sent.set()
            yield message["body"]

    async def _pass_back(self, reply: httpx2.Response) -> None:
        headers = [pair for pair in reply.headers.raw if pair[0].lower() not in _OF_ONE_HOP]
        self.has_begun = True
        start = {"status": reply.status_code, "headers": headers}
        await self._send({"type": "http.response.start", **start})
        async for chunk in reply.aiter_raw():
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
        await self._send({"type": "http.response.body"})


def _pinned(certificate: str) -> ssl.SSLContext:
    """Trusts the certificate that the leader put in the database, whichever name it is for."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if certificate:
        context.load_verify_locations(cadata=certificate)
    return context
