"""The job file."""

import re
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, model_validator

from skerry.model.fields import (
    AcceleratorList,
    AnyCase,
    Cpus,
    Duration,
    Labels,
    Listed,
    Name,
    OrPath,
    Settings,
    Size,
    Switch,
    Text,
    VariableName,
    Variables,
    VariableValue,
    did_you_mean,
    fault_at,
)
from skerry.model.limits import MAX_NODES, MAX_REPLICAS
from skerry.model.room import Request
from skerry.model.sources import input_variable

Strategy = Literal[
    "soonest", "headroom", "locality", "cheapest", "capacity", "weighted", "replicate", "random"
]

_ADVICE = {
    "env": "did you mean 'envs'?",
    "command": "the script goes under 'run'",
    "file_mounts": "name files under 'inputs'; `skerry convert` translates a SkyPilot task",
    "gpus": "ask for them with resources: {accelerators: gpu:N}",
    "nodes": "did you mean 'num_nodes'?",
    "output": "whatever the job writes to $SKERRY_OUTPUT comes back",
    "outputs": "whatever the job writes to $SKERRY_OUTPUT comes back",
}


_KINDS_WITH = {
    **dict.fromkeys(("health", "ports", "start_timeout", "health_timeout"), ("service",)),
    **dict.fromkeys(("roles", "rank_table"), ("service",)),
    **dict.fromkeys(("resume", "sweep", "max_parallel", "publish"), ("job",)),
    **dict.fromkeys(("replicas", "retries"), ("job", "service")),
    "idle_timeout": ("allocation",),
}
MAX_INSTANCES = 1000  # of one role

Merged = TypeVar("Merged", bound="Variant")


def _health_path(path: str) -> str:
    if not re.fullmatch(r"/[!-~]{0,1000}", path):
        raise ValueError(f"{path!r} is not a path to ask over HTTP; write it like /health")
    return path


def _port_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,31}", name):
        raise ValueError(f"{name!r} cannot name a port: Skerry picks the number, so write [kv]")
    return name


def _input_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,63}", name):
        raise ValueError(f"{name!r} cannot name an input: use letters, digits, '_' and '-'")
    return name


def _image(reference: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.\-/:@+]{0,511}", reference, re.ASCII):
        raise ValueError(f"{reference!r} is not an image; write it like registry.example.org/a:1")
    return reference


def _script(text: str) -> str:
    if not text.strip():
        raise ValueError("the script is empty")
    return text


Source = Annotated[Text, Field(min_length=1), OrPath]
Inputs = dict[Annotated[str, AfterValidator(_input_name)], Source]
Image = Annotated[str, AfterValidator(_image)]
Script = Annotated[Text, AfterValidator(_script)]
PortName = Annotated[str, AfterValidator(_port_name)]
Count = Annotated[int, Field(ge=1, le=MAX_REPLICAS)]
NodeCount = Annotated[int, Field(ge=1, le=MAX_NODES)]
Grid = dict[VariableName, Annotated[list[VariableValue], Field(min_length=1), Listed]]


class Resources(Settings):
    """For each node."""

    cpus: Cpus | None = None
    memory: Size | None = None
    disk: Size | None = None
    accelerators: AcceleratorList = ()

    def request(self) -> Request:
        millicpus = round((self.cpus or 1) * 1000)
        return Request(millicpus, self.memory or 0, self.disk or 0, self.accelerators)


class Resume(Settings):
    signal: Literal["USR1", "USR2", "TERM", "INT", "HUP"] = "USR1"
    before: Duration = 600.0


