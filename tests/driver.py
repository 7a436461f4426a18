"""Skerry as a user has it: the installed command, and a home and a folder of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from textwrap import dedent

import psutil

from skerry import Client

BIN = Path(sys.executable).parent
PROJECT = Path(__file__).parent.parent


def until(condition, patience=30.0, what=None):
    """Its first true value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"never came true: {what() if what else condition}"
        time.sleep(0.05)
    return value


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Skerry:
    """`skerry("jobs")` runs the command, checks its exit code and returns the finished process."""

    def __init__(self, folder):
        self.home, self.folder = folder / "home", folder / "work"
        self.folder.mkdir()
        self.env = {name: value for name, value in os.environ.items() if "SKERRY" not in name}
        self.env |= {"SKERRY_HOME": str(self.home), "PATH": f"{BIN}:{os.environ['PATH']}"}
        self.client = Client(home=self.home)

    def __call__(self, *args, code=0, env=None, input=None, timeout=120):
        done = subprocess.run(
            [BIN / "skerry", *map(str, args)],
            cwd=self.folder,
            env=self.env | (env or {}),
            input=input or "",
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr or "Traceback" in done.stdout, done.stderr
        assert code is None or done.returncode == code, done.stdout + done.stderr
        return done

    def start(self, *args):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [BIN / "skerry", *map(str, args)]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, **pipes)

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def write(self, name, text=""):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(dedent(text))
        return file

    def job_file(self, job, name="job.yaml"):
        """From YAML text, or from a mapping."""
        return self.write(name, job if isinstance(job, str) else json.dumps(job)).name

    def run(self, job, *args, **options):
        return self("run", self.job_file(job), *args, **options)

    def submit(self, job, *args, **options):
        """Returns the id, or the ids of a set."""
        ids = self("submit", self.job_file(job), *args, **options).stdout.split()
        return ids[0] if len(ids) == 1 else ids

    def add_clusters(self, *entries, keep_local=False):
        text = "\n---\n".join(e if isinstance(e, str) else json.dumps(e) for e in entries)
        added = self.json("clusters", "add", self.write("clusters.yaml", text))
        if not keep_local and any(one["name"] == "local" for one in self.client.clusters):
            self.client.clusters.remove("local")
        return added

    def status(self, job):
        return self.client.job(job).status()

    def wait(self, job, patience=60):
        self.client.wait([job], patience, may_time_out=True)
        status = self.status(job)
        assert status.state.is_final, status
        return status

    def await_state(self, job, state, patience=30):
        until(lambda: self.status(job).state == state, patience, lambda: self.status(job))

    def logs(self, job, **chosen):
        return self.client.job(job).logs(**chosen)

    def await_log(self, job, text, patience=30):
        until(lambda: text in self.logs(job), patience, lambda: self.status(job))
        return self.logs(job)

    def history(self, job):
        return [event["text"] for event in self.status(job).events]

    def server_pid(self):
        return self.client.connection.call("GET", "/v1/server")["pid"]

    def kill_server(self):
        os.kill(pid := self.server_pid(), signal.SIGKILL)
        until(lambda: not is_alive(pid))

    def close(self):
        """Nothing outlives a test, and no test may have made the server stumble."""
        if not self.client.home.exists:
            return
        personal = self.client.connection.personal
        if personal.is_running():
            live = [job.id for job in self.client.jobs(limit=None) if not job.state.is_final]
            for job in live:
                self.client.job(job).cancel()
            self.client.wait(live, 20, may_time_out=True)
            self.client.connection.call("POST", "/v1/server/stop")
            personal.await_exit()
        log = self.client.home.log
        assert not log.exists() or "Traceback" not in log.read_text(), log.read_text()
