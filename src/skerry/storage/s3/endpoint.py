"""Where an S3 service is, and who we are to it."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from skerry.storage.errors import ConfigError, TransientError

REGION = re.compile(r"[A-Za-z0-9_-]{1,63}")
_RECHECK_KEYS_AFTER = 60.0  # botocore renews keys ten minutes or more before they expire


@dataclass(frozen=True)
class Endpoint:
    """An S3 service. What is left out comes from the standard AWS variables, files and roles."""

    url: str | None = None
    access_key: str | None = None
    secret_key: str | None = field(default=None, repr=False)
    session_token: str | None = field(default=None, repr=False)
    region: str | None = None
    profile: str | None = None
    anonymous: bool = False
    verify: bool | str | os.PathLike[str] | None = True  # or the path of a CA bundle
    addressing: Literal["auto", "path", "virtual"] = "auto"
    attempts: int = 10
    timeout: int = 30  # seconds with no progress, not for a whole transfer

    def __post_init__(self) -> None:
        if self.url is not None:
            check_url(self.url)
        if bool(self.access_key) != bool(self.secret_key):
            raise ConfigError("give both access_key and secret_key, or neither")
        if self.addressing not in ("auto", "path", "virtual"):
            raise ConfigError(f"addressing is auto, path or virtual, not {self.addressing!r}")
        if self.attempts < 1 or self.timeout < 1:
            raise ConfigError("attempts and timeout must be at least 1")


def check_url(url: str) -> None:
    if "@" in url:
        raise ConfigError(
            "an endpoint's URL may not hold a password; give access_key and secret_key"
        )
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isascii() or not url.isprintable() or set(url) & set(" ?#"):
        raise ConfigError(f"{url!r} is not an endpoint's URL, such as https://s3.example.org:9000")


class Keys(NamedTuple):
    access: str
    secret: str
    token: str | None

    def __repr__(self) -> str:
        return f"Keys({self.access!r})"


@contextmanager
def _botocore_errors() -> Iterator[None]:
    from botocore import exceptions

    try:
        yield
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise TransientError(f"cannot get AWS credentials: {error}") from error
    except (exceptions.BotoCoreError, exceptions.ClientError, ValueError) as error:
        raise ConfigError(f"AWS configuration: {error}") from error


class Account:
    """An endpoint with its gaps filled in. botocore is loaded only if there are any."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.addressing: str = endpoint.addressing
        self._keys: Keys | None = None
        self._keys_due = float("inf") if endpoint.anonymous or endpoint.access_key else 0.0
        self._provider: tuple[int, Any] | None = None
        if endpoint.access_key and endpoint.secret_key and not endpoint.anonymous:
            self._keys = _checked(endpoint.access_key, endpoint.secret_key, endpoint.session_token)
        region = (endpoint.region or os.environ.get("AWS_REGION", "")).strip() or None
        if endpoint.url and self._keys_due and not endpoint.profile:
            self.url = endpoint.url.rstrip("/")
            self.region = region or os.environ.get("AWS_DEFAULT_REGION", "").strip() or "us-east-1"
            bundle = os.environ.get("AWS_CA_BUNDLE")
        else:
            bundle = self._configure_from_aws_files(region)
        if not REGION.fullmatch(self.region):
            raise ConfigError(f"{self.region!r} is not a region, such as us-east-1")
        self.verify: bool | str = bundle or os.environ.get("SSL_CERT_FILE") or True
        if endpoint.verify is False:  # and nothing else: to boto3 and s3fs, None is the default
            self.verify = False
        elif endpoint.verify and endpoint.verify is not True:
            self.verify = os.path.expanduser(endpoint.verify)

    def _session(self) -> Any:
        import botocore.session

        return botocore.session.Session(profile=self.endpoint.profile)

    def _configure_from_aws_files(self, region: str | None) -> str | None:
        from botocore import UNSIGNED
        from botocore.config import Config

        with _botocore_errors():
            session = self._session()
            url = self.endpoint.url
            if self.endpoint.profile and not url:
                # botocore would put AWS_ENDPOINT_URL first, and send every name to one server.
                url = session.get_scoped_config().get("endpoint_url")
            config = Config(signature_version=UNSIGNED)
            meta = session.create_client("s3", region, endpoint_url=url, config=config).meta
            bundle: str | None = session.get_config_variable("ca_bundle")
        check_url(meta.endpoint_url)
        self.url = meta.endpoint_url.rstrip("/")
        self.region = "us-east-1" if meta.region_name in (None, "aws-global") else meta.region_name
        if self.addressing == "auto":
            self.addressing = (meta.config.s3 or {}).get("addressing_style", "auto")
        return bundle

    def keys(self) -> Keys | None:
        """The same object for as long as the keys stay the same; None for anonymous access."""
        if time.monotonic() >= self._keys_due:
            self._renew_keys()
        return self._keys

    def forget_keys(self) -> bool:
        """Look for keys afresh on the next request. False if they were given, and cannot change."""
        if self.endpoint.anonymous or self.endpoint.access_key:
            return False
        self._provider, self._keys_due = None, 0.0
        return True

    def _renew_keys(self) -> None:
        with _botocore_errors():
            # A provider holds locks and connections, which a forked child must not use.
            provider = self._provider
            if provider is None or provider[0] != os.getpid():
                provider = os.getpid(), self._session().get_credentials()
            if (credentials := provider[1]) is not None:
                found = credentials.get_frozen_credentials()
        if credentials is None:
            raise ConfigError(
                f"no credentials for {self.url}: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "write ~/.aws/credentials, or use Endpoint(anonymous=True) for a public bucket"
            )
        if (keys := _checked(found.access_key, found.secret_key, found.token)) != self._keys:
            self._keys = keys
        self._provider = provider
        expires = hasattr(credentials, "refresh_needed")
        self._keys_due = time.monotonic() + _RECHECK_KEYS_AFTER if expires else float("inf")

    def presigner(self, url: str, region: str, virtual: bool) -> Any:
        """A botocore client, used only to sign: it never connects."""
        from botocore import UNSIGNED
        from botocore.config import Config

        keys = self.keys()
        config = Config(
            signature_version="s3v4" if keys else UNSIGNED,
            s3={"addressing_style": "virtual" if virtual else "path"},
        )
        names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
        with _botocore_errors():
            return self._session().create_client(
                "s3",
                region,
                endpoint_url=url,
                config=config,
                **dict(zip(names, keys or (), strict=False)),
            )


def _checked(access: str, secret: str, token: str | None) -> Keys:
    """Keys go into headers, and one read from a file often ends in a line break."""
    keys = Keys(access.strip(), secret.strip(), token.strip() if token else None)
    if not all(part.isprintable() for part in keys if part):
        raise ConfigError("an S3 key or session token holds a line break or a control character")
    return keys
