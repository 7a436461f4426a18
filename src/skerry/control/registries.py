"""One question to an image registry: which digest does this name stand for?

It signs in as Docker would, from the files that `docker login` and `podman login` write.
"""

import base64
import hashlib
import json
import os
import re
import subprocess
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from skerry.model.errors import NotFoundError, UnreachableError
from skerry.model.images import DOCKER_HUB, Reference

PATIENCE = 5.0
MAX_REPLY = 4 * 1024**2
_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json,application/vnd.oci.image.manifest.v1+json,"
    "application/vnd.docker.distribution.manifest.list.v2+json,"
    "application/vnd.docker.distribution.manifest.v2+json"
)


def digest_of(image: Reference, is_plain: bool) -> str:
    """Raises `NotFoundError` if the registry says that it has no such image."""
    if image.registry.endswith(".invalid"):  # reserved for names that must never be looked up
        raise UnreachableError(f"{image.registry} is no real host")
    host = "registry-1.docker.io" if image.registry == DOCKER_HUB else image.registry
    scheme = "http" if is_plain else "https"
    url = f"{scheme}://{host}/v2/{image.repository}/manifests/{image.digest or image.tag}"
    try:
        try:
            return _digest_at(url, "")
        except HTTPError as error:
            if error.code != 401:
                raise
            challenge = error.headers.get("WWW-Authenticate", "")
            return _digest_at(url, _answer(challenge, image, scheme))
    except HTTPError as error:
        if error.code == 404 and error.url == url:
            raise NotFoundError(f"there is no image {image}") from None
        raise UnreachableError(f"{image.registry} answered {error.code} {error.reason}") from None
    except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
        why = getattr(error, "reason", error)
        raise UnreachableError(f"cannot ask {image.registry}: {why}") from None


def _digest_at(url: str, authorization: str) -> str:
    """HEAD first, since Docker Hub counts a GET as a pull."""
    with urlopen(_request(url, authorization, "HEAD"), timeout=PATIENCE) as reply:
        digest: str = reply.headers.get("Docker-Content-Digest", "")
    if re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
        return digest
    with urlopen(_request(url, authorization), timeout=PATIENCE) as reply:
        return f"sha256:{hashlib.sha256(reply.read(MAX_REPLY)).hexdigest()}"


def _request(url: str, authorization: str, method: str = "GET") -> Request:
    request = Request(url, headers={"Accept": _MANIFESTS}, method=method)
    if authorization:
        request.add_unredirected_header("Authorization", authorization)
    return request


def _answer(challenge: str, image: Reference, scheme: str) -> str:
    basic = _login(image.registry)
    if not challenge.lower().startswith("bearer"):
        return basic
    asked = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
    if not asked["realm"].startswith(("https://", f"{scheme}://")):
        raise ValueError("it wants a password to be sent in the clear")
    query = {"service": asked.get("service", ""), "scope": f"repository:{image.repository}:pull"}
    url = f"{asked['realm']}{'&' if '?' in asked['realm'] else '?'}{urlencode(query)}"
    with urlopen(_request(url, basic), timeout=PATIENCE) as reply:
        granted = json.loads(reply.read(MAX_REPLY))
    return f"Bearer {granted['token' if 'token' in granted else 'access_token']}"


def _login(registry: str) -> str:
    """The Authorization header for the user's own account there, if they have one."""
    names = [registry, "https://index.docker.io/v1/"] if registry == DOCKER_HUB else [registry]
    files = (
        os.environ.get("REGISTRY_AUTH_FILE", ""),
        f"{os.environ.get('XDG_RUNTIME_DIR', '/run')}/containers/auth.json",
        f"{os.environ.get('DOCKER_CONFIG') or Path.home() / '.docker'}/config.json",
    )
    for file in filter(os.path.isfile, files):
        with suppress(OSError, ValueError, LookupError, subprocess.SubprocessError):
            config = json.loads(Path(file).read_bytes())
            for name in names:
                if saved := config.get("auths", {}).get(name, {}).get("auth"):
                    return f"Basic {saved}"
            if helper := config.get("credHelpers", {}).get(registry) or config.get("credsStore"):
                ask = [f"docker-credential-{helper}", "get"]
                said = subprocess.run(
                    ask, input=names[-1].encode(), capture_output=True, timeout=30
                )
                pair = "{Username}:{Secret}".format_map(json.loads(said.stdout))
                return f"Basic {base64.b64encode(pair.encode()).decode()}"
    return ""
