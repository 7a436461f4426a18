"""Scripts with which a site's `curl` fetches files. No address shows on a command line."""

from collections.abc import Iterable
from ipaddress import ip_address
from shlex import quote
from typing import NamedTuple

from skerry.sites.site import Site

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_USUAL = "fail\nlocation\ngloboff\npath-as-is\nsilent\nshow-error\nconnect-timeout=5\n"


class Download(NamedTuple):
    url: str
    path: str
    header: str = ""


def is_loopback(host: str) -> bool:
    """At another machine, such a name would be some other service's."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def can_fetch(site: Site, download: Download) -> bool:
    config = f"{_config(download, '/dev/null')}range=0-0\nmax-time=15\n"
    return site.run(f"! printf %s {quote(config)} | curl -q -K - 2>/dev/null || echo yes") != ""


def script(downloads: Iterable[Download]) -> str:
    patient = "create-dirs\nretry=3\nspeed-limit=1\nspeed-time=60\n"
    config = "next\n".join(_config(one, f"./{one.path}") + patient for one in downloads)
    return (
        "set -- --fail-early --parallel --parallel-max 16 --no-progress-meter\n"
        'curl "$@" --version >/dev/null 2>&1 || set --\n'
        f'printf %s {quote(config)} | curl -q "$@" -K -'
    )


def _config(download: Download, output: str) -> str:
    values = {"url": download.url, "output": output, "header": download.header}
    lines = (f'{key}="{value.translate(_ESCAPES)}"\n' for key, value in values.items() if value)
    return _USUAL + "".join(lines)
