"""A cluster's entry from a look at its hosts, for `skerry clusters add --ssh`."""

import re
from contextlib import closing
from typing import Any

from skerry.engines.init import after_init
from skerry.model.accelerators import KINDS
from skerry.model.cluster import Cluster
from skerry.sites.ssh import SshSite

_LOOK = """\
command -v sbatch >/dev/null || exit 0
if ! said=$(sinfo --noheader --format='partition %P %G' 2>&1); then
    case $said in *'configuration source'* | *'configuration file'*) exit 0 ;; esac # a client alone
    echo "it has Slurm, which does not answer: $said" >&2
    echo "try again later, or add it from a cluster file that gives its type" >&2
    exit 1
fi
echo "$said"
for folder in "$SCRATCH" "/scratch/$(id -un)"; do
    [ ! -d "$folder" ] || [ ! -w "$folder" ] || { echo "scratch $folder"; break; }
done"""


def suggested_entry(hosts: Cluster) -> dict[str, Any]:
    """`hosts` is an ssh cluster. One host that has Slurm's commands is a login node instead."""
    entry, (host, *others) = hosts.to_json(), hosts.host_names
    with closing(SshSite(host, "~/", host, hosts.ssh_config, hosts.name)) as site:
        said = "" if others else site.run(after_init(":", _LOOK), patience=90)
    partitions = re.findall(r"^partition (\S+?)(\*?) (\S+)", said, re.M)
    if not partitions:
        return entry
    del entry["hosts"]
    entry |= {"type": "slurm", "ssh": host}
    if scratch := re.search(r"^scratch (.+)", said, re.M):
        entry.setdefault("root", f"{scratch[1]}/skerry")
    # The default partition is often one without accelerators.
    equipped = [row for row in partitions if re.search(rf"\b({'|'.join(KINDS)}):", row[2])]
    name, is_default, _ = max(equipped or partitions, key=lambda row: row[1])
    return entry if is_default else entry | {"partition": name}
