"""Images at sites that are plain hosts: which runtime each has, pulling, and launching."""

import hashlib
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from shlex import join, quote

from skerry.engines import wrapper
from skerry.engines.containers import Runtime
from skerry.engines.engine import Launch, RefusedError
from skerry.engines.init import after_init
from skerry.model.cluster import Cluster
from skerry.model.images import Reference
from skerry.sites.site import Site

RUNTIME_HOLDS_FOR = 60.0

# Docker's client alone is common, and so is a daemon that the user may not use.
_FIND_RUNTIME = """\
command -v apptainer || command -v singularity || command -v podman || {
    [ -n "$DOCKER_HOST" ] || [ -w /var/run/docker.sock ] || [ -w "$XDG_RUNTIME_DIR/docker.sock" ] &&
        command -v docker
} || true"""
# Its cache would fill the home's quota with a second copy.
_TO_FILE = """\
mkdir -p {folder} && draft=$(mktemp -d "$PWD/{folder}/draft.XXXXXX") || exit
export APPTAINER_CACHEDIR="$draft" SINGULARITY_CACHEDIR="$draft"
{make} >&2 && mv -f "$draft/image" {folder}/image
status=$?; rm -rf "$draft"; exit $status"""
_SAVE = """\
{pull} >&2 && id=$({program} image inspect --format '{{{{.Id}}}}' {reference}) &&
    echo "$id" >{folder}/id && {program} save --output "$draft/image" "$id\""""


class Images:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._runtimes: dict[Site, tuple[float, Runtime | None]] = {}
        self._pulling: dict[Site, threading.Lock] = defaultdict(threading.Lock)

    def runtime(self, site: Site) -> Runtime | None:
        found_at, runtime = self._runtimes.get(site, (None, None))
        if found_at is None or time.monotonic() - found_at > RUNTIME_HOLDS_FOR:
            said = site.run(after_init(self._cluster.init, _FIND_RUNTIME)).splitlines()
            known = ("/apptainer", "/singularity", "/podman", "/docker")
            runtime = next((Runtime(line) for line in said if line.endswith(known)), None)
            self._runtimes[site] = time.monotonic(), runtime
        return runtime

    def runtime_name(self, site: Site) -> str:
        return runtime.name if (runtime := self.runtime(site)) else ""

    def has(self, site: Site, reference: str) -> bool:
        runtime = self._needed_runtime(site)
        if self._keeps_a_file(runtime):
            folder = folder_of_image(reference)  # its date tells `data gc` of the last use
            return bool(site.run(f"[ ! -s {folder}/image ] || {{ touch -c {folder}; echo yes; }}"))
        inspect = join([runtime.program, "image", "inspect", reference])
        script = f"! {inspect} >/dev/null 2>&1 || echo yes"
        return bool(site.run(after_init(self._cluster.init, script)))

    def load(self, site: Site, reference: str) -> None:
        """A tag is pulled every time, as it may have moved."""
        image, runtime = Reference.parse(reference), self._needed_runtime(site)
        if image.digest and self.has(site, reference):
            return
        is_plain = image.registry == self._cluster.plain_registry
        program, name, folder = quote(runtime.program), quote(reference), folder_of_image(reference)
        if runtime.family == "apptainer":
            script = (
                f'{program} --quiet pull{" --no-https" * is_plain} "$draft/image" docker://{name}'
            )
        else:
            plain = " --tls-verify=false" * (is_plain and runtime.family == "podman")
            script = f"{program} pull --quiet{plain} {name}"
            if self._keeps_a_file(runtime):
                script = _SAVE.format(pull=script, program=program, reference=name, folder=folder)
        if self._keeps_a_file(runtime):
            script = _TO_FILE.format(folder=folder, make=script)
        with self._pulling[site]:  # one at a time, which leaves the site's other streams free
            b"".join(site.stream(after_init(self._cluster.init, script)))

    def write(
        self, site: Site, launch: Launch, settings: str, more: Mapping[str, str] = {}
    ) -> None:
        """The wrapper's files, for a job with an image or without."""
        if not launch.job.image:
            return wrapper.write(site, launch, self._cluster, settings, more=more)
        runtime, image = self._needed_runtime(site), launch.image or launch.job.image
        if self._keeps_a_file(runtime):
            image = f"{site.root}/{folder_of_image(image)}/image"
            launch = replace(launch, still_there=(*launch.still_there, f"[ -s {quote(image)} ]"))
        variables = {name: value for name, value in launch.variables.items() if name != "PATH"}
        return wrapper.write(
            site,
            replace(launch, variables=variables),  # the image has a PATH of its own
            self._cluster,
            settings + runtime.settings(),
            container=f"exec /bin/sh {quote(f'{site.root}/{launch.folder}/container')}",
            more={"container": runtime.script(launch, site.root, image), **more},
        )

    def _keeps_a_file(self, runtime: Runtime) -> bool:
        """What podman or docker pulls at a login node, compute nodes lack and may not reach."""
        return runtime.family == "apptainer" or self._cluster.type == "slurm"

    def _needed_runtime(self, site: Site) -> Runtime:
        if runtime := self.runtime(site):
            return runtime
        raise RefusedError(f"{site.name} has no apptainer, podman or docker to run images with")


def folder_of_image(reference: str) -> str:
    name = Reference.parse(reference).digest or reference
    return f"images/{hashlib.sha256(name.encode()).hexdigest()[:32]}"
