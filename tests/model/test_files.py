"""Job and cluster files: as people type them, and as nobody should."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skerry.model.cluster import Cluster
from skerry.model.documents import parse_file
from skerry.model.errors import InvalidError
from skerry.model.job import Job
from skerry.model.units import GIB, format_duration, parse_duration, parse_size

CLEAN = """\
name: train
num_nodes: 2
resources:
  cpus: 8
  memory: 32GiB
  accelerators: A100:4
secrets: [A, B]
time_limit: 90m
run: |
  echo one
  echo two
"""


def job(text):
    ((parsed, _),) = parse_file(Job, text, "job.yaml")
    return parsed


def refusal(text, model=Job):
    with pytest.raises(InvalidError) as raised:
        parse_file(model, text, "job.yaml")
    return str(raised.value)


@pytest.mark.parametrize(
    "old, new",
    [
        ("\n", "\r\n"),
        ("name:", "\ufeffname:"),
        ("name:", "# a title\n\n---\n\nname:"),
        ("two\n", "two\n---\n"),
        ("num_nodes", "Num-Nodes"),
        ("cpus: 8", 'CPUs: "8+"'),
        ("32GiB", "32"),
        ("32GiB", "32 gib"),
        ("A100:4", "{A100: 4}"),
        ("[A, B]", "A, B"),
        ("90m", "1:30:00"),
        ("90m", "1 hour 30 min"),
        ("name: train", "name: train\nimage:"),
    ],
)
def test_other_ways_to_type_it_give_the_same_job(old, new):
    assert job(CLEAN.replace(old, new)) == job(CLEAN)


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "job.yaml: there is no job in this file"),
        ("name: a", "job.yaml:1: 'run' is required"),
        ("run: a\nresorces: {}", "job.yaml:2: unknown key 'resorces'; did you mean 'resources'?"),
        ("run: a\ncpus: 2", "job.yaml:2: unknown key 'cpus'; it belongs under 'resources'"),
        ("run: a\nresources:\n  memory: lots", "job.yaml:3: resources.memory: 'lots' is not a"),
        ("run: a\ntime_limit: 30", "job.yaml:2: time_limit: '30' is not a duration"),
        ("run: a\nrun: b", "job.yaml:2: 'run' was already set on line 1"),
        ("run: a\nenvs:\n\tA: b", "job.yaml:3: YAML is indented with spaces"),
        ("run: a\nenvs:\n  A:", "job.yaml:3: envs.A: has no value"),
        ("run: a\nenvs: {A B: 1}", "job.yaml:2: envs.A B: 'A B' is not a variable's name"),
        ("run: a\nenvs:\n\xa0\xa0name: b", "job.yaml:3: this line has a no-break space"),
        ("run:\xa0a", "job.yaml:1: this line has a no-break space"),
        ("```yaml\nrun: a\n```", "job.yaml:1: remove the ``` lines"),
        ('// a note\n{"run": "a"}', "remove the // line"),
        ('name: a\nrun: "\\ud800"', "job.yaml:2: it holds text that is not valid Unicode"),
        ("run: a\nsecrets: [A]\nper_cluster: {c: {envs: {A: b}}}", ":2: A is in both envs and"),
        ("run: echo a: b", "job.yaml:1: unexpected ': '"),
        ("run: a\n---\nrun: b\nretries: -1", "job.yaml:4: retries: must be at least 0"),
        ("run: a\nplacement: {strategy: sonest}", "did you mean 'soonest'?"),
        ("run: a\nhealth: /", "job.yaml:2: 'health' is for kind: service"),
        ("kind: service\nrun: a\nsweep: {A: [1]}", "job.yaml:3: 'sweep' is for kind: job"),
        ("kind: service\nroles: {a: {after: b}}", "job.yaml:2: the role 'a' needs a 'run'"),
        ("kind: service\nrun: x\nroles: {a: {after: a}}", "wait for one another: a > a"),
        ("kind: service\nrun: x\nports: [8000]", "Skerry picks the number"),
    ],
)
def test_a_fault_is_named_with_its_line(text, message):
    assert message in refusal(text)


def test_a_key_of_another_type_of_cluster_is_refused():
    text = "name: a\ntype: local\npartition: gpu"
    assert refusal(text, Cluster) == "job.yaml:3: 'partition' is for slurm clusters only"


def test_files_past_the_limits_are_refused():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]" for n in range(1, 12)]
    assert "with aliases expanded" in refusal("\n".join(["l0: &l0 x", *levels]))
    assert "levels deep" in refusal("run: " + "[" * 2000)
    assert "larger than the limit" in refusal("run: " + "x" * 2**20)
    grid = {f"V{n}": list(range(10)) for n in range(30)}
    assert "a sweep has 1 to" in refusal(json.dumps({"run": "x", "sweep": grid}))


def test_a_role_outranks_the_cluster_and_the_cluster_the_service():
    service = job(
        """
        kind: service
        run: serve
        envs: {A: service, B: service, C: service}
        resources: {cpus: 2, accelerators: "npu:8"}
        per_cluster: {hpc: {envs: {A: hpc, B: hpc}, resources: {cpus: 4, memory: 1}}}
        roles: {decode: {envs: {A: role}, resources: {cpus: 8}}}
        """
    )
    there = service.as_role("decode").on("hpc")
    assert there.envs == {"A": "role", "B": "hpc", "C": "service"}
    assert str(there.resources.request()) == "npu:8, 8 CPUs, 1 GiB of memory"


def test_a_file_that_a_program_wrote_as_json():
    assert job(json.dumps({"run": "echo 😀"}, indent="\t")).run == "echo 😀"


def test_resume_may_be_a_switch():
    assert job("run: a\nresume: true") == job("run: a\nresume: {}")
    assert job("run: a\nresume: false").resume is None


def test_python_may_give_paths():
    given = Job(run="a", workdir=Path("code"), inputs={"data": Path("/data")})
    assert given.to_json() == {"run": "a", "workdir": "code", "inputs": {"data": "/data"}}


def test_sizes():
    typed = ("2", "2G", "2Gi", "2GB", "0.5TiB")
    assert list(map(parse_size, typed)) == [2 * GIB, 2 * GIB, 2 * GIB, 2 * 10**9, 512 * GIB]


@given(st.integers(10, 10**8))
def test_a_printed_duration_reads_back(seconds):
    assert 0.95 * seconds <= parse_duration(format_duration(seconds)) <= seconds


KEYS = st.sampled_from([*Job.model_fields, *Cluster.model_fields, "cpus", "accelerators", "before"])
WORDS = st.sampled_from(
    ["1", "-1", "1e999", "nan", "A100:4", "1h", "\ud800", "😀", "true", "service", "ssh", "a", ""]
)
VALUES = st.recursive(
    WORDS | st.text(max_size=6) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS | WORDS, inner, max_size=3),
    max_leaves=6,
)


def is_read_or_refused(model, text):
    try:
        parsed = parse_file(model, text, "job.yaml")
    except InvalidError as error:
        return str(error).startswith("job.yaml")
    stored = [json.dumps(one.to_json(), ensure_ascii=False).encode() for one, _ in parsed]
    read = [model.model_validate(json.loads(one)) for one in stored]
    return [one.to_json() for one in read] == [one.to_json() for one, _ in parsed]


@settings(max_examples=300)
@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_mapping_is_refused_or_survives_storage(more):
    assert is_read_or_refused(Job, json.dumps({"run": "x"} | more))
    assert is_read_or_refused(Cluster, json.dumps({"name": "x", "type": "local"} | more))


@settings(max_examples=300)
@given(st.integers(0, len(CLEAN)), st.integers(0, 5), st.text("-:[]{}&*!|>'\"#%@?,\n\t <\\é\0a1"))
def test_any_damage_is_read_or_refused(at, cut, inserted):
    assert is_read_or_refused(Job, CLEAN[:at] + inserted + CLEAN[at + cut :])
