import json

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from skerry.cli.main import main
from skerry.formats import skypilot
from skerry.model.documents import parse_file
from skerry.model.errors import InvalidError
from skerry.model.job import Job

GIB = 2**30


def test_a_whole_task(converted):
    result = converted("""\
        name: train
        num_nodes: 2
        resources: {accelerators: "A100:4", cpus: 8+, use_spot: true, image_id: "docker:a/b:1"}
        envs: {LR: 1e-4, PYTHON: 3.10, TOKEN: }
        file_mounts:
          /data: s3://corpus/en
          /ckpt: {name: runs, store: s3}
        run: |
          torchrun --node_rank $SKYPILOT_NODE_RANK train.py /data --out /ckpt/a
        """)
    assert result.text.splitlines() == [
        "name: train",
        "image: a/b:1",
        "num_nodes: 2",
        "resources:",
        "  accelerators: A100:4",
        "  cpus: 8",
        "inputs:",
        "  data: s3://corpus/en",
        "envs:",
        "  LR: '1e-4'",
        "  PYTHON: '3.10'",
        "secrets:",
        "  - TOKEN",
        "publish: s3://runs",
        "run: |",
        '  torchrun --node_rank $SKERRY_NODE_RANK train.py "${SKERRY_INPUT_DATA}"'
        ' --out "${SKERRY_OUTPUT}"/a',
    ]
    named = {"resources.use_spot", "envs.TOKEN", "file_mounts./data", "file_mounts./ckpt"}
    assert set(result.notes) == named


@pytest.mark.parametrize(
    ("resources", "wanted"),
    [
        ("accelerators: V100", ["V100:1"]),
        ("accelerators: {H100:8, A100:8}", ["H100:8", "A100:8"]),
        ("accelerators: {L4: 2, T4}", ["L4:2", "T4:1"]),
        ("accelerators: ['A100-40GB:1', 'T4:4']", ["A100-40GB:1", "T4:4"]),
        ("accelerators: 'K80:0.5'", ["K80:1"]),
        ("accelerators: 'K80:0'", []),
        ("instance_type: p3.8xlarge", ["V100:4"]),
        ("instance_type: a2-highgpu-2g", ["A100:2"]),
        ("instance_type: m5.large", []),
        ("instance_type: p3.8xlarge, accelerators: 'V100:2'", ["V100:2"]),
        ("accelerators: L4, any_of: [{accelerators: 'T4:2'}, {cloud: aws}]", ["T4:2", "L4:1"]),
    ],
)
def test_accelerators(resources, wanted, converted):
    job = converted(f"resources: {{{resources}}}\nrun: x").job
    assert list(map(str, job.resources.accelerators)) == wanted


