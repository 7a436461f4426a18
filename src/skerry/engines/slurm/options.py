"""The options of sbatch, and what the cluster's own say about its nodes. No I/O."""

import re
from collections.abc import Collection, Mapping
from math import ceil
from shlex import split

from skerry.engines.engine import Launch
from skerry.engines.slurm.rules import Rules
from skerry.model.cluster import Cluster

MIB = 1024**2
# sbatch refuses each of these beside the job's own option.
_RIVALS = {"mem": ("--mem-per-cpu", "--mem-per-gpu"), "cpus-per-task": ("--cpus-per-gpu",)}


def of_site(cluster: Cluster, rules: Rules, without: Collection[str] = ()) -> list[str]:
    given = [word for name, words in _given(cluster) if name not in without for word in words]
    partition = cluster.partition and ",".join(rules.partitions)
    return given + _spelled(
        {"partition": partition, "account": cluster.account, "qos": cluster.qos}
    )


def of_job(launch: Launch, cluster: Cluster, rules: Rules) -> list[str]:
    """The job's own come last, so the site's `--mem` or `--time` is a default."""
    resources, devices = launch.job.resources, launch.slots[0].devices
    gres = devices and ":".join(filter(None, [devices.kind, devices.model, str(len(devices.ids))]))
    limit = min(filter(None, [launch.segment, launch.time_limit]), default=None)
    own = {
        "nodes": len(launch.slots),
        "nodelist": preferred_nodes(launch, cluster),
        "ntasks-per-node": 1,
        "cpus-per-task": resources.cpus and ceil(resources.cpus),
        "mem": resources.memory and f"{ceil(resources.memory / MIB)}M",
        "gres": gres,
        "time": limit and _minutes(limit, launch.segment or rules.max_time),
    }
    outranked = [rival for name, rivals in _RIVALS.items() if own[name] for rival in rivals]
    return of_site(cluster, rules, outranked) + _spelled(own)


def preferred_nodes(launch: Launch, cluster: Cluster) -> str:
    is_ours_to_say = launch.prefers_its_slots and not value(cluster, "--nodelist", "-w")
    return ",".join(slot.node for slot in launch.slots) if is_ours_to_say else ""


def value(cluster: Cluster, *spellings: str) -> str:
    """Of one of the cluster's own options; empty if it has no such option."""
    found = [" ".join(words)[len(name) :] for name, words in _given(cluster) if name in spellings]
    return found[-1].lstrip("= ") if found else ""


def satisfies(features: Collection[str], constraint: str) -> bool:
    """Whether a node may serve a job with this `--constraint`, which Slurm reads left to right."""
    if "*" in constraint:  # it counts nodes with a feature, and the job's others may be any
        return True
    holds, operator, outer = True, "&", []
    for token in re.findall(r"[^][()&|,]+|.", constraint):
        if token in ("&", "|", ","):
            operator = token
        elif token in ("(", "["):
            outer.append((holds, operator))
            holds, operator = True, "&"
        else:
            operand = token in features
            if token in (")", "]") and outer:
                operand, (holds, operator) = holds, outer.pop()
            holds = (holds or operand) if operator == "|" else (holds and operand)
    return holds


def _given(cluster: Cluster) -> list[tuple[str, list[str]]]:
    """Each option's name, and its words."""
    options: list[tuple[str, list[str]]] = []
    for word in (word for line in cluster.sbatch for word in split(line)):
        if word.startswith("-"):
            options.append((word.partition("=")[0] if word.startswith("--") else word[:2], []))
        options[-1][1].append(word)
    return options


def _spelled(options: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items() if value]


def _minutes(limit: float, most: float | None) -> int:
    """The wrapper keeps the limit to the second. Slurm's is a little later, where it may be."""
    minutes = ceil(limit / 60)
    return minutes + 1 if most is None or (minutes + 1) * 60 <= most else minutes
