"""Leave a node's profile in the job's folder, where `skerry profile` finds it.

Any process of the node may write the node's one file, and writes everyone's counts, so those of a
killed worker go out with the next report.
"""

import contextlib
import os
import threading
import time

from skerry.storage.profile.figures import sum_by_key
from skerry.storage.profile.reports import VERSION
from skerry.storage.profile.signals import sigterm_held
from skerry.storage.profile.table import PUBLISHED_AT, PUBLISHED_CALLS, TABLE

INTERVAL = 2.0
_FOLDER = os.environ.get("SKERRY_PROFILE_DIR")


def keep_publishing() -> None:
    if _FOLDER:
        # Starting a thread fails at shutdown, and at a limit on their number.
        with contextlib.suppress(RuntimeError), sigterm_held():
            threading.Thread(target=_publish_in_turn, name="skerry-profile", daemon=True).start()


def _publish_in_turn() -> None:
    while True:
        time.sleep(INTERVAL)
        if time.monotonic_ns() - TABLE.header[PUBLISHED_AT] >= INTERVAL * 1e9:
            publish()


def publish() -> None:
    if not _FOLDER:
        return
    # A full or absent file system must not fail the job, and the next report makes up for this one.
    with TABLE.publishing, contextlib.suppress(OSError):
        TABLE.header[PUBLISHED_AT] = time.monotonic_ns()
        sums = sum_by_key((row.label[:3], row.figures()) for row in TABLE.rows())
        calls = sum(figures.total for figures in sums.values())
        if calls == TABLE.header[PUBLISHED_CALLS]:
            return
        rows = [
            {"rank": _number(rank), "backend": backend, "operation": operation} | figures.to_json()
            for (rank, backend, operation), figures in sums.items()
        ]
        report = {
            "version": VERSION,
            "replica": _number(os.environ.get("SKERRY_REPLICA", "")) or 0,
            "node": _number(os.environ.get("SKERRY_NODE_RANK", "")) or 0,
            "host": os.uname().nodename,
            "rows": rows,
        }
        _replace(_FOLDER, f"node{report['node']}-{TABLE.identity}", report)
        TABLE.header[PUBLISHED_CALLS] = calls


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None


def _replace(folder: str, name: str, report: object) -> None:
    import json

    os.makedirs(folder, exist_ok=True)
    draft = f"{folder}/.{name}.draft"
    # Unbuffered: a child forked in the middle would flush a buffer a second time.
    with open(draft, "wb", buffering=0) as file:
        line = json.dumps(report, separators=(",", ":")).encode() + b"\n"
        if file.write(line) != len(line):
            raise OSError(f"{draft} was cut short")
    os.replace(draft, f"{folder}/{name}.json")
