"""A team's servers as their admin and their users have them."""

import json
import os
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from contextlib import suppress
from http.client import HTTPException

from skerry import Client
from skerry.model.states import State
from tests.driver import BIN, PROJECT, Skerry, until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """One process of `skerry server start`, which may be killed and started again."""

    def __init__(self, home, database, log, options=(), command=(BIN / "skerry",), tls=None):
        self.port, self.log, self._tls = free_port(), log, tls
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._command = [*command, "server", "start", "--port", str(self.port), *map(str, options)]
        self._env = {name: value for name, value in os.environ.items() if "SKERRY" not in name}
        self._env |= {"SKERRY_HOME": str(home), "SKERRY_DATABASE": database or ""}
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, cwd=PROJECT, env=self._env, stdout=log, stderr=log
            )

    def request(self, method, path, token=None, body=None, headers=None, timeout=60):
        """The status and the bytes of the reply, with no second try."""
        headers = {"Content-Type": "application/json"} | (headers or {})
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        opener = urllib.request.OpenerDirector()  # no proxy, no redirect, no error for a status
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.HTTPSHandler(context=self._tls))
        with opener.open(request, timeout=timeout) as reply:
            return reply.status, reply.read()

    @property
    def role(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(OSError, HTTPException):  # it may be killed as it answers
            return json.loads(self.request("GET", "/healthz", timeout=1)[1]).get("role")
        return None

    @property
    def is_leader(self):
        return self.process.poll() is None and self.role == "leader"

    def await_role(self, *roles):
        until(lambda: self.role in roles, 90, self.log.read_text)

    def kill(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        return self.process.wait(90)


class User(Skerry):
    """Someone with a token, and a home and a folder of their own."""

    def __init__(self, folder, server, token):
        folder.mkdir(exist_ok=True)
        super().__init__(folder)
        self.use(server, token)

    def use(self, server, token):
        self.token = token
        self.env |= {"SKERRY_SERVER": server, "SKERRY_TOKEN": token}
        self.client = Client(server, token, self.home)


class Team(User):
    """The admin of a new team, with the methods of `Skerry`. With no `database`, it has SQLite."""

    def __init__(self, folder, database, settings=None, home=None, **how):
        self.database, self.servers, self._root, self._how = database, [], folder, how
        self.server_home = home or folder / "server"
        self.server_home.mkdir(parents=True, exist_ok=True)
        if settings:
            (self.server_home / "server.yaml").write_text(json.dumps(settings))
        self.server = self.add_server()
        token = (self.server_home / "admin.token").read_text().strip()
        super().__init__(folder / "admin", self.server.url, token)

    @property
    def addresses(self):
        return ",".join(server.url for server in self.servers)

    @property
    def leader(self):
        return until(lambda: next((s for s in self.servers if s.is_leader), None), 90)

    def add_server(self):
        log = self._root / f"server{len(self.servers)}.log"
        self.servers.append(server := Server(self.server_home, self.database, log, **self._how))
        server.await_role("leader", "standby")
        if len(self.servers) > 1:
            self.use(self.addresses, self.token)
        return server

    def call(self, method, path, body=None):
        return self.client.connection.call(method, path, body)

    def add_user(self, name, tenant="default", role="member"):
        self.call("PATCH", f"/v1/tenants/{tenant}", {})
        self.call("PATCH", f"/v1/users/{name}", {"tenant": tenant, "role": role})
        token = self.call("POST", "/v1/tokens", {"user": name})["token"]
        return User(self._root / name, self.addresses, token)

    def add_local(self, name="local", cpus=8, accelerators=(), **more):
        node = {"name": "n0", "cpus": cpus, "accelerators": accelerators}
        self.client.clusters.add([{"name": name, "type": "local", "nodes": [node]} | more])

    def kill_server(self):
        """Nothing starts a team's server by itself, so this does."""
        (leader := self.leader).kill()
        leader.start()

    def close(self):
        """Nothing outlives a test, and no test may have made a server stumble."""
        running = [server for server in self.servers if server.process.poll() is None]
        try:
            for server in running:
                server.process.send_signal(signal.SIGCONT)
            if running:
                self._cancel_all(running[0])
        finally:
            for server in running:
                server.kill()
        for server in self.servers:
            assert "Traceback" not in server.log.read_text(), server.log.read_text()[-6000:]

    def _cancel_all(self, server):
        server.await_role("leader", "standby")

        def ask(method, path, tenant, body=None):
            return server.request(method, path, self.token, body, {"Skerry-Tenant": tenant})[1]

        live = "&".join(f"state={state}" for state in State if not state.is_final)
        for tenant in (one["name"] for one in json.loads(ask("GET", "/v1/tenants", "default"))):
            ids = [job["id"] for job in json.loads(ask("GET", f"/v1/jobs?{live}", tenant))]
            for job in ids:
                ask("POST", f"/v1/jobs/{job}/cancel", tenant)
            ask("POST", "/v1/wait", tenant, {"jobs": ids, "patience": 20})
