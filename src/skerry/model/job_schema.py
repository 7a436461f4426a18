"""The job file's JSON Schema, made from the model.

An editor types YAML's scalars and Skerry reads them as text, so `name: 7` and `retries: "2"` have
to pass here too.
"""

import re
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema as core

from skerry.model.fields import AnyCase, Listed, Switch
from skerry.model.job import Job

Schema = dict[str, Any]

_TEXT = ["string", "number", "boolean"]
_HELP = {
    "accelerators": "A100:4, gpu:4, npu:8, or a list of which any one will do.",
    "after": "What must come first: jobs that have to succeed, or a role's healthy peers.",
    "assign": "Replicas by cluster. No strategy runs.",
    "before": "How long before a stop the signal comes, such as 10m.",
    "clusters": "Use only these clusters.",
    "cpus": "CPUs on each node.",
    "disk": "Disk space on each node. A bare number is GiB.",
    "entry": "Clients connect to this role.",
    "envs": "Variables, which reach the job as they are typed.",
    "health": "A path that answers over HTTP once an instance is well, such as /health.",
    "health_timeout": "How long an instance may fail its health check before it is restarted.",
    "idle_timeout": "An allocation ends when nobody has used it for this long.",
    "image": "The container image to run in.",
    "inputs": "Read-only at $SKERRY_INPUT_<NAME>: ./path, dataset:NAME, s3://, hf:// or job:NAME.",
    "instances": "How many copies of this role run.",
    "kind": "A job runs to its end, a service until it is cancelled.",
    "labels": "Use only clusters that have these labels.",
    "max_parallel": "How many replicas may run at once.",
    "memory": "Memory on each node. A bare number is GiB.",
    "name": "What to call the job.",
    "num_nodes": "How many nodes start together. `run` starts once on each.",
    "per_cluster": "What differs on one cluster, by that cluster's name.",
    "placement": "Which clusters it may use, and how one is chosen.",
    "ports": "Names of further ports: kv gives $SKERRY_PORT_KV.",
    "prepare": "A script that runs once at each site, with no accelerator, into $SKERRY_PREPARED.",
    "priority": "A higher one goes first.",
    "publish": "The output becomes this dataset, or goes to this s3:// address.",
    "rank_table": "The format of a service's Ascend rank tables.",
    "replicas": "How many independent copies run.",
    "resources": "What it needs on each node.",
    "restart_on": "endpoints: restart it when its peers' addresses change.",
    "resume": "It may be stopped, and goes on from $SKERRY_OUTPUT.",
    "retries": "Further attempts after its own failures. A lost node costs none.",
    "retry_unreachable_after": "Start it again elsewhere once its cluster is silent for this long.",
    "roles": "The parts of a service, by name.",
    "run": "The script. What it writes to $SKERRY_OUTPUT comes back.",
    "secrets": "Variables whose values come from the submitter's environment.",
    "setup": "A script that runs on each node first. `run` inherits its environment.",
    "signal": "What tells the job to write its checkpoint.",
    "start_timeout": "How long an instance may take to become healthy.",
    "strategy": "How a cluster is chosen, and how replicas are divided.",
    "sweep": "One replica for each setting: a grid such as {LR: [1e-3, 1e-4]}, or a list.",
    "time_limit": "The longest that it may run, such as 72h.",
    "weights": "Each cluster's share, for strategy: weighted.",
    "workdir": "The folder to run in a copy of, relative to this file.",
}


def job_schema() -> Schema:
    schema = Job.model_json_schema(schema_generator=_AsTyped)
    # Keys in another case are Skerry's to judge: they may be the one that is asked for here.
    has_script: list[Schema] = [{"required": [key]} for key in ("run", "roles", "kind")]
    has_script.append({"not": {"propertyNames": {"pattern": "^[a-z_]+$"}}})
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Skerry job file"}
    return head | schema | {"description": "One job for `skerry run`.", "anyOf": has_script}


class _AsTyped(GenerateJsonSchema):
    def str_schema(self, schema: core.StringSchema) -> Schema:
        return super().str_schema(schema) | {"type": _TEXT}

    def int_schema(self, schema: core.IntSchema) -> Schema:
        return super().int_schema(schema) | _or_quoted("integer", r"^\s*[-+]?[0-9_]+(\.0*)?\s*$")

    def float_schema(self, schema: core.FloatSchema) -> Schema:
        return super().float_schema(schema) | _or_quoted("number", r"^\s*[-+]?[0-9_.eE+-]+\s*$")

    def bool_schema(self, schema: core.BoolSchema) -> Schema:
        return {"type": ["boolean", "string", "integer"]}

    def dict_schema(self, schema: core.DictSchema) -> Schema:
        values = self.generate_inner(schema["values_schema"])
        if any(one.get("type") == _TEXT for one in values.get("anyOf", [values])):
            values = _or_empty(values)  # `A: null` reaches the job as that word
        return {"type": "object", "additionalProperties": values}

    def nullable_schema(self, schema: core.NullableSchema) -> Schema:
        return self.generate_inner(schema["schema"])  # any key may be left empty

    def function_before_schema(self, schema: core.BeforeValidatorFunctionSchema) -> Schema:
        inner, function = super().function_before_schema(schema), schema["function"]["function"]
        if function is Listed.func:
            return {"anyOf": [inner, {"type": _TEXT}]}
        if function is Switch.func:
            quoted = {"type": "string", "pattern": _any_case("true", "false")}
            return {"anyOf": [inner, {"type": "boolean"}, quoted]}
        if function is AnyCase.func:
            words = inner.get("enum") or [inner["const"]]
            return {"anyOf": [{"enum": words}, {"type": "string", "pattern": _any_case(*words)}]}
        return inner

    def function_plain_schema(self, schema: core.PlainValidatorFunctionSchema) -> Schema:
        """Sizes, durations and accelerators, which have parsers of their own."""
        forms = super().function_plain_schema(schema).get("anyOf", ())
        nested = [form["type"] for form in forms if form["type"] in ("array", "object")]
        return {"type": [*_TEXT, *nested]}

    def default_schema(self, schema: core.WithDefaultSchema) -> Schema:
        inner, default = self.generate_inner(schema["schema"]), schema.get("default")
        return inner | ({"default": default} if default and isinstance(default, int | str) else {})

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core.ModelSchema) -> Schema:
        model = super().model_schema(schema)
        keys = {key: _or_empty(value) for key, value in model["properties"].items()}
        return {
            "type": "object",
            "properties": {
                key: ({"description": _HELP[key]} if key in _HELP else {}) | value
                for key, value in keys.items()
            },
            "patternProperties": {_any_case(*keys): {}},  # Skerry reads `Num-Nodes` too
            "additionalProperties": False,
        }


def _or_quoted(kind: str, pattern: str) -> Schema:
    return {"type": [kind, "string"], "pattern": pattern}


def _or_empty(schema: Schema) -> Schema:
    if "type" in schema and "enum" not in schema:
        kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        return schema | {"type": [*kinds, "null"]}
    outer = {key: schema.pop(key) for key in ("default",) if key in schema}
    return outer | {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]}


def _any_case(*words: str) -> str:
    """JSON Schema's patterns have no flag for it."""
    patterns = [re.sub("[a-z]", lambda m: f"[{m[0]}{m[0].upper()}]", word) for word in words]
    return f"^({'|'.join(patterns).replace('_', '[-_ ]')})$"
