"""The cluster file."""

import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from skerry.model.fields import (
    AcceleratorList,
    AnyCase,
    Cpus,
    Duration,
    Labels,
    Listed,
    Name,
    Settings,
    Size,
    Text,
    Variables,
    fault_at,
)
from skerry.model.job import Image
from skerry.model.pods import check_folder, checked_overlay
from skerry.model.yaml_types import typed

_KEYS_OF_TYPE = {
    "local": {"nodes"},
    "ssh": {"nodes", "hosts", "ssh_config"},
    "slurm": {"ssh", "ssh_config", "partition", "account", "qos", "sbatch"},
    "kubernetes": {
        *("kubeconfig", "context", "namespace", "volume", "host_path", "default_image"),
        *("node_selector", "tolerations", "pod", "queue", "gang_timeout"),
    },
}


_SBATCH_KEYS = {"--partition": "partition", "-p": "partition", "--account": "account"} | {
    "-A": "account",
    "--qos": "qos",
    "-q": "qos",
}
_SBATCH_TAKEN = {
    *("--job-name", "-J", "--output", "-o", "--error", "-e", "--chdir", "-D", "--requeue"),
    *("--array", "-a", "--wait", "-W", "--wrap", "--clusters", "-M", "--test-only"),
    *("--nodes", "-N", "--ntasks", "-n", "--ntasks-per-node", "--gpus", "-G", "--gpus-per-node"),
}


def _host(destination: str) -> str:
    if not destination or destination.startswith("-") or len(destination.split()) != 1:
        raise ValueError(f"{destination!r} is not a host; write it like me@login.example.org")
    return destination


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line of text")
    return text


def _registry(address: str) -> str:
    if not re.fullmatch(r"(https?://)?[\w.-]+(:\d+)?(/[a-z0-9._-]+)*/?", address, re.ASCII):
        raise ValueError(f"{address!r} is not a registry; write it like registry.example.org/team")
    return address


def _sbatch_option(line: str) -> str:
    line = line.removeprefix("#SBATCH").strip()
    words = shlex.split(line)
    if not line.startswith("-"):
        raise ValueError(f"{line!r} is not an option; write it like --constraint=ib")
    for word in words:
        option = word.partition("=")[0] if word.startswith("--") else word[:2]
        if key := _SBATCH_KEYS.get(option):
            raise ValueError(f"give {option} as the cluster's `{key}`")
        if option in _SBATCH_TAKEN:
            raise ValueError(f"{option} cannot be set here: it is Skerry's, or the job file's")
    return line


Line = Annotated[Text, Field(min_length=1), AfterValidator(_one_line)]
Host = Annotated[Line, AfterValidator(_host)]


class DeclaredNode(Settings):
    """Taken at its word. What it leaves out, apart from accelerators, is the machine's own."""

    name: Host
    cpus: Cpus | None = None
    memory: Size | None = None
    disk: Size | None = None
    accelerators: AcceleratorList = ()  # all of these
    hccn_conf: Text | None = None


class Limits(Settings):
    time: Duration | None = None
    queued: Annotated[int, Field(ge=1)] | None = None
    storage: Size | None = None
    files: Annotated[int, Field(ge=1)] | None = None


class Cluster(Settings):
    name: Name
    type: Annotated[Literal["local", "ssh", "slurm", "kubernetes"], AnyCase]
    root: Text | None = None
    labels: Labels = Field(default_factory=dict)
    price: Annotated[float, Field(ge=0, le=1e9)] | None = None
    init: Text | None = None
    envs: Variables = Field(default_factory=dict)
    limits: Limits = Field(default_factory=Limits)
    registry: Annotated[Line, AfterValidator(_registry)] | None = None
    hccn_conf: Text | None = None

    # On a team server. An entry is one account at the engine, where jobs can read one another.
    tenants: Annotated[tuple[Name, ...], Listed] = ("default",)
    users: Annotated[tuple[Line, ...], Listed] = ()  # all of those tenants' if left out
    allow_secrets: bool = False  # though it serves more than one user

    nodes: tuple[DeclaredNode, ...] = ()
    hosts: Annotated[tuple[Host, ...], Listed] = ()
    ssh: Host | None = None
    ssh_config: Text | None = None

    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    sbatch: Annotated[tuple[Annotated[Line, AfterValidator(_sbatch_option)], ...], Listed] = ()

    kubeconfig: Text | None = None
    context: Line | None = None
    namespace: Line | None = None
    volume: Line | None = None
    host_path: Line | None = None
    default_image: Image | None = None
    node_selector: Labels = Field(default_factory=dict)
    tolerations: Annotated[tuple[dict[str, Any], ...], BeforeValidator(typed)] = ()
    pod: Annotated[dict[str, Any], BeforeValidator(typed), AfterValidator(checked_overlay)] = Field(
        default_factory=dict
    )
    queue: Line | None = None
    gang_timeout: Duration = 120.0

    @model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        for key in sorted(self.model_fields_set - _KEYS_OF_TYPE[self.type]):
            if owners := [kind for kind, keys in _KEYS_OF_TYPE.items() if key in keys]:
                raise fault_at(key, f"{key!r} is for {' and '.join(owners)} clusters only")
        if self.type == "ssh" and not (self.hosts or self.nodes):
            raise fault_at("type", "an ssh cluster needs hosts, such as hosts: [a1, a2]")
        if self.type == "kubernetes" and bool(self.volume) == bool(self.host_path):
            raise fault_at("type", "give a kubernetes cluster either a volume or a host_path")
        if self.type == "kubernetes":
            check_folder(self.host_path, self.root)
        for key, names in (("hosts", self.hosts), ("nodes", [node.name for node in self.nodes])):
            if len(set(names)) < len(names):
                raise fault_at(key, f"two {key} have the same name")
        return self

    def is_same_place(self, other: "Cluster") -> bool:
        """Whether jobs and files at this one are found at the other too."""
        keys = ("type", "root", "ssh", "context", "namespace", "volume", "host_path")
        keeps_hosts = set(self.host_names) <= set(other.host_names)
        return keeps_hosts and all(getattr(self, key) == getattr(other, key) for key in keys)

    @property
    def host_names(self) -> list[str]:
        declared = [node.name for node in self.nodes] if self.type == "ssh" else []
        return list(dict.fromkeys([*self.hosts, *declared]))

    def root_at(self, host: str = "") -> str:
        """Hosts often share their home folders, so by default each gets a folder of its own."""
        return self.root or f"~/.skerry-sites/{self.name}/{host}".rstrip("/")

    @property
    def registry_path(self) -> str:
        return (self.registry or "").rpartition("://")[2].rstrip("/")

    @property
    def plain_registry(self) -> str | None:
        """The host of its registry, if that speaks plain HTTP."""
        is_plain = self.registry and self.registry.startswith("http://")
        return self.registry_path.partition("/")[0] if is_plain else None

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)
