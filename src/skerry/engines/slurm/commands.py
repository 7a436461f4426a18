"""Slurm's commands at a site."""

from functools import cached_property
from shlex import quote

from skerry.engines.init import after_init
from skerry.model.cluster import Cluster
from skerry.model.errors import SkerryError
from skerry.sites.local import SYSTEM_PATH, LocalSite
from skerry.sites.site import Site

# With its controller away, a command takes 20 s and more to say so. Its words beat a time-out.
PATIENCE = 90.0
NAMES = ("sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sacctmgr")

_FIND = f"""\
for name in {" ".join(NAMES)}; do echo "$name $(command -v $name)"; done
echo "SLURM_CONF $SLURM_CONF"; echo "SLURM_CONF_SERVER $SLURM_CONF_SERVER"
"""
# A user's defaults for these would hide our jobs from a poll, which would pass for their end, or
# send them where no survey has looked.
_FILTERS = """\
unset SQUEUE_ACCOUNT SQUEUE_LICENSES SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS SQUEUE_FORMAT
unset SCANCEL_ACCOUNT SCANCEL_PARTITION SCANCEL_QOS SCANCEL_STATE SCANCEL_WCKEY SCANCEL_BATCH
unset SCANCEL_INTERACTIVE SINFO_PARTITION SINFO_FORMAT SBATCH_WAIT SBATCH_ARRAY_INX
unset SBATCH_PARTITION SBATCH_CLUSTERS
"""


class Commands:
    def __init__(self, site: Site, cluster: Cluster) -> None:
        self._site, self._cluster = site, cluster

    def run(self, script: str) -> str:
        return self._site.run(self.prelude + script, PATIENCE)

    @cached_property
    def prelude(self) -> str:
        """Shell text after which the commands work, found once: `module load slurm` is slow."""
        said = self._site.run(after_init(self._cluster.init or ":", _FIND), PATIENCE)
        found = {key: value for key, _, value in (s.partition(" ") for s in said.splitlines())}
        if not found.get("sbatch"):
            raise SkerryError("sbatch is not on the PATH there; make it so in the cluster's `init`")
        # A job inherits this environment, which must have nothing of the server's own.
        path = SYSTEM_PATH if isinstance(self._site, LocalSite) else '"$PATH"'
        lines = [f"PATH={path}:{quote(found.get('srun', '').rpartition('/')[0] or '/usr/bin')}"]
        for key, value in found.items():
            if value and key in NAMES:
                lines.append(f'{key}() {{ command {quote(value)} "$@"; }}')
            elif value and key in ("SLURM_CONF", "SLURM_CONF_SERVER"):
                lines.append(f"export {key}={quote(value)}")
        return _FILTERS + "\n".join(lines) + "\n"
