"""The parts of the wrapper that only some jobs need, each with its own settings."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from math import ceil
from shlex import quote

from skerry.engines.engine import Launch
from skerry.engines.shell_text import assignments
from skerry.model.cluster import Cluster

_LINUX_SIGNALS = {"HUP": 1, "INT": 2, "USR1": 10, "USR2": 12, "TERM": 15}
_WITH_A_QUEUE = ("slurm", "kubernetes")  # which pick the nodes too


def text(launch: Launch, cluster: Cluster) -> str:
    needed = () if launch.is_aside else _needed(launch, cluster)
    return "".join(settings + _source(name) for name, settings in needed)


def _needed(launch: Launch, cluster: Cluster) -> Iterator[tuple[str, str]]:
    job = launch.job
    if job.resume:
        settings = assignments(
            signal=job.resume.signal,
            signal_number=_LINUX_SIGNALS[job.resume.signal],
            notice=ceil(job.resume.before),
            segment_limit=int(launch.segment) if launch.segment else "",
            script_listens="1" if re.search(r"\btrap\b", f"{job.setup}\n{job.run}") else "",
        )
        yield "resume", settings
    if launch.still_there and cluster.type in _WITH_A_QUEUE:
        yield "purge", assignments(nothing_is_gone=" && ".join(launch.still_there))
    if launch.needs_rank_table:
        yield "ascend", _ascend_settings(launch, cluster)
    if job.kind == "service":
        yield "service", assignments(port_variables=" ".join(job.port_variables))
    if job.kind == "allocation":
        yield "allocation", assignments(idle_timeout=ceil(job.idle_timeout))


def _ascend_settings(launch: Launch, cluster: Cluster) -> str:
    assert launch.slots[0].devices
    declared = {node.name: node.hccn_conf for node in cluster.nodes}
    usual = cluster.hccn_conf or "/etc/hccn.conf"
    settings = assignments(num_devices=len(launch.slots[0].devices.ids), hccn_conf=usual)
    if cluster.type not in _WITH_A_QUEUE:
        cases = "".join(
            f"{rank}) host={quote(slot.node.rpartition('@')[2])}"
            f" hccn_conf={quote(declared.get(slot.node) or usual)} ;; "
            for rank, slot in enumerate(launch.slots)
        )
        settings += f"case $rank in {cases}esac\n"
    return settings


@cache
def _source(name: str) -> str:
    return files(__package__).joinpath(f"{name}.sh").read_text()
