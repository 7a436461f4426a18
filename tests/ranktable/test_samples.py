"""Public tables with known verdicts, and the output of ModelArts' own class."""

import csv
import json
from pathlib import Path

import pytest

from skerry.ranktable import validate
from skerry.ranktable.modelarts import PATH_VARIABLE, RankTableTools

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
SAMPLES, GOLDEN = DATA / "rank-tables", DATA / "modelarts-golden"

if not (SAMPLES.is_dir() and GOLDEN.is_dir()):
    pytest.skip("the samples in ../shared/data are absent", allow_module_level=True)


def read(name):
    return json.loads((GOLDEN / name).read_text())


INDEX = csv.DictReader((SAMPLES / "index.tsv").read_text().splitlines(), delimiter="\t")
TABLES = [row for row in INDEX if row["file"].endswith(".json")]


@pytest.mark.parametrize("row", TABLES, ids=lambda row: row["file"])
def test_a_sample_gets_its_verdict(row, rank_table):
    result = rank_table("validate", SAMPLES / row["file"], "--json")
    report = json.loads(result.stdout)
    assert report["verdict"] == row["verdict"]
    assert result.exit_code == (0 if row["verdict"] == "valid" else 1)
    assert bool(report["faults"]) == (row["verdict"] == "invalid")
    if "not JSON" not in row["note"]:
        assert (report["format"] or "none") == row["format"]


@pytest.mark.parametrize(
    "name", [r["file"] for r in TABLES if r["verdict"] == "valid" and "groups" not in r["file"]]
)
def test_a_converted_sample_keeps_every_device_and_rank(name, rank_table):
    def devices(text, **options):
        table = validate(text, **options).usable_table()
        return {(s.id, s.super_pod, d.id, d.ip, d.rank, d.super_id) for s, d in table.devices()}

    converted = rank_table("convert", SAMPLES / name).stdout
    assert devices(converted, for_hccl=True) == devices((SAMPLES / name).read_text())


def test_the_sample_hccn_conf_gives_a_table(rank_table):
    table = json.loads(rank_table("generate", SAMPLES / "hccn.conf", "--devices", "4-7").stdout)
    devices = table["server_list"][0]["device"]
    assert devices[0] == {"device_id": "4", "device_ip": "192.168.100.102", "rank_id": "0"}
    assert len(devices) == 4


def call(case, monkeypatch):
    monkeypatch.setenv(PATH_VARIABLE, str(GOLDEN / case["input"]))
    return getattr(RankTableTools(case["device_type"]), case["method"])(**case["arguments"])


@pytest.mark.parametrize("case", read("cases.json"), ids=lambda case: case["name"])
def test_a_golden_case_is_equal_and_valid(case, monkeypatch):
    made = json.dumps(call(case, monkeypatch))
    assert made == json.dumps(read(case["expected"]))  # in the order of its keys, too
    assert validate(made).verdict == "valid"


@pytest.mark.parametrize("case", read("faults.json"), ids=lambda case: case["name"])
def test_a_fault_case_is_refused(case, monkeypatch):
    with pytest.raises(ValueError, match=r"cannot be shared equally|use a3"):
        call(case, monkeypatch)
