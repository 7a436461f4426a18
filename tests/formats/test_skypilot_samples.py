"""SkyPilot's own examples. Each field is looked for in the job, and else in the remarks."""

import json
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from skerry.formats import skypilot
from skerry.model.documents import parse_file
from skerry.model.job import Job

SAMPLES = Path(__file__).resolve().parents[3] / "shared" / "data" / "skypilot-tasks"
if not SAMPLES.is_dir():
    pytest.skip("the samples in ../shared/data are absent", allow_module_level=True)

# Each sample that stops, and a field that stops it.
STOPPED = {
    "examples--batch--simple--pool.yaml": "pool",
    "examples--container_tools--dind_cluster.yaml": "config.kubernetes.container_tools",
    "examples--serve--spot_policy--multi_accelerators.yaml": "service",
    "llm--gemma--serve.yaml": "service",
    "llm--gpt-2--gpt2-pipeline.yaml": "file_mounts./cache",
}
FILES = sorted(path.name for path in SAMPLES.glob("*.yaml"))


def leaves(value, path=""):
    if isinstance(value, dict) and not path.endswith("accelerators"):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}".removeprefix("."))
    elif isinstance(value, list) and not path.endswith("accelerators"):
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    else:
        yield path, value


def is_named(path, fields):
    return any(re.match(rf"{re.escape(field)}($|[.\[])", path) for field in fields if field)


def is_carried(path, value, job):
    key = path.rpartition(".")[2]
    if path.startswith("envs."):
        return job.envs.get(key) == str(value)
    if path in ("setup", "run"):
        # What is not a variable of SkyPilot's, or the start of a path, stays word for word.
        kept = re.split(r"SKYPILOT_\w+|~/sky_workdir|(?<=[\s\"=])/[\w/.-]+", value.strip())
        return bool(re.search(".*?".join(map(re.escape, kept)), getattr(job, path), re.DOTALL))
    if key == "accelerators":
        typed = [f"{k}:{n}" if n else k for k, n in value.items()] if type(value) is dict else value
        typed = [typed] if isinstance(typed, str) else typed
        wanted = {one if ":" in one else f"{one}:1" for one in typed}
        return wanted <= set(map(str, job.resources.accelerators))
    if key in ("cpus", "memory", "disk_size"):
        amount = getattr(job.resources, key.removesuffix("_size"))
        return amount == float(str(value).rstrip("+")) * (1 if key == "cpus" else 2**30)
    if key == "image_id":
        return f"docker:{job.image}" == value
    return path in ("name", "num_nodes", "workdir") and getattr(job, path) == value


def without(document, fields):
    """The task once the user has removed what stopped it."""
    if "file_mounts" in document:
        mounts = document["file_mounts"].items()
        document["file_mounts"] = {k: v for k, v in mounts if f"file_mounts.{k}" not in fields}
    kept = {k: v for k, v in document.items() if k not in ("pool", "config", "service")}
    return {"run": "echo"} | kept


@pytest.mark.parametrize("name", FILES)
def test_every_field_is_carried_over_or_named(name):
    text = (SAMPLES / name).read_text()
    yaml = YAML(typ="safe", pure=True)
    documents = list(yaml.load_all(text))
    if name in STOPPED:
        with pytest.raises(skypilot.ConversionError) as refusal:
            skypilot.convert(text, name)
        remarks = refusal.value.remarks
        stopping = {remark.field for remark in remarks if remark.stops}
        assert STOPPED[name] in stopping
        text = "\n---\n".join(json.dumps(without(dict(each), stopping)) for each in documents)
        conversion = skypilot.convert(text, name)
    else:
        conversion = skypilot.convert(text, name)
        remarks = conversion.notes
    assert "SKYPILOT_" not in conversion.text

    jobs = [job for job, _ in parse_file(Job, conversion.text, name)]
    header = [None] * (len(documents) - len(jobs))
    named = {remark.field for remark in remarks}
    for document, job in zip(documents, header + jobs, strict=True):
        for path, value in leaves(document):
            # A note about a script does not excuse its loss.
            excused = is_named(path, named - {"setup", "run"})
            assert excused or is_carried(path, value, job), path


def test_at_least_twenty_convert():
    assert len(FILES) >= 25
    assert len(set(FILES) - set(STOPPED)) >= 20
