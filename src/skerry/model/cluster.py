"""The cluster file."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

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

_KEYS_OF_TYPE = {
    "local": {"nodes"},
    "ssh": {"nodes", "hosts", "ssh_config"},
    "slurm": {"ssh", "ssh_config", "partition", "account", "qos", "sbatch"},
    "kubernetes": {
        *("kubeconfig", "context", "namespace", "volume", "host_path", "default_image"),
        *("node_selector", "tolerations", "pod", "queue", "gang_timeout"),
    },
}


def _host(destination: str) -> str:
    if not destination or destination.startswith("-") or len(destination.split()) != 1:
        raise ValueError(f"{destination!r} is not a host; write it like me@login.example.org")
    return destination


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line of text")
    return text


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
    registry: Line | None = None

    nodes: tuple[DeclaredNode, ...] = ()
    hosts: Annotated[tuple[Host, ...], Listed] = ()
    ssh: Host | None = None
    ssh_config: Text | None = None

    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    sbatch: tuple[Line, ...] = ()

    kubeconfig: Text | None = None
    context: Line | None = None
    namespace: Line | None = None
    volume: Line | None = None
    host_path: Line | None = None
    default_image: Image | None = None
    node_selector: Labels = Field(default_factory=dict)
    tolerations: tuple[dict[str, Any], ...] = ()
    pod: dict[str, Any] = Field(default_factory=dict)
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

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)
