"""A TCP proxy that can be cut, or lose the replies to what it has delivered."""

import socket
import threading
import time
from contextlib import contextmanager, suppress


class Wire:
    def __init__(self, host, port):
        self._target = host, port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = set()
        self._is_cut = self._loses_replies = False
        self.lost_replies = 0
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def cut(self):
        self._is_cut = True
        self._break_all()
        try:
            yield
        finally:
            self._is_cut = False

    def lose_replies(self, seconds):
        """Requests get through and are carried out. Then the connections break."""
        self._loses_replies = True
        time.sleep(seconds)
        self._break_all()
        self._loses_replies = False

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._break_all()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._connect, args=[near], daemon=True).start()

    def _connect(self, near):
        with near, socket.socket() as far:
            if self._is_cut or far.connect_ex(self._target):
                return
            for one in (near, far):
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets |= {near, far}
            back = threading.Thread(target=self._carry, args=[far, near, True], daemon=True)
            back.start()
            self._carry(near, far, False)
            back.join()
            self._sockets -= {near, far}

    def _carry(self, source, sink, is_reply):
        is_losing = False
        with suppress(OSError):
            while data := source.recv(65536):
                if is_losing := is_losing or (is_reply and self._loses_replies):
                    self.lost_replies += 1
                else:
                    sink.sendall(data)
        _shut(source)
        _shut(sink)

    def _break_all(self):
        for one in self._sockets.copy():
            _shut(one)


def _shut(one):
    with suppress(OSError):
        one.shutdown(socket.SHUT_RDWR)
