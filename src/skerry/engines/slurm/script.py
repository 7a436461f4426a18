"""The batch script, and what the wrapper needs to know under Slurm. No I/O.

Of a job's own text only numbers go in here. The rest is in files, which Slurm never parses.
"""

from collections.abc import Sequence
from shlex import join, quote

from skerry.engines import wrapper
from skerry.engines.engine import Launch
from skerry.engines.hosts import NO_DEVICES
from skerry.engines.shell_text import assignments
from skerry.engines.slurm.rules import Rules
from skerry.model.accelerators import VENDORS
from skerry.model.room import Devices
from skerry.sites.site import Site

LOG = "slurm.log"  # in the job's folder: what is said before the wrapper opens the job's own log

_SRUN = "srun --ntasks-per-node=1 --kill-on-bad-exit=1 --wait=0 --cpu-bind=none --export=ALL"

# What the wrapper finds out with seven programs holds until the node restarts.
_THIS_NODE = """\
[ "$mode" != run ] || echo "$SLURM_JOB_ID $SLURMD_NODENAME" >"$folder/node.$rank"
if [ "$mode" = run ] || [ "$mode" = beside ]; then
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
#!/bin/sh
trap : TERM
{ranks}
status=$?
{next} 0 env -i /bin/sh -c '. "$0" && exec "$@"' {environment} {sbatch}
exit $status
"""


def batch_script(launch: Launch, site: Site, options: Sequence[str]) -> str:
    run = join(wrapper.command(site, "run", launch.name))
    each = f'exec {run} "$SLURM_PROCID"'
    # For one node, srun would only add to the start-up.
    ranks = f"{run} 0" if len(launch.slots) == 1 else f"{_SRUN} /bin/sh -c {quote(each)}"
    if not _is_chained(launch):
        return f"#!/bin/sh\nexec {ranks}\n"
    return _CHAIN.format(
        ranks=ranks,
        next=join(wrapper.command(site, "next", launch.name)),
        environment=f"./{launch.folder}/environment",
        sbatch=_sbatch(launch, site.root, options, after_namesakes=True),
    )


def submission(launch: Launch, root: str, options: Sequence[str], is_repeat: bool) -> str:
    """The script that hands it over. A repeat never runs beside a try that was only slow."""
    keep = f"/bin/sh -c 'export -p' >{launch.folder}/environment && " if _is_chained(launch) else ""
    return keep + _sbatch(launch, root, options, after_namesakes=is_repeat)


def any_node_later(launch: Launch) -> str:
    """Slurm takes a list of nodes as a must, so a job that still waits is soon freed of it."""
    update = join(["scontrol", "update", f"JobName={launch.name}", "ReqNodeList="])
    return f'(sleep 60; {update} UserID="$(id -u)") >/dev/null 2>&1 &'


def settings(launch: Launch, rules: Rules) -> str:
    flags = assignments(own_disk="1" * launch.is_one_of_many, is_chained="1" * _is_chained(launch))
    return _THIS_NODE + flags + _device_settings(launch.slots[0].devices, rules)


def _sbatch(launch: Launch, root: str, options: Sequence[str], after_namesakes: bool) -> str:
    """All goes on the command line: a user's SBATCH_* variables would outrank `#SBATCH` lines."""
    # The name is a pattern, working folder and all. A backslash in it turns `%` off.
    special = "\\" if "\\" in root else "%"
    log = f"{root}/{launch.folder}/{LOG}".replace(special, special * 2)
    ours = [f"--job-name={launch.name}", f"--output={log}", f"--error={log}", "--no-requeue"]
    ours += ["--open-mode=append", *["--dependency=singleton"] * after_namesakes]
    return join(["sbatch", "--parsable", *options, *ours, f"{launch.folder}/batch"])


def _is_chained(launch: Launch) -> bool:
    """A rank table is the server's to write, for each segment's own devices."""
    return bool(launch.segment) and not launch.needs_rank_table


def _device_settings(devices: Devices | None, rules: Rules) -> str:
    if not devices:
        return NO_DEVICES
    if devices.kind == "gpu":
        return "devices=${SLURM_STEP_GPUS:-${SLURM_JOB_GPUS-}}\n"
    variable = VENDORS[devices.vendor].visible_devices
    export = ":" if rules.confines_devices else f'export {variable}="${{{variable}:-$devices}}"'
    return _PICK_DEVICES.format(kind=devices.kind, export=export)
