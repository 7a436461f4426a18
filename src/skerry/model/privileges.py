"""What an applied object may not do: leave its namespace, grant rights, or reach into a node.

For pods this follows Kubernetes' `baseline` standard. It looks at any depth, since other
projects' kinds hold pod specs too.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from skerry.model.manifests import Manifest, Object, Path

# The cluster is asked too, but it may be away.
_CLUSTER_WIDE = {
    *("Namespace", "Node", "PersistentVolume", "StorageClass", "PriorityClass", "RuntimeClass"),
    *("ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "APIService"),
    *("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "IngressClass"),
}
_ADMINS_OWN = {
    **dict.fromkeys(("Role", "RoleBinding"), "it grants rights"),
    **dict.fromkeys(("ResourceQuota", "LimitRange"), "it sets the namespace's limits"),
    **dict.fromkeys(("Endpoints", "EndpointSlice"), "it can lead traffic to other namespaces"),
}
_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"),
    *("NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_SWITCHES = ("privileged", "hostNetwork", "hostPID", "hostIPC", "hostProcess", "hostPort")
_SELINUX_TYPES = ("", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_OF_TEXT = ("data", "stringData", "binaryData", "labels", "annotations", "matchLabels", "selector")
CLUSTER_WIDE = "it is cluster-wide, and Skerry applies only what stays in a namespace"


def check_privileges(manifests: Sequence[Manifest], may_use_accounts: bool) -> None:
    """Without `may_use_accounts`, pods run only as a ServiceAccount that is applied with them."""
    own = [m.body["metadata"]["name"] for m in manifests if m.type == "/ServiceAccount"]
    for manifest in manifests:
        kind = manifest.body["kind"]
        if kind in _CLUSTER_WIDE:
            raise manifest.fault(CLUSTER_WIDE, ("kind",))
        if kind in _ADMINS_OWN:
            raise manifest.fault(f"{_ADMINS_OWN[kind]}, so it is for an admin's kubectl", ("kind",))
        for path, value in _fields(manifest.body, ()):
            if problem := _problem(path, value, None if may_use_accounts else own):
                raise manifest.fault(problem, path)


def _fields(value: Object | list[Any], path: Path) -> Iterator[tuple[Path, Any]]:
    for step, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*path, step), item
        if isinstance(item, dict | list):
            yield from _fields(item, (*path, step))


def _problem(path: Path, value: Any, accounts: Collection[str] | None) -> str:
    above, key = (None, *path)[-2:]
    if above in _OF_TEXT and not isinstance(value, dict | list):
        if above == "labels" and str(key).startswith("skerry/"):
            return "labels that start with skerry/ are Skerry's own"
        is_unconfined = "apparmor.security" in str(key) and value == "unconfined"
        return f"{key} is privileged" if is_unconfined else ""
    if key in ("serviceAccountName", "serviceAccount") and isinstance(value, str):
        if accounts is not None and value not in ("", "default", *accounts):
            return f"the ServiceAccount {value!r} is not among these objects"
    elif _is_privileged(path, value):
        field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        return f"{field[1:]} is privileged, and Skerry applies no such object"
    return ""


def _is_privileged(path: Path, value: Any) -> bool:
    match path:
        case (*_, key) if key in (*_SWITCHES, "externalIPs"):
            return bool(value)
        case (*_, "hostPath"):
            return value is not None
        case (*_, "capabilities", "add", int()):
            return str(value).upper().removeprefix("CAP_") not in _CAPABILITIES
        case (*_, "seccompProfile" | "appArmorProfile", "type"):
            return bool(value == "Unconfined")
        case (*_, "seLinuxOptions", "type"):
            return value not in _SELINUX_TYPES
        case (*_, "procMount"):
            return bool(value == "Unmasked")
        case (*_, "priorityClassName"):
            return str(value).startswith("system-")
        case ("type",):
            return bool(value == "kubernetes.io/service-account-token")
    return False
