"""HTTP requests on libcurl handles, which a process keeps and reuses for their connections."""

import contextlib
import ctypes
import io
import os
import select
from dataclasses import dataclass
from typing import Any

import pycurl

from skerry.storage.s3.endpoint import Keys

Body = bytes | memoryview

_POLL_EVENTS = {
    pycurl.POLL_IN: select.POLLIN,
    pycurl.POLL_OUT: select.POLLOUT,
    pycurl.POLL_INOUT: select.POLLIN | select.POLLOUT,
}


@dataclass(frozen=True, eq=False)
class Signing:
    """What many requests have in common. A handle is set up anew only when this changes."""

    keys: Keys | None
    region: str
    verify: bool | str
    timeout: int


@dataclass(slots=True)
class Request:
    method: str
    url: str
    signing: Signing
    headers: tuple[str, ...] = ()
    body: Body | None = None
    delay: float = 0.0  # seconds to wait before sending
    into: memoryview | None = None  # where the body of a 206 goes, in place of the response


@dataclass(slots=True)
class Response:
    status: int  # 0 if the transfer failed
    head: bytes
    body: bytes
    failure: tuple[int, str] = (0, "")  # libcurl's code and message
    placed: int = 0  # bytes written to the request's `into`

    def header(self, name: bytes) -> str | None:
        """The value of the header whose lower-case name is given."""
        at = self.head.lower().rfind(b"\n" + name + b":")
        if at < 0:
            return None
        return (
            self.head[at + len(name) + 2 : self.head.find(b"\n", at + 1)].strip().decode("latin1")
        )


class _Slices:
    """A view as a file. BytesIO would begin with a copy of all of it."""

    def __init__(self, view: memoryview) -> None:
        self._rest = view[:]

    def read(self, size: int) -> bytes:
        chunk, self._rest = self._rest[:size], self._rest[size:]
        return bytes(chunk)

    def close(self) -> None:
        self._rest.release()


class Handle(pycurl.Curl):
    def __init__(self) -> None:
        super().__init__()
        _everything.append(self)
        self._signing: Signing | None = None
        self._method = ""
        self._headers: tuple[str, ...] | None = None
        self._head: list[bytes] = []
        self._chunks: list[bytes] = []
        self._into: memoryview | None = None
        self._placed = 0
        self._source: io.BytesIO | _Slices | None = None

    def prepare(self, request: Request) -> None:
        if request.signing is not self._signing or request.method != self._method:
            self._configure(request.signing, request.method, request.body is not None)
        if request.headers != self._headers:
            self.setopt(pycurl.HTTPHEADER, [*request.headers, "Expect:"])
            self._headers = request.headers
        self.setopt(pycurl.URL, request.url)
        if request.into is not None:
            self._into = request.into
            self.setopt(pycurl.WRITEFUNCTION, self._place)
        if (body := request.body) is not None:
            self._source = io.BytesIO(body) if isinstance(body, bytes) else _Slices(body)
            self.setopt(pycurl.READFUNCTION, self._source.read)
            self.setopt(pycurl.INFILESIZE_LARGE, len(body))

    def response(self, code: int = 0, message: str = "") -> Response:
        """Hand over what came, and let go of it: an idle handle should keep no object alive."""
        status = 0 if code else self.getinfo(pycurl.RESPONSE_CODE)
        head, body = b"".join(self._head), b"".join(self._chunks)
        response = Response(status, head, body, (code, message), self._placed)
        self._head.clear()
        self._chunks.clear()
        if self._into is not None:
            self._into, self._placed = None, 0
            self.setopt(pycurl.WRITEFUNCTION, self._chunks.append)
        if self._source:
            self._source.close()
            self._source = None
        return response

    def _place(self, chunk: bytes) -> None:
        end = self._placed + len(chunk)
        if self._into is not None and end <= len(self._into) and self._head[0][9:12] == b"206":
            self._into[self._placed : end] = chunk
            self._placed = end
        else:
            self._chunks.append(chunk)

    def _configure(self, signing: Signing, method: str, uploads: bool) -> None:
        self._signing = self._headers = None
        self.reset()
        options: dict[int, Any] = {
            pycurl.CUSTOMREQUEST: method,
            pycurl.NOBODY: method == "HEAD",
            # These are written in C, so no Python code runs during an ordinary transfer.
            pycurl.HEADERFUNCTION: self._head.append,
            pycurl.WRITEFUNCTION: self._chunks.append,
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
            pycurl.PATH_AS_IS: not signing.keys,
            pycurl.NOSIGNAL: True,
            pycurl.TCP_KEEPALIVE: True,
            pycurl.BUFFERSIZE: 256 << 10,
            pycurl.CONNECTTIMEOUT: min(signing.timeout, 10),
            pycurl.LOW_SPEED_LIMIT: 1,
            pycurl.LOW_SPEED_TIME: signing.timeout,
            pycurl.USERAGENT: "skerry-storage",
        }
        if uploads:
            options |= {pycurl.UPLOAD: True, pycurl.UPLOAD_BUFFERSIZE: 512 << 10}
        if signing.keys:
            options[pycurl.AWS_SIGV4] = f"aws:amz:{signing.region}:s3"
            options[pycurl.USERNAME] = signing.keys.access.encode()
            options[pycurl.PASSWORD] = signing.keys.secret.encode()
        if isinstance(signing.verify, str):
            place = pycurl.CAPATH if os.path.isdir(signing.verify) else pycurl.CAINFO
            options[place] = os.fsencode(signing.verify)
        elif not signing.verify:
            options |= {pycurl.SSL_VERIFYPEER: 0, pycurl.SSL_VERIFYHOST: 0}
        for option, value in options.items():
            self.setopt(option, value)
        self._signing, self._method = signing, method


class Group(pycurl.CurlMulti):
    """Runs several handles at once, over connections of its own.

    It polls for itself: libcurl's `select` is blind to descriptors above 1023, and training
    processes have that many.
    """

    def __init__(self) -> None:
        super().__init__()
        _everything.append(self)
        self.pid = os.getpid()
        self.spare_handles: list[Handle] = []
        self._sockets = select.poll()
        self.setopt(pycurl.M_MAXCONNECTS, 256)
        self.setopt(pycurl.M_SOCKETFUNCTION, self._watch)

    def _watch(self, wanted: int, fd: int, *_: object) -> None:
        if wanted == pycurl.POLL_REMOVE:
            with contextlib.suppress(KeyError):
                self._sockets.unregister(fd)
        else:
            self._sockets.register(fd, _POLL_EVENTS.get(wanted, 0))

    def work(self, wait: float) -> list[tuple[Any, int, str]]:
        """Wait at most that many seconds for the network. Return the handles that finished, each
        with libcurl's code and message."""
        due = self.timeout()
        for fd, _ in self._sockets.poll(wait * 1000 if due < 0 else min(wait * 1000, due)):
            self.socket_action(fd, 0)
        if self.timeout() == 0:
            self.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        _, succeeded, failed = self.info_read()
        return [*((handle, 0, "") for handle in succeeded), *failed]


# Popping and appending are atomic, so threads share these with no lock.
idle_handles: list[Handle] = []
idle_groups: list[Group] = []
_everything: list[Handle | Group] = []


def _abandon_parents_connections() -> None:
    """A child that read from these would take its parent's answers, and one that closed them
    would end its parent's TLS sessions. So they are leaked: not even shutdown may free them."""
    global _everything
    idle_handles.clear()
    idle_groups.clear()
    inherited, _everything = _everything, []
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


os.register_at_fork(after_in_child=_abandon_parents_connections)
