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
    "busybox": "apt_need busybox-static; command -v busybox",
    "rsync": "apt_need rsync; command -v rsync",
    "rclone": 'conda_need movers rclone rclone s5cmd; echo "$LAB_TOOLS/movers/bin/rclone"',
    "s5cmd": 'conda_need movers s5cmd rclone s5cmd; echo "$LAB_TOOLS/movers/bin/s5cmd"',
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
def serving(command, port, variables=None, host="127.0.0.1"):
    environment = {"PATH": os.environ["PATH"], **(variables or {})}
    server = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 60
        while True:
            with socket.socket() as probe:
                if probe.connect_ex((host, port)) == 0:
                    break
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start")
            time.sleep(0.02)
        yield server
    finally:
        server.kill()
        server.wait()


@contextmanager
def minio(path, folder, host="127.0.0.1"):
    port = free_port()
    variables = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    command = [path, "server", "--quiet", "--address", f"{host}:{port}", f"{folder}/data"]
    with serving(command, port, variables, host):
        yield f"http://{host}:{port}"


@contextmanager
def memcached(path):
    port = free_port()
    with serving([path, "-u", "nobody", "-l", "127.0.0.1", "-p", str(port)], port) as server:
        yield f"memcached://127.0.0.1:{port}", server
