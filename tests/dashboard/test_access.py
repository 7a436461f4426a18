"""Who gets in, on a personal server and on a team's."""

import re
import socket
import subprocess
import sys
import time

import psutil
import pytest

from skerry.server.dashboard.app import create_dashboard
from tests.dashboard.visitor import Visitor, link_for
from tests.driver import is_alive, until

PUBLIC = {"/sign-in"}


def routes():
    """Every route, with `1` for each of its parameters."""
    paths = create_dashboard(None).openapi()["paths"]
    found = [(m.upper(), re.sub(r"{\w+}", "1", path)) for path in paths for m in paths[path]]
    assert ("POST", "/jobs/1/cancel") in found
    return [(method, path) for method, path in found if path not in PUBLIC]


def ports_of(pid):
    listening = [c for c in psutil.Process(pid).net_connections("tcp") if c.status == "LISTEN"]
    return [tuple(connection.laddr) for connection in listening]


def test_a_personal_server_has_no_port_until_asked_and_then_only_pages_on_loopback(skerry):
    skerry("jobs")
    assert ports_of(skerry.server_pid()) == []
    visitor = Visitor.signed_in(skerry)
    assert Visitor(skerry.json("dashboard")["link"]).address == visitor.address
    assert ports_of(skerry.server_pid()) == [("127.0.0.1", int(visitor.address.split(":")[1]))]
    assert visitor.request("GET", "/v1/jobs").status == 404


def test_the_server_starts_without_loading_the_pages():
    script = "import sys, skerry.server.personal; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "skerry.server.dashboard.links" in loaded
    assert not {"jinja2", "skerry.server.dashboard.app"} & set(loaded)


def test_a_link_works_once_and_leads_to_its_job(skerry):
    job = skerry.submit({"name": "train", "run": "true"})
    link = link_for(skerry, "train")
    first, second = Visitor(link), Visitor(link)
    reply = first.request("GET", first.entrance)
    assert reply.headers["location"] == f"/jobs/{job}"
    assert {"httponly", "samesite=lax"} <= set(reply.headers["set-cookie"].lower().split("; "))
    refusal = second.request("GET", second.entrance)
    assert refusal.status == 401 and "has been used" in refusal.words and not second.cookie
    assert first.request("GET", first.entrance).status == 303  # it is signed in anyway
    assert "there is no job 'nope'" in skerry("dashboard", "nope", code=2).stderr


def test_a_code_is_no_cookie_and_a_cookie_no_code(skerry, visitor):
    name, _, cookie = visitor.cookie.partition("=")
    stranger = Visitor(link_for(skerry))
    assert stranger.request("GET", f"/sign-in?code={cookie}").status == 401
    stranger.cookie = f"{name}={stranger.entrance.partition('code=')[2]}"
    assert stranger.request("GET", "/").status == 303


def test_signing_in_leads_nowhere_else(visitor):
    for page in ("//example.invalid", "/%5Cexample.invalid", "http://example.invalid", "/%09/x"):
        assert visitor.request("GET", f"/sign-in?next={page}").headers["location"] == "/"


def test_no_route_answers_without_a_cookie_or_under_another_name(skerry, visitor):
    job = skerry.submit({"run": "sleep 300"})
    stranger, signed_out = Visitor(link_for(skerry)), Visitor.signed_in(skerry)
    cookie = signed_out.cookie
    assert signed_out.post("/sign-out").status == 204
    signed_out.cookie = cookie
    for method, path in routes():
        for one in (stranger, signed_out):
            assert one.request(method, path).status == (303 if method == "GET" else 401), path
        headers = {"Host": "example.invalid", "Skerry-Csrf": visitor.csrf_token}
        assert visitor.request(method, path, headers).status == 400, path
    for host in ("127.0.0.1.example.invalid", "localhost@example.invalid", "[", ""):
        assert visitor.request("GET", "/sign-in", {"Host": host}).status == 400, host
    assert visitor.request("GET", "/", {"Host": "localhost:9"}).status == 200  # through a tunnel
    assert not skerry.status(job).state.is_final


def test_every_change_needs_this_browsers_csrf_token(skerry, visitor):
    job = skerry.submit({"run": "true"}, "--hold")
    for path in (path for method, path in routes() if method != "GET"):
        for token in ("", "é", Visitor.signed_in(skerry).csrf_token):
            assert visitor.request("POST", path, {"Skerry-Csrf": token}).status == 403, path
    assert skerry.status(job).state == "held"
    assert visitor.post(f"/jobs/{job}/cancel").json["state"] == "cancelled"


