"""The client's end of a tunnel: one long reply from the server, and a request for each send."""

import threading
from http.client import HTTPResponse

from skerry.client.connection import Connection

CHUNK = 256 * 1024


class Sender:
    def __init__(self, connection: Connection, reply: HTTPResponse) -> None:
        self._connection, self._path = connection, f"/v1/tunnels/{reply.getheader('skerry-tunnel')}"
        self._offset, self._turn = 0, threading.Lock()

    def send(self, data: bytes) -> None:
        """No bytes say that no more will come."""
        with self._turn:
            kind = "application/octet-stream"
            self._connection.send("POST", self._path, lambda: data, kind, offset=self._offset)
            self._offset += len(data)