@pytest.mark.parametrize(
    ("resources", "memory"),
    [
        ("memory: 32+", 32 * GIB),
        ("memory: 32GB+", 32 * GIB),
        ("memory: 512mb", GIB // 2),
        ("memory: 4x, cpus: 2+", 8 * GIB),
        ("ordered: [{memory: 900MB}, {memory: 2}]", 2 * GIB),
    ],
)
def test_sizes_are_powers_of_two(resources, memory, converted):
    assert converted(f"resources: {{{resources}}}\nrun: x").job.resources.memory == memory


def test_retries_and_priority(converted):
    task = "resources: {priority: -5, job_recovery: {max_restarts_on_errors: 3}}\nrun: x"
    job = converted(task).job
    assert (job.retries, job.priority) == (3, -5)


def test_an_empty_value_is_required_and_an_empty_string_is_not(converted):
    task = "envs: {A: , B: null, C: '', D: 'null', E: true}\nrun: x"
    result = converted(task)
    assert result.job.secrets == ("A", "B")
    assert result.job.envs == {"C": "", "D": "null", "E": "true"}
    assert set(result.notes) == {"envs.A", "envs.B", "envs.E"}
    assert converted(task, A="1", C="2").job.envs == result.job.envs | {"A": "1", "C": "2"}


def test_no_secret_is_printed(converted):
    result = converted("secrets: {KEY: hunter2}\nenvs: {SKYPILOT_DOCKER_PASSWORD: hunter2}\nrun: x")
    assert result.job.secrets == ("KEY",)
    assert "hunter2" not in result.text + str(result.notes)
    assert converted("secrets: ['secrets:team.KEY']\nrun: x").job.secrets == ("KEY",)


def test_skypilots_inputs_and_outputs_are_only_estimates(converted):
    result = converted("inputs: {'s3://a': 70}\noutputs: {'s3://b': 1}\nrun: x")
    assert (result.text, set(result.notes)) == ("run: x\n", {"inputs", "outputs"})


def test_variables_are_renamed_unless_they_are_the_users_own(converted):
    script = "$((SKYPILOT_NUM_NODES * ${SKY_NUM_GPUS_PER_NODE})) $SKYPILOT_SETUP_NODE_IPS"
    own = "$MY_SKYPILOT_NODE_RANK $SKYPILOT_MINE $SKY_BLUE"
    job = converted(f"envs: {{SKYPILOT_MINE: a}}\nrun: echo {script} {own}").job
    renamed = "$((SKERRY_NUM_NODES * ${SKERRY_NUM_ACCELERATORS})) $SKERRY_NODE_IPS"
    assert job.run == f"echo {renamed} {own}"


def test_variables_in_mounts(converted):
    job = converted("""\
        envs: {SIZE: 8b, BUCKET: models}
        file_mounts: {"/w/${SIZE}": "s3://$BUCKET/${SIZE}", /w: ./w}
        run: ls /w/$SIZE /w/8b/a /w/other
        """).job
    assert job.inputs == {"8b": "s3://models/8b", "w": "./w"}
    assert job.run == 'ls "${SKERRY_INPUT_8B}" "${SKERRY_INPUT_8B}"/a "${SKERRY_INPUT_W}"/other'


def test_a_pipeline_is_a_chain_whose_bucket_passes_on(converted):
    mount = "file_mounts: {/b: {name: shared}}"
    first, second = converted(
        f"name: p\n---\n{mount}\nrun: touch /b/x\n---\n{mount}\nrun: ls /b"
    ).jobs
    assert (first.name, first.after, first.publish) == ("task-1", (), "shared")
    assert (second.after, second.inputs) == (("task-1",), {"b": "job:task-1"})


def test_harmless_settings_of_skypilot_are_notes(converted):
    result = converted("config: {kubernetes: {provision_timeout: 60}}\nrun: x")
    assert list(result.notes) == ["config.kubernetes.provision_timeout"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("num_node: 2", "2: num_node: .* did you mean 'num_nodes'"),
        ("num_nodes: two", "2: num_nodes: expected a whole number"),
        ("resources:\n  gpus: 1", "3: resources.gpus: not a field"),
        ("resources: {memory: lots}", "resources.memory: 'lots' is not a size"),
        ("resources: {memory: 4x}", "no `cpus` is given"),
        ("resources: {accelerators: '32GB+:2'}", "goes by memory"),
        ("resources: {instance_type: Standard_NC6}", "`accelerators: A100:8`"),
        ("resources: {any_of: [{image_id: 'docker:a'}, {image_id: 'docker:b'}]}", "per_cluster"),
        ("resources: {autostop: {hook: ./save}}", "resources.autostop.hook: .* end of `run`"),
        ("envs: {CUDA_VISIBLE_DEVICES: 0}", "Skerry sets CUDA_VISIBLE_DEVICES"),
        ("setup: echo $SKYPILOT_CLUSTER_INFO", r"\$SKERRY_CLUSTER"),
        ("envs: {B: }\nfile_mounts: {/a: s3://$B}", "-e B=VALUE"),
        ("file_mounts: {/a: 'gs://b'}", "cannot fetch gs://b"),
        ("file_mounts: {/a: {name: b, store: gcs}}", "store: s3"),
        ("file_mounts: {/a: {source: 's3://b'}}\nsetup: cp x /a/", "an input is read-only"),
        ("file_mounts: {/elsewhere: {name: b}}", "would be lost"),
        ("file_mounts: {/a: {name: b}, /c: {name: d}}", "one output"),
        ("file_mounts: {~/../a: b}", "cannot be a mount's place"),
        ("file_mounts: {/a: b}\nsetup: |\n  cat <<'E'\n  /a\n  E", "here-document"),
        (f"envs: {{A: {'a' * 3000}}}\nfile_mounts: {{/a: $A$A}}", "longer than 4,096"),
        ("volumes: {/mnt: pvc}", "skerry data add"),
        ("config: {kubernetes: {pod_config: {spec: {}}}}", "config.kubernetes.pod_config: "),
        ("service: {replicas: 2}", "kind: service"),
        ("---\nsetup: x", "3: there is no `run`"),
        ("name: a\n---\nname: a\nrun: x", "a `name` of its own"),
    ],
    ids=lambda text: text[:40],
)
def test_a_loss_that_changes_the_result_stops_and_says_what_to_write(lines, message, converted):
    with pytest.raises(skypilot.ConversionError, match=f"(?s)cannot be converted:.*{message}"):
        converted(f"run: ls /a\n{lines}")


