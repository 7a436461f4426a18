"""Signing in: users, tokens, roles and TLS."""

import datetime
import ipaddress
import json
import ssl
import subprocess
import sys

import psycopg
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.driver import until


def test_a_new_user_logs_in_runs_a_job_and_logs_out(team, skerry):
    token = team("users", "add", "trainer@example.org").stdout
    assert "no token" in skerry("login", team.server.url, code=2).stderr
    assert "does not know" in skerry("login", team.server.url, input="skerry_1_2", code=1).stderr
    skerry("login", team.server.url, input=f"\ufeff{token.strip()}\r\n")
    assert (skerry.home / "login.json").stat().st_mode & 0o077 == 0

    assert skerry.run("run: echo hello").stdout == "hello\n"
    assert team.status(1).user == "trainer@example.org"
    assert skerry.json("whoami")["role"] == "member"
    assert "only an admin" in skerry("users", "add", "another", code=1).stderr

    elsewhere = team.server.url.replace("127.0.0.1", "localhost")
    said = skerry("jobs", env={"SKERRY_SERVER": elsewhere}, code=1).stderr
    assert "needs a token" in said  # the saved one goes to its own server alone
    skerry("logout")
    assert "team's server" in skerry("whoami", code=2).stderr


def test_tokens_expire_are_revoked_and_are_stored_as_hashes(team):
    def status(token):
        return team.server.request("GET", "/v1/jobs", token["token"])

    brief, lasting = team.json("tokens", "add", "--expires", "1s"), team.json("tokens", "add", "ci")
    assert b"expired" in until(lambda: status(brief)[0] == 401 and status(brief)[1])
    assert status(lasting)[0] == 200
    assert [one["purpose"] for one in team.json("tokens")] == ["admin.token", "ci"]

    with psycopg.connect(team.database) as database:
        stored = str(database.execute("SELECT * FROM tokens").fetchall())
    assert lasting["id"] in stored and lasting["token"][-20:] not in stored

    team("tokens", "revoke", lasting["token"])
    team.kill_server()
    team.server.await_role("leader")
    assert b"revoked" in status(lasting)[1]
    assert lasting["token"] not in team.server.log.read_text()


def test_no_token_makes_one_that_may_do_more_or_last_longer(team):
    trainer = team.add_user("trainer")
    mine = trainer.json("whoami")
    assert trainer.json("tokens", "add", "--expires", "900d")["expires_at"] == mine["expires_at"]
    assert "at most a member" in trainer("tokens", "add", "--role", "admin", code=1).stderr
    assert "only an admin" in trainer("tokens", "add", "--user", "admin", code=1).stderr
    trainer("tokens", "revoke", team.json("whoami")["token"], code=2)

    watcher = team.json("tokens", "add", "--role", "viewer")["token"]
    for body in ({"role": "admin"}, {"user": "trainer"}):
        assert team.server.request("POST", "/v1/tokens", watcher, body)[0] == 403
    path = f"/v1/tokens/{team.json('whoami')['token']}"
    assert team.server.request("DELETE", path, watcher)[0] == 403


def test_a_change_to_a_user_counts_at_once(team):
    trainer = team.add_user("trainer")
    team("users", "set", "trainer", "--role", "viewer")
    assert "only a member" in trainer.run("run: 'true'", code=1).stderr
    team("users", "rm", "trainer")
    team("users", "add", "trainer")
    assert "revoked" in trainer("jobs", code=1).stderr
    assert "only admin" in team("users", "rm", "admin", code=1).stderr
    assert "only admin" in team("users", "set", "admin", "--role", "member", code=1).stderr


def test_an_admin_who_is_locked_out_finds_a_new_token_in_the_home(new_team):
    team = new_team(database=None)
    team("tokens", "revoke", team.token)
    team.kill_server()
    team.server.await_role("leader")
    team.use(team.server.url, (team.server_home / "admin.token").read_text().strip())
    assert team.json("whoami")["role"] == "admin"
    assert team.json("clusters") == []  # no job runs as the server's user until an admin says so


@pytest.fixture
def certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "skerry")])
    day, address = datetime.timedelta(1), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (tmp_path / "cert.pem").write_bytes(signed.public_bytes(pem))
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    return tmp_path / "cert.pem", tmp_path / "key.pem"


def test_tls_reaches_from_the_client_through_a_standby(new_team, skerry, certificate):
    cert, key = certificate
    # The name by which the standby reaches the leader is not in the certificate.
    options = ["--tls-cert", cert, "--tls-key", key, "--advertise", "localhost"]
    team = new_team(options=options, tls=ssl.create_default_context(cafile=cert))
    standby = team.add_server()
    assert "cannot be trusted" in skerry("login", standby.url, input=team.token, code=1).stderr
    skerry("login", standby.url, "--ca", cert, input=team.token)
    assert skerry.json("server", "status")["pid"] == team.server.process.pid


@pytest.mark.parametrize(
    ("options", "code", "problem"),
    [
        (["--host", "0.0.0.0"], 2, "as plain text"),
        (["--database", "mysql://me:hunter2@127.0.0.1/x"], 2, "write the database like"),
        (["--port", "0", "--tls-cert", "empty.pem"], 2, "must hold a certificate"),
        (["--port", "0", "--tls-key", "empty.pem"], 2, "needs --tls-cert"),
    ],
)
def test_a_server_that_would_be_unsafe_or_useless_does_not_start(skerry, options, code, problem):
    skerry.write("empty.pem")
    said = skerry("server", "start", *options, code=code).stderr
    assert problem in said and "hunter2" not in said


def test_a_database_that_is_not_there_is_named(skerry):
    url = f"postgresql://me:hunter2@/jobs?host={skerry.folder}"
    said = skerry("server", "start", "--port", "0", "--database", url, code=1).stderr
    assert "cannot reach the database jobs" in said and "hunter2" not in said


def test_a_home_and_a_database_stay_together(team, skerry, postgres):
    start, home = ("server", "start", "--port", "0"), {"SKERRY_HOME": str(team.server_home)}
    said = skerry(*start, "--database", team.database, code=2).stderr
    assert "the same SKERRY_HOME" in json.loads(said.splitlines()[-1])["message"]
    said = skerry(*start, "--database", postgres.new_database(), env=home, code=2).stderr
    assert "belongs to another database" in said
    assert "give --database" in skerry(*start, env=home, code=2).stderr
    assert "the home of a team's server" in skerry("jobs", env=home, code=1).stderr
    team.kill_server()
    assert team.json("jobs") == []


def test_a_personal_server_loads_nothing_that_is_for_teams():
    script = "import sys, skerry.server.personal; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"psycopg", "prometheus_client", "httpx2", "skerry.server.team"} & set(loaded)
