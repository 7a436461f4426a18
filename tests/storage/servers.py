"""Real servers on loopback, for the storage tests and benchmark."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
ACCESS_KEY, SECRET_KEY = "testkey", "testsecret123"
_RECIPES = {
    "minio": 'conda_need minio minio minio-server; echo "$LAB_TOOLS/minio/bin/minio"',
    "memcached": "apt_need memcached; command -v memcached",
}


def program(name):
    """Its path, after installing it if need be; None where that is impossible."""
    if found := shutil.which(name):
        return found
    script = f". lab/lib.sh; {_RECIPES[name]}"
    done = subprocess.run(["bash", "-c", script], cwd=ROOT, stdout=subprocess.PIPE, text=True)
    return done.stdout.strip() if done.returncode == 0 else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _serving(command, port, variables=None):
    environment = {"PATH": os.environ["PATH"], **(variables or {})}
    server = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 60
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start")
            time.sleep(0.02)
        yield server
    finally:
        server.kill()
        server.wait()


@contextmanager
def minio(path, folder):
    port = free_port()
    variables = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    command = [path, "server", "--quiet", "--address", f"127.0.0.1:{port}", f"{folder}/data"]
    with _serving(command, port, variables):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def memcached(path):
    port = free_port()
    with _serving([path, "-u", "nobody", "-l", "127.0.0.1", "-p", str(port)], port) as server:
        yield f"memcached://127.0.0.1:{port}", server
