"""The commands, as people mistype and misuse them."""

import json
import os
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from skerry.cli.terminal import print_table
from skerry.home import Home
from skerry.model.errors import InvalidError


def test_each_mistake_is_named(skerry):
    skerry.run({"run": "true"})
    for words, code, message in [
        ("ls", 2, "Did you mean 'jobs'?"),
        ("run job.yaml -e a-b=1", 2, "'--env': 'a-b' is not a variable's name"),
        ("alloc job.yaml --idle 5", 2, "'--idle': '5' is not a duration"),
        ("run job.yaml --in 1", 2, "job 1 is not an allocation"),
        ("logs 1 --attempt 2", 0, "job 1 has had 1 attempt"),
        ("jobs --name \udcff", 0, "no jobs match"),
        ("clusters rm a/b", 2, "'a/b' is not a name"),
        ("login nowhere", 2, "write it like https://host:8750"),
    ]:
        assert message in skerry(*words.split(), code=code).stderr
    said = skerry("run", "job.yaml", "--on", "locl", code=2).stderr
    assert said.startswith("there is no cluster 'locl'; did you mean 'local'?")


def test_a_group_lists_with_ls_and_passes_json_on(skerry):
    assert [one["name"] for one in skerry.json("clusters", "ls")] == ["local"]
    assert list(json.loads(skerry("clusters", "--json", "check").stdout)) == ["local"]


def test_jobs_of_one_name_keep_their_outputs_and_lines_apart(skerry):
    script = "run: echo $SKERRY_JOB_ID | tee $SKERRY_OUTPUT/id\n"
    done = skerry.run(f"{script}---\n{script}---\nname: own\n{script}", "--output", "out")
    assert sorted(done.stdout.splitlines()) == ["[1] 1", "[2] 2", "[own] 3"]
    found = {file.parent.name: file.read_text() for file in skerry.folder.glob("out/*/id")}
    assert found == {"1": "1\n", "2": "2\n", "own": "3\n"}


def test_python_takes_one_text_where_it_takes_several(skerry):
    file = skerry.write("job.yaml", "name: '12x'\nrun: cd $SKERRY_OUTPUT; touch a.txt b.log")
    [job] = skerry.client.submit_files(str(file))
    assert [one.id for one in skerry.client.wait("12x")] == [job.id]
    assert [one.id for one in skerry.client.jobs("succeeded")] == [job.id]
    assert job.fetch(skerry.folder / "out", include="*.txt") == 1


def test_ctrl_c_exits_130(skerry):
    os.mkfifo(skerry.folder / "pipe")
    waiting = skerry.start("convert", "pipe")
    with (skerry.folder / "pipe").open("w"):  # which returns once the command is reading it
        waiting.send_signal(signal.SIGINT)
    assert waiting.wait(30) == 130


def test_a_full_disk_under_the_output_is_no_traceback(skerry):
    skerry.run({"run": "seq 10000"})
    command = "skerry logs 1 >/dev/full"
    done = subprocess.run(command, shell=True, env=skerry.env, capture_output=True, text=True)
    assert done.returncode
    assert "No space left" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "status, body, message",
    [(200, b"<html>", "is no Skerry server"), (404, b"[]", "answered 404"), (500, b"{", "500")],
)
def test_an_address_that_leads_to_another_program(skerry, status, body, message):
    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Other) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        done = skerry("login", f"http://127.0.0.1:{server.server_port}", input="a", code=None)
    assert done.returncode
    assert message in done.stderr


def test_a_shared_folder_is_not_made_private(tmp_path):
    (tmp_path / "server.yaml").touch()
    (notes := tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o775)
    with pytest.raises(InvalidError, match="a folder of its own"):
        Home(tmp_path).create()
    assert tmp_path.stat().st_mode & 0o777 == 0o775
    notes.unlink()
    Home(tmp_path).create()
    assert tmp_path.stat().st_mode & 0o777 == 0o700


def test_wide_characters_keep_the_columns(capsys):
    print_table((), [("训练", "a"), ("train", "b")])
    assert capsys.readouterr().out == "训练   a\ntrain  b\n"
