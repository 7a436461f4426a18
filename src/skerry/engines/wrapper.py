"""The files that the launch wrapper reads, as text. Users' values are quoted, so they stay text."""

import posixpath
import zlib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from math import ceil
from shlex import join, quote, split

from skerry.engines import extensions
from skerry.engines.engine import Launch
from skerry.engines.shell_text import assignments, exports
from skerry.model.cluster import Cluster
from skerry.model.job import Job
from skerry.sites.site import Site

TEXT = files(__package__).joinpath("launch.sh").read_text()
# Named by content, so that an upgrade never changes the wrapper under a running job.
PATH = f"launch-{zlib.crc32(TEXT.encode()):08x}.sh"

_INIT = """\
if ! command -v module >/dev/null; then # a function of login shells
    skerry_path=$PATH
    . /etc/profile >/dev/null 2>&1
    PATH=$skerry_path:$PATH
fi
. {folder}/init || {{ set -- $?; echo "skerry: the cluster's init failed" >&2; exit "$1"; }}
"""

# One shell runs both scripts, so `run` has all that `setup` defined, though not its `set -e`.
# The trap is for a setup that ends with `exit 0`, which must not pass for a finished job.
_SETUP_THEN_RUN = """\
skerry_after_setup() {{
    skerry_status=$? skerry_began=1
    set +eux; [ -z "${{BASH_VERSION-}}" ] || set +o pipefail
    if [ $skerry_status != 0 ]; then
        echo setup_failed >>{report}."$SKERRY_NODE_RANK"
        exit $skerry_status
    fi
    cd "$SKERRY_WORKDIR" && . {folder}/run
    exit
}}
trap 'skerry_status=$?; set +e
    [ -n "${{skerry_began-}}" ] || {{ (exit $skerry_status); skerry_after_setup; }}' EXIT
. {folder}/setup
skerry_after_setup
"""


# Where `sh` is bash, its POSIX mode would refuse `source env.sh` and `<(...)`.
_PREFER_BASH = """\
[ -z "${BASH_VERSION-}" ] || set +o posix
[ -n "${BASH_VERSION-}" ] || ! command -v bash >/dev/null || exec bash "$0" "$@"
"""

# The wrapper that launched it, which its settings name first: Skerry may have been upgraded since.
_BESIDE = 'IFS== read -r _ own <"$1/jobs/$2/settings" && exec /bin/sh "$1/$own" beside "$@"'


def command(site: Site, mode: str, name: str) -> list[str]:
    """The wrapper's command line, but for the rank that comes next."""
    return ["/bin/sh", f"{site.root}/{PATH}", mode, site.root, name]


def beside(site: Site, name: str, rank: int, words: Sequence[str]) -> list[str]:
    """A command for a running rank's node, which runs `words` with the rank's environment."""
    return ["/bin/sh", "-c", _BESIDE, "skerry", site.root, name, str(rank), *words]


def write(
    site: Site,
    launch: Launch,
    cluster: Cluster,
    settings: str = "",
    container: str = "",
    with_secrets: bool = True,
    more: Mapping[str, str] = {},
) -> None:
    """`settings` is shell text that tells the wrapper what the engine knows; `container`, a
    command that runs its arguments in the job's image; `more`, other files for the job's folder.
    """
    texts = _scripts(launch, cluster, site.root, container, with_secrets) | dict(more)
    # Last, as the wrapper waits for nothing else.
    texts["settings"] = _settings(launch) + settings + extensions.text(launch, cluster)
    folders = [launch.folder, "news", launch.paths.get("SKERRY_OUTPUT", "outputs")]
    folders += [f"{launch.folder}/work.{rank}" for rank in range(len(launch.slots))]
    site.write({PATH: TEXT} | {f"{launch.folder}/{name}": texts[name] for name in texts}, folders)


def gate_line(ports: Sequence[int], addresses: Sequence[str]) -> str:
    return join(["open", ",".join(map(str, ports)), *addresses])


