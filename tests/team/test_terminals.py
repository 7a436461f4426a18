"""`skerry exec` through a team's server. test_everywhere.py has it on each type of cluster."""

import random
import signal
import subprocess
from contextlib import closing

import pytest

from skerry.model.errors import InvalidError
from skerry.model.terminal import WINDOW, Kind, message
from tests.driver import BIN, is_alive, until
from tests.terminal import Window


@pytest.fixture
def trainer(team):
    trainer = team.add_user("trainer")
    trainer.await_state(trainer.submit({"name": "long", "run": "sleep 600"}), "running")
    return trainer


def test_bytes_pass_whole_through_a_standby(team, trainer):
    data, env = random.Random(0).randbytes(20_000_000), {"SKERRY_SERVER": team.add_server().url}
    command = [BIN / "skerry", "exec", "long", "sh", "-c", "cat; echo bye >&2; kill $$"]
    done = subprocess.run(
        command, input=data, capture_output=True, env=trainer.env | env, timeout=120
    )
    assert (done.returncode, done.stderr, done.stdout == data) == (143, b"bye\n", True)


def test_input_that_is_never_read_and_output_that_is_held_open_keep_nobody_waiting(trainer):
    done = trainer("exec", "long", "sh", "-c", "sleep 600 & echo left", input="x" * 5_000_000)
    assert done.stdout == "left\n"


def test_it_has_none_of_the_servers_variables(trainer):
    names = {line.partition("=")[0] for line in trainer("exec", "long", "env").stdout.split()}
    assert "SKERRY_JOB_ID" in names and not names & {"SKERRY_DATABASE", "SKERRY_HOME"}


def test_only_its_owner_or_an_admin_gets_in_and_the_trail_says_who_did(team, trainer):
    colleague = team.add_user("colleague")
    assert "only they or an admin" in colleague("exec", "long", "true", code=1).stderr
    team("exec", "long", "true")
    tries = [one for one in team.json("audit") if one["action"].endswith("/terminal")]
    assert {(one["user"], one["status"]) for one in tries} == {("admin", 200), ("colleague", 403)}


def test_a_request_that_is_repeated_runs_it_once(trainer):
    connection, mark = trainer.client.connection, trainer.folder / "runs"
    asked = {"command": ["sh", "-c", f"echo once >>{mark}; sleep 1"]}
    start = message(Kind.RESIZE, WINDOW.pack(0, 0))
    with (
        connection.open("POST", "/v1/jobs/long/terminal", asked),  # as if its reply were lost
        connection.open("POST", "/v1/jobs/long/terminal", asked) as reply,
    ):
        path = f"/v1/tunnels/{reply.getheader('skerry-tunnel')}"
        for wrong in (b"?", start[:-1], message(Kind.RESIZE), message(Kind.EXIT, b"0")):
            with pytest.raises(InvalidError, match="not a terminal's message"):
                connection.send("POST", path, wrong.__bytes__, "text/plain", offset=0)
        for _ in range(2):
            connection.send("POST", path, start.__bytes__, "text/plain", offset=0)
        assert reply.read().endswith(message(Kind.EXIT, b"\0"))
    assert mark.read_text() == "once\n"


def test_a_client_that_goes_ends_its_command(trainer):
    with trainer.start("exec", "long", "sh", "-c", "trap '' HUP; echo $$; exec sleep 600") as ours:
        pid = ours.stdout.readline()
        ours.kill()
    until(lambda: not is_alive(pid))


@pytest.mark.parametrize("end", ["server", "token", "signal"])
def test_however_it_ends_the_terminal_is_as_it_was(team, trainer, end):
    with closing(Window(trainer, "exec", "long", "sh", "-c", "echo in; cat")) as window:
        window.await_text("in")
        assert window.modes != window.modes_at_first
        if end == "server":
            team.kill_server()
            window.await_text("the connection to the server broke")
        elif end == "token":
            team("tokens", "revoke", trainer.client.connection.call("GET", "/v1/me")["token"])
            until(lambda: window.type("x") or window.shows("token"))
        else:
            window.process.send_signal(signal.SIGTERM)
        assert window.process.wait(30) != 0
        assert window.modes == window.modes_at_first
