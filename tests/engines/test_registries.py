"""Signing in to a registry, against a small one that hands out tokens as Docker Hub does."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from skerry.control.registries import digest_of
from skerry.model.errors import NotFoundError, UnreachableError
from skerry.model.images import Reference

DIGEST = f"sha256:{'a' * 64}"
LOGIN = base64.b64encode(b"me:secret").decode()


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):  # the token service
        is_known = self.headers["Authorization"] == f"Basic {LOGIN}"
        self.send_response(200 if is_known and "team%2Ftrain%3Apull" in self.path else 401)
        self.end_headers()
        self.wfile.write(b'{"token": "pass"}')

    def do_HEAD(self):
        if self.headers["Authorization"] != "Bearer pass":
            self.send_response(401)
            realm = f"http://{self.headers['Host']}/token"
            self.send_header("WWW-Authenticate", f'Bearer realm="{realm}",service="test"')
        else:
            self.send_response(200 if self.path == "/v2/team/train/manifests/1" else 404)
            self.send_header("Docker-Content-Digest", DIGEST)
        self.end_headers()


@pytest.fixture
def registry(tmp_path, monkeypatch):
    for name in ("DOCKER_CONFIG", "XDG_RUNTIME_DIR", "REGISTRY_AUTH_FILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("kept_in", ["file", "helper"])
def test_a_private_image_is_pinned_with_dockers_login(registry, tmp_path, monkeypatch, kept_in):
    image = Reference(registry, "team/train", "1")
    with pytest.raises(UnreachableError, match="401"):
        digest_of(image, is_plain=True)

    helper = tmp_path / "docker-credential-test"
    helper.write_text("""#!/bin/sh\necho '{"Username": "me", "Secret": "secret"}'""")
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    config = {"auths": {registry: {"auth": LOGIN}}} if kept_in == "file" else {"credsStore": "test"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert digest_of(image, is_plain=True) == DIGEST
    with pytest.raises(NotFoundError):
        digest_of(Reference(registry, "team/train", "2"), is_plain=True)
