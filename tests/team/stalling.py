"""`python -m tests.team.stalling FOLDER ...` is `skerry ...`, with the worst timing there is.

The first server to launch a job freezes just before it does. On waking, its launch comes first,
and only then the news that it was deposed.
"""

import signal
import sys
from pathlib import Path
from threading import Event

from skerry.cli.main import main
from skerry.engines.hosts import HostsEngine
from skerry.server.team.process import TeamServer

folder = Path(sys.argv.pop(1))
submit, start_afresh, has_launched = HostsEngine.submit, TeamServer._start_afresh, Event()


def submit_late(*arguments):
    if (folder / "stalled").exists():
        return submit(*arguments)
    (folder / "stalled").touch()
    signal.raise_signal(signal.SIGSTOP)
    handle = submit(*arguments)
    (folder / "launched").touch()
    has_launched.set()
    return handle


def start_afresh_late(*arguments):
    has_launched.wait()
    start_afresh(*arguments)


HostsEngine.submit, TeamServer._start_afresh = submit_late, start_afresh_late
main()
