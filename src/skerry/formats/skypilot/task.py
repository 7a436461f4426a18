"""One SkyPilot task as the keys of one job."""

from collections.abc import Mapping
from contextlib import suppress
from shlex import join
from typing import Any

from skerry.formats.skypilot.fields import Field, Outcomes, StoppedError, left_out, stops
from skerry.formats.skypilot.mounts import Mounts
from skerry.formats.skypilot.resources import translate_resources
from skerry.formats.skypilot.scripts import Scripts
from skerry.formats.skypilot.variables import Variables

_CARRIED = {
    *("name", "workdir", "num_nodes", "resources"),
    *("envs", "secrets", "file_mounts", "setup", "run"),
}
_ESTIMATE = left_out("in SkyPilot this is only a size, for estimating the cost of transfers")
_VOLUMES = stops(
    "Skerry attaches no volumes; register the data with `skerry data add NAME --at CLUSTER:PATH` "
    "and read it from `inputs`, and write to $SKERRY_OUTPUT"
)
_OUTCOMES: Outcomes = {
    "inputs": _ESTIMATE,
    "outputs": _ESTIMATE,
    "event_callback": left_out("`skerry wait ID` returns when the job ends"),
    "api_server_access": left_out("there is no SkyPilot server for the job to call"),
    "volumes": _VOLUMES,
    "volume_mounts": _VOLUMES,
    "managed_secrets": stops("list them under `secrets`, and export them where you submit"),
    "service": stops(
        "Skerry gives a service its port; write a `kind: service` file with `health: PATH` and "
        "`replicas: N`, whose `run` listens on $SKERRY_PORT, or remove this to convert a plain job"
    ),
    "pool": stops(
        "Skerry keeps no pool of workers; move `setup` and `resources` into the job that runs "
        "on the pool, and give that job `replicas: N`"
    ),
    "config": lambda field: _config(field),
    "experimental": lambda field: _config(field),
}
# Settings of SkyPilot itself that decide only how machines are found and reached.
_HARMLESS_CONFIG = {
    *("provision_timeout", "managed_instance_group", "active_workspace", "controller"),
    *("custom_metadata", "labels", "ssh_user", "vpc_name", "allowed_contexts", "kueue", "dws"),
}


def translate_task(
    task: Field, overrides: Mapping[str, str], filled: Mapping[str, str]
) -> tuple[dict[str, Any], str | None]:
    """The job, and the name of the bucket that its output stands for."""
    fields = task.settings(_CARRIED, _OUTCOMES)
    job: dict[str, Any] = {}
    scripts, variables = Scripts(fields), Variables(overrides)
    mounts = Mounts(scripts, variables.envs, filled)
    steps = {
        "name": lambda field: job.update(_as_it_is("name", field)),
        "num_nodes": lambda field: job.update(_as_it_is("num_nodes", field)),
        "resources": lambda field: job.update(translate_resources(field)),
        "workdir": lambda field: job.update(_workdir(field, scripts)),
        "envs": variables.add_envs,
        "secrets": variables.add_secrets,
        "file_mounts": mounts.add,
    }
    for key, step in steps.items():
        if key in fields:
            with suppress(StoppedError):
                step(fields[key])
    variables.move_paths(scripts)
    job |= scripts.translate(variables.names())
    if "run" not in fields:
        task.stop("there is no `run`, and a job ends when its script does; add what should run")
    extras = {
        "inputs": mounts.inputs,
        "publish": mounts.publish,
        "envs": variables.envs,
        "secrets": list(variables.secrets),
    }
    return job | {key: value for key, value in extras.items() if value}, mounts.bucket


def _as_it_is(key: str, field: Field) -> dict[str, str]:
    field.require_valid(**{key: field.text()})
    return {key: field.text()}


def _workdir(field: Field, scripts: Scripts) -> dict[str, str]:
    if not isinstance(field.value, dict):
        field.note(
            "paths count from the job file, so save it where you ran `sky`; rename any .skyignore "
            "to .skerryignore, and change the SKYPILOT_* variables that your programs read"
        )
        return _as_it_is("workdir", field)
    git = {key: item.text() for key, item in field.settings({"url", "ref"}, {}).items()}
    if "url" not in git:
        field.stop("give the repository's `url`, or a folder")
    fetch = join(["git", "fetch", "-q", "--depth", "1", "--", git["url"], git.get("ref", "HEAD")])
    scripts.first_lines.append(f"git init -q && {fetch} && git checkout -q FETCH_HEAD || exit")
    field.note("`setup` now fetches this repository, so the nodes need git and a route to it")
    return {}


def _config(field: Field) -> None:
    if field.path.rpartition(".")[2] in _HARMLESS_CONFIG:
        field.note("left out: it concerns only how SkyPilot finds and reaches machines")
    elif isinstance(field.value, dict) and _is_section(field):
        for entry in field.entries().values():
            with suppress(StoppedError):
                _config(entry)
    elif not field.is_empty:
        field.stop(
            "this may change what the job runs in, and Skerry has no such setting; put what the "
            "job needs into its `image` or the cluster's `init`, then remove it"
        )


def _is_section(field: Field) -> bool:
    """`config` holds a section for each cloud, and those hold the settings."""
    return field.path.replace("experimental.config_overrides", "config").count(".") < 2
