"""What a site allows: its partitions, and the limits of the user's account and QOS. No I/O."""

import re
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from skerry.model.cluster import Cluster
from skerry.model.errors import SkerryError
from skerry.model.fields import did_you_mean
from skerry.model.units import parse_duration

# Accounting is asked only where it sets limits, and its silence is no error.
SCRIPT = """\
config=$(scontrol show config) && scontrol --all --oneliner show partition || exit
printf '%s\\n' "$config" | grep '^ConstrainDevices'
printf '%s\\n' "$config" | grep -q '^AccountingStorageEnforce.*limits' || exit 0
cluster=$(printf '%s\\n' "$config" | sed -n 's/^ClusterName *= //p') user=$(id -un)
ask() { what=$1; shift; sacctmgr -nP show "$what" "$@" 2>/dev/null | sed "s/^/$what|/"; }
ask user "$user" format=DefaultAccount
ask assoc cluster="$cluster" user="$user" format=Account,Partition,DefaultQOS,MaxWall,MaxSubmit
ask qos format=Name,MaxWall,MaxSubmitPU,Flags
"""


@dataclass(frozen=True)
class Rules:
    partitions: tuple[str, ...]  # those that jobs are sent to
    closed: str  # why none of them starts jobs now, if so
    min_nodes: float
    max_nodes: float
    max_time: float | None
    max_queued: int | None
    confines_devices: bool  # a job sees its own devices alone, numbered from 0

    @classmethod
    def parse(cls, output: str, cluster: Cluster) -> "Rules":
        chosen = _chosen_partitions(output, cluster)
        limits = [_limits(output, cluster, partition) for partition in chosen]
        max_time, max_queued = max(one.seconds for one in limits), max(one.jobs for one in limits)
        if not max_queued:
            raise SkerryError("your account may submit no jobs there; set `account` or `qos`")
        states = [f"{p['PartitionName']} is {p.get('State', 'UP').lower()}" for p in chosen]
        is_open = any(state.endswith(" up") for state in states)
        return cls(
            tuple(partition["PartitionName"] for partition in chosen),
            "" if is_open else f"the partition {', '.join(states)}",
            min(one.min_nodes for one in limits),
            max(one.max_nodes for one in limits),
            None if max_time == inf else max_time,
            None if max_queued == inf else int(max_queued),
            bool(re.search(r"^ConstrainDevices *= yes", output, re.M)),
        )


def _chosen_partitions(output: str, cluster: Cluster) -> list[dict[str, str]]:
    lines = re.findall(r"^PartitionName=\S.*", output, re.M)
    parsed = (dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines)
    known = {partition["PartitionName"]: partition for partition in parsed}
    default = [name for name, partition in known.items() if partition.get("Default") == "YES"]
    names = cluster.partition.replace(" ", "").split(",") if cluster.partition else default
    if not names:
        raise SkerryError(f"it has no default partition; set `partition` to: {', '.join(known)}")
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f"; there are: {', '.join(known)}"
            raise SkerryError(f"it has no partition {name!r}{hint}")
    return [known[name] for name in names]


class _Limits(NamedTuple):
    seconds: float
    jobs: float
    min_nodes: float
    max_nodes: float


def _limits(output: str, cluster: Cluster, partition: dict[str, str]) -> _Limits:
    """The first that sets one wins: the partition's QOS, the job's, the user.

    Flags on the job's QOS can put it first, and lift the partition's own limits.
    """

    def rows(kind: str, width: int) -> list[list[str]]:
        split = (line.split("|") for line in output.splitlines())
        return [row[1:] for row in split if row[0] == kind and len(row) == width + 1]

    account = (cluster.account or next((row[0] for row in rows("user", 1)), "")).lower()
    here = (partition["PartitionName"], "")
    own = [row[1:] for row in rows("assoc", 5) if row[0] == account and row[1] in here]
    _, default_qos, *of_user = max(own, default=["", "", "", ""])
    qos = {name: limits for name, *limits, _ in rows("qos", 4)}
    names = [partition.get("QoS", ""), (cluster.qos or default_qos or "normal").lower()]
    flags = next((row[3].split(",") for row in rows("qos", 4) if row[0] == names[1]), [])
    if "OverPartQOS" in flags:
        names.reverse()
    ranked = [*(qos[name] for name in names if name in qos), of_user]
    time, jobs = (next(filter(None, column), "") for column in zip(*ranked, strict=True))

    def of_partition(key: str, unless: str) -> str:
        return "" if unless in flags else partition.get(key, "")

    return _Limits(
        min(_seconds(time), _seconds(of_partition("MaxTime", "PartitionTimeLimit"))),
        _count(jobs),
        _count(of_partition("MinNodes", "PartitionMinNodes") or "0"),
        _count(of_partition("MaxNodes", "PartitionMaxNodes")),
    )


def _seconds(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError:
        return inf  # UNLIMITED


def _count(text: str) -> float:
    return int(text) if re.fullmatch(r"[0-9]{1,12}", text) else inf
