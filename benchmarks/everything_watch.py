"""The stopwatch of the `everything` suite. It knows what there is to time, and each one's floor."""

import inspect
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from statistics import median

import click
from fastapi.routing import iter_route_contexts

from benchmarks.harness import Row, median_seconds
from skerry import Client, JobHandle
from skerry.cli.main import main
from skerry.client.applies import Applies
from skerry.client.clusters import Clusters
from skerry.client.data import Data
from skerry.server.app import create_api
from skerry.server.dashboard.app import create_dashboard
from skerry.server.team.app import ROUTERS
from tests.driver import BIN

ROUND_TRIP = 0.05
RUNS, ENOUGH = 3, 0.25  # what is quick and changes nothing is repeated, and the median counts


def _commands(group, words):
    if group.invoke_without_command:
        yield words
    context = click.Context(group)
    for name in group.list_commands(context):
        command, longer = group.get_command(context, name), f"{words} {name}"
        yield from _commands(command, longer) if isinstance(command, click.Group) else [longer]


def _routes(app):
    """The pattern of each, by names like `GET /jobs/{job}`."""
    found = iter_route_contexts(app.routes)
    return {f"{m} {r.path}": r.path_regex for r in found for m in r.methods or () if m != "HEAD"}


COMMANDS = set(_commands(main, "skerry"))
CALLS = {
    function.__qualname__
    for kind in (Client, JobHandle, Clusters, Data, Applies)
    for name, function in inspect.getmembers(kind, inspect.isfunction)
    if name == "__iter__" or not name.startswith("_")
}
ROUTES = _routes(create_api(*ROUTERS)) | _routes(create_dashboard(None))
EVERYTHING = COMMANDS | CALLS | set(ROUTES)


class Watch:
    """Each method times one thing, and returns what that returned.

    They all take a `note`, `once` for what cannot be repeated, and what the floor is made of:
    `trips` to the site, `size` in bytes to read, and `files` to make.
    """

    def __init__(self, skerry, label):
        self.label, self.rows, self.seen = label, [], set()
        self._requests = None
        self.use(skerry)
        self._start = median_seconds(lambda: subprocess.run([sys.executable, "-c", ""], check=True))
        self._request = median_seconds(lambda: skerry.server_pid(), 21)
        probe = skerry.folder / "probe"
        probe.write_bytes(bytes(2**24))
        self._byte = median_seconds(probe.read_bytes) / 2**24
        names = (f"{probe}{number}" for number in range(201))
        self._file = median_seconds(lambda: os.close(os.open(next(names), os.O_CREAT)), 201)

    def use(self, skerry):
        """From now on its requests are timed too, within the calls that make them."""
        self.skerry, connection = skerry, skerry.client.connection
        send, open_reply = connection.send, connection.open

        def timed_send(method, path, *args, **query):
            with self._requesting(method, path):
                return send(method, path, *args, **query)

        @contextmanager
        def timed_open(method, path, *args, **query):
            with self._requesting(method, path), open_reply(method, path, *args, **query) as reply:
                yield reply

        connection.send, connection.open = timed_send, timed_open

    def command(self, line, *, input="", keep=False, env=None, action=None, **how):
        """With `keep` it returns the output. An `action` runs the command in another way."""
        words = ["skerry", *line.split()]
        name = next(one for n in (3, 2) if (one := " ".join(words[:n])) in COMMANDS)

        def run():
            done = subprocess.run(
                [BIN / "skerry", *words[1:]],
                cwd=self.skerry.folder,
                env=self.skerry.env | (env or {}),
                input=input,
                stdout=subprocess.PIPE if keep else subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
                timeout=120,
            )
            assert not done.returncode, f"{line}: {done.stderr}"
            return keep and done.stdout.strip()

        return self._time(name, f"skerry {line}", action or run, {"start": self._start}, **how)

    def call(self, method, *args, then=lambda result: result, **how):
        """`then` is timed with it: it may use up an iterator."""

        def run():
            result = method(*args)
            return then(list(result) if inspect.isgenerator(result) else result)

        name = getattr(method, "func", method).__qualname__
        return self._time(name, f"{name}()", run, {"request": self._request}, **how)

    def request(self, method, path, action=None, body=None, **how):
        """A route that no Python call reaches, or with an `action`, a page."""
        action = action or (lambda: self.skerry.client.connection.call(method, path, body))
        name, floor = _route_of(method, path), {"request": self._request}
        return self._time(name, f"{method} {path[:60]}", action, floor, **how)

    def _time(self, name, what, action, floor, note="", once=False, trips=0, size=0, files=0):
        floor |= {
            f"{trips} round trips": trips * ROUND_TRIP,
            f"{size / 1e6:,.0f} MB": size * self._byte,
            f"{files:,} files": files * self._file,
        }
        made_of = "floor: " + " + ".join(part for part, seconds in floor.items() if seconds)
        times, self._requests = [], {}
        while len(times) < (1 if once else RUNS) and sum(times) < ENOUGH:
            began_at = time.perf_counter()
            result = action()
            times.append(time.perf_counter() - began_at)
        requests, self._requests = self._requests, None
        self.seen.add(name)
        # A route has a row of its own the first time that it is met.
        new = {route: seconds for route, seconds in requests.items() if route not in self.seen}
        figures = {f"`{what}`": median(times)}
        figures |= {f"`{route}` in {what}": median(seconds) for route, seconds in new.items()}
        self.seen |= new.keys()
        for words, seconds in figures.items():
            words += f"{note and ', '}{note} ({self.label})"
            self.rows.append(Row(words, "ms", 1000 * seconds, made_of, 1000 * sum(floor.values())))
        return result

    @contextmanager
    def _requesting(self, method, path):
        began_at, requests = time.perf_counter(), self._requests
        try:
            yield
        finally:
            if requests is not None:
                seconds = time.perf_counter() - began_at
                requests.setdefault(_route_of(method, path), []).append(seconds)


def _route_of(method, path):
    path = path.partition("?")[0]
    return next(
        n for n, pattern in ROUTES.items() if n.split()[0] == method and pattern.match(path)
    )
