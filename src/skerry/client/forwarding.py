"""A port on this machine that leads to a service, through the server."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from skerry.client.connection import BROKEN, Connection
from skerry.client.tunnel import CHUNK, Sender
from skerry.model.errors import SkerryError


class Forwarder(ThreadingTCPServer):
    """Each connection finds the service afresh, so it works on through the service's restarts."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 128

    def __init__(
        self, connection: Connection, job_id: str, port: int, complain: Callable[[str], None]
    ) -> None:
        self.connection, self.job_id, self.complain = connection, job_id, complain
        try:
            super().__init__(("127.0.0.1", port), _Relay)
        except OSError as error:
            raise SkerryError(f"cannot listen on port {port}: {error.strerror}") from None

    @property
    def port(self) -> int:
        return self.server_address[1]


class _Relay(BaseRequestHandler):
    server: Forwarder
    request: socket.socket

    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        path = f"/v1/jobs/{self.server.job_id}/tunnel"
        try:
            with suppress(*BROKEN), self.server.connection.open("GET", path) as reply:
                sender = Sender(self.server.connection, reply)
                threading.Thread(target=self._send, args=[sender], daemon=True).start()
                while data := reply.read1(CHUNK):
                    self.request.sendall(data)
        except SkerryError as error:
            self.server.complain(str(error))

    def _send(self, sender: Sender) -> None:
        with suppress(SkerryError):
            with suppress(OSError):
                while data := self.request.recv(CHUNK):
                    sender.send(data)
            sender.send(b"")
