"""Wrappers as plain processes at a site: how they start, and which are alive."""

import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from shlex import join

from skerry.engines import spawner, wrapper
from skerry.engines.engine import Poll, Sighting
from skerry.model.errors import UnreachableError
from skerry.sites.site import Site

# grep always finds itself, so an empty list means that the poll failed, not that all have ended.
_LIST = """cat /proc/sys/kernel/random/boot_id 2>/dev/null || echo
[ -d /proc/self ] || exec ps -A -ww -o args=
files=$(grep -lsaF /launch- /proc/[0-9]*/cmdline)
[ -n "$files" ] && cat $files 2>/dev/null | tr '\\0' ' '"""
_WRAPPER = re.compile(r"/launch-\w+\.sh run .*? (skerry-[\w-]+) (\d{1,9})\s", re.DOTALL)


def start(site: Site, name: str, rank: int) -> None:
    """Detached, so that it outlives the connection."""
    run = join([*wrapper.command(site, "run", name), str(rank)])
    site.run(f"$(command -v setsid || echo nohup) {run} </dev/null >/dev/null 2>&1 &")


def stop(site: Site, name: str, rank: int) -> None:
    command = join([*wrapper.command(site, "stop", name), str(rank)])
    with site.together():
        site.write({wrapper.PATH: wrapper.TEXT})
        site.run(command, patience=120)


def poll(site: Site) -> Poll:
    boot, _, commands = site.run(_LIST).partition("\n")
    live: dict[str, set[int]] = {}
    for name, rank in _WRAPPER.findall(commands):
        live.setdefault(name, set()).add(int(rank))
    return Poll({name: Sighting(live_ranks=frozenset(live[name])) for name in live}, boot)


class Spawner:
    """Our end of spawner.py, which starts when it is first needed."""

    def __init__(self, on_exit: Callable[[], None]) -> None:
        self._on_exit = on_exit
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def spawn(self, command: list[str], environment: Mapping[str, str]) -> None:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = self._start()
            assert self._process.stdin and self._process.stdout
            self._process.stdin.write(json.dumps([command, environment]).encode() + b"\n")
            if not self._process.stdout.read(1):
                raise UnreachableError("cannot start a process on this machine")

    def close(self) -> None:
        with self._lock:
            if self._process:
                self._process.communicate()
                self._process = None

    def _start(self) -> subprocess.Popen[bytes]:
        ours, theirs = os.pipe()
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", spawner.__file__, str(theirs)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            pass_fds=[theirs],
        )
        os.close(theirs)
        threading.Thread(target=self._listen, args=[ours], name="spawner", daemon=True).start()
        return process

    def _listen(self, news: int) -> None:
        while os.read(news, 4096):
            self._on_exit()
        os.close(news)
