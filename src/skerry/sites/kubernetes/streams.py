"""Exec and port-forward. Each is a WebSocket whose messages start with the number of a stream."""

import json
import select
import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import websocket
from kubernetes.stream.ws_client import websocket_proxycare
from websocket import ABNF

from skerry.model.errors import UnreachableError
from skerry.sites.kubernetes.api import CONNECT_PATIENCE, PATIENCE, Api, ApiError, no_answer

MESSAGE_SIZE = 256 * 1024
STDIN, STDOUT, CLOSE = b"\0", b"\1", b"\xff"
Result = TypeVar("Result")


class _Stream:
    """A `Channel`. TLS allows one call at a time, so no thread ever waits inside one."""

    def __init__(self, connection: socket.socket, incoming: bytes) -> None:
        connection.setblocking(False)
        self._socket, self._incoming = connection, incoming
        self._frames = websocket.frame_buffer(self._read, skip_utf8_validation=True)
        self._calling, self._sending = threading.Lock(), threading.Lock()
        self._patience = 0.0
        self._stream = b""
        self._complaint = b""

    def send(self, data: bytes, patience: float) -> None:
        for start in range(0, len(data), MESSAGE_SIZE):
            self._send(STDIN + data[start : start + MESSAGE_SIZE], ABNF.OPCODE_BINARY, patience)

    def receive(self, patience: float) -> bytes:
        while True:
            stream, data = self._next(patience)
            if stream != self._incoming:
                self._complaint = (self._complaint + data)[:8192]
            elif data:
                return data

    def is_open(self) -> bool:
        """For an idle stream, where nothing comes but its end."""
        return self._socket.fileno() >= 0 and not self._is_ready(select.POLLIN, 0)

    def close(self) -> None:
        with self._calling:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)  # wakes a thread that waits to receive
            self._socket.close()

    def _next(self, patience: float) -> tuple[bytes, bytes]:
        self._patience = patience
        while True:
            try:
                frame = self._frames.recv_frame()
            except websocket.WebSocketException:
                raise self._broken() from None
            data = cast(bytes, frame.data)
            if frame.opcode == ABNF.OPCODE_BINARY:
                self._stream = data[:1]
                return self._stream, data[1:]
            if frame.opcode == ABNF.OPCODE_CONT:
                return self._stream, data
            if frame.opcode == ABNF.OPCODE_CLOSE:
                raise self._broken()
            if frame.opcode == ABNF.OPCODE_PING:
                self._send(data, ABNF.OPCODE_PONG, patience)

    def _send(self, message: bytes, opcode: int, patience: float) -> None:
        rest = memoryview(ABNF.create_frame(message, opcode).format())
        with self._sending:
            while rest:
                rest = rest[self._call(self._socket.send, rest, select.POLLOUT, patience) :]

    def _read(self, size: int) -> bytes:
        if data := self._call(self._socket.recv, size, select.POLLIN, self._patience):
            return data
        raise self._broken()

    def _call(
        self, method: Callable[[Any], Result], argument: Any, event: int, patience: float
    ) -> Result:
        while True:
            try:
                with self._calling:
                    return method(argument)
            except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                if not self._is_ready(event, patience):
                    raise UnreachableError(f"no answer for {patience:g} s") from None
            except (OSError, ValueError):
                raise self._broken() from None

    def _is_ready(self, event: int, patience: float) -> bool:
        if (descriptor := self._socket.fileno()) < 0:
            raise self._broken()
        poller = select.poll()
        poller.register(descriptor, event)
        return bool(poller.poll(patience * 1000))

    def _broken(self) -> UnreachableError:
        said = self._complaint.decode(errors="replace").strip()
        with suppress(ValueError, AttributeError):
            said = json.loads(said).get("message", "")
        return UnreachableError("the connection to the pod closed" + (f": {said}" if said else ""))


class Exec(_Stream):
    def __init__(self, api: Api, pod: str, container: str, command: Sequence[str]) -> None:
        query = {"container": container, "command": command}
        query |= dict.fromkeys(("stdin", "stdout", "stderr"), "true")
        path = api.path("pods", pod) + "/exec"
        # Only version 5 can end the input, and it came with Kubernetes 1.30.
        super().__init__(_connect(api, path, query, "v5.channel.k8s.io"), STDOUT)

    def end_input(self) -> None:
        self._send(CLOSE + STDIN, ABNF.OPCODE_BINARY, PATIENCE)


class PortForward(_Stream):
    def __init__(self, api: Api, pod: str, port: int) -> None:
        path = api.path("pods", pod) + "/portforward"
        super().__init__(_connect(api, path, {"ports": port}, "v4.channel.k8s.io"), STDIN)
        try:
            for _ in ("data", "errors"):  # each of its two streams first says the port
                self._next(CONNECT_PATIENCE)
        except UnreachableError:
            self.close()
            raise

    def end_input(self) -> None:
        """The protocol cannot close one direction alone."""


def _connect(api: Api, path: str, query: dict[str, Any], protocol: str) -> socket.socket:
    session = api.session
    settings, url = session.settings, "ws" + session.url(path, query).removeprefix("http")
    tls = {
        "cert_reqs": ssl.CERT_REQUIRED if settings.verify_ssl else ssl.CERT_NONE,
        "ca_certs": settings.ssl_ca_cert,
        "certfile": settings.cert_file,
        "keyfile": settings.key_file,
        "server_hostname": settings.tls_server_name,
    }
    try:
        connection = websocket.create_connection(
            url,
            timeout=2 * CONNECT_PATIENCE,
            header=session.credentials(),
            subprotocols=[protocol],
            sslopt={key: value for key, value in tls.items() if value is not None},
            redirect_limit=0,
            **websocket_proxycare({}, settings, url, {}),  # type: ignore[no-untyped-call]
        )
    except websocket.WebSocketBadStatusException as error:
        body = (error.resp_body or b"").decode(errors="replace")
        refusal = api.refusal(error.status_code, body)
        # A pod that has just gone is no verdict on what was to be done in it.
        raise UnreachableError(str(refusal)) if isinstance(refusal, ApiError) else refusal from None
    except (websocket.WebSocketException, OSError) as error:
        raise no_answer(session, error) from None
    assert connection.sock
    return connection.sock
