"""The job file."""

import re
from itertools import product
from math import prod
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
    VariableName,
    Variables,
    VariableValue,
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


Inputs = dict[Annotated[str, AfterValidator(_input_name)], Annotated[Text, Field(min_length=1)]]
Image = Annotated[str, AfterValidator(_image)]
Script = Annotated[Text, AfterValidator(_script)]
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


class Variant(Settings):
    """What a job may do differently on one cluster."""

    workdir: Text | None = None
    image: Image | None = None
    num_nodes: NodeCount = 1
    resources: Resources = Field(default_factory=Resources)
    inputs: Inputs = Field(default_factory=dict)
    envs: Variables = Field(default_factory=dict)
    secrets: Annotated[tuple[VariableName, ...], Listed] = ()
    prepare: Text | None = None
    setup: Text | None = None
    run: Script | None = None

    @model_validator(mode="after")
    def _variables_do_not_clash(self) -> Self:
        if both := [name for name in self.secrets if name in self.envs]:
            raise fault_at("secrets", f"{both[0]} is in both envs and secrets")
        if len({input_variable(name) for name in self.inputs}) < len(self.inputs):
            raise fault_at("inputs", "two inputs have names that differ only in case, - or _")
        return self


class Job(Variant):
    """One job, with the keys of the job file: `Job(run="python train.py")`."""

    run: Script
    name: Annotated[Text, Field(min_length=1, max_length=200)] | None = None
    per_cluster: dict[Name, Variant] = Field(default_factory=dict)
    time_limit: Duration | None = None
    resume: Resume | None = None
    retries: Annotated[int, Field(ge=0, le=1000)] = 0
    retry_unreachable_after: Duration | None = None
    priority: Annotated[int, Field(ge=-1000, le=1000)] = 0
    replicas: Count = 1
    sweep: Grid | list[Variables] | None = None
    max_parallel: Count | None = None
    after: Annotated[tuple[Text, ...], Listed] = ()
    publish: Text | None = None
    placement: Placement = Field(default_factory=Placement)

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
        if cluster not in self.per_cluster:
            return self
        changes = _given(self.per_cluster[cluster])
        for key, value in changes.items():
            if isinstance(value, dict):
                changes[key] = getattr(self, key) | value
            elif isinstance(value, Resources):
                changes[key] = self.resources.model_copy(update=_given(value))
        return self.model_copy(update=changes)

    def variants(self) -> list["Job"]:
        return [self, *map(self.on, self.per_cluster)]

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)


def _given(settings: Settings) -> dict[str, Any]:
    return {key: getattr(settings, key) for key in settings.model_fields_set}