def read_gate(line: str) -> tuple[list[int], list[str]]:
    """Rank 0's ports, of which the first is MASTER_PORT, and every rank's address."""
    _, ports, *addresses = split(line)
    return list(map(int, ports.split(","))), addresses


def write_visit(site: Site, folder: str, job: Job, cluster: Cluster) -> dict[str, list[str]]:
    """A job's scripts for inside an allocation. Returns what to run beside it: start and stop."""
    path, nodes = f"{site.root}/{folder}", str(job.num_nodes)
    variables = {"SKERRY_NUM_NODES": nodes, "PET_NNODES": nodes}
    start = exports(variables | cluster.envs | job.envs) + _PREFER_BASH
    start += _user_scripts(job, quote(path), quote(f"{path}/report"))
    texts = _user_texts(job) | {"start": start}
    site.write({f"{folder}/{name}": text for name, text in texts.items()}, [folder])
    mark = f"SKERRY_VISIT={folder}"
    return {"start": ["env", mark, "/bin/sh", f"{path}/start"], "stop": ["--end", mark]}


def first_port(name: str) -> int:
    """Where its search for free ports starts: far from its neighbours', below the ephemeral ones.

    The first is MASTER_PORT, and the second a service's SKERRY_PORT.
    """
    return 15000 + zlib.crc32(name.encode()) % 14000


def _settings(launch: Launch) -> str:
    return assignments(
        launched_by=PATH,
        num_nodes=len(launch.slots),
        opener="server" if launch.server_opens_gate else "nodes",
        gate_timeout=ceil(launch.gate_timeout),
        time_limit=ceil(launch.time_limit) if launch.time_limit else "",
        code=launch.code,
        first_port=first_port(launch.name),
    )


def _scripts(
    launch: Launch, cluster: Cluster, root: str, container: str, with_secrets: bool
) -> dict[str, str]:
    job, folder = launch.job, quote(f"{root}/{launch.folder}")
    texts = _user_texts(job)
    outside = ""
    if cluster.init:
        texts["init"] = cluster.init
        outside = _INIT.format(folder=folder)
    inside = exports(_variables(launch, cluster, root))
    if launch.secrets and with_secrets:
        texts["secrets"] = exports(launch.secrets)
        inside += f". {folder}/secrets\n"
    inside += '[ $# = 0 ] || exec "$@"\n'  # a command beside the job
    if job.resume and job.resume.signal != "TERM":  # a container's runtime passes signals on
        inside += f"trap : {job.resume.signal}\n"
    inside += _user_scripts(job, folder, quote(f"{root}/news/{launch.name}"))
    if container:
        texts["contained"] = _PREFER_BASH + inside
        inside = f'{container} /bin/sh {folder}/contained "$@"\n'
    return texts | {"main": outside + inside}


def _user_texts(job: Job) -> dict[str, str]:
    return {"run": job.run} | ({"setup": job.setup} if job.setup else {})


def _user_scripts(job: Job, folder: str, report: str) -> str:
    return (
        _SETUP_THEN_RUN.format(folder=folder, report=report) if job.setup else f". {folder}/run\n"
    )


def _variables(launch: Launch, cluster: Cluster, root: str) -> dict[str, str]:
    devices = launch.slots[0].devices
    count = len(devices.ids) if devices else 0
    return {
        "PYTHONUNBUFFERED": "1",  # or a Python job's log would come in blocks of 8 KiB
        "PET_NPROC_PER_NODE": str(count or 1),
        "SKERRY_NUM_ACCELERATORS": str(count),
        "SKERRY_CLUSTER": cluster.name,
        "SKERRY_PROFILE_DIR": f"{root}/{launch.folder}/profile",
        **{name: posixpath.join(root, path) for name, path in launch.paths.items()},
        **launch.variables,
        **cluster.envs,
        **launch.job.envs,
    }
