"""What a Kubernetes cluster's entry says of its pods: where their folder is, and the overlay."""

import posixpath
from typing import Any

from skerry.model.fields import fault_at

CONTAINER = "main"
VOLUME_MOUNT = "/volume"

# What Skerry itself reads of an overlay. Kubernetes checks the rest.
_TERMS = {"nodeSelectorTerms": [{"matchExpressions": [dict], "matchFields": [dict]}]}
_SPEC = {
    **dict.fromkeys(("containers", "volumes", "tolerations"), [dict]),  # noqa: RUF024
    "nodeSelector": dict,
    "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": _TERMS}},
}
_OVERLAY = {"metadata": {"labels": dict, "annotations": dict}, "spec": _SPEC, **_SPEC}


def mount_of(host_path: str | None) -> str:
    """Where pods see the shared file system: a host's path is the same inside as outside."""
    return posixpath.normpath(host_path or VOLUME_MOUNT)


def root_of(host_path: str | None, root: str | None) -> str:
    return posixpath.normpath(posixpath.join(mount_of(host_path), root or "skerry"))


def check_folder(host_path: str | None, root: str | None) -> None:
    mount = mount_of(host_path)
    if not mount.startswith("/") or not mount.strip("/"):
        raise fault_at("host_path", "host_path is a folder's full path, such as /mnt/shared")
    if not f"{root_of(host_path, root)}/".startswith(f"{mount}/") or (root or "").startswith("~"):
        raise fault_at("root", f"pods share only {mount}, so the root must be a folder in it")


def checked_overlay(overlay: dict[str, Any]) -> dict[str, Any]:
    check_shape(overlay, _OVERLAY)
    for spec in (overlay, overlay.get("spec") or {}):
        for container in spec.get("containers") or ():
            taken = sorted({"command", "args", "image"} & container.keys())
            if taken and container.get("name", CONTAINER) == CONTAINER:
                raise ValueError(f"the {taken[0]} of a job's own container comes from the job")
    return overlay


def check_shape(value: Any, shape: Any, path: str = "") -> None:
    """`shape` is a type, a list of one shape, or a mapping of optional keys to shapes."""
    kind: Any = shape if isinstance(shape, type) else type(shape)
    if type(value) is not kind:
        noun = {dict: "a mapping", list: "a list", str: "text", int: "a whole number"}[kind]
        raise ValueError(f"{path.lstrip('.')} must be {noun}".lstrip())
    if isinstance(shape, list):
        for index, item in enumerate(value):
            check_shape(item, shape[0], f"{path}[{index}]")
    elif isinstance(shape, dict):
        for key in (key for key in shape if value.get(key) is not None):
            check_shape(value[key], shape[key], f"{path}.{key}")
