"""The command that runs a job's script in its image, for each runtime. No I/O."""

from dataclasses import dataclass
from shlex import join, quote

from skerry.engines.engine import Launch, RefusedError
from skerry.model.accelerators import VENDORS

# What the wrapper exports. Docker and podman pass on only what they are told to.
_PASSED = "^(SKERRY_|PET_|MASTER_|MS_|RANK_|GLOBAL_RANK_TABLE_FILE$|GLOO_SOCKET_IFNAME$%s)"

_APPTAINER = """\
export APPTAINER_SILENT=1 SINGULARITY_SILENT=1
exec {program} exec {devices} --pwd "$PWD" {mounts} --mount "$(work_folder)" {image} "$@"
"""
# The job's script is two words. More are a command beside it, which joins its container.
_DOCKER = """\
container={name}.$SKERRY_NODE_RANK
passed=$(awk 'BEGIN {{ for (name in ENVIRON) if (name ~ /{passed}/) print "--env", name }}')
[ ! -t 0 ] || passed="--tty $passed"
[ $# -le 2 ] || exec {program} exec --interactive $passed "$container" "$@"
image={image}
case $image in /*) # an archive, with its image's id beside it
    file=$image image=$(cat "${{image%/*}}/id")
    {program} image inspect "$image" >/dev/null 2>&1 || {program} load -qi "$file" >/dev/null ;;
esac
fabric='' # without it NCCL falls back to TCP, and says nothing
for device in /dev/infiniband/*; do
    [ ! -c "$device" ] || [ ! -w "$device" ] || fabric="$fabric --device $device"
done
[ -z "$fabric" ] || [ "$(ulimit -Hl)" != unlimited ] || fabric="$fabric --ulimit memlock=-1:-1"
exec {program} run --rm --name "$container" --network host {own} $passed $fabric {devices} \\
    --workdir "$PWD" {mounts} --mount "$(work_folder)" --entrypoint '' "$image" "$@"
"""
_WORK_FOLDER = """\
work_folder() {
    path=$(printf %s "$PWD" | sed 's/"/""/g')
    printf 'type=bind,"source=%s","target=%s"' "$path" "$path"
}
"""
# Data loaders need more shared memory than the 64 MB that both give.
_OWN_OPTIONS = {
    # As the user, or the output would belong to root; and then HOME must be somewhere writable.
    "docker": '--ipc host --init --user "$(id -u):$(id -g)" --env HOME=/tmp --env USER',
    # Its root is the user.
    "podman": "--shm-size 0 --user 0 --group-add keep-groups --security-opt label=disable",
}
_ROCM = "--device /dev/kfd --device /dev/dri --group-add video"
_DOCKER_DEVICES = {
    "nvidia": '--gpus "\\"device=$SKERRY_DEVICES\\""',
    "amd": f"{_ROCM} --env ROCR_VISIBLE_DEVICES=$SKERRY_DEVICES",
    "hygon": f"{_ROCM} --device /dev/mkfd --volume /opt/hyhal:/opt/hyhal:ro"
    " --env HIP_VISIBLE_DEVICES=$SKERRY_DEVICES",
    "ascend": "--env ASCEND_VISIBLE_DEVICES=$SKERRY_DEVICES",  # read by the vendors' own runtimes
    "cambricon": "--env CAMBRICON_VISIBLE_DEVICES=$SKERRY_DEVICES",
}
_DEVICES = {
    "docker": _DOCKER_DEVICES,
    "podman": _DOCKER_DEVICES
    | {"nvidia": """$(echo ",$SKERRY_DEVICES" | sed 's|,| --device nvidia.com/gpu=|g')"""},
    # It shares the host's /dev and variables, and lacks only the driver's libraries.
    "apptainer": dict.fromkeys(VENDORS, "")
    | {
        "nvidia": "--nv",
        "amd": "--rocm",
        "hygon": "$([ ! -d /opt/hyhal ] || echo --bind /opt/hyhal)",
        "ascend": "$([ ! -d /usr/local/Ascend/driver ] || echo --bind /usr/local/Ascend/driver)",
    },
}
# CUDA images ask for all of a host's GPUs, and get them where NVIDIA's runtime is the default.
_NO_DEVICES = dict.fromkeys(_OWN_OPTIONS, "--env NVIDIA_VISIBLE_DEVICES=void") | {"apptainer": ""}


@dataclass(frozen=True)
class Runtime:
    program: str  # its absolute path

    @property
    def name(self) -> str:
        return self.program.rpartition("/")[2]

    @property
    def family(self) -> str:
        return "apptainer" if self.name == "singularity" else self.name

    def script(self, launch: Launch, root: str, image: str) -> str:
        """Runs its arguments in the image, in the work folder, with the wrapper's variables."""
        given = launch.slots[0].devices
        devices = _DEVICES[self.family].get(given.vendor) if given else _NO_DEVICES[self.family]
        if given and devices is None:
            raise RefusedError(f"Skerry cannot give {given.vendor} devices to {self.name}")
        return _WORK_FOLDER + (_APPTAINER if self.family == "apptainer" else _DOCKER).format(
            program=quote(self.program),
            name=quote(launch.name),
            passed=_PASSED % "".join(f"|{name}$" for name in launch.job.port_variables),
            own=_OWN_OPTIONS.get(self.family),
            devices=devices,
            mounts=_mounts(launch, root),
            image=quote(image),
        )

    def settings(self) -> str:
        """For the wrapper. A daemon's container would outlive the process that started it."""
        if self.family == "apptainer":
            return ""
        devices = 'on_gate="$on_gate tell_devices"\n'
        devices += 'tell_devices() { export SKERRY_DEVICES="$devices"; }\n'
        stop = f'{quote(self.program)} stop -t "$grace" "$name.$rank" >/dev/null 2>&1'
        return f"{devices}before_sweep() {{ {stop}; }}\n"


def _mounts(launch: Launch, root: str) -> str:
    """Each at its own path, so that variables mean the same inside."""
    output = launch.paths.get("SKERRY_OUTPUT", "outputs")
    writable = {launch.folder: "", "news": "", output: ""}
    modes = dict.fromkeys(launch.paths.values(), ",readonly") | writable
    words = []
    for path, mode in modes.items():
        full = (path if path.startswith("/") else f"{root}/{path}").replace('"', '""')
        words += ["--mount", f'type=bind,"source={full}","target={full}"{mode}']
    return join(words)