def test_a_job_group_stops(converted):
    with pytest.raises(InvalidError, match="`roles`"):
        converted("name: g\nexecution: parallel\n---\nrun: a\n---\nrun: b")


@pytest.fixture
def command(tmp_path):
    def run(content, *options):
        (file := tmp_path / "task.yaml").write_bytes(content)
        return CliRunner().invoke(main, ["convert", str(file), *options], catch_exceptions=False)

    return run


def test_the_job_goes_to_standard_output_and_notes_to_standard_error(command):
    task = b"\xef\xbb\xbfResources:\r\n  use_spot: true\r\nrun: |\r\n  a\r\n  b\r\n"
    result = command(task, "-e", "A=b=c")
    assert (result.exit_code, result.stdout) == (0, "envs:\n  A: b=c\nrun: |\n  a\n  b\n")
    assert result.stderr.endswith(":2: Resources.use_spot: left out: Skerry rents no machines\n")
    assert json.loads(command(task, "--json").stdout)["notes"][0]["line"] == 2


@pytest.mark.parametrize(
    ("content", "causes"),
    [
        (b"pool: {workers: 2}\nvolumes: {/a: b}\nrun: x", [":1: pool", ":2: volumes"]),
        (b"", ["no task"]),
        (b"- a", ["expected a mapping"]),
        (b"run: [", ["not valid YAML"]),
        ("run: x".encode("utf-16"), ["not UTF-8"]),
        (b"#" * (2**20 + 1), ["larger than the limit"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_refusal_exits_2_prints_no_job_and_names_every_cause(content, causes, command):
    result = command(content)
    assert (result.exit_code, result.stdout) == (2, "")
    assert all(cause in result.stderr for cause in causes)


TEXTS = st.text(st.sampled_from(list("a0 \t\n\r:#'\"\\-|{~é\x85\u2028\x1b")), max_size=8)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TEXTS, TEXTS)
def test_text_reaches_the_job_unchanged(value, script):
    task = json.dumps({"envs": {"A": value}, "run": f"{script}x{script}"})
    [(job, _)] = parse_file(Job, skypilot.convert(task, "t").text, "j")
    assert (job.envs["A"], job.run) == (value, f"{script}x{script}")


KEYS = st.sampled_from(
    [
        *("name", "url", "ref", "accelerators", "cpus", "memory", "any_of", "ordered", "image_id"),
        *("job_recovery", "max_restarts_on_errors", "autostop", "instance_type", "priority"),
        *("/a", "~/b", "source", "store", "mode"),
    ]
)
VALUES = st.recursive(
    st.none()
    | st.sampled_from(["", "1", "4x", "nan", "$A", "docker:", "s3://", "a:b", "/a", "\0"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)
SECTIONS = st.sampled_from(["resources", "file_mounts", "envs", "secrets", "workdir", "setup"])


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.dictionaries(SECTIONS, st.dictionaries(KEYS, VALUES, max_size=2) | VALUES, max_size=2))
def test_any_task_gives_a_valid_job_or_a_stop_on_its_own_line(task):
    try:
        text = skypilot.convert(json.dumps(task | {"run": "ls /a"}), "t").text
    except skypilot.ConversionError as error:
        assert any(remark.stops for remark in error.remarks)
    else:
        assert len(parse_file(Job, text, "j")) == 1