class Placement(Settings):
    clusters: Annotated[tuple[Name, ...], Listed] = ()
    labels: Labels = Field(default_factory=dict)
    strategy: Annotated[Strategy, AnyCase] = "soonest"
    weights: dict[Name, Annotated[float, Field(ge=0, le=1e9)]] = Field(default_factory=dict)
    assign: dict[Name, Annotated[int, Field(ge=0, le=MAX_REPLICAS)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _weights_go_with_weighted(self) -> Self:
        if self.strategy == "weighted" and not any(self.weights.values()):
            raise fault_at("strategy", "'weighted' needs weights, such as {hpc: 3, cloud: 2}")
        if self.weights and self.strategy != "weighted":
            raise fault_at("weights", "weights count only with strategy: weighted")
        return self


# Jobs that leave these out share one of each, as a server holds a hundred thousand jobs.
_plain_resources = cache(lambda: Resources())
_any_placement = cache(lambda: Placement())


class Variant(Settings):
    """What a job may do differently on one cluster."""

    workdir: Annotated[Text, OrPath] | None = None
    image: Image | None = None
    num_nodes: NodeCount = 1
    resources: Resources = Field(default_factory=_plain_resources)
    inputs: Inputs = Field(default_factory=dict)
    envs: Variables = Field(default_factory=dict)
    secrets: Annotated[tuple[VariableName, ...], Listed] = ()
    prepare: Text | None = None
    setup: Text | None = None
    run: Script | None = None


class Serving(Settings):
    """What an instance of a service is given, and how it is watched."""

    health: Annotated[Text, AfterValidator(_health_path)] | None = None
    ports: Annotated[tuple[PortName, ...], Field(max_length=32), Listed] = ()
    start_timeout: Duration = 1800.0
    health_timeout: Duration = 60.0


class Role(Serving):
    """What it leaves out is the service's."""

    instances: Annotated[int, Field(ge=1, le=MAX_INSTANCES)] = 1
    image: Image | None = None
    num_nodes: NodeCount = 1
    resources: Resources = Field(default_factory=_plain_resources)
    envs: Variables = Field(default_factory=dict)
    setup: Text | None = None
    run: Script | None = None
    after: Annotated[tuple[Name, ...], Listed] = ()
    entry: bool = False
    restart_on: Annotated[Literal["endpoints"], AnyCase] | None = None


class Job(Variant, Serving):
    """One job, with the keys of the job file: `Job(run="python train.py")`."""

    run: Script = ""  # required, unless every role has its own
    kind: Annotated[Literal["job", "service", "allocation"], AnyCase] = "job"
    name: Annotated[Text, Field(min_length=1, max_length=200)] | None = None
    per_cluster: dict[Name, Variant] = Field(default_factory=dict)
    time_limit: Duration | None = None
    resume: Annotated[Resume | None, Switch] = None
    retries: Annotated[int, Field(ge=0, le=1000)] = 0
    retry_unreachable_after: Duration | None = None
    priority: Annotated[int, Field(ge=-1000, le=1000)] = 0
    replicas: Count = 1
    sweep: Grid | list[Variables] | None = None
    max_parallel: Count | None = None
    after: Annotated[tuple[Text, ...], Listed] = ()
    publish: Text | None = None
    placement: Placement = Field(default_factory=_any_placement)
    roles: Annotated[dict[Name, Role], Field(max_length=64)] = Field(default_factory=dict)
    rank_table: Annotated[Literal["hccl", "modelarts-a2", "modelarts-a3"], AnyCase] = "hccl"
    idle_timeout: Duration = 1800.0

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        for key in sorted(self.model_fields_set):
            if self.kind not in (kinds := _KINDS_WITH.get(key, [self.kind])):
                raise fault_at(key, f"{key!r} is for kind: {' or '.join(kinds)}")
        if not (self.run or self.roles or self.kind == "allocation"):
            raise fault_at("run", "'run' is required")
        return self

    @model_validator(mode="after")
    def _roles_can_start(self) -> Self:
        if not self.roles:
            return self
        for name, role in self.roles.items():
            if not (role.run or self.run):
                raise fault_at("roles", f"the role {name!r} needs a 'run'")
            if unknown := [other for other in role.after if other not in self.roles]:
                hint = did_you_mean(unknown[0], self.roles)
                raise fault_at("roles", f"{name!r} is after {unknown[0]!r}, which is no role{hint}")
        if sum(role.entry for role in self.roles.values()) > 1:
            raise fault_at("roles", "only one role can be the entry")
        if self.replicas * len(self.members()) > MAX_REPLICAS:
            raise fault_at("roles", f"a service has at most {MAX_REPLICAS:,} instances")
        try:
            TopologicalSorter({name: role.after for name, role in self.roles.items()}).prepare()
        except CycleError as error:
            cycle = " > ".join(error.args[1])
            raise fault_at("roles", f"these roles wait for one another: {cycle}") from None
        return self

    @model_validator(mode="after")
    def _variables_do_not_clash(self) -> Self:
        for job in (*self.variants(), *map(self.as_role, self.roles)):
            if both := [name for name in job.secrets if name in job.envs]:
                raise fault_at("secrets", f"{both[0]} is in both envs and secrets")
            if len({input_variable(name) for name in job.inputs}) < len(job.inputs):
                raise fault_at("inputs", "two inputs have names that differ only in case, - or _")
        return self

    @model_validator(mode="after")
    def _replicas_add_up(self) -> Self:
        if self.sweep is not None:
            if self.replicas != 1:
                raise fault_at("sweep", "give either replicas or sweep")
            if not self.sweep or self.num_replicas > MAX_REPLICAS:
                raise fault_at("sweep", f"a sweep has 1 to {MAX_REPLICAS:,} settings")
        assigned = sum(self.placement.assign.values())
        if self.placement.assign and assigned != self.num_replicas:
            problem = f"assign places {assigned} replicas, and the job has {self.num_replicas}"
            raise fault_at("placement", problem)
        return self

    @classmethod
    def _advice(cls, key: str) -> str:
        if key in Resources.__pydantic_fields__:
            return "; it belongs under 'resources'"
        return f"; {_ADVICE[key]}" if key in _ADVICE else super()._advice(key)

    @property
    def num_replicas(self) -> int:
        if isinstance(self.sweep, dict):
            return prod(map(len, self.sweep.values()))
        return len(self.sweep) if self.sweep else self.replicas

    def settings(self) -> list[dict[str, str]]:
        """Each replica's own variables. In a grid the last name varies fastest."""
        if isinstance(self.sweep, dict):
            return [
                dict(zip(self.sweep, row, strict=True)) for row in product(*self.sweep.values())
            ]
        return self.sweep or [{}] * self.replicas

    def on(self, cluster: str) -> "Job":
        """The job as it runs there: mappings are merged key by key, and the rest is replaced."""
        variant = self.per_cluster.get(cluster)
        return _merged(self, _given(variant)) if variant else self

    @property
    def cast(self) -> dict[str, Role]:
        """A service's roles. One that names none has a single role, its entry."""
        return self.roles or ({"main": Role(entry=True)} if self.kind == "service" else {})

    def members(self) -> list[tuple[str, int]]:
        """The role and the number of each instance of one replica. A job has one, with no role."""
        members = [(name, n) for name, role in self.cast.items() for n in range(role.instances)]
        return members or [("", 0)]

    def as_role(self, name: str) -> "Job":
        """The job that an instance of the role runs. The role outranks `per_cluster` too."""
        if name not in self.roles:
            return self
        given = _given(self.roles[name])
        varied = {key: given[key] for key in given if key in Variant.__pydantic_fields__}
        serving = {key: given[key] for key in given if key in Serving.__pydantic_fields__}
        special = {cluster: _merged(one, varied) for cluster, one in self.per_cluster.items()}
        return _merged(self, varied | serving).model_copy(update={"per_cluster": special})

    @property
    def port_variables(self) -> list[str]:
        named = [f"SKERRY_PORT_{name.upper()}" for name in self.ports]
        return ["SKERRY_PORT", *named] if self.kind == "service" else []

    def variants(self) -> list["Job"]:
        return [self, *map(self.on, self.per_cluster)]

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)


def _merged(base: Merged, changes: dict[str, Any]) -> Merged:
    merged = dict(changes)
    for key, value in changes.items():
        if isinstance(value, dict):
            merged[key] = getattr(base, key) | value
        elif isinstance(value, Resources):
            merged[key] = base.resources.model_copy(update=_given(value))
    return base.model_copy(update=merged)


def _given(settings: Settings) -> dict[str, Any]:
    return {key: getattr(settings, key) for key in settings.model_fields_set}