def test_the_command_opens_a_browser_and_names_a_port_that_is_taken(skerry):
    opener = skerry.write("browser", '#!/bin/sh\necho "$1" > "$0.draft"; mv "$0.draft" "$0.link"\n')
    opener.chmod(0o755)
    link = skerry("dashboard", env={"BROWSER": str(opener)}).stdout
    until(opener.with_suffix(".link").exists)
    assert opener.with_suffix(".link").read_text() == link
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refusal = skerry("dashboard", "--no-browser", "--port", port, code=1).stderr
    assert f"cannot have port {port}: address already in use" in refusal


def test_an_open_page_keeps_the_server_and_closing_it_lets_it_leave(skerry):
    skerry.client.home.create()
    (skerry.home / "server.yaml").write_text("idle_exit: 5s")
    visitor, pid = Visitor.signed_in(skerry), skerry.server_pid()
    deadline = time.monotonic() + 8
    while time.monotonic() < deadline:
        visitor.get("/jobs")
        time.sleep(0.2)
    until(lambda: not is_alive(pid))


@pytest.fixture
def two_tenants(team):
    """A member of `speech` has job 1 on a cluster of its own, and one of `vision` has job 2."""
    users = {name: team.add_user(f"{name}-ci", name) for name in ("speech", "vision")}
    team.add_local("speech-rack", tenants=["speech"])
    team.add_local("shared", accelerators="A100:4", tenants=["speech", "vision"])
    for name, user in users.items():
        job = {"name": f"{name}-job", "resources": {"accelerators": "A100:2"}}
        job |= {"envs": {"KEY": "private-value"}, "run": "echo up; sleep 300"}
        user.await_log(user.submit(job), "up")
    return users


def test_a_viewer_changes_nothing_and_sees_only_its_tenant(team, two_tenants):
    waiting = two_tenants["vision"].submit({"resources": {"accelerators": "A100:4"}, "run": "true"})
    viewer = Visitor.signed_in(team.add_user("watcher", "vision", "viewer"))
    for path in ("/", "/jobs", "/clusters/shared", f"/jobs/{waiting}", "/jobs/2?tab=file"):
        page = viewer.get(path).body.decode()
        assert not re.search('speech|private-value|data-post="/jobs', page), path
    assert "4 of 4" in viewer.get("/").words and "vision-job" in viewer.get("/").words
    assert viewer.request("GET", "/clusters/speech-rack").status == 404
    for method, path in routes():
        if path.startswith("/jobs/1") and method == "GET":
            assert viewer.request(method, f"{path}?q=up").status == 404, path
        elif path.startswith("/jobs/1"):
            assert viewer.post(path.replace("1", "2")).status == 403, path
    assert two_tenants["vision"].status("2").state == "running"


def test_a_member_steers_its_own_jobs_and_the_audit_trail_says_so(team, two_tenants):
    colleague = Visitor.signed_in(team.add_user("colleague", "vision"))
    owner = Visitor.signed_in(two_tenants["vision"])
    assert colleague.post("/jobs/2/cancel").status == 403
    assert owner.post("/jobs/1/cancel").status == 404
    assert "private-value" in owner.get("/jobs/2?tab=file").words
    assert owner.post("/jobs/2/cancel").status == 200
    trail = [(e["user"], e["action"], e["status"]) for e in team.call("GET", "/v1/audit")]
    assert ("vision-ci", "POST /jobs/2/cancel", 200) in trail
    assert ("colleague", "POST /jobs/2/cancel", 403) in trail


def test_an_admin_sees_every_queue_and_may_work_in_another_tenant(team, two_tenants):
    assert "speech 1 0 2" in Visitor.signed_in(team).get("/").words
    team.env["SKERRY_TENANT"] = "speech"
    assert Visitor.signed_in(team).listed() == ["1"]


def test_a_cookie_outlives_a_failover_but_not_its_token(team):
    member = team.add_user("member")
    visitor, standby = Visitor.signed_in(member), team.add_server()
    visitor.address = standby.url.removeprefix("http://")
    assert visitor.request("GET", "/", {"Host": "example.invalid"}).status == 400
    visitor.get("/")
    team.server.kill()
    standby.await_role("leader")
    visitor.get("/")
    team.call("DELETE", "/v1/users/member")
    assert visitor.request("GET", "/").status == 303


def test_the_token_form_refuses_bad_tokens_and_other_sites(team):
    visitor = Visitor(team.server.url)
    form = f"token={team.token}"
    assert visitor.request("POST", "/sign-in", body="token=wrong").status == 401
    assert visitor.request("POST", "/sign-in", body="x" * 5000).status == 401
    assert visitor.request("POST", "/sign-in", {"Origin": "http://x.invalid"}, form).status == 403
    assert not visitor.cookie
    reply = visitor.request("POST", "/sign-in", {"X-Forwarded-Proto": "https"}, form)
    assert "; secure" in reply.headers["set-cookie"].lower()
    assert team.token not in visitor.cookie and visitor.get("/")
