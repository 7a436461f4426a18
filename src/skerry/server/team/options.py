"""How one server of a team listens. What all of them share is in server.yaml."""

import ipaddress
import re
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from skerry.model.errors import InvalidError, SkerryError

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


@dataclass(frozen=True)
class Options:
    host: str
    port: int
    database: str | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    behind_proxy: bool = False
    advertise: str | None = None  # the host by which other servers reach this one

    def listen(self) -> socket.socket:
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
            family, *_, address = found[0]
            is_private = ipaddress.ip_address(address[0]).is_loopback
            if not (is_private or self.tls_cert or self.behind_proxy):
                raise InvalidError(
                    f"tokens would cross the network to {self.host} as plain text: give --tls-cert"
                    " and --tls-key, or --behind-proxy if a proxy in front does the TLS"
                )
            listener = socket.create_server(address, family=family, backlog=2048)
        except (OSError, UnicodeError) as error:
            raise SkerryError(f"cannot listen on {self.host}:{self.port}: {error}") from None
        # A reply's head and body are two writes, and the second would wait 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def certificate(self) -> str:
        """The server's own, without its chain or its key; empty with no TLS."""
        if not self.tls_cert:
            if self.tls_key:
                raise InvalidError("--tls-key needs --tls-cert")
            return ""
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.tls_cert, self.tls_key, password="")
        except OSError as error:
            files = " and ".join(str(file) for file in (self.tls_cert, self.tls_key) if file)
            raise InvalidError(
                f"{files} must hold a certificate and its key, in PEM and with no password: {error}"
            ) from None
        return str(_CERTIFICATE.findall(self.tls_cert.read_text("latin-1"))[0])

    def address(self, listener: socket.socket) -> str:
        bound, port = listener.getsockname()[:2]
        is_any = ipaddress.ip_address(bound).is_unspecified
        host = self.advertise or (socket.gethostname() if is_any else self.host)
        host = f"[{host}]" if ":" in host else host
        return f"{'https' if self.tls_cert else 'http'}://{host}:{port}"

    def host_names(self, url: str | None) -> frozenset[str]:
        names = [urlsplit(url or "").hostname, self.advertise, self.host, socket.gethostname()]
        if certificate := self.certificate():
            names += _names_in(certificate)
        return frozenset(name.lower() for name in (*names, "localhost", "127.0.0.1", "::1") if name)


def _names_in(certificate: str) -> list[str]:
    from cryptography import x509

    extensions = x509.load_pem_x509_certificate(certificate.encode()).extensions
    lists = [e.value for e in extensions if isinstance(e.value, x509.SubjectAlternativeName)]
    return [str(name.value) for names in lists for name in names]
