"""The batch script, and what the wrapper needs to know under Slurm. No I/O.

Of a job's own text only numbers go in here. The rest is in files, which Slurm never parses.
"""

import re
from collections.abc import Mapping, Sequence
from math import ceil
from shlex import join, quote, split

from skerry.engines import wrapper
from skerry.engines.engine import Launch
from skerry.engines.hosts import NO_DEVICES
from skerry.engines.shell_text import assignments
from skerry.engines.slurm.nodes import MIB
from skerry.engines.slurm.rules import Rules
from skerry.model.accelerators import VENDORS
from skerry.model.cluster import Cluster
from skerry.model.room import Devices
from skerry.sites.site import Site

LOG = "slurm.log"  # in the job's folder: what is said before the wrapper opens the job's own log

_SRUN = "srun --ntasks-per-node=1 --kill-on-bad-exit=1 --wait=0 --cpu-bind=none --export=ALL"

# What the wrapper finds out with seven programs holds until the node restarts.
_THIS_NODE = """\
if [ "$mode" = run ]; then
    echo "$SLURM_JOB_ID $SLURMD_NODENAME" >"$folder/node.$rank"
    known=$root/nodes/$SLURMD_NODENAME boot='' known_boot=''
    {
        read -r boot </proc/sys/kernel/random/boot_id
        IFS='|' read -r known_boot booted_at address interface launcher <"$known" || known_boot=''
    } 2>/dev/null
    if [ "${known_boot:-none}" != "$boot" ]; then
        find_address
        find_launcher
        booted_at=$(awk '$1 == "btime" { print $2 }' /proc/stat)
        mkdir -p "$root/nodes" && echo "$boot|$booted_at|$address|$interface|$launcher" >"$known"
    fi
fi
"""

# Slurm names its choice in a variable for GPUs alone. For other devices it has lines like
#     Nodes=n[1-2] CPU_IDs=0 Mem=1024 GRES=npu:ascend910:3(IDX:0-1,3)
_PICK_DEVICES = r"""pick_devices() {{
    [ "$mode" = run ] || [ "$mode" = beside ] || return 0
    devices=$(scontrol --details show job "$SLURM_JOB_ID" |
        sed -n 's/^ *Nodes=\([^ ]*\) .*[=,]{kind}[^(,]*(IDX:\([0-9,-]*\)).*/\1 \2/p' |
        while read -r nodes indices; do
            scontrol show hostnames "$nodes" | grep -qxF "$SLURMD_NODENAME" || continue
            echo "$indices" | awk -v RS=, -F - '{{
                for (i = $1 + 0; i <= $NF + 0; i++) printf "%s%d", (n++ ? "," : ""), i }}'
        done)
    [ -n "$devices" ] || {{ say "Slurm does not say which {kind} devices the job has"; exit 1; }}
    {export}
}}
"""


# Nothing of the segment that is ending may reach the next, so the submit's environment is kept.
_CHAIN = """\
trap : TERM
{ranks}
status=$?
{next} 0 env -i /bin/sh -c '. "$0" && exec "$@"' {environment} {sbatch}
exit $status
"""


def batch_script(launch: Launch, site: Site, cluster: Cluster, rules: Rules) -> str:
    options = [*site_options(cluster, rules), *_job_options(launch, rules)]
    directives = "".join(f"#SBATCH {line}\n" for line in _lines(options))
    run = join(wrapper.command(site, "run", launch.name))
    each = f'exec {run} "$SLURM_PROCID"'
    # For one node, srun would only add to the start-up.
    ranks = f"{run} 0" if len(launch.slots) == 1 else f"{_SRUN} /bin/sh -c {quote(each)}"
    body = f"exec {ranks}\n"
    if _is_chained(launch):
        body = _CHAIN.format(
            ranks=ranks,
            next=join(wrapper.command(site, "next", launch.name)),
            environment=f"./{launch.folder}/environment",
            sbatch=_sbatch(launch, site.root, after_namesakes=True),
        )
    return f"#!/bin/sh\n{directives}{body}"


def submission(launch: Launch, root: str, is_repeat: bool) -> str:
    """The script that hands it over. A repeat never runs beside a try that was only slow."""
    keep = f"/bin/sh -c 'export -p' >{launch.folder}/environment && " if _is_chained(launch) else ""
    return keep + _sbatch(launch, root, after_namesakes=is_repeat)


def settings(launch: Launch, rules: Rules) -> str:
    flags = assignments(own_disk="1" * launch.is_one_of_many, is_chained="1" * _is_chained(launch))
    return _THIS_NODE + flags + _device_settings(launch.slots[0].devices, rules)


def site_options(cluster: Cluster, rules: Rules) -> list[str]:
    partition = cluster.partition and ",".join(rules.partitions)
    named = _spelled({"partition": partition, "account": cluster.account, "qos": cluster.qos})
    return [*(word for line in cluster.sbatch for word in split(line)), *named]


def _job_options(launch: Launch, rules: Rules) -> list[str]:
    """They come last, so the site's own `--mem` or `--time` is a default."""
    resources, devices = launch.job.resources, launch.slots[0].devices
    gres = devices and ":".join(filter(None, [devices.kind, devices.model, str(len(devices.ids))]))
    limit = min(filter(None, [launch.segment, launch.time_limit]), default=None)
    return _spelled(
        {
            "nodes": len(launch.slots),
            "ntasks-per-node": 1,
            "cpus-per-task": resources.cpus and ceil(resources.cpus),
            "mem": resources.memory and f"{ceil(resources.memory / MIB)}M",
            "gres": gres,
            "time": limit and _minutes(limit, launch.segment or rules.max_time),
        }
    )


def _sbatch(launch: Launch, root: str, after_namesakes: bool) -> str:
    """What Skerry relies on goes on the command line, which outranks SBATCH_* variables."""
    # The name is a pattern, working folder and all. A backslash in it turns `%` off.
    special = "\\" if "\\" in root else "%"
    log = f"{root}/{launch.folder}/{LOG}".replace(special, special * 2)
    options = [f"--job-name={launch.name}", f"--output={log}", f"--error={log}", "--no-requeue"]
    options += ["--open-mode=append", *["--dependency=singleton"] * after_namesakes]
    return join(["sbatch", "--parsable", *options, f"{launch.folder}/batch"])


def _is_chained(launch: Launch) -> bool:
    """A rank table is the server's to write, for each segment's own devices."""
    return bool(launch.segment) and not launch.needs_rank_table


def _spelled(options: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items() if value]


def _lines(words: Sequence[str]) -> list[str]:
    """One for each option with its values. sbatch splits at spaces, and stops at a `#`."""
    lines: list[str] = []
    for word in words:
        escaped = re.sub(r"""([\\"'#])""", r"\\\1", word)
        escaped = f'"{escaped}"' if " " in word else escaped
        lines.append(escaped if word.startswith("-") else f"{lines.pop()} {escaped}")
    return lines


def _minutes(limit: float, most: float | None) -> int:
    """The wrapper keeps the limit to the second. Slurm's is a little later, where it may be."""
    minutes = ceil(limit / 60)
    return minutes + 1 if most is None or (minutes + 1) * 60 <= most else minutes


def _device_settings(devices: Devices | None, rules: Rules) -> str:
    if not devices:
        return NO_DEVICES
    if devices.kind == "gpu":
        return "devices=${SLURM_STEP_GPUS:-${SLURM_JOB_GPUS-}}\n"
    variable = VENDORS[devices.vendor].visible_devices
    export = ":" if rules.confines_devices else f'export {variable}="${{{variable}:-$devices}}"'
    return _PICK_DEVICES.format(kind=devices.kind, export=export)
