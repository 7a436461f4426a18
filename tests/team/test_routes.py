"""Every route, with no token, a viewer's, a colleague's and another tenant's."""

import re
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from fastapi.routing import iter_route_contexts

from skerry.model.accounts import Role
from skerry.server.app import create_api
from skerry.server.dashboard.app import create_dashboard
from skerry.server.rules import RULES
from skerry.server.team.app import ROUTERS
from tests.driver import PROJECT, until
from tests.lab import require
from tests.team_driver import Team

pytestmark = pytest.mark.xdist_group("routes")

PRIVATE = "orchid"  # in the name of all that the tenant under test has
# What a viewer may send with another method than GET. None changes a job, a file or a cluster.
VIEWERS_MAY = {
    *("POST /v1/wait", "POST /v1/reliance", "POST /v1/logs", "POST /v1/job-files"),
    *("POST /v1/explain", "POST /v1/dashboard", "POST /v1/tokens", "DELETE /v1/tokens/{token}"),
}


def routes_of(app):
    found = iter_route_contexts(app.routes)
    return sorted(
        f"{m} {route.path}" for route in found for m in route.methods or () if m != "HEAD"
    )


API = [route for route in routes_of(create_api(*ROUTERS)) if "openapi" not in route]
PAGES = [route for route in routes_of(create_dashboard(None)) if "/sign-in" not in route]


@pytest.fixture(scope="module")
def world(postgres, tmp_path_factory):
    with closing(Team(tmp_path_factory.mktemp("routes"), postgres.new_database())) as team:
        owner = team.add_user(f"{PRIVATE}-trainer", PRIVATE)
        team.add_local(f"{PRIVATE}-box", tenants=[PRIVATE])
        team.add_local("other-box", tenants=["other"])
        owner.write("code/file", PRIVATE)
        script = f"echo {PRIVATE} | tee $SKERRY_OUTPUT/{PRIVATE}; exit 1"
        job = owner.submit({"name": f"{PRIVATE}-job", "workdir": "code", "run": script})
        owner.wait(job)
        owner("data", "add", f"{PRIVATE}-set", "code")
        tree = min((team.server_home / "artifacts" / PRIVATE / "trees").iterdir())
        yield SimpleNamespace(
            team=team,
            owner=owner,
            job=job,
            digest=tree.name,
            token=owner.client.connection.call("GET", "/v1/me")["token"],
            colleague=team.add_user("colleague", PRIVATE).token,
            viewer=team.add_user("watcher", PRIVATE, "viewer").token,
            stranger=team.add_user("outsider", "other").token,
        )


def ask(world, route, token):
    """The route, aimed at what the tenant under test has."""
    method, template = route.split()
    kinds = {"clusters": "-box", "datasets": "-set", "users": "-trainer"}
    name = PRIVATE + next((end for kind, end in kinds.items() if f"/{kind}/" in template), "")
    values = {"job": world.job, "digest": world.digest, "token": world.token, "name": name}
    path = re.sub(r"\{(\w+)[^}]*\}", lambda found: values.get(found[1], "0"), template)
    body = {"jobs": [world.job], "job": world.job} if method != "GET" else None
    return world.team.server.request(method, path, token, body)


def test_every_route_has_a_rule_and_every_rule_a_route():
    assert sorted(RULES) == API


@pytest.mark.parametrize("route", [*API, "GET /v1/openapi.json", "GET /v1/no-such-route"])
def test_no_route_answers_without_a_token(world, route):
    wrong = world.owner.token[:-1] + "x"
    assert [ask(world, route, token)[0] for token in (None, wrong)] == [401, 401]


@pytest.mark.parametrize("route", PAGES)
def test_no_page_answers_without_a_sign_in(world, route):
    status, body = ask(world, route, None)
    assert status == (303 if route.startswith("GET") else 401)
    assert PRIVATE.encode() not in body


@pytest.mark.parametrize("route", API)
def test_a_viewer_changes_nothing(world, route):
    status, rule = ask(world, route, world.viewer)[0], RULES[route]
    if not route.startswith("GET") and route not in VIEWERS_MAY:
        assert status == 403
    elif route != "GET /metrics":
        assert (status == 403) == (rule is None or rule.role is not Role.VIEWER)


@pytest.mark.parametrize("route", API)
def test_another_tenant_learns_nothing(world, route):
    status, body = ask(world, route, world.stranger)
    assert status < 500
    if ("{" in route and "{digest}" not in route) or route.split("/")[-1] in (
        "wait",
        "logs",
        "cancel",
    ):
        assert status in (403, 404, 422)
    if "{name}" not in route:  # a refusal may repeat the name that it was given
        assert PRIVATE.encode() not in body
    if route == "GET /v1/trees/{digest}":
        assert body != ask(world, route, world.owner.token)[1]


@pytest.mark.parametrize(
    "action", ["cancel", "jobs/{job}/cancel", "jobs/{job}/release", "jobs/{job}/retry"]
)
def test_a_colleague_reads_a_job_and_does_not_steer_it(world, action):
    status, body = ask(world, f"POST /v1/{action}", world.colleague)
    assert (status, b"only they or an admin" in body) == (403, True)
    assert PRIVATE.encode() in ask(world, "POST /v1/logs", world.colleague)[1]


@pytest.mark.parametrize("route", [route for route, rule in RULES.items() if rule is None])
def test_not_even_an_admin_reaches_the_servers_own_machine(world, route):
    assert ask(world, route, world.team.token)[0] == 403


@pytest.mark.parametrize("path", ["/v1/tunnels/0?offset=0", "/v1/packs", "/v1/jobs", "/sign-in"])
def test_a_client_that_hangs_up_within_its_request_is_no_fault_of_the_servers(world, path):
    server, heard = world.team.server, len(world.team.server.log.read_text())
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        headers = {"Authorization": f"Bearer {world.owner.token}", "Content-Length": "100"}
        connection.request("POST", path, b"x", headers)
    said = until(
        lambda: re.search(rf'POST {path[:8]}.*?"status": (\d+)', server.log.read_text()[heard:])
    )
    assert said[1] == "400"


def test_a_newer_client_does_not_stop_a_teams_server(world):
    server = world.team.server
    assert (
        server.request("GET", "/v1/jobs", world.viewer, None, {"Skerry-Version": "999"})[0] == 200
    )
    assert server.role == "leader"


def test_schemathesis_finds_no_server_error(postgres, tmp_path):
    """With no network but its own loopback, so that no made-up address is ever contacted."""
    require(subprocess.run(["unshare", "--net", "true"]).returncode == 0, "it needs namespaces")
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    command = [sys.executable, "-m", "tests.team.fuzzing", tmp_path, postgres.new_database()]
    done = subprocess.run([*isolated, *command], cwd=PROJECT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-6000:]
    assert f"{len(API)} operations" in done.stdout
