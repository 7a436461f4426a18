"""The JSON Schema accepts what Skerry accepts, as an editor would read the file."""

import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from skerry.model.documents import parse_file
from skerry.model.errors import InvalidError
from skerry.model.job import Job
from tests.driver import PROJECT

COMMITTED = PROJECT / "docs/job.schema.json"
VALIDATOR = Draft202012Validator(json.loads(COMMITTED.read_text()))
VALUES = [
    *("", "null", "7", "'7'", "0.5", "true", "NO", "1e-4", "text", "a, b", "[a, b]", "[1]", "[]"),
    *("{}", "{a: 1}", "{a: null}", "{A: [1, 2]}", "{A: '1, 2'}", "[{A: 1}]", "72h", "8+", "32GiB"),
    *("A100:4", "[H100:4, A100:8]", "{H100:8, A100:8}", "{A100: '4'}", "[{A100: 4}]"),
    *("Random", "USR2", "SERVICE", "/health", "endpoints", "hccl"),
]
PLACES = {
    "Job": "{}",
    "Resources": "resources: {{{}}}",
    "Resume": "resume: {{{}}}",
    "Placement": "placement: {{{}}}",
    "Variant": "per_cluster: {{hpc: {{{}}}}}",
    "Role": "kind: service\nroles: {{a: {{{}}}}}",
}


def faults(text):
    return [
        f.message for job in YAML(typ="safe").load_all(text) for f in VALIDATOR.iter_errors(job)
    ]


def is_accepted(text):
    try:
        return bool(parse_file(Job, text, "job.yaml"))
    except InvalidError:
        return False


def test_the_committed_schema_is_current(skerry):
    Draft202012Validator.check_schema(VALIDATOR.schema)
    assert skerry("schema").stdout == COMMITTED.read_text(), f"skerry schema > {COMMITTED}"


@pytest.mark.parametrize("model", PLACES)
def test_every_key_takes_every_form_that_skerry_takes(model):
    definition = VALIDATOR.schema["$defs"].get(model, VALIDATOR.schema)
    lines = [f"{key}: {value}" for key in definition["properties"] for value in VALUES]
    texts = [PLACES[model].format(line + " ") for line in lines]
    texts = [text if text.startswith("run:") else f"run: x\n{text}" for text in texts]
    accepted = list(filter(is_accepted, texts))
    assert len(accepted) > len(definition["properties"])
    assert {text: found for text in accepted if (found := faults(text))} == {}


@given(st.sampled_from(["num_nodes", "time_limit", "run"]), st.data())
def test_keys_may_be_spelled_as_skerry_allows(key, data):
    spelled = "".join(data.draw(st.sampled_from("_- " if c == "_" else c + c.upper())) for c in key)
    text = f"{spelled}: {'1h' if key == 'time_limit' else 2}\n" + ("" if key == "run" else "run: x")
    assume(is_accepted(text))
    assert not faults(text)


@pytest.mark.parametrize(
    "text",
    [
        "name: no script",
        "run: x\nnum_node: 2",
        "run: x\nnum_nodes: 0",
        "run: x\nnum_nodes: two",
        "run: [x]",
        "run: x\nresources: {gpus: 1}",
        "run: x\nplacement: {strategy: fastest}",
        "run: x\nenvs: {A: [1]}",
    ],
)
def test_mistakes_show_in_the_editor(text):
    assert faults(text) and not is_accepted(text)
