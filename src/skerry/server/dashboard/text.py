"""How values are put into words on a page."""

import re
import time
from collections.abc import Sequence
from itertools import groupby

from markupsafe import Markup, escape

from skerry.control.views import View
from skerry.model.units import counted, format_duration

# What a terminal would obey, what turns text around, and bytes that were not UTF-8.
_UNSEEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def lasted(seconds: float) -> str:
    return format_duration(max(seconds, 0))


def ago(at: float) -> str:
    """In one unit, so that a list of them holds still."""
    seconds = time.time() - at
    return f"{format_duration(seconds).split()[0]} ago" if seconds >= 60 else "just now"


def number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def percent(part: float, whole: float) -> str:
    """As a length in a drawing."""
    return f"{100 * min(max(part / whole, 0), 1) if whole else 0:.2f}%"


def prose(text: str) -> Markup:
    """Skerry's messages put commands between backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(visible(text)))))


def id_ranges(ids: Sequence[int]) -> str:
    runs = [[one for _, one in run] for _, run in groupby(enumerate(ids), lambda p: p[1] - p[0])]
    return ", ".join(f"{run[0]}\N{EN DASH}{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def resources(job: View) -> str:
    if job["members"]:
        return f"service, {counted(len(job['members']), 'instance')}"
    gang = f"{job['num_nodes']} \N{MULTIPLICATION SIGN} " if job["num_nodes"] > 1 else ""
    return f"{gang}{job['resources']}"


def run_time(job: View) -> str:
    started_at = job["started_at"]
    return lasted((job["ended_at"] or time.time()) - started_at) if started_at else ""
