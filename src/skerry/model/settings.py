"""The server's own settings, from `server.yaml` in its home."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from skerry.model.fields import Duration, Settings, Size
from skerry.model.units import GIB


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    is_plain = url.isascii() and url.isprintable() and " " not in url
    if not (is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
        raise ValueError("is not an address; write it like https://host/path")
    return url


Url = Annotated[str, AfterValidator(_web_address)]


class Webhook(Settings):
    url: Url
    secret: str = ""  # signs each call


class ServerSettings(Settings):
    collect_limit: Size = 10 * GIB  # a larger output stays at its cluster
    store: Annotated[str, Field(pattern=r"^s3://[^/]")] | None = None  # or else in the home
    idle_exit: Duration = 600.0
    headroom_factor: Annotated[float, Field(ge=1, le=1000)] = 1.5
    charge_per_gb: Duration = 30.0  # the wait, times its accelerators, that moving 1 GB must save
    race: Annotated[int, Field(ge=1, le=16)] = 1
    log_limit: Size = GIB  # of one rank in one attempt; a longer log loses its middle
    keep_jobs: Duration | None = None  # after their end; for good if left out
    keep_logs: Duration | None = None
    keep_audit: Duration | None = None
    webhook: Webhook | None = None

    # For a team's server.
    url: Url | None = None  # where users reach it
    rate_limit: Annotated[int, Field(ge=1, le=10**6)] = 1000  # requests a second, for each user
